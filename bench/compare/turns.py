"""Times contenders in turns, so that a drift in the machine's speed falls on all alike."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import psutil
from results import Figure, percentile, summarise
from run_settings import Effort

LONG_CALL_MS = 300  # one such call is a whole turn, and needs no warm-up
LEAST_ROUND_COUNT = 3
ROUNDS_LIMIT_S = 20
IDLE_WINDOW_S = 0.05
IDLE_SHARE = 0.25  # of a core
SETTLE_LIMIT_S = 10

Item = TypeVar("Item")


@dataclass
class Caller:
    """A contender whose answer has been checked."""

    name: str
    setup: str
    call: Callable[[], object]
    error: float | None
    times_ms: list[float] = field(default_factory=list)


def processor_time_s(processes: Sequence[psutil.Process]) -> float:
    total_s = 0.0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total_s += times.user + times.system
    return total_s


def settle() -> None:
    """Waits until no contender is still spinning, or working off its queue."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    deadline_s = time.monotonic() + SETTLE_LIMIT_S
    while time.monotonic() < deadline_s:
        before_s = processor_time_s(processes)
        time.sleep(IDLE_WINDOW_S)
        if processor_time_s(processes) - before_s < IDLE_SHARE * IDLE_WINDOW_S:
            return


def in_turns(contenders: Sequence[Item], round_count: int) -> Iterator[Item]:
    """Each round starts with the next contender."""
    for round_index in range(round_count):
        for index in range(len(contenders)):
            settle()
            yield contenders[(round_index + index) % len(contenders)]


def time_call_ms(caller: Caller) -> float:
    start_s = time.perf_counter()
    caller.call()
    return (time.perf_counter() - start_s) * 1e3


def take_turn(caller: Caller, turn_s: float) -> list[float]:
    # The first call wakes its threads, and brings its weights back into the caches.
    if (first_ms := time_call_ms(caller)) > LONG_CALL_MS:
        return [first_ms]
    times_ms: list[float] = []
    while not times_ms or sum(times_ms) < turn_s * 1e3:
        times_ms.append(time_call_ms(caller))
    return times_ms


def time_calls(callers: Sequence[Caller], effort: Effort) -> list[Figure]:
    deadline_s = time.monotonic() + ROUNDS_LIMIT_S
    for turn_count, caller in enumerate(in_turns(callers, effort.call_round_count), 1):
        caller.times_ms += take_turn(caller, effort.turn_s)
        is_round_over = turn_count % len(callers) == 0
        has_enough = turn_count >= LEAST_ROUND_COUNT * len(callers)
        if is_round_over and has_enough and time.monotonic() > deadline_s:
            break
    figures = []
    for caller in callers:
        figure = summarise(caller.name, caller.setup, caller.times_ms)
        figure.p99_ms = percentile(caller.times_ms, 99)
        figure.error = caller.error
        figures.append(figure)
    return figures
