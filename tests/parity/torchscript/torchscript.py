"""Serves TorchScript files, and compares every output with that of torch.jit.load's module."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from client import DATATYPES, Array, free_port, serve
from exports import TOLERANCE, named_with, relative_error
from safetensors.numpy import load_file

FORMS = ("traced", "frozen", "scripted")
TIMED_ROUNDS = 3

# The operators' cases that must be refused, with words of the message. A trace has no strides, and
# keeps a tensor that the model makes as a constant, which a write then changes for good.
REFUSALS = {
    "aliases.contiguous_copies": "may or may not share memory",
    "aliases.flatten": "may or may not share memory",
    "aliases.flatten_copies": "may or may not share memory",
    "aliases.reshape_copies": "may or may not share memory",
    "aliases.reshape_splits": "may or may not share memory",
    "in_place.constant": "updates its own state",
    "strides.not_row_major": "how its source lies in memory",
    "strides.past_its_view": "how its source lies in memory",
}


def cases_of(recorded: dict[str, Array]) -> list[str]:
    return sorted({key.split(".")[0] for key in recorded})


def in_order(prefix: str, recorded: dict[str, Array]) -> list[Array]:
    named = named_with(prefix, recorded)
    return [named[str(place)] for place in range(len(named))]


def triton_config(recorded: dict[str, Array]) -> str:
    """With -1 for each size that differs among the recorded requests."""
    requests = [in_order(f"{case}.input.", recorded) for case in cases_of(recorded)]
    lines = ['platform: "pytorch_libtorch"']
    for place, tensors in enumerate(zip(*requests, strict=True)):
        sizes = zip(*(x.shape for x in tensors), strict=True)
        dims = [each[0] if len(set(each)) == 1 else -1 for each in sizes]
        dtype = DATATYPES[tensors[0].dtype.name]
        lines.append(f'input {{ name: "INPUT__{place}" data_type: TYPE_{dtype} dims: {dims} }}')
    return "\n".join(lines)


def in_repository(archive: Path, scratch: Path) -> Path:
    """A model's folder as Triton has it."""
    folder = scratch / "model"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "1").mkdir(parents=True)
    (folder / "1/model.pt").symlink_to(archive.resolve())
    recorded = load_file(archive.with_suffix(".safetensors"))
    (folder / "config.pbtxt").write_text(triton_config(recorded))
    return folder


def measure(program: Path, archive: Path, scratch: Path) -> float:
    """The worst error. A frozen file has lost its example, and the operators' cases take some sizes
    and not others, so those two get a config.pbtxt."""
    recorded = load_file(archive.with_suffix(".safetensors"))
    needs_config = archive.stem == "frozen" or archive.parents[1].name == "operators"
    served = in_repository(archive, scratch) if needs_config else archive
    errors = []
    with serve(program, f"model={served}") as server:
        names = server.input_names("model")
        for case in cases_of(recorded):
            inputs = dict(zip(names, in_order(f"{case}.input.", recorded), strict=True))
            actual = server.infer("model", inputs).values()
            expected = in_order(f"{case}.output.", recorded)
            errors += [relative_error(*pair) for pair in zip(actual, expected, strict=True)]
            if max(errors) > TOLERANCE:
                wrong = [i for i, e in enumerate(errors[-len(expected) :]) if e > TOLERANCE]
                raise RuntimeError(f"outputs {wrong} of request {case} are wrong")
    return max(errors)


def compare_all(program: Path, cache: Path, only: str, scratch: Path) -> bool:
    folders = sorted(
        path for path in cache.glob(f"*{only}*" if only else "*") if path.name[0] != "."
    )
    forms = [form for form in FORMS if any((path / f"{form}.pt").exists() for path in folders)]
    print("| Model |", " | ".join(forms), "|\n|---|" + "---|" * len(forms))
    passes = []
    for folder in folders:
        cells = []
        for archive in (folder / f"{form}.pt" for form in forms):
            if not archive.exists():
                cells.append("PyTorch cannot save it")
                continue
            try:
                cells.append(f"{measure(program, archive, scratch):.1e}")
                passes.append(True)
            except RuntimeError as failure:
                reason = str(failure).strip().splitlines()[-1]
                if folder.name in REFUSALS and REFUSALS[folder.name] in reason:
                    cells.append("refused, as documented")
                    continue
                print(f"{folder.name}, {archive.stem}: {reason}", file=sys.stderr)
                cells.append("failed")
                passes.append(False)
        print("|", " | ".join([folder.name, *cells]), "|", flush=True)
    print(f"{sum(passes)} of {len(passes)} files are within {TOLERANCE:g}", file=sys.stderr)
    return bool(passes) and all(passes)


def count_steps(program: Path, path: Path) -> int:
    """The kernels that one run launches, from the profile of the warm-up."""
    command = [str(program), "serve", "--profile", "--port", str(free_port()), f"model={path}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert process.stdout
        totals = (re.search(rb" total +(\d+) ", line) for line in process.stdout)
        total = next(filter(None, totals), None)
        process.terminate()
        process.communicate()
    if not total:
        raise RuntimeError(f"{path} does not load")
    return int(total[1])


def is_batched(program: Path, path: Path) -> bool:
    with serve(program, f"model={path}") as server:
        server.connection.request("GET", "/v2/models/model/config")
        return bool(json.load(server.connection.getresponse())["max_batch_size"])


def time_run_ms(program: Path, path: Path) -> float:
    checked = subprocess.run([program, "check", path, "--json"], capture_output=True, check=True)
    return float(json.loads(checked.stdout)["latency_ms"])


def compare_speed(program: Path, cache: Path, only: str, scratch: Path, is_timed: bool) -> bool:
    """Each trace against the export of the same model, with the same example and free axes."""
    columns = ["Steps exported", "Steps traced", "Batched"] + ["Time traced / exported"] * is_timed
    print("| Model |", " | ".join(columns), "|\n|---|" + "---|" * len(columns))
    passes = []
    for traced in sorted(cache.glob(f"*{only}*/traced.pt" if only else "*/traced.pt")):
        paths = (traced.with_name("exported.pt2"), in_repository(traced, scratch))
        steps = [count_steps(program, path) for path in paths]
        # A config.pbtxt with whole shapes would switch batching off.
        batches = [is_batched(program, path) for path in (paths[0], traced)]
        cells = [traced.parent.name, *map(str, steps), " and ".join(map(str, batches))]
        if is_timed:
            rounds = [[time_run_ms(program, path) for path in paths] for _ in range(TIMED_ROUNDS)]
            exported_ms, traced_ms = map(min, zip(*rounds, strict=True))
            cells.append(f"{traced_ms / exported_ms:.2f}")
        print("|", " | ".join(cells), "|", flush=True)
        passes.append(steps[1] <= steps[0] and batches[1] >= batches[0])
    print(f"{sum(passes)} of {len(passes)} traces take no more steps, and batch", file=sys.stderr)
    return bool(passes) and all(passes)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/parity --torchscript", description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument(
        "set",
        nargs="?",
        choices=["reference", "further", "operators", "classifiers"],
        default="reference",
        help="one of --exported's sets, traced and frozen, or torchvision's classifiers, scripted",
    )
    parser.add_argument("--only", default="", help="only the models whose names contain this")
    parser.add_argument("--cache", type=Path, help="keep the files here, and use them again")
    parser.add_argument("--no-save", action="store_true", help="check only what the cache has")
    parser.add_argument("--steps", action="store_true", help="compare plans with the exports'")
    parser.add_argument("--time", action="store_true", help="the same, and time both")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cache = (arguments.cache or Path(scratch)) / arguments.set
        if not arguments.no_save:
            from script_recorder import record_missing  # PyTorch takes seconds to import

            record_missing(arguments.set, arguments.only, cache)
        if arguments.steps or arguments.time:
            return (
                0
                if compare_speed(
                    arguments.program, cache, arguments.only, Path(scratch), arguments.time
                )
                else 1
            )
        return 0 if compare_all(arguments.program, cache, arguments.only, Path(scratch)) else 1


if __name__ == "__main__":
    sys.exit(main())
