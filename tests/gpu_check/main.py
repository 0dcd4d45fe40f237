"""Checks Brine's answers on a GPU, and times it beside PyTorch. Run it as scripts/gpu-check.

Exits with 0 if all passed, 1 if a check failed, and 3 if none failed but some did not finish.
A missed speed target is shown, but is not a failure.
"""

import argparse
import functools
import os
import platform
import shutil
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import torch
from accuracy import check_accuracy, check_server
from exported import EXPORTED_NETWORKS, ExportedModel, check_exported
from families import FAMILIES, check_families
from first_contact import check_first_contact
from full_size import NETWORKS, TOLERANCES, Model
from host import ROOT, Host
from libraries import choose_libraries
from load import check_load
from report import Stage, Verdict, exit_status
from sanitizer import check_under_sanitizer
from suites import check_operators, check_tiny_models
from timing import Timing
from traffic import check_traffic

# In order, each with its share of the time that is left when it starts. Those that tell the most
# come first.
STAGE_SHARES = {
    "check": 6,
    "timing": 4,
    "accuracy": 3,
    "operators": 4,
    "server": 1,
    "exported": 5,
    "tiny": 3,
    "sanitizer": 2,
    "traffic": 3,
    "fp32": 5,
    "load": 9,
    "families": 6,
}
SECOND_RUN_STAGES = ["traffic", "fp32", "load", "families"]  # one budget has no room for these too
LOADED_MODEL_COUNT = 2  # the budget has no room for more
SETUP_LIMIT_S = 90
GRACE_S = 15  # after the budget, for a call into PyTorch that cannot be interrupted


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "gpu-check", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses, in fp32")
    add("--output", type=Path, default=Path("gpu-check-logs"), help="for the report and logs")
    stages = [name for name in STAGE_SHARES if name not in SECOND_RUN_STAGES]
    add("--stages", nargs="+", choices=STAGE_SHARES, default=stages, help="to run")
    add("--models", nargs="+", choices=NETWORKS, default=list(NETWORKS), help="full-size")
    exports = list(EXPORTED_NETWORKS)
    add("--exports", nargs="+", choices=exports, default=exports, help="models to export")
    add("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES), help="to time")
    add("--precisions", nargs="+", choices=TOLERANCES, default=list(TOLERANCES), help="to check")
    add("--batches", nargs="+", type=positive, default=[1, 8, 32, 128], help="to time")
    add("--runs", type=positive, default=50, help="timed runs at each batch")
    add("--accuracy-batch", type=positive, default=4, help="to compare in every precision")
    add("--jobs", type=positive, default=min(16, len(os.sched_getaffinity(0))), help="at once")
    add("--budget-s", type=positive, default=540, help="for everything")
    return parser.parse_args()


class GpuCheck:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        is_rehearsal = options.device == "cpu"
        self.precisions = ["fp32"] if is_rehearsal else options.precisions
        self.fast_precision = "fp32" if is_rehearsal else "fp16"
        self.device_name = "the CPU" if is_rehearsal else "an unnamed GPU"
        self.reference_device = "cpu"
        scratch = Path(os.environ["GPU_CHECK_SCRATCH"])
        self.host = Host(options.device, options.jobs, options.output, scratch)
        self.timing = Timing(self.host, self.fast_precision, options.batches, options.runs)
        self.fp32_timing = Timing(self.host, "fp32", options.batches, options.runs)
        self.stages: list[Stage] = []
        self.can_start = False
        spent_s = time.time() - float(os.environ["GPU_CHECK_START_EPOCH_S"])
        self.start_s = time.monotonic() - spent_s
        self.end_s = self.start_s + options.budget_s

    @functools.cached_property
    def models(self) -> list[Model]:
        scratch = self.host.scratch
        return [Model(name, scratch, self.reference_device) for name in self.options.models]

    def set_up(self, stage: Stage) -> None:
        stage.notes.append("Brine " + (ROOT / "BUILD_INFO").read_text().strip())
        stage.notes.append(f"PyTorch {torch.__version__}, {platform.platform()}")
        self.can_start = choose_libraries(self.host, stage)
        if self.host.device == "cpu":
            return
        if shutil.which("nvidia-smi"):
            self.host.run(["nvidia-smi"], timeout_s=20)
        if torch.cuda.is_available():
            self.device_name = torch.cuda.get_device_name()
            self.reference_device = "cuda"
            stage.notes.append(self.device_name)
        else:
            stage.add(Verdict.UNFINISHED, "PyTorch sees no GPU", "its answers come from the CPU")

    def check(self, stage: Stage) -> None:
        host, precisions = self.host, self.precisions
        match stage.name:
            case "check":
                check_first_contact(host, stage, self.models, self.fast_precision)
            case "fp32":
                models = self.models[:LOADED_MODEL_COUNT]
                check_first_contact(host, stage, models, "fp32")
                self.fp32_timing.measure(stage, models)
            case "traffic":
                image_model = Model("resnet50", host.scratch, "cpu")
                check_traffic(host, stage, image_model, self.fast_precision)
            case "operators":
                check_operators(host, stage, precisions)
            case "accuracy":
                check_accuracy(host, stage, self.models, precisions, self.options.accuracy_batch)
            case "server":
                check_server(host, stage, self.models[0], self.fast_precision)
            case "timing":
                self.timing.measure(stage, self.models)
            case "exported":
                device, batch = self.reference_device, self.options.accuracy_batch
                exports = [ExportedModel(n, host.scratch, device) for n in self.options.exports]
                check_exported(self.timing, stage, exports, self.models, precisions, batch)
            case "sanitizer":
                check_under_sanitizer(host, stage, self.models, self.fast_precision)
            case "tiny":
                check_tiny_models(host, stage, precisions)
            case "families":
                check_families(self.timing, stage, self.options.families, self.reference_device)
            case "load":
                check_load(host, stage, self.models[:LOADED_MODEL_COUNT], self.fast_precision)

    def run_stage(self, name: str, allowed_s: float, work: Callable[[Stage], None]) -> None:
        stage = Stage(name)
        self.stages.append(stage)
        start_s = time.monotonic()
        self.host.log_name = name
        self.host.deadline_s = start_s + allowed_s
        try:
            if allowed_s > 0:
                work(stage)
            else:
                stage.add(Verdict.UNFINISHED, name, "the time budget ran out")
        except Exception as cause:  # the later stages may still have something to tell
            self.host.log(traceback.format_exc())
            stage.add(Verdict.FAILED, "the check itself", repr(cause))
        stage.duration_s = time.monotonic() - start_s
        print(stage.heading())
        self.save_report()

    def run(self) -> None:
        self.run_stage("setup", SETUP_LIMIT_S, self.set_up)
        names = [name for name in STAGE_SHARES if name in self.options.stages and self.can_start]
        for index, name in enumerate(names):
            share = STAGE_SHARES[name] / sum(STAGE_SHARES[later] for later in names[index:])
            self.run_stage(name, share * (self.end_s - time.monotonic()), self.check)

    def report(self, *, in_full: bool) -> str:
        parts = ["\n".join(stage.text(in_full=in_full) for stage in self.stages)]
        timings = (self.timing, self.fp32_timing)
        parts += [timing.table(self.device_name) for timing in timings if timing.rows]
        return "\n\n".join(parts)

    def save_report(self) -> None:
        (self.options.output / "report.txt").write_text(self.report(in_full=True) + "\n")

    def finish(self, interruption: str = "") -> NoReturn:
        """On any thread. Exits abruptly, as PyTorch's clean-up would wait for a hung GPU."""
        self.host.stop_everything()
        if interruption:
            self.stages[-1].add(Verdict.UNFINISHED, "this and all later checks", interruption)
        self.save_report()
        status = exit_status(self.stages)
        verdict = {0: "PASSED", 1: "FAILED", 3: "UNFINISHED"}[status]
        print(f"\n{self.report(in_full=False)}\n")
        print(
            f"{verdict} on {self.device_name} in {time.monotonic() - self.start_s:.0f} s. "
            f"The full report and logs are in {self.options.output}."
        )
        sys.stdout.flush()
        os._exit(status)


def main() -> None:
    options = parse_options()
    options.output.mkdir(parents=True, exist_ok=True)
    for name in ("setup", *STAGE_SHARES):
        (options.output / f"{name}.log").unlink(missing_ok=True)
    check = GpuCheck(options)
    limit_s = max(check.end_s - time.monotonic(), 0) + GRACE_S
    threading.Timer(limit_s, check.finish, ["the time budget ran out"]).start()
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, lambda *_: check.finish("interrupted"))
    check.run()
    check.finish()


if __name__ == "__main__":
    main()
