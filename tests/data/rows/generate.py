"""Records the tabular models of `scripts/parity --training`, and their answers for a few rows.

PYTHONPATH=tests/parity:tests/parity/training "$(scripts/python-env)" tests/data/rows/generate.py
"""

import json
import shutil
from pathlib import Path

import tabular_recipes

HERE = Path(__file__).parent
SAMPLES = {"column_transformer": "customers"}  # for the manual and the fuzzer


def main() -> None:
    tabular_recipes.ROW_COUNT = 5
    shutil.rmtree(HERE / "models", ignore_errors=True)
    cases = []
    for check_name, check in tabular_recipes.CHECKS.items():
        name = check_name.removeprefix("rows_")
        folder = HERE / "models" / name
        folder.mkdir(parents=True)
        exchanges = check(folder)[1]
        if name in SAMPLES:
            (HERE / f"{SAMPLES[name]}.csv").write_bytes(exchanges[0][1])
            (HERE / f"{SAMPLES[name]}.jsonl").write_bytes(exchanges[4][1])
        cases += [
            {"path": f"/predictions/{name}", "text": body.decode(), "reply": reply}
            for _, body, reply in exchanges
        ]
    lines = ",\n".join(json.dumps(case, ensure_ascii=False) for case in cases)
    (HERE / "cases.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main()
