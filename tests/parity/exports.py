"""Serves models from brine.export, and from torch.export both by default and decomposed, and
compares every output with PyTorch's."""

import argparse
import math
import sys
import tempfile
from pathlib import Path

import numpy as np
from client import Array, serve
from safetensors.numpy import load_file

TOLERANCE = 1e-4
FORMS = {"brine.export": "folder", "Default export": "default.pt2", "Decomposed": "decomposed.pt2"}


def relative_error(actual: Array, expected: Array) -> float:
    """Integers, truth values, NaNs and infinities must be exactly as expected."""
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return math.inf
    is_near = np.isfinite(expected) & (expected.dtype.kind == "f")
    if not np.array_equal(actual[~is_near], expected[~is_near], equal_nan=True):
        return math.inf
    wanted = expected[is_near].astype(np.float64)
    distance = float(np.linalg.norm(actual[is_near] - wanted))
    if distance == 0:
        return 0
    return (
        distance / float(np.linalg.norm(wanted))
        if distance < math.inf and wanted.any()
        else math.inf
    )


def named_with(prefix: str, recorded: dict[str, Array]) -> dict[str, Array]:
    return {key.removeprefix(prefix): x for key, x in recorded.items() if key.startswith(prefix)}


def measure(program: Path, archive: Path, recorded: dict[str, Array]) -> dict[str, float]:
    """Each output's worst error. One that was recorded by number is matched by its place."""
    errors: dict[str, float] = {}
    with serve(program, f"model={archive}") as server:
        for case in sorted({key.split(".")[0] for key in recorded}):
            actual = server.infer("model", named_with(f"{case}.input.", recorded))
            expected = named_with(f"{case}.output.", recorded)
            if len(actual) != len(expected):
                raise RuntimeError(f"there are {len(actual)} outputs, not {len(expected)}")
            for place, (name, values) in enumerate(actual.items()):
                error = relative_error(values, expected[name if name in expected else str(place)])
                errors[name] = max(error, errors.get(name, 0))
    return errors


def judge(program: Path, archive: Path, recorded: dict[str, Array]) -> tuple[bool, str]:
    """Whether the archive passes, and its cell of the table."""
    label = f"{archive.parent.name}, {archive.stem}"
    try:
        errors = measure(program, archive, recorded)
    except RuntimeError as failure:
        print(f"{label}: {str(failure).strip().splitlines()[-1]}", file=sys.stderr)
        return False, "refused"
    wrong = [f"{name} by {error:.1e}" for name, error in errors.items() if error > TOLERANCE]
    if wrong:
        print(f"{label}: wrong in {', '.join(wrong)}", file=sys.stderr)
    return not wrong, f"{max(errors.values()):.1e}"


def compare_all(program: Path, cache: Path, only: str) -> bool:
    forms = dict(FORMS)
    if cache.name == "operators":  # its cases choose their own dynamic shapes
        del forms["brine.export"]
    print("| Model |", " | ".join(forms), "|\n|---|" + "---|" * len(forms))
    passes = []
    for path in sorted(cache.glob(f"*{only}*/expected.safetensors" if only else "*/*.safetensors")):
        recorded = load_file(path)
        verdicts = [judge(program, path.with_name(name), recorded) for name in forms.values()]
        print("|", " | ".join([path.parent.name] + [cell for _, cell in verdicts]), "|", flush=True)
        passes.append([has_passed for has_passed, _ in verdicts])
    for form, column in zip(forms, zip(*passes, strict=True), strict=False):
        print(f"{form}: {sum(column)} of {len(column)} are within {TOLERANCE:g}", file=sys.stderr)
    return bool(passes) and all(map(all, passes))


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/parity --exported", description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument(
        "set",
        nargs="?",
        choices=["reference", "further", "operators"],
        default="reference",
        help="25 common models, 30 more, or the cases of the operators' fixtures",
    )
    parser.add_argument("--only", default="", help="only the models whose names contain this")
    parser.add_argument("--cache", type=Path, help="keep the exports here, and use them again")
    parser.add_argument("--no-export", action="store_true", help="check only what the cache has")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cache = (arguments.cache or Path(scratch)) / arguments.set
        if not arguments.no_export:
            from export_recorder import record_missing  # PyTorch takes seconds to import

            record_missing(arguments.set, arguments.only, cache)
        return 0 if compare_all(arguments.program, cache, arguments.only) else 1


if __name__ == "__main__":
    sys.exit(main())
