"""Runs the `brine` command."""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from brine.report import ExportError

# These outrank any BRINE_ variables that are set for a server.
EXACT_FLAGS = ("--device", "cpu", "--precision", "fp32")


class Refusal(ExportError):
    """Brine's error object."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code
        neighbour = re.match(r"(.+?) lies beside (the weights|an exported program)", message)
        self.neighbour = neighbour[1] if neighbour else None  # the file that is the cause


def find_program() -> str:
    """The wheel's own comes before the PATH, which in a notebook often lacks it."""
    candidates = [os.environ.get("BRINE_PROGRAM")] + [
        str(file.locate())
        for distribution in importlib.metadata.distributions(name="brine")
        for file in distribution.files or ()
        if file.parts[-2:] == ("bin", "brine")
    ]
    for candidate in [*filter(None, candidates), "brine"]:
        if program := shutil.which(candidate):
            return program
    raise ExportError("the brine command is missing: install the wheel again")


def run(*arguments: str | Path) -> bytes:
    """The JSON that the command prints, whether or not it tells of success."""
    result = subprocess.run(
        [find_program(), *arguments], stdin=subprocess.DEVNULL, capture_output=True
    )
    if result.returncode not in (0, 1) or not result.stdout:
        log = result.stderr.decode(errors="replace").strip()
        raise ExportError(f"brine {arguments[0]} ended with status {result.returncode}: {log}")
    return result.stdout


def accepted(reply: Any) -> Any:
    if "code" in reply:
        raise Refusal(reply["error"], reply["code"])
    return reply


def check(folder: Path, answers: Path) -> Any:
    return accepted(json.loads(run("check", folder, "--against", answers, "--json", *EXACT_FLAGS)))


def inspect(folder: Path) -> Any:
    return accepted(accepted(json.loads(run("inspect", folder, "--json")))["model"])


def predict(folder: Path, inputs: list[Path]) -> list[Any]:
    return list(map(json.loads, run("predict", folder, *inputs, *EXACT_FLAGS).splitlines()))
