"""Runs `brine check` against PyTorch's answers. It includes the self-check of every batch shape."""

import json
import re
from collections.abc import Sequence

import torch
from full_size import Model
from host import PROGRAMS, Command, Host, Process
from report import Stage, Verdict, verdict_of_failure

TIMEOUT_S = 150


def judge(stage: Stage, label: str, process: Process) -> None:
    reports = re.findall(r'^\{"passed".*', process.output, re.M)
    if not reports:
        detail = "; ".join([process.ending, *process.output.splitlines()[-1:]])
        stage.add(verdict_of_failure(process), label, detail)
        return
    report = json.loads(reports[0])
    detail = f"error {report['error']}, {report['latency_ms']} ms, in {process.duration_s:.0f} s"
    stage.add(Verdict.PASSED if report["passed"] else Verdict.FAILED, label, detail)
    stage.notes += [f"{label}: {note}" for note in re.findall(r"self-check on .*", process.output)]
    for cause in re.findall(r"going on with slower kernels: (.*)", process.output):
        stage.add(Verdict.FAILED, f"{label} lost a fast path", cause)


def check_first_contact(host: Host, stage: Stage, models: Sequence[Model], precision: str) -> None:
    """One at a time, as each times its kernels, and later stages take its choices."""
    for model in models:
        case = model.case("check", batch=2, seed=3, padded=True)
        path = host.scratch / "answers.pt"
        torch.save({"inputs": case.inputs, "outputs": case.expected}, path)
        flags = [f"--device={host.device}", f"--precision={precision}", f"--against={path}"]
        command: Command = [PROGRAMS / "brine", "check", model.folder, "--json", *flags]
        judge(stage, f"{model.title} {precision}", host.run(command, TIMEOUT_S))
