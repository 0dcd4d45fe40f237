"""Draws models' settings at random, and requires the library's own answer or a refusal."""

import argparse
import json
import logging
import random
import re
import shutil
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import drawn_images
import drawn_text
import torch
import transformers
from client import serve
from drawn_case import MODEL_NAME, Case, LibraryRefusedError

DRAWERS: dict[str, Callable[[random.Random, Path], Case]] = {
    "text": drawn_text.draw,
    "images": drawn_images.draw,
}
TOLERANCE = 1e-4
# Refusing everything would pass otherwise.
LEAST_ANSWERED_SHARE = 0.6


def differences(want: Any, got: Any, place: str = "reply") -> Iterator[str]:
    if isinstance(want, dict) and isinstance(got, dict):
        for key, value in want.items():
            yield from differences(value, got.get(key), f"{place}.{key}")
    elif isinstance(want, list) and isinstance(got, list) and len(want) == len(got):
        for index, (wanted, item) in enumerate(zip(want, got, strict=True)):
            yield from differences(wanted, item, f"{place}[{index}]")
    elif isinstance(want, float) and isinstance(got, int | float):
        if not abs(want - got) <= TOLERANCE * max(1, abs(want)):
            yield f"{place} is {got:.6g}, not {want:.6g}"
    elif want != got:
        yield f"{place} is {got!r:.200}, not {want!r:.200}"


def ask(program: Path, folder: Path, case: Case) -> tuple[str, str]:
    """`right`, `refused` or `wrong`, and why. A crash or a 5xx is wrong."""
    try:
        with serve(program, str(folder), "--device", "cpu", "--threads", "1") as server:
            headers = {"Content-Type": case.content_type}
            server.connection.request("POST", case.route, case.body, headers)
            response = server.connection.getresponse()
            reply = json.loads(response.read())
    except RuntimeError as failure:
        refusal = re.search(r"^\S+ error (.*)", str(failure), re.MULTILINE)
        return ("refused", refusal[1]) if refusal else ("wrong", str(failure))
    except OSError as failure:
        return "wrong", str(failure)
    if response.status != 200:
        return "refused" if response.status < 500 else "wrong", reply["error"]
    difference = next(differences(case.want, reply), None)
    return ("wrong", difference) if difference else ("right", "")


def try_seed(options: argparse.Namespace, kind: str, seed: int, scratch: Path) -> str:
    folder = scratch / MODEL_NAME
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    torch.manual_seed(seed)
    try:
        with torch.no_grad():
            case = DRAWERS[kind](random.Random(seed), folder)
    except LibraryRefusedError as refusal:
        outcome, detail, drawn = "skipped", repr(refusal.__cause__), {}
    else:
        outcome, detail = ask(options.program, folder, case)
        drawn = case.drawn
    if outcome == "wrong" or (options.verbose and outcome != "right"):
        print(f"{kind} {seed} {outcome}: {detail:.300}", file=sys.stderr, flush=True)
    if outcome == "wrong":
        print(f"    {json.dumps(drawn, default=str)}", file=sys.stderr, flush=True)
        if options.keep:
            shutil.copytree(folder, options.keep / f"{kind}-{seed}", dirs_exist_ok=True)
    return outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, required=True)
    parser.add_argument("--kinds", nargs="+", choices=DRAWERS, default=list(DRAWERS))
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--count", type=int, default=500, help="of draws for each kind")
    parser.add_argument("--keep", type=Path, help="a folder for the models that answer wrongly")
    parser.add_argument("--verbose", action="store_true", help="print the refusals too")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    logging.disable(logging.ERROR)
    warnings.simplefilter("ignore")

    has_passed = True
    print("| Kind | The same answer | Refused | Wrong | The library failed |")
    print("|---|---|---|---|---|")
    for kind in options.kinds:
        seeds = range(options.seed, options.seed + options.count)
        with tempfile.TemporaryDirectory() as scratch:
            counts = Counter(try_seed(options, kind, seed, Path(scratch)) for seed in seeds)
        cells = (str(counts[outcome]) for outcome in ("right", "refused", "wrong", "skipped"))
        print(f"| {kind} | {' | '.join(cells)} |", flush=True)
        has_passed &= not counts["wrong"] and counts["right"] >= LEAST_ANSWERED_SHARE * len(seeds)
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
