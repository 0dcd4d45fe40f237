"""One drawn model's request, with the library's answer to it."""

import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MODEL_NAME = "drawn"


class LibraryRefusedError(Exception):
    """The library itself does not run these settings, so there is nothing to compare."""


@dataclass
class Case:
    """`want` is the reply, but that Brine's objects may have more keys."""

    route: str
    content_type: str
    body: bytes
    want: Any
    drawn: dict[str, Any]  # what was chosen, for the report


def json_case(route: str, body: Any, want: Any, drawn: dict[str, Any]) -> Case:
    return Case(route, "application/json", json.dumps(body).encode(), want, drawn | {"body": body})


def draw_some(rng: random.Random, choices: dict[str, list[Any]], chance: float) -> dict[str, Any]:
    """Each key with this chance, and then one of its values."""
    return {key: rng.choice(values) for key, values in choices.items() if rng.random() < chance}


def update_json(path: Path, changes: dict[str, Any], without: tuple[str, ...] = ()) -> None:
    content = json.loads(path.read_text()) if path.exists() else {}
    kept = {key: value for key, value in content.items() if key not in without}
    path.write_text(json.dumps(kept | changes, indent=2))
