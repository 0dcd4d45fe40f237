"""The rows that time one request at a time."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import product

import exchanges
import machine
import numpy as np
import peak
from client import Array
from exchanges import Connection, Exchange, checked_error, first_output
from http_load import TOLERANCE, binary_message
from in_process import Network, runtimes_for
from results import Comparison, Target, compare, summarise
from run_settings import Build, Settings, counted
from servers import StartError, serve_brine
from turns import Caller, time_calls
from workloads import Inputs, Workload, split_rows

TITLES = {
    "resnet50": "ResNet-50",
    "resnet18": "ResNet-18",
    "bert": "BERT-base",
    "bert-classifier": "BERT-base classifier",
    "minilm": "MiniLM-L6",
    "mobilenet-v2": "MobileNetV2",
    "mobilenet-v3": "MobileNetV3-Large as .pt2",
    "convnext": "ConvNeXt-T as .pt2",
    "modernbert": "ModernBERT-base",
    "modernbert-long": "ModernBERT-base, 2,048 tokens",
    "qwen3": "Qwen3 0.6B",
    "siglip": "SigLIP-base's image tower",
    "efficientnet": "EfficientNet-B0",
}
CASE_TITLES = {"single": "", "long": ", 512 tokens", "batch": ", a batch of 16"}
LEAST_INT8_COSINE = 0.99
# The rows of reduced precision report each error. These bounds only keep nonsense from being timed.
TOLERANCES = {"bf16": 5e-2, "int8": 0.9}


@dataclass
class Trial:
    """The input that is timed, and those on which the error is measured."""

    timed: Inputs
    checked: Sequence[Inputs]
    expected: Array
    tolerance: float

    def error_of(self, network: Network) -> float:
        answers = [network(inputs).copy() for inputs in self.checked]  # it may reuse its buffer
        return checked_error(np.concatenate(answers), self.expected, self.tolerance)


def trial_of(settings: Settings, work: Workload, precision: str) -> Trial:
    if precision == "fp32":
        return Trial(work.inputs, [work.inputs], work.expected, TOLERANCE)
    batch = Workload(settings, work.folder.name, "batch")
    return Trial(work.inputs, split_rows(batch.inputs), batch.expected, TOLERANCES[precision])


def caller_of(name: str, setup: str, connection: Connection, exchange: Exchange) -> Caller:
    error = checked_error(connection.answer(exchange), exchange.expected)
    return Caller(name, setup, partial(connection.ask, exchange.message), error)


def connect_to(settings: Settings, build: Build, stack: ExitStack, *arguments: str) -> Connection:
    server = stack.enter_context(serve_brine(settings, build, *arguments))
    return stack.enter_context(server.connect())


def start_build(
    settings: Settings,
    build: Build,
    work: Workload,
    precision: str,
    thread_count: int,
    stack: ExitStack,
) -> Caller:
    arguments = [f"--threads={thread_count}", f"--precision={precision}", f"model={work.served}"]
    connection = connect_to(settings, build, stack, *arguments)
    trial = trial_of(settings, work, precision)
    error = trial.error_of(lambda inputs: first_output(connection.ask(binary_message(inputs))))
    call = partial(connection.ask, binary_message(trial.timed))
    return Caller(build.name, f"{precision}, {counted(thread_count, 'thread')}", call, error)


def load_runtimes(
    settings: Settings, work: Workload, precision: str, thread_count: int
) -> tuple[list[Caller], dict[str, str]]:
    """Returns those that answer rightly, and why the others do not."""
    trial = trial_of(settings, work, precision)
    callers, absent = [], {}
    for runtime in runtimes_for(work.folder, precision) if settings.has_peers else []:
        try:
            network = runtime.load(work.folder / runtime.file_name, trial.timed, thread_count)
            call = partial(network, trial.timed)
            callers.append(Caller(runtime.name, runtime.setup, call, trial.error_of(network)))
        except Exception as cause:  # each library has its own kinds
            absent[f"{runtime.name} ({runtime.setup})"] = " ".join(str(cause).split())[:300]
    return callers, absent


def target_for(precision: str) -> Target:
    if precision == "fp32":
        return Target(0.6 if machine.has_amx() else 0.85, is_ceiling=True)
    return Target(0.9, is_ceiling=True, bounds_error=True)


def race(settings: Settings, work: Workload, precision: str, thread_count: int) -> Comparison:
    """The loop that finds the processor's peak takes its turns with the contenders."""
    threads = counted(thread_count, "thread")
    suffix = "" if precision == "fp32" else f" in {precision}"
    title = f"{TITLES[work.folder.name]}{suffix}{CASE_TITLES[work.case]}, {threads}"
    loop = peak.loop_for(precision)
    with ExitStack() as stack, ThreadPoolExecutor(thread_count) as pool:
        try:
            callers = [
                start_build(settings, build, work, precision, thread_count, stack)
                for build in settings.builds
            ]
        except StartError as cause:
            if precision == "fp32" or precision not in str(cause):
                raise
            return Comparison(title, "ms", None, None, absent={"Brine": str(cause)})
        runtimes, absent = load_runtimes(settings, work, precision, thread_count)
        callers += runtimes
        if loop:
            loop.run(pool, thread_count)  # which assembles it
            callers.append(Caller("Peak", threads, partial(loop.run, pool, thread_count), None))
        figures = time_calls(callers, settings.effort)
    comparison = compare(
        title, "ms", target_for(precision), figures[: -1 if loop else None], absent
    )
    if loop:
        peak_per_ms = loop.operation_count(thread_count) / figures[-1].median
        comparison.peak_operations_per_s = peak_per_ms * 1e3
        comparison.peak_share = work.operation_count / figures[0].median / peak_per_ms
    return comparison


def beside_runtimes(
    model: str, case: str, precision: str, settings: Settings
) -> Iterator[Comparison]:
    for thread_count in settings.thread_counts:
        yield race(settings, Workload(settings, model, case), precision, thread_count)


def scaling(settings: Settings) -> Iterator[Comparison]:
    rival = Build("one thread", settings.brine.program)
    for model in ("resnet50", "bert"):
        work = Workload(settings, model)
        with ExitStack() as stack:
            callers = [
                start_build(settings, build, work, "fp32", 1 if build is rival else 2, stack)
                for build in [*settings.builds, rival]
            ]
            figures = time_calls(callers, settings.effort)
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


def int8_embeddings(settings: Settings) -> Iterator[Comparison]:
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
