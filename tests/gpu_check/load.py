"""Loads Brine and PyTorch servers over HTTP with wrk, in turns. A wrong answer gets no figure."""

import contextlib
import http.client
import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import client
import pytorch_server
import wrk
from accuracy import SERVER_TIMEOUT_S, ask_server, await_ready
from full_size import TOLERANCES, Case, Model
from host import PROGRAMS, Command, Host, Process
from report import Stage, Verdict, format_table

CASE_COUNT = 8
ROUND_COUNT = 3
MOST_WRK_THREADS = 4
START_TIMEOUT_S = 180  # torch.compile takes most of it
TROUBLES = (OSError, RuntimeError, http.client.HTTPException, wrk.LoadError)


@dataclass
class Contender:
    name: str
    child: subprocess.Popen[bytes]
    port: int
    worst_error: float = 0
    trouble: str = ""
    is_cut_short: bool = False
    rounds: dict[int, list[wrk.Round]] = field(default_factory=dict)  # by connections

    def cells(self, connection_count: int) -> list[str]:
        rounds = self.rounds.get(connection_count, [])[1:]  # the first warms up
        if len(rounds) < ROUND_COUNT or (self.trouble and not self.is_cut_short):
            return ["-"] * 4
        rates = [each.replies_per_s for each in rounds]
        return [
            f"{statistics.median(rates):,.1f}",
            f"{min(rates):,.1f}-{max(rates):,.1f}",
            f"{statistics.median(each.p50_ms for each in rounds):.2f}",
            f"{statistics.median(each.p99_ms for each in rounds):.2f}",
        ]


def whole_request(model: Model, case: Case) -> bytes:
    request = client.encode({name: x.numpy() for name, x in case.inputs.items()})
    lines = [
        f"POST /v2/models/{model.name}/infer HTTP/1.1",
        f"Host: {client.HOST}",
        f"Content-Length: {len(request.body)}",
        f"{client.JSON_LENGTH_HEADER}: {request.json_bytes}",
    ]
    return "\r\n".join([*lines, "", ""]).encode() + request.body


class LoadTest:
    """Of one model."""

    def __init__(self, host: Host, model: Model, precision: str) -> None:
        self.host = host
        self.model = model
        self.precision = precision
        is_rehearsal = host.device == "cpu"
        self.connection_counts = (1, 4) if is_rehearsal else (1, 64)
        self.round_s = 3 if is_rehearsal else 1
        self.cases = [model.case("load", batch=1, seed=200 + n) for n in range(CASE_COUNT)]
        self.messages = host.scratch / "messages"
        wrk.save_messages(self.messages, (whole_request(model, case) for case in self.cases))

    def start(
        self, name: str, program: Command, stack: contextlib.ExitStack, **variables: str
    ) -> Contender:
        port = client.free_port()
        flags = [f"--port={port}", f"--device={self.host.device}", f"--precision={self.precision}"]
        starting = self.host.start([*program, *flags, self.model.folder], Process(), variables)
        return Contender(name, stack.enter_context(starting), port)

    def check_answers(self, contender: Contender, count: int) -> None:
        """They are asked for at once, so that they share batches."""
        timeout_s = max(min(SERVER_TIMEOUT_S, self.host.remaining_s), 1)

        def ask(case: Case) -> float:
            server = client.Server(contender.child, contender.port)
            with contextlib.closing(server.connection):
                return ask_server(server, self.model, case, timeout_s)

        with ThreadPoolExecutor(CASE_COUNT) as pool:
            contender.worst_error = max(contender.worst_error, *pool.map(ask, self.cases[:count]))
        if contender.worst_error > TOLERANCES[self.precision]:
            raise RuntimeError(f"a wrong answer, with error {contender.worst_error:.1e}")

    def run_round(self, contender: Contender, connection_count: int) -> None:
        """The check that follows it also waits for the server's queue to empty."""
        if not contender.rounds:
            self.check_answers(contender, CASE_COUNT)
        thread_count = min(connection_count, MOST_WRK_THREADS)
        arguments = wrk.arguments(
            contender.port, self.messages, connection_count, self.round_s, thread_count
        )
        process = self.host.run([PROGRAMS / "wrk", *arguments], self.round_s + 10)
        measured = wrk.read_round(process.output)
        self.check_answers(contender, connection_count)
        contender.rounds.setdefault(connection_count, []).append(measured)

    def take_turn(self, contender: Contender, connection_count: int) -> None:
        if contender.trouble:
            return
        try:
            self.run_round(contender, connection_count)
        except TROUBLES as cause:
            is_wrong = contender.worst_error > TOLERANCES[self.precision]
            contender.is_cut_short = self.host.remaining_s <= 0 and not is_wrong
            contender.trouble = "the time budget ran out" if contender.is_cut_short else str(cause)

    def start_pytorch(self, name: str, stack: contextlib.ExitStack, *flags: str) -> Contender:
        most_rows = f"--max-batch-size={max(self.connection_counts)}"
        return self.start(
            name,
            [sys.executable, "-B", pytorch_server.__file__, most_rows, *flags],
            stack,
            LD_LIBRARY_PATH=os.environ.get("LD_LIBRARY_PATH", ""),  # not the archive's
            OTEL_SDK_DISABLED="true",
        )

    def await_warm(self, contender: Contender) -> None:
        """Each server is ready only when it has run every batch size."""
        server = client.Server(contender.child, contender.port)
        try:
            with contextlib.closing(server.connection):
                await_ready(server, max(min(START_TIMEOUT_S, self.host.remaining_s), 1))
        except TROUBLES as cause:
            contender.is_cut_short = self.host.remaining_s <= 0
            contender.trouble = str(cause)

    def run(self, stage: Stage) -> list[list[str]]:
        with contextlib.ExitStack() as stack:
            brine = self.start(
                "Brine", [PROGRAMS / "brine", "serve", f"--host={client.HOST}"], stack
            )
            self.await_warm(brine)  # alone, as it times its kernels
            rivals = [
                self.start_pytorch("PyTorch eager", stack),
                self.start_pytorch("torch.compile", stack, "--compile"),
            ]
            for rival in rivals:
                self.await_warm(rival)
            for connection_count in self.connection_counts:
                for contender in [*rivals, brine] * (1 + ROUND_COUNT):
                    self.take_turn(contender, connection_count)

        for contender in (brine, *rivals):
            label = f"{self.model.title} under load in {contender.name}"
            if not contender.trouble:
                stage.add(Verdict.PASSED, label, f"error {contender.worst_error:.1e}")
            elif contender is brine and not contender.is_cut_short:
                stage.add(Verdict.FAILED, label, contender.trouble)
            else:  # PyTorch's trouble says nothing of Brine's answers
                stage.add(Verdict.UNFINISHED, label, contender.trouble)
        return [
            [self.model.title, str(count), contender.name, *contender.cells(count)]
            for count in self.connection_counts
            for contender in (brine, *rivals)
        ]


def check_load(host: Host, stage: Stage, models: Sequence[Model], precision: str) -> None:
    rows = [["model", "clients", "server", "requests/s", "range", "p50 ms", "p99 ms"]]
    for model in models:
        if host.remaining_s > 0:
            rows += LoadTest(host, model, precision).run(stage)
        else:
            stage.add(Verdict.UNFINISHED, f"{model.title} under load", "the time budget ran out")
    front_end = (
        "FastAPI" if pytorch_server.has_fastapi() else "asyncio, as FastAPI is not installed"
    )
    stage.notes.append(f"PyTorch, with batching, is served by {front_end}")
    stage.notes.append(f"{precision}, one item in a request, median of {ROUND_COUNT} rounds")
    if host.device == "cpu":
        stage.notes.append("A REHEARSAL: these are not GPU figures.")
    stage.notes += format_table(rows).splitlines()
