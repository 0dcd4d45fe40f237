"""The rows for the time to start and for resident memory."""

import itertools
import random
import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import exchanges
import numpy as np
from client import Array
from exchanges import ContenderError, Exchange
from http_load import binary_message
from results import Comparison, Figure, Target, compare, summarise
from rows_latency import TITLES
from run_settings import CORE_COUNT, Build, Settings
from servers import FASTAPI_PYTORCH, Server, Setup, peers_of, serve_brine, serve_peer
from turns import in_turns
from workloads import Workload

WARM_REQUEST_COUNT = 5
MOST_REAL_TOKENS = 12  # in a sequence; the rest is padding, which keeps 1,000 shapes cheap
FLAT_GROWTH = 1.05


@dataclass
class Starter:
    name: str
    serve: Callable[[], AbstractContextManager[Server]]
    exchange: Exchange
    error: float = 0
    times_ms: list[float] = field(default_factory=list)

    def start_ms(self) -> float:
        with self.serve() as server:
            self.error = max(self.error, server.worst_error([self.exchange]))
            return (time.perf_counter() - server.start_s) * 1e3

    def figure(self) -> Figure:
        figure = summarise(self.name, "one worker", self.times_ms)
        figure.error = self.error
        return figure


def start(settings: Settings) -> Iterator[Comparison]:
    """From the process's creation to a checked answer about a photograph."""
    work = Workload(settings, "resnet50")
    starters, absent = [], {}
    for build in settings.builds:
        serve = partial(serve_brine, settings, build, f"model={work.served}")
        starters.append(Starter(build.name, serve, exchanges.photographs(work, "brine")[0]))
        starters[-1].start_ms()  # the first start, which is not counted, fills the page cache
    for peer in peers_of(settings, "image"):
        serve = partial(serve_peer, settings, peer, Setup(1, CORE_COUNT), "image", work.folder)
        starter = Starter(peer.name, serve, exchanges.photographs(work, peer.dialect)[0])
        try:
            starter.start_ms()
            starters.append(starter)
        except ContenderError as cause:
            absent[peer.name] = str(cause)
    for starter in in_turns(starters, settings.effort.start_count):
        starter.times_ms.append(starter.start_ms())
    figures = [starter.figure() for starter in starters]
    target = Target(0.1, is_ceiling=True, baseline=FASTAPI_PYTORCH.name)
    yield compare("Start to first answer, ResNet-50", "ms", target, figures, absent)


def memory_mb(server: Server, key: str = "VmRSS") -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(rf"{key}:\s*(\d+)", status)[0]) * 1024 / 1e6


def small_images(count: int) -> Iterator[dict[str, Array]]:
    sizes = list(itertools.product(range(32, 64), repeat=2))
    for height, width in random.Random(0).sample(sizes, count):
        yield {"input": np.ones((1, 3, height, width), np.float32)}


def short_texts(count: int) -> Iterator[dict[str, Array]]:
    generator = np.random.default_rng(0)
    shapes = list(itertools.product(range(1, 5), range(1, 257)))
    for batch, length in random.Random(0).sample(shapes, count):
        lengths = generator.integers(1, MOST_REAL_TOKENS, (batch, 1), endpoint=True)
        yield {
            "input_ids": generator.integers(1000, 2000, (batch, length)),
            "attention_mask": (np.arange(length) < lengths).astype(np.int64),
        }


def memory_after_each_mb(server: Server, requests: Iterator[dict[str, Array]]) -> list[float]:
    sizes_mb = []
    with server.connect() as connection:
        for inputs in requests:
            reply = connection.ask(binary_message(inputs))
            if not np.isfinite(exchanges.first_output(reply)).all():
                raise ContenderError("a wrong answer: not finite")
            sizes_mb.append(memory_mb(server))
    return sizes_mb


@dataclass
class Footprint:
    name: str
    warm_mb: float
    peak_mb: float  # until it was warm
    sizes_mb: list[float]  # after each new shape


def measure_footprint(
    settings: Settings, build: Build, work: Workload, requests: Iterator[dict[str, Array]]
) -> Footprint:
    exchange = exchanges.binary_tensors(work)
    with serve_brine(settings, build, f"model={work.served}") as server:
        server.worst_error([exchange] * WARM_REQUEST_COUNT)
        warm_mb, peak_mb = memory_mb(server), memory_mb(server, "VmHWM")
        sizes_mb = memory_after_each_mb(server, requests)
        server.worst_error([exchange])
    return Footprint(build.name, warm_mb, peak_mb, sizes_mb)


def memory(settings: Settings) -> Iterator[Comparison]:
    count = settings.effort.shape_count
    for model, make_requests in (("resnet50", small_images), ("bert", short_texts)):
        work = Workload(settings, model)
        footprints = [
            measure_footprint(settings, build, work, make_requests(count))
            for build in settings.builds
        ]
        ours = footprints[0]

        weights_mb = work.facts["weights_bytes"] / 1e6
        limit = Target(round(1.25 * weights_mb + 60), is_ceiling=True)
        warm = [summarise(each.name, "warm", [each.warm_mb]) for each in footprints]
        comparison = compare(f"Resident memory, {TITLES[model]}", "MB", limit, warm)
        comparison.note = (
            f"its weights are {weights_mb:.0f} MB, and its peak was {ours.peak_mb:.0f} MB"
        )
        yield comparison

        # The first quarter fills the bounded caches.
        early = summarise(
            f"the first {count // 4} shapes", "highest", [max(ours.sizes_mb[: count // 4])]
        )
        highest = [summarise(each.name, "highest", [max(each.sizes_mb)]) for each in footprints]
        title = f"Highest resident memory, {TITLES[model]}, over {count:,} shapes"
        yield compare(title, "MB", Target(FLAT_GROWTH, is_ceiling=True), [*highest, early])
