"""What a row measured, how it stands against its target, and its file."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from run_settings import BASELINE


@dataclass
class Figure:
    """One contender's samples in short."""

    name: str
    setup: str
    median: float
    quartiles: Sequence[float]
    sample_count: int
    p50_ms: float | None = None  # of a request under load
    p99_ms: float | None = None
    error: float | None = None  # of its worst answer: relative L2, from PyTorch's


def percentile(samples: Sequence[float], percent: int) -> float:
    if len(samples) == 1:
        return samples[0]
    return statistics.quantiles(samples, n=100, method="inclusive")[percent - 1]


def summarise(name: str, setup: str, samples: Sequence[float]) -> Figure:
    quartiles = [percentile(samples, 25), percentile(samples, 75)]
    return Figure(name, setup, statistics.median(samples), quartiles, len(samples))


@dataclass
class Target:
    """A bound on the ratio to `baseline`, or else to the best rival, or else on the figure."""

    bound: float
    is_ceiling: bool
    baseline: str | None = None
    is_speed_up: bool = False  # the ratio is the rival's time over ours
    bounds_error: bool = False  # ours must be no greater than that rival's


@dataclass
class Comparison:
    title: str
    unit: str
    target: Target | None
    ours: Figure | None
    rivals: list[Figure] = field(default_factory=list)
    absent: dict[str, str] = field(default_factory=dict)  # the reason, by who has no figure
    note: str = ""
    other_build: Figure | None = None  # the baseline program's, which no target counts as a rival
    peak_share: float | None = None  # our operations per second over the processor's
    peak_operations_per_s: float | None = None

    @property
    def is_rate(self) -> bool:
        return self.unit.endswith("/s")

    def best_rival(self, name: str | None = None) -> Figure | None:
        best = max if self.is_rate else min
        rivals = [rival for rival in self.rivals if name in (None, rival.name)]
        return best(rivals, key=lambda rival: rival.median) if rivals else None

    def score(self) -> float | None:
        """What the target bounds."""
        if not self.ours or not self.target:
            return None
        if not self.rivals and not self.absent:
            return self.ours.median
        baseline = self.best_rival(self.target.baseline)
        if not baseline:
            return None
        ratio = self.ours.median / baseline.median
        return 1 / ratio if self.target.is_speed_up else ratio

    def is_less_accurate(self) -> bool:
        rival = self.best_rival()
        if not (self.target and self.target.bounds_error and self.ours and rival):
            return False
        return (self.ours.error or 0) > (rival.error or 0)

    def is_met(self) -> bool | None:
        score = self.score()
        if score is None or not self.target:
            return None
        return score <= self.target.bound if self.target.is_ceiling else score >= self.target.bound


def compare(
    title: str,
    unit: str,
    target: Target,
    figures: Sequence[Figure],
    absent: dict[str, str] | None = None,
) -> Comparison:
    """Sorts the contenders' figures, of which Brine's is the first."""
    ours, *others = figures
    rivals = [figure for figure in others if figure.name != BASELINE]
    other_build = next((figure for figure in others if figure.name == BASELINE), None)
    return Comparison(title, unit, target, ours, rivals, absent or {}, other_build=other_build)


@dataclass
class RowResult:
    name: str
    comparisons: list[Comparison]
    failure: str | None
    duration_s: float
    machine: str
    versions: dict[str, str]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{self.name}.json").write_text(json.dumps(asdict(self), indent=1))


def read_comparison(fields: dict[str, Any]) -> Comparison:
    nested = {
        "target": fields["target"] and Target(**fields["target"]),
        "ours": fields["ours"] and Figure(**fields["ours"]),
        "other_build": fields.get("other_build") and Figure(**fields["other_build"]),
        "rivals": [Figure(**rival) for rival in fields["rivals"]],
    }
    return Comparison(**fields | nested)


def read_result(path: Path) -> RowResult:
    fields = json.loads(path.read_text())
    fields["comparisons"] = [read_comparison(each) for each in fields["comparisons"]]
    return RowResult(**fields)
