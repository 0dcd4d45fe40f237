"""Times `brine predict` and the server on the same inputs, in turns, and prints a table.

The server's rate is its best under wrk among three numbers of clients. That of `brine predict`,
which writes to a file, is from its first line to its exit. So neither includes loading the model.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import sklearn.datasets
import torch
import transformers
import wrk
from client import Server, serve
from http_load import post
from overload_models import WORDS, make_images, make_text
from tasks.task_checks import TOLERANCE, errors
from torch import nn

ROUTE = "/predictions/model"
NAMES = [f"column {i}" for i in range(20)]
HEADER = (",".join(NAMES) + "\n").encode()
ROWS_PER_REQUEST = 1000


@dataclass
class Workload:
    bodies: list[bytes]  # as the server gets them
    content_type: str
    save: Callable[[Path, int], Path]  # repeats them, up to this many inputs for `brine predict`
    inputs_per_body: int = 1
    client_counts: tuple[int, ...] = (8, 64, 256)


def in_lines(name: str, lines: list[bytes], header: bytes = b"") -> Callable[[Path, int], Path]:
    def save(folder: Path, count: int) -> Path:
        with (folder / name).open("wb") as file:
            file.write(header)
            file.writelines(islice(cycle(lines), count))
        return folder / name

    return save


def json_lines(values: list[object]) -> Workload:
    lines = [json.dumps(value).encode() + b"\n" for value in values]
    return Workload(lines, "application/json", in_lines("inputs.jsonl", lines))


def photographs(model: Path) -> Workload:
    make_images(model)
    photograph = Path(sklearn.datasets.load_sample_images().filenames[0]).read_bytes()

    def save(folder: Path, count: int) -> Path:
        for i in range(count):
            (folder / f"{i:06}.jpg").write_bytes(photograph)
        return folder

    return Workload([photograph], "image/jpeg", save, client_counts=(4, 8, 16))


def sentences(model: Path) -> Workload:
    make_text(model)
    lengths = [random.randint(6, 30) for _ in range(256)]
    return json_lines([" ".join(random.choices(WORDS[5:], k=length)) for length in lengths])


def draw_rows(model: Path) -> list[list[float]]:
    model.mkdir()
    layers = nn.Linear(len(NAMES), 64), nn.ReLU(), nn.Linear(64, 3), nn.Softmax(1)
    torch.save(nn.Sequential(*layers).eval(), model / "model.pt")
    columns = [{"name": name, "center": 50, "scale": 30} for name in NAMES]
    (model / "brine.json").write_text(json.dumps({"columns": columns}))
    return [[round(random.uniform(0, 100), 3) for _ in NAMES] for _ in range(ROWS_PER_REQUEST)]


def json_rows(model: Path) -> Workload:
    return json_lines([dict(zip(NAMES, row, strict=True)) for row in draw_rows(model)])


def csv_rows(model: Path) -> Workload:
    lines = [(",".join(map(str, row)) + "\n").encode() for row in draw_rows(model)]
    save = in_lines("inputs.csv", lines, HEADER)
    return Workload([HEADER + b"".join(lines)], "text/csv", save, ROWS_PER_REQUEST)


WORKLOADS = {
    "photographs": ("ResNet-18, a folder of JPEGs", photographs),
    "sentences": ("MiniLM-L6's shape, JSON lines", sentences),
    "json_rows": ("A tiny MLP, JSON lines", json_rows),
    "csv_rows": (f"A tiny MLP, CSV; {ROWS_PER_REQUEST:,} rows a request", csv_rows),
}


def time_server(server: Server, work: Workload, messages: Path, duration_s: int) -> float:
    rates = []
    for count in work.client_counts:
        command = ["wrk", *wrk.arguments(server.port, messages, count, duration_s)]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        rates.append(wrk.read_round(output).replies_per_s)
        time.sleep(0.5)  # for it to drop the requests that wrk has left
    return max(rates) * work.inputs_per_body


def time_predict(command: list[str], output: Path, count: int) -> float:
    with (
        output.open("wb") as file,
        subprocess.Popen(command, stdout=file, stderr=subprocess.PIPE) as process,
    ):
        while output.stat().st_size == 0 and process.poll() is None:
            time.sleep(0.002)
        start_s = time.monotonic()
        with output.open("rb") as early:
            early_count = early.read().count(b"\n")
        log = process.communicate()[1]
        duration_s = time.monotonic() - start_s
    with output.open("rb") as lines:
        if process.returncode != 0 or sum(1 for _ in lines) != count:
            raise RuntimeError(f"brine predict did not answer every input:\n{log.decode()}")
    return (count - early_count) / duration_s


def check_answers(server: Server, work: Workload, output: Path) -> None:
    server.connection.request("POST", ROUTE, work.bodies[0], {"Content-Type": work.content_type})
    served = json.load(server.connection.getresponse())
    with output.open() as lines:
        printed = [json.loads(line)["result"] for line in islice(lines, work.inputs_per_body)]
    if max(errors(served, printed if isinstance(served, list) else printed[0])) > TOLERANCE:
        raise RuntimeError("brine predict and the server disagree")


def measure(arguments: argparse.Namespace, name: str, scratch: Path) -> tuple[float, float]:
    model, messages, output = scratch / "model", scratch / "messages", scratch / "answers"
    work = WORKLOADS[name][1](model)
    headers = {"Content-Type": work.content_type}
    wrk.save_messages(messages, (post(ROUTE, body, headers) for body in work.bodies))
    served, printed = [], []
    with serve(arguments.program, str(model), "--max-queue-wait=600") as server:
        for turn in range(arguments.turns):
            served.append(time_server(server, work, messages, arguments.seconds))
            count = max(round(served[-1] * arguments.seconds), work.inputs_per_body)
            (scratch / str(turn)).mkdir()
            inputs = work.save(scratch / str(turn), count)
            command = [str(arguments.program), "predict", str(model), str(inputs)]
            printed.append(time_predict(command, output, count))
        server.connection.close()
        check_answers(server, work, output)
    return statistics.median(served), statistics.median(printed)


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/predict", description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--turns", type=int, default=3, help="whose median is taken (3)")
    parser.add_argument("--seconds", type=int, default=5, help="of each measurement (5)")
    parser.add_argument("rows", nargs="*", help=", ".join(WORKLOADS))
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(WORKLOADS):
        parser.error(f"there is no row {unknown.pop()}")
    random.seed(0)
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()
    print("| Work | Server, inputs/s | `brine predict` | Ratio |\n|---|---|---|---|")
    for name in arguments.rows or WORKLOADS:
        with tempfile.TemporaryDirectory() as scratch:
            served, printed = measure(arguments, name, Path(scratch))
        cells = WORKLOADS[name][0], f"{served:,.0f}", f"{printed:,.0f}", f"{printed / served:.2f}"
        print(f"| {' | '.join(cells)} |", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
