"""The command line of a check that goes through a table of models."""

import argparse
from collections.abc import Collection
from pathlib import Path

import transformers


def select(flag: str, description: str | None, names: Collection[str]) -> tuple[Path, list[str]]:
    """Return Brine's program and the names that --only leaves. It also quietens transformers."""
    parser = argparse.ArgumentParser(prog=f"scripts/parity {flag}", description=description)
    parser.add_argument("--program", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", default="", help="only the models whose names contain this")
    arguments = parser.parse_args()
    chosen = [name for name in names if arguments.only in name]
    if not chosen:
        parser.error(f"no model's name contains {arguments.only!r}: {'; '.join(names)}")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return arguments.program, chosen
