"""Runs the Python of the guide to fine-tuning, and then its commands on what that left."""

import argparse
import contextlib
import json
import math
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import transformers
from tasks.task_checks import TOLERANCE, errors

ROOT = Path(__file__).resolve().parents[3]
PAGE = "docs/guides/fine-tuned-model.md"
TEXTS = ["I loved it", "A dull film", "Nobody in the training set said this."]


def run_error(program: Path, folder: Path, names: dict[str, Any]) -> float:
    """Compares the run's answers with those of the model that the guide has just trained."""
    classify = transformers.pipeline(
        "text-classification", names["model"].eval(), tokenizer=names["tokenizer"], top_k=None
    )
    want = [{x["label"]: x["score"] for x in ranked} for ranked in classify(TEXTS)]
    output = subprocess.check_output(
        [program, "predict", folder, "-"], input=json.dumps(TEXTS), text=True
    )
    return max(errors(want, json.loads(output)["result"]))


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/parity --guide", description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help=argparse.SUPPRESS)
    program = parser.parse_args().program.resolve()
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / PAGE).read_text(), re.M | re.S)
    names: dict[str, Any] = {}
    worst = {"runs/full": math.inf, "runs/lora": math.inf}
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for block in blocks:
            exec(block, names)
            for run in worst:
                if f'"{run}"' in block:
                    worst[run] = run_error(program, Path(run), names)
        subprocess.run([program, "check", "runs/bag", "--against", "runs/answers.pt"], check=True)
        subprocess.run([ROOT / "tests/manual/examples", program, PAGE, scratch], check=True)
    print(*(f"{run} is off by {error:.1e}" for run, error in worst.items()), sep="\n")
    return 0 if max(worst.values()) <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
