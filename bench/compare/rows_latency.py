"""The rows that time one request at a time."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import product

import exchanges
import numpy as np
from client import Array
from exchanges import Connection, Exchange, checked_error
from http_load import TOLERANCE
from in_process import load_runtimes
from results import Comparison, Target, compare, summarise
from run_settings import Build, Settings, counted
from servers import StartError, serve_brine
from turns import Caller, time_calls
from workloads import Workload

TITLES = {
    "resnet50": "ResNet-50",
    "resnet18": "ResNet-18",
    "bert": "BERT-base",
    "bert-classifier": "BERT-base classifier",
    "minilm": "MiniLM-L6",
    "mobilenet": "MobileNetV3-Large as .pt2",
    "convnext": "ConvNeXt-T as .pt2",
    "modernbert": "ModernBERT-base",
    "modernbert-long": "ModernBERT-base, 2,048 tokens",
    "qwen3": "Qwen3 0.6B",
    "siglip": "SigLIP-base's image tower",
    "efficientnet": "EfficientNet-B0",
}
LEAST_INT8_COSINE = 0.99
# Two vectors of one length that have that cosine differ by this much of it.
INT8_TOLERANCE = (2 * (1 - LEAST_INT8_COSINE)) ** 0.5


def caller_of(
    name: str, setup: str, connection: Connection, exchange: Exchange, tolerance: float = TOLERANCE
) -> Caller:
    error = checked_error(connection.answer(exchange), exchange.expected, tolerance)
    return Caller(name, setup, partial(connection.ask, exchange.message), error)


def connect_to(settings: Settings, build: Build, stack: ExitStack, *arguments: str) -> Connection:
    server = stack.enter_context(serve_brine(settings, build, *arguments))
    return stack.enter_context(server.connect())


def start_builds(
    settings: Settings, work: Workload, thread_count: int, stack: ExitStack, precision: str = "fp32"
) -> list[Caller]:
    arguments = [f"--threads={thread_count}", f"--precision={precision}", f"model={work.served}"]
    setup = f"{precision}, {counted(thread_count, 'thread')}"
    tolerance = INT8_TOLERANCE if precision == "int8" else TOLERANCE
    exchange = exchanges.binary_tensors(work)
    return [
        caller_of(
            build.name, setup, connect_to(settings, build, stack, *arguments), exchange, tolerance
        )
        for build in settings.builds
    ]


def start_as_rival(
    name: str, settings: Settings, work: Workload, thread_count: int, stack: ExitStack
) -> Caller:
    """Starts Brine in fp32, for a row that compares it with itself in another setup."""
    rival = Build(name, settings.brine.program)
    return start_builds(replace(settings, builds=[rival]), work, thread_count, stack)[0]


def beside_runtimes(model: str, target: Target, settings: Settings) -> Iterator[Comparison]:
    work = Workload(settings, model)
    for thread_count in settings.thread_counts:
        with ExitStack() as stack:
            builds = start_builds(settings, work, thread_count, stack)
            runtimes, absent = load_runtimes(work, thread_count) if settings.has_peers else ([], {})
            figures = time_calls([*builds, *runtimes], settings.effort)
        title = f"{TITLES[model]}, {counted(thread_count, 'thread')}"
        yield compare(title, "ms", target, figures, absent)


def scaling(settings: Settings) -> Iterator[Comparison]:
    for model in ("resnet50", "bert"):
        work = Workload(settings, model)
        with ExitStack() as stack:
            builds = start_builds(settings, work, 2, stack)
            rival = start_as_rival("one thread", settings, work, 1, stack)
            figures = time_calls([*builds, rival], settings.effort)
        target = Target(1.8, is_ceiling=False, is_speed_up=True)
        yield compare(f"{TITLES[model]}, 2 threads", "ms", target, figures)


def exported(settings: Settings) -> Iterator[Comparison]:
    """Each build's server holds a model's checkpoint and both of its exports."""
    forms = ("default", "decomposed")
    threads = counted(settings.thread_counts[-1], "thread")
    for model in ("resnet50", "bert"):
        work = Workload(settings, model)
        arguments = [f"--threads={settings.thread_counts[-1]}", f"checkpoint={work.served}"]
        arguments += [str(work.folder / f"{form}.pt2") for form in forms]
        with ExitStack() as stack:
            connections = {
                build: connect_to(settings, build, stack, *arguments) for build in settings.builds
            }
            checkpoint = exchanges.binary_tensors(work, "checkpoint")
            callers = [
                caller_of("its checkpoint", threads, connections[settings.brine], checkpoint)
            ]
            for form, build in product(forms, settings.builds):
                exchange = exchanges.binary_tensors(work, form)
                callers.append(caller_of(build.name, threads, connections[build], exchange))
            rival, *figures = time_calls(callers, settings.effort)
        count = len(settings.builds)
        for index, form in enumerate(forms):
            title = f"{TITLES[model]}, {form} export"
            of_form = figures[index * count : (index + 1) * count]
            yield compare(title, "ms", Target(1.1, is_ceiling=True), [*of_form, rival])


def int8_speed(settings: Settings, model: str) -> Comparison:
    work = Workload(settings, model)
    thread_count = settings.thread_counts[-1]
    with ExitStack() as stack:
        builds = start_builds(settings, work, thread_count, stack, "int8")
        rival = start_as_rival("fp32", settings, work, thread_count, stack)
        figures = time_calls([*builds, rival], settings.effort)
    target = Target(2, is_ceiling=False, is_speed_up=True)
    return compare(f"{TITLES[model]} in int8", "ms", target, figures)


def cosine(first: Array, second: Array) -> float:
    return float(np.vdot(first, second) / np.linalg.norm(first) / np.linalg.norm(second))


def int8_accuracy(settings: Settings, model: str) -> Comparison:
    work = Workload(settings, model)
    with (
        serve_brine(settings, settings.brine, "--precision=int8", f"model={work.served}") as server,
        server.connect() as connection,
    ):
        sentences = exchanges.sentences(work, "brine")
        cosines = [cosine(connection.answer(each), each.expected) for each in sentences]
    worst = summarise("Brine", "int8", [float(np.min(cosines))])  # NumPy's keeps a NaN
    note = (
        f"against sentence-transformers on {len(cosines)} sentences, "
        f"where the median cosine is {np.median(cosines):.5f}"
    )
    target = Target(LEAST_INT8_COSINE, is_ceiling=False)
    return Comparison(f"{model} in int8, worst cosine", "", target, worst, note=note)


def int8_refusal(settings: Settings) -> str | None:
    path = f"model={Workload(settings, 'minilm').served}"
    try:
        with serve_brine(settings, settings.brine, "--precision=int8", path):
            return None
    except StartError as cause:
        if "int8" not in str(cause):
            raise
        return str(cause)


def int8(settings: Settings) -> Iterator[Comparison]:
    if refusal := int8_refusal(settings):
        yield Comparison("`--precision int8`", "ms", None, None, absent={"Brine": refusal})
        return
    for model in ("bert", "minilm"):
        yield int8_speed(settings, model)
    for model in ("all-MiniLM-L6-v2", "all-mpnet-base-v2"):
        yield int8_accuracy(settings, model)


def json_parse(settings: Settings) -> Iterator[Comparison]:
    program = settings.brine.program.parent / "bench/bench_json_parse"
    output = subprocess.run([program], capture_output=True, text=True, check=True).stdout
    records = [json.loads(line) for line in output.splitlines()]
    for layout in ("flat", "nested"):
        rounds = [record for record in records if record["layout"] == layout]
        ours, rival = (
            summarise(name, "processor time", [each[f"{name.lower()}_ms"] for each in rounds])
            for name in ("Brine", "jansson")
        )
        title = f"Parsing an image as {rounds[0]['size_bytes'] / 1e6:.1f} MB of {layout} JSON"
        yield Comparison(title, "ms", None, ours, [rival])
