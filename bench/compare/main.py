"""Measures Brine beside its peers, after checking every answer against PyTorch's.

Exits with 1 if a row failed. A missed target, or a peer that will not run, is only reported.
"""

import argparse
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Literal

import chart
import machine
import report
import rows_footprint
import rows_latency
import rows_throughput
import workloads
from exchanges import ContenderError
from results import Comparison, RowResult, read_result
from run_settings import BASELINE, BRINE, CORE_COUNT, FULL, QUICK, ROOT, Build, Settings
from wrk import LoadError


@dataclass
class Row:
    section: str | None  # its heading on the page, which leaves out a row that has none
    measure: Callable[[Settings], Iterator[Comparison]]
    models: Sequence[str]
    peers: Literal["runtimes", "servers"] | None = None


def latency_row(model: str, case: str = "single", precision: str = "fp32") -> Row:
    measure = partial(rows_latency.beside_runtimes, model, case, precision)
    return Row("Latency" if precision == "fp32" else precision, measure, [model], "runtimes")


def throughput_row(load: rows_throughput.Load) -> Row:
    return Row("Throughput", partial(rows_throughput.beside_servers, load), [load.model], "servers")


ROWS = {
    "resnet50": latency_row("resnet50"),
    "resnet50-batch": latency_row("resnet50", "batch"),
    "resnet18": latency_row("resnet18"),
    "mobilenet-v2": latency_row("mobilenet-v2"),
    "mobilenet-v3": latency_row("mobilenet-v3"),
    "efficientnet": latency_row("efficientnet"),
    "convnext": latency_row("convnext"),
    "siglip": latency_row("siglip"),
    "bert": latency_row("bert"),
    "bert-long": latency_row("bert", "long"),
    "bert-classifier": latency_row("bert-classifier"),
    "minilm": latency_row("minilm"),
    "minilm-batch": latency_row("minilm", "batch"),
    "modernbert": latency_row("modernbert"),
    "modernbert-long": latency_row("modernbert-long"),
    "qwen3": latency_row("qwen3"),
    **{
        f"{model}-{precision}": latency_row(model, precision=precision)
        for precision in ("bf16", "int8")
        for model in ("resnet50", "bert", "minilm")
    },
    "embeddings-int8": Row(
        "Embeddings in int8",
        rows_latency.int8_embeddings,
        ["all-MiniLM-L6-v2", "all-mpnet-base-v2"],
    ),
    "sentences": throughput_row(rows_throughput.SENTENCES),
    "resnet50-json": throughput_row(rows_throughput.RESNET_JSON),
    "resnet50-jpeg": throughput_row(rows_throughput.RESNET_JPEG),
    "mlp": throughput_row(rows_throughput.MLP),
    "start": Row("Start-up", rows_footprint.start, ["resnet50"], "servers"),
    "memory": Row("Memory", rows_footprint.memory, ["resnet50", "bert"]),
    "scaling": Row("Threads", rows_latency.scaling, ["resnet50", "bert"]),
    "exported": Row("Exported programs", rows_latency.exported, ["resnet50", "bert"]),
    "json-parse": Row(None, rows_latency.json_parse, []),
}
README_ROWS = [
    "resnet50",
    "mobilenet-v2",
    "bert",
    "bert-bf16",
    "bert-int8",
    "sentences",
    "resnet50-jpeg",
    "start",
]
PAGE = ROOT / "docs/reference/performance.md"


def program_path(text: str) -> Path:
    if not (path := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return Path(path).resolve()


def parse_options() -> argparse.Namespace:
    epilog = f"The rows are {', '.join(ROWS)}."
    parser = argparse.ArgumentParser("bench/run", description=__doc__, epilog=epilog)
    add = parser.add_argument
    add("--program", type=program_path, required=True, help=argparse.SUPPRESS)
    add("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    add("--only", nargs="+", choices=ROWS, default=list(ROWS), metavar="ROW", help="to measure")
    add("--threads", nargs="+", type=int, default=[1, CORE_COUNT], metavar="N", help="for latency")
    add(
        "--baseline",
        type=program_path,
        metavar="PROGRAM",
        help="another build of Brine, to measure in turns with this one",
    )
    add("--no-peers", action="store_true", help="leave the peers out; the results are not kept")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--quick", action="store_true", help="a smoke run, whose results are not kept"
    )
    mode.add_argument(
        "--report",
        action="store_true",
        help="measure nothing: write the kept results into the manual, its chart and the README",
    )
    return parser.parse_args()


def measure(name: str, settings: Settings, versions: dict[str, str]) -> RowResult:
    print(f"\n{name}")
    result = RowResult(name, [], None, 0, machine.describe_hardware(), versions)
    start_s = time.monotonic()
    try:
        for comparison in ROWS[name].measure(settings):
            if ROWS[name].peers and not settings.has_peers:
                comparison.target = None  # it bounds a ratio to a peer
            result.comparisons.append(comparison)
            print(*report.detail_lines(comparison), sep="\n")
    except (ContenderError, LoadError, OSError, subprocess.CalledProcessError) as cause:
        result.failure = str(cause)
        print(f"FAILED: {cause}. The servers' logs are in {settings.cache / 'logs'}")
    result.duration_s = time.monotonic() - start_s
    print(f"{name} took {result.duration_s:.0f} s")
    return result


def sections(results: Sequence[RowResult]) -> list[str]:
    paragraphs = []
    for heading, group in groupby(results, lambda result: ROWS[result.name].section):
        members = list(group)
        body = report.section(members, has_peers=ROWS[members[0].name].peers is not None)
        if heading and body:
            paragraphs += [f"## {heading}", *body]
    return paragraphs


def read_results(folder: Path) -> list[RowResult]:
    paths = [folder / f"{name}.json" for name in ROWS]
    results = [read_result(path) for path in paths if path.exists()]
    if not results:
        sys.exit(f"There are no results in {folder} yet.")
    names_by_machine: dict[str, list[str]] = {}
    for result in results:
        names_by_machine.setdefault(result.machine, []).append(result.name)
    if len(names_by_machine) > 1:
        lines = [f"  {each}: {' '.join(names)}" for each, names in names_by_machine.items()]
        advice = f"{folder} has results of several machines. Delete some, or measure them again:"
        sys.exit("\n".join([advice, *lines]))
    return results


def write_report(results: Sequence[RowResult]) -> None:
    measured = {result.name for result in results}
    missing = [f"`{name}`" for name, row in ROWS.items() if row.section and name not in measured]
    provenance = report.provenance(results)
    if missing:
        provenance += f"\nThese rows were not measured: {', '.join(missing)}."
    chart_path = PAGE.with_suffix(".svg")
    chart_path.write_text(chart.draw([each for each in results if ROWS[each.name].peers]))
    picture = f"![Brine's speed over that of its best peer]({chart_path.name})"
    report.write_into(PAGE, [provenance, picture, *sections(results)])
    headline = report.headline([each for each in results if each.name in README_ROWS])
    report.write_into(ROOT / "README.md", [headline])
    print(f"Wrote {PAGE}, its chart and the README's table.")


def main() -> int:
    options = parse_options()
    results_folder = options.cache / "results"
    if options.report:
        write_report(read_results(results_folder))
        return 0

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # which stops the servers on its way
    effort = QUICK if options.quick else FULL
    builds = [Build(BRINE, options.program)]
    if options.baseline:
        builds.append(Build(BASELINE, options.baseline))
    has_peers = not options.no_peers
    settings = Settings(builds, has_peers, options.cache, sorted(set(options.threads)), effort)
    rows = [ROWS[name] for name in options.only]
    print("Preparing the models and the peers, which takes minutes the first time.")
    models = [model for row in rows for model in row.models]
    workloads.make_missing(settings, models, "make_models.py", "facts.json")
    if has_peers:
        quantized = [model for row in rows if row.section == "int8" for model in row.models]
        workloads.make_missing(settings, quantized, "quantize.py", "nncf.bin")
    versions = machine.find_versions(settings, any(row.peers == "servers" for row in rows))

    results = []
    for name in options.only:
        results.append(measure(name, settings, versions))
        if has_peers and not options.quick:
            results[-1].save(results_folder)
    print("", *sections(results), sep="\n\n")
    if options.baseline:
        print("", f"## Against {options.baseline}", report.builds_table(results), sep="\n\n")
    if options.quick:
        print("\nThis was a smoke run: its figures are too rough to quote.")
    return int(any(result.failure for result in results))


if __name__ == "__main__":
    sys.exit(main())
