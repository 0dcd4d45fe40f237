"""Compares the full-size models with PyTorch, in the engine and through the HTTP server."""

import http.client
import subprocess
import time
from collections.abc import Sequence

import client
import torch
from full_size import TOLERANCES, Case, Model, relative_error
from host import PROGRAMS, Host, Process
from report import Stage, Verdict, format_table

from engine import FEWEST_RUNS, Trial, judge, narrow_down, run_trial

SERVER_TIMEOUT_S = 45
UNEVEN_BATCHES = (3, 5)  # which are padded


def accuracy_cases(model: Model, batch: int) -> list[Case]:
    # The second has the first's shape, so a replay that leaves old results in place shows.
    return [
        model.case(f"batch {batch}", batch, seed=1),
        model.case(f"batch {batch} again", batch, seed=2),
        *(model.case(f"uneven batch {n}", n, seed=10 + n, padded=True) for n in UNEVEN_BATCHES),
    ]


def check_accuracy(
    host: Host, stage: Stage, models: Sequence[Model], precisions: Sequence[str], batch: int
) -> None:
    cases = {model: accuracy_cases(model, batch) for model in models}
    trials = [Trial(model, precision, cases[model]) for model in models for precision in precisions]
    host.in_parallel(lambda trial: run_trial(host, trial, FEWEST_RUNS), trials)
    for trial in trials:
        judge(stage, trial)

    rows = [["relative L2", *(f"{name} <= {TOLERANCES[name]:.0e}" for name in precisions)]]
    for model in models:
        errors = [trial.worst_error_text() for trial in trials if trial.model is model]
        rows.append([model.title, *errors])
    stage.notes += format_table(rows).splitlines()
    narrow_down(host, stage, trials)


def await_ready(server: client.Server, timeout_s: float) -> None:
    deadline_s = time.monotonic() + timeout_s
    server.connection.timeout = timeout_s
    while not server.is_ready():
        if server.process.poll() is not None or time.monotonic() > deadline_s:
            raise RuntimeError("the server did not become ready")
        time.sleep(0.1)


def ask_server(server: client.Server, model: Model, case: Case, timeout_s: float) -> float:
    """Returns the answer's error."""
    await_ready(server, timeout_s)
    outputs = server.infer(model.name, {name: x.numpy() for name, x in case.inputs.items()})
    return relative_error({name: torch.tensor(x) for name, x in outputs.items()}, case)


def check_server(host: Host, stage: Stage, model: Model, precision: str) -> None:
    label = f"{model.title} {precision} over HTTP"
    case = model.case(label, batch=2, seed=4, padded=True)
    timeout_s = min(SERVER_TIMEOUT_S, host.remaining_s)
    port = client.free_port()
    flags = [f"--host={client.HOST}", f"--port={port}"]
    flags += [f"--device={host.device}", f"--precision={precision}"]
    process = Process()
    try:
        with host.start([PROGRAMS / "brine", "serve", *flags, model.folder], process, {}) as child:
            error = ask_server(client.Server(child, port), model, case, max(timeout_s, 1))
            is_right = error <= TOLERANCES[precision]
            stage.add(Verdict.PASSED if is_right else Verdict.FAILED, label, f"{error:.1e}")
            child.terminate()
            child.wait(timeout=10)
    except (OSError, RuntimeError, http.client.HTTPException, subprocess.TimeoutExpired) as cause:
        verdict = Verdict.FAILED if host.remaining_s > 0 else Verdict.UNFINISHED
        stage.add(verdict, label, "; ".join([str(cause), *process.output.splitlines()[-1:]]))
        return
    verdict = Verdict.PASSED if process.status == 0 else Verdict.FAILED
    stage.add(verdict, "the server stops on SIGTERM", process.ending)
