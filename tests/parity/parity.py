"""Compares Brine with PyTorch over HTTP, and prints the worst relative L2 error of each model."""

import argparse
import contextlib
import copy
import math
import sys
import tempfile
from pathlib import Path

import brine
import numpy as np
import torch
import transformers
from client import Array, serve
from subjects import PRETRAINED, RANDOM, Inputs, Subject

TOLERANCE = 1e-4


def run_pytorch(subject: Subject, inputs: Inputs) -> dict[str, Array]:
    with torch.no_grad():
        if "input" in inputs:
            return {"output": subject.model.eval()(inputs["input"]).numpy()}
        return {name: value.numpy() for name, value in subject.model.eval()(**inputs).items()}


def relative_error(actual: Array, expected: Array, inputs: Inputs) -> float:
    if actual.shape != expected.shape or not np.isfinite(actual).all():
        return math.inf
    if "attention_mask" in inputs and actual.ndim == 3:  # padded positions are unspecified
        is_token = inputs["attention_mask"].numpy() == 1
        actual, expected = actual[is_token], expected[is_token]
    error = float(np.linalg.norm(actual.astype(np.float64) - expected) / np.linalg.norm(expected))
    return error if math.isfinite(error) else math.inf


def exported(subject: Subject, folder: Path) -> Subject:
    """The folder that brine.export writes, and the requests that fit the axes that it freed."""
    example = subject.requests[0]
    if "input" in example:  # a family's name for it, whatever forward() calls it
        (folder / "brine.json").write_text('{"input_names": ["input"]}')
    with contextlib.redirect_stdout(sys.stderr):
        report = brine.export(subject.model, example.get("input", example), folder)
    name, declared = next(iter(report.shapes.items()))
    requests = []
    for inputs in subject.requests:
        first = next(iter(inputs.values()))
        if all(
            declared[axis] in (-1, size) and size <= report.limits.get((name, axis), size)
            for axis, size in enumerate(first.shape)
        ):
            if "attention_mask" in example:  # only a family may go without it
                inputs.setdefault("attention_mask", torch.ones_like(first))
            requests.append(inputs)
    return Subject(subject.model, {"brine.export": folder}, requests)


def compare(program: Path, name: str, subject: Subject) -> float:
    """Print the subject's row of the table, and return its worst error."""
    expected = [run_pytorch(subject, inputs) for inputs in subject.requests]
    errors = []
    for path in subject.paths.values():
        with serve(program, f"model={path}") as server:
            for inputs, outputs in zip(subject.requests, expected, strict=True):
                actual = server.infer("model", {key: x.numpy() for key, x in inputs.items()})
                errors += [relative_error(actual[key], outputs[key], inputs) for key in outputs]
    shapes = ("×".join(map(str, next(iter(inputs.values())).shape)) for inputs in subject.requests)
    cells = [name, ", ".join(subject.paths), ", ".join(shapes), f"{max(errors):.1e}"]
    print("|", " | ".join(cells), "|", flush=True)
    return max(errors)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/parity",
        description=__doc__,
        epilog="Other checks, each with its own --help: --exported, --images, --names, --text, "
        "--towers, --regions, --tokenizers, --clients, --openapi, --page.",
    )
    parser.add_argument("--program", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument(
        "--random",
        action="store_true",
        help="compare large models with random weights instead",
    )
    parser.add_argument("--only", default="", help="only the models whose names contain this")
    parser.add_argument("--no-export", action="store_true", help="leave out brine.export")
    arguments = parser.parse_args()
    loaders = RANDOM if arguments.random else PRETRAINED
    names = [name for name in loaders if arguments.only in name]
    if not names:
        parser.error(f"no model's name contains {arguments.only!r}: {', '.join(loaders)}")

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print("| Model | Files | Input shapes | Worst relative L2 error |\n|---|---|---|---|")
    failures = []
    for name in names:
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as other:
            subjects = [loaders[name](name, Path(folder))]
            if not arguments.no_export:
                subjects.append(exported(copy.deepcopy(subjects[0]), Path(other)))
            if max(compare(arguments.program, name, subject) for subject in subjects) > TOLERANCE:
                failures.append(name)
    if failures:
        print(f"Above {TOLERANCE:g}: {', '.join(failures)}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
