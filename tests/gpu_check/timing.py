"""Times Brine beside PyTorch, one process at a time. A wrong answer gets no figure."""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from full_size import TOLERANCES, Case, Model, relative_error
from host import Host
from networks import Tensors
from pytorch_timing import Rival
from report import Stage, Verdict, format_table

from engine import Trial, judge, narrow_down, run_trial

# For an H100 in fp16, by model and batch.
TARGET_MS = {("resnet50", 1): 0.8, ("bert", 1): 0.8}
TARGET_PER_S = {("resnet50", 128): 20_000, ("bert", 128): 14_000}


@dataclass
class Row:
    model: Model
    batch: int
    case: Case
    brine_ms: dict[str, dict[str, float]] | None = None
    pytorch_ms: dict[str, float] = field(default_factory=dict)  # by mode

    def target_text(self) -> str:
        key = (self.model.name, self.batch)
        engine_ms = self.brine_ms["engine_ms"]["median"] if self.brine_ms else None
        if key in TARGET_MS:
            target = f"<= {TARGET_MS[key]} ms"
            is_met = engine_ms and engine_ms <= TARGET_MS[key]
        elif key in TARGET_PER_S:
            target = f">= {TARGET_PER_S[key]:,}/s"
            is_met = engine_ms and self.batch * 1e3 / engine_ms >= TARGET_PER_S[key]
        else:
            return ""
        return target if engine_ms is None else f"{target} {'met' if is_met else 'MISSED'}"

    def lead_text(self, least_lead: float) -> str:
        if not self.brine_ms or len(self.pytorch_ms) < 2:
            return "-"
        lead = min(self.pytorch_ms.values()) / self.brine_ms["engine_ms"]["median"]
        return f"{lead:.2f}x {'met' if lead > least_lead else 'MISSED'}"

    def cells(self) -> list[str]:
        brine = ["-"] * 4
        if self.brine_ms:
            engine = self.brine_ms["engine_ms"]
            brine = [
                f"{engine['median']:.3f}",
                f"{engine['p10']:.3f}-{engine['p90']:.3f}",
                f"{self.batch * 1e3 / engine['median']:,.0f}",
                f"{self.brine_ms['wall_ms']['median']:.3f}",
            ]
        pytorch = [
            f"{self.pytorch_ms[mode]:.3f}" if mode in self.pytorch_ms else "-"
            for mode in ("eager", "graph")
        ]
        return [self.model.title, str(self.batch), *brine, *pytorch]


class Timing:
    def __init__(self, host: Host, precision: str, batches: Sequence[int], run_count: int) -> None:
        self.host = host
        self.precision = precision
        self.batches = batches
        self.run_count = run_count
        self.warm_up_count = max(2, run_count // 3)
        self.flags = [f"--warm-ups={self.warm_up_count}", f"--runs={run_count}", "--prepared"]
        self.rows: list[Row] = []

    def time_brine(self, stage: Stage, model: Model) -> Trial:
        batches = [n for n in self.batches if n <= model.largest_batch]
        rows = [Row(model, n, model.case(f"batch {n}", n, seed=100 + n)) for n in batches]
        self.rows += rows
        trial = Trial(model, self.precision, [row.case for row in rows])
        judge(stage, run_trial(self.host, trial, self.flags))
        for index, row in enumerate(rows):
            if trial.is_right(index):
                row.brine_ms = trial.answers[index].times_ms
        return trial

    def time_mode(
        self, stage: Stage, row: Row, measure: Callable[[Case], tuple[float, Tensors]]
    ) -> None:
        mode = measure.__name__
        label = f"{row.model.title} in PyTorch {mode}, batch {row.batch}"
        if self.host.remaining_s <= 0:
            stage.add(Verdict.UNFINISHED, label, "the time budget ran out")
            return
        try:
            median_ms, outputs = measure(row.case)
            error = relative_error(outputs, row.case)
        except Exception as cause:  # PyTorch's trouble says nothing of Brine's answers
            self.host.log(traceback.format_exc())
            stage.add(Verdict.UNFINISHED, label, repr(cause))
            return
        is_right = error <= TOLERANCES[self.precision]
        detail = f"error {error:.1e}, {median_ms:.3f} ms"
        stage.add(Verdict.PASSED if is_right else Verdict.UNFINISHED, label, detail)
        if is_right:
            row.pytorch_ms[mode] = median_ms

    def measure(self, stage: Stage, models: Sequence[Model]) -> None:
        trials = [self.time_brine(stage, model) for model in models]
        device = self.host.device
        for model in (model for model in models if model.device == device):  # if PyTorch has it
            rival = Rival(model, device, self.precision, self.warm_up_count, self.run_count)
            for row in (row for row in self.rows if row.model is model):
                self.time_mode(stage, row, rival.eager)
                if device == "cuda":
                    self.time_mode(stage, row, rival.graph)
        narrow_down(self.host, stage, trials)

    def table(self, device_name: str) -> str:
        heading = ["model", "batch", "Brine", "p10-p90", "items/s", "with copies"]
        table = [[*heading, "PyTorch eager", "PyTorch graph"], *(row.cells() for row in self.rows)]
        title = f"Engine time in ms on {device_name}, {self.precision}, median of {self.run_count}"
        if self.host.device == "cpu":
            return f"{title}. A REHEARSAL: these are not GPU figures.\n{format_table(table)}"
        is_default = self.precision == "fp32"
        table[0] += ["twice both"] if is_default else ["ahead of both", "H100 target"]
        for cells, row in zip(table[1:], self.rows, strict=True):
            cells += [row.lead_text(2)] if is_default else [row.lead_text(1), row.target_text()]
        return f"{title}\n{format_table(table)}"
