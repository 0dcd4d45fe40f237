"""Times PyTorch as bench_engine_time times Brine: events around one run, then a wait."""

import copy
import statistics
import time
from collections.abc import Callable

import torch
from full_size import Case, Model
from networks import Tensors
from torch import Tensor

DTYPES = {"fp32": torch.float32, "fp16": torch.float16}


def time_ms(run: Callable[[], object], device: str) -> float:
    if device == "cpu":
        start_s = time.perf_counter()
        run()
        return (time.perf_counter() - start_s) * 1e3
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    run()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end))


def place(x: Tensor, device: str, dtype: torch.dtype) -> Tensor:
    if x.is_floating_point():  # an image
        return x.to(device, dtype, memory_format=torch.channels_last)
    return x.to(device)


class Rival:
    """A model at its best short of compiling: channels-last, with its inputs already placed."""

    def __init__(
        self, model: Model, device: str, precision: str, warm_up_count: int, run_count: int
    ) -> None:
        self.device = device
        self.dtype = DTYPES[precision]
        self.warm_up_count = warm_up_count
        self.run_count = run_count
        self.network = copy.deepcopy(model.network).to(
            device, self.dtype, memory_format=torch.channels_last
        )

    def prepare(self, case: Case) -> Callable[[], Tensors]:
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False  # or its fp32 would be outside the bound
        inputs = {name: place(x, self.device, self.dtype) for name, x in case.inputs.items()}
        return lambda: self.network(**inputs)

    def median_ms(self, run: Callable[[], object]) -> float:
        times_ms = [time_ms(run, self.device) for _ in range(self.warm_up_count + self.run_count)]
        return statistics.median(times_ms[self.warm_up_count :])

    def eager(self, case: Case) -> tuple[float, Tensors]:
        with torch.inference_mode():
            run = self.prepare(case)
            return self.median_ms(run), run()

    def graph(self, case: Case) -> tuple[float, Tensors]:
        with torch.inference_mode():
            run = self.prepare(case)
            # PyTorch asks for a warm-up on a side stream before a capture.
            stream = torch.cuda.Stream()
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                for _ in range(3):
                    run()
            torch.cuda.synchronize()
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=stream):
                outputs = run()
            return self.median_ms(graph.replay), {name: x.cpu() for name, x in outputs.items()}
