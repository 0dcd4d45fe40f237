"""Runs the commands that Brine prints for refused models, serves the result, and compares it with
PyTorch. The commands run as printed, with a user's answers on their standard input."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers
from refused_models import CASES, Case

sys.path.append(str(Path(__file__).parents[1]))
from client import serve

BOUND = 1e-4
MAX_ROUNDS = 3
# The advice ends with `brine serve`. This stands in for that, and leaves its arguments in a file.
RECORDER = '#!/bin/sh\nprintf "%s\\n" "$@" > served.txt\n'


def find_advice(program: Path, path: str) -> str | None:
    """None if the model can be served."""
    result = subprocess.run([program, "inspect", "--json", path], capture_output=True, text=True)
    report = json.loads(result.stdout)
    if "tensors" in report and "error" not in report["model"]:
        return None
    advice = report.get("advice") or result.stderr.partition("\n\n")[2] or result.stderr
    if "brine serve" not in advice:
        raise RuntimeError(f"no advice for {report.get('model', report)['error']}")
    return str(advice)


def follow(advice: str, answers: list[str]) -> str:
    """Returns the argument of the closing `brine serve`."""
    tools = Path("tools").resolve()
    tools.mkdir(exist_ok=True)
    (tools / "brine").write_text(RECORDER)
    (tools / "brine").chmod(0o755)
    search_path = os.pathsep.join(
        [str(tools), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    result = subprocess.run(
        ["bash", "-c", advice],
        input="".join(answer + "\n" for answer in answers),
        env=os.environ | {"PATH": search_path},
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        raise RuntimeError(f"{advice}\n{result.stderr[-1500:]}")
    return Path("served.txt").read_text().split("\n", 1)[1].removesuffix("\n")


def measure(program: Path, argument: str, case: Case) -> float:
    with serve(program, "--threads", "1", argument) as server:

        def get(path: str, body: Any = None) -> Any:
            server.connection.request("POST" if body else "GET", path, body)
            return json.loads(server.connection.getresponse().read())

        name = get("/v2/repository/index", "{}")[0]["name"]
        if isinstance(case.inputs, str):
            reply = get("/v1/embeddings", json.dumps({"input": case.inputs}))
            assert "data" in reply, reply
            actual = torch.tensor(reply["data"][0]["embedding"])
        else:
            inputs = case.inputs
            if not isinstance(inputs, dict):
                inputs = {get(f"/v2/models/{name}")["inputs"][0]["name"]: inputs}
            outputs = server.infer(name, {key: x.numpy() for key, x in inputs.items()})
            actual = torch.tensor(next(iter(outputs.values())))
    assert actual.shape == case.expected.shape, (actual.shape, case.expected.shape)
    return float((actual - case.expected).norm() / case.expected.norm())


def check(program: Path, case: Case, shows_advice: bool) -> float:
    argument = case.path
    for round_number in range(MAX_ROUNDS):
        advice = find_advice(program, argument)
        if advice is None:
            assert round_number > 0, "it was not refused"
            return measure(program, argument, case)
        if shows_advice:
            print(f"$ brine serve {shlex.quote(argument)}\n{advice}\n")
        argument = follow(advice, case.answers)
    raise RuntimeError(f"it is still refused:\n{advice}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, required=True)
    parser.add_argument("--show", action="store_true", help="print the advice")
    parser.add_argument("names", nargs="*", default=list(CASES), help="of the cases to run")
    options = parser.parse_args()
    program = options.program.resolve()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    warnings.simplefilter("ignore")

    has_passed = True
    print("| Refused model | Error after the advice |\n|---|---|")
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            os.chdir(folder)
            torch.manual_seed(0)
            try:
                error = check(program, CASES[name](), options.show)
            except (AssertionError, RuntimeError) as failure:
                print(failure, file=sys.stderr)
                error = float("inf")
        print(f"| {name} | {error:.1e} |", flush=True)
        has_passed = has_passed and error <= BOUND
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
