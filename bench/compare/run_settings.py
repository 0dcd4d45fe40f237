"""What every row is given: the builds of Brine, the cache, and how long to measure."""

import os
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CORE_COUNT = len(os.sched_getaffinity(0))
BRINE = "Brine"
BASELINE = "Baseline"


@dataclass(frozen=True)
class Effort:
    call_round_count: int  # for latency; fewer if the calls are long
    turn_s: float
    load_round_count: int  # for throughput
    load_s: int
    trial_s: int  # for each of a peer's setups, to find its best
    start_count: int
    shape_count: int


FULL = Effort(
    call_round_count=8,
    turn_s=0.08,
    load_round_count=3,
    load_s=3,
    trial_s=2,
    start_count=5,
    shape_count=1000,
)
QUICK = Effort(
    call_round_count=1,
    turn_s=0,
    load_round_count=1,
    load_s=2,
    trial_s=0,
    start_count=1,
    shape_count=20,
)


@dataclass(frozen=True)
class Build:
    name: str  # BRINE or BASELINE
    program: Path


@dataclass(frozen=True)
class Settings:
    builds: list[Build]  # the one that is measured, and then any baseline
    has_peers: bool
    cache: Path
    thread_counts: list[int]  # in rising order
    effort: Effort

    @property
    def brine(self) -> Build:
        return self.builds[0]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
