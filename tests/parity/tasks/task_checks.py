"""What this folder's scripts share. It works with transformers 4 and 5."""

import json
import logging
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from client import serve
from huggingface_hub import snapshot_download
from selection import select

TOLERANCE = 1e-4

STORY = (
    "Maria Okafor left Lagos in 2014 to work for Nestlé in São Paulo. She ran the chocolate "
    "factory there for six years, and learned Portuguese from its drivers. In 2020 she moved to "
    "Kraków 🙂, where she opened a bakery with her brother Tunde. It sells 900 loaves a day, at "
    "$2.50 each. "
)
TEXTS = ["a", "I loved it", "Dieser Film war eine Enttäuschung. 東京", STORY, STORY * 9]

# A check fills the folder or returns another, and lists a path, a body and the library's reply.
# A body of bytes is sent as it is, and any other as JSON.
Exchange = tuple[str, Any, Any]
Prepared = tuple[Path, list[Exchange]]
Check = Callable[[Path], Prepared]


def download(name: str) -> Path:
    patterns = ["*.json", "*.txt", "*.model", "*.jinja", "model.safetensors"]
    return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns="onnx/*"))


def is_sparse(value: Any) -> bool:
    return bool(value) and isinstance(value[0], dict) and set(value[0]) == {"index", "value"}


def errors(want: Any, got: Any) -> Iterator[float]:
    """A list of numbers gives its relative L2 error, and what must be equal and is not infinity."""
    if isinstance(want, dict) and isinstance(got, dict) and list(want) == list(got):
        for key, value in want.items():
            yield from errors(value, got[key])
    elif isinstance(want, list) and isinstance(got, list) and is_sparse(want):
        sides = [{entry["index"]: entry["value"] for entry in side} for side in (want, got)]
        indices = sides[0] | sides[1]
        yield from errors(*([side.get(index, 0.0) for index in indices] for side in sides))
    elif isinstance(want, list) and isinstance(got, list) and len(want) == len(got):
        if want and isinstance(want[0], float):
            yield math.dist(want, got) / math.hypot(*want)
        else:
            for wanted, item in zip(want, got, strict=True):
                yield from errors(wanted, item)
    elif isinstance(want, float) and isinstance(got, int | float):
        yield abs(want - got) / max(1, abs(want))
    elif want != got:
        print(f"expected {want!r:.300}, got {got!r:.300}")
        yield math.inf


def worst_error(program: Path, check: Check) -> tuple[int, float]:
    worst = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        folder, exchanges = check(Path(scratch))
        with serve(program, f"model={folder}") as server:
            for path, body, want in exchanges:
                if isinstance(body, bytes):
                    server.connection.request("POST", path, body)
                else:
                    headers = {"Content-Type": "application/json"}
                    server.connection.request("POST", path, json.dumps(body), headers)
                worst = max([worst, *errors(want, json.load(server.connection.getresponse()))])
    return len(exchanges), worst


def run(flag: str, description: str, checks: Mapping[str, Check]) -> int:
    program, names = select(flag, description, checks)
    logging.disable(logging.WARNING)
    print("| Check | Requests | Worst error |\n|---|---|---|")
    has_passed = True
    for name in names:
        count, worst = worst_error(program, checks[name])
        print(f"| {name} | {count} | {worst:.1e} |", flush=True)
        has_passed &= worst <= TOLERANCE
    return 0 if has_passed else 1
