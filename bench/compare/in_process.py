"""ONNX Runtime and OpenVINO, called with no server. Both are told the inputs' exact shapes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from client import Array
from workloads import Inputs

Network = Callable[[Inputs], Array]


def load_onnx_runtime(path: Path, inputs: Inputs, thread_count: int) -> Network:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.add_free_dimension_override_by_name("batch", len(next(iter(inputs.values()))))
    if "input_ids" in inputs:
        options.add_free_dimension_override_by_name("tokens", inputs["input_ids"].shape[1])
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)[0]


def load_openvino(path: Path, inputs: Inputs, thread_count: int, **properties: str) -> Network:
    """As it comes, it computes in bf16 where the processor has that."""
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in inputs.items()})
    common = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": thread_count}
    request = core.compile_model(model, "CPU", common | properties).create_infer_request()
    return lambda feed: request.infer(feed, share_inputs=True, share_outputs=True)[0]


def load_openvino_in_fp32(path: Path, inputs: Inputs, thread_count: int) -> Network:
    return load_openvino(path, inputs, thread_count, INFERENCE_PRECISION_HINT="f32")


@dataclass(frozen=True)
class Runtime:
    name: str
    setup: str
    file_name: str
    load: Callable[[Path, Inputs, int], Network]


RUNTIMES = {  # by the precision of Brine's that they compete with
    "fp32": [
        Runtime("ONNX Runtime", "fp32", "model.onnx", load_onnx_runtime),
        Runtime("ONNX Runtime", "fp32, fused", "fused.onnx", load_onnx_runtime),
        Runtime("OpenVINO", "fp32", "model.onnx", load_openvino_in_fp32),
    ],
    "bf16": [Runtime("OpenVINO", "as it comes", "model.onnx", load_openvino)],
    "int8": [
        Runtime("ONNX Runtime", "int8", "model-int8.onnx", load_onnx_runtime),
        Runtime("ONNX Runtime", "int8, fused", "fused-int8.onnx", load_onnx_runtime),
        Runtime("OpenVINO", "int8 from NNCF", "nncf.xml", load_openvino),
    ],
}


def runtimes_for(folder: Path, precision: str) -> list[Runtime]:
    """Only the models that ONNX Runtime's transformer optimizer knows have a fused graph."""
    is_fused = (folder / "fused.onnx").exists()
    return [each for each in RUNTIMES[precision] if is_fused or "fused" not in each.file_name]
