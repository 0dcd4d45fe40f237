"""Compares Brine's tokens with the tokenizers library's: ids, types, offsets and word numbers."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from huggingface_hub import snapshot_download
from tokenizer_cases import Case, Rows, encode, make_cases
from tokenizers import Tokenizer
from transformers import AutoTokenizer

MODELS = [
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
]
FILES = ["config.json", "*token*.json", "vocab.txt"]
SWEEP_GROUP_SIZE = 32
# Between letters, after a letter that normalisers rewrite, and between marks that sort around it.
CONTEXT = "a{0}b ª{0} e\u0345{0}\u0334 "


def run_brine(program: Path, folder: Path, cases: list[Case]) -> list[Rows]:
    lines = "".join(json.dumps(case) + "\n" for case in cases)
    result = subprocess.run(
        [program, folder], input=lines, stdout=subprocess.PIPE, encoding="utf-8", check=True
    )
    return [json.loads(line) for line in result.stdout.splitlines()]


def find_differences(
    program: Path, folder: Path, reference: Tokenizer, cases: list[Case]
) -> list[Case]:
    answers = zip(cases, run_brine(program, folder, cases), strict=True)
    return [case for case, rows in answers if rows != encode(reference, case)]


def sweep(program: Path, folder: Path, reference: Tokenizer) -> list[str]:
    """The code points that are tokenized differently in CONTEXT."""

    def differing(texts: list[str]) -> list[str]:
        cases: list[Case] = [{"first": text, "second": None, "max": None} for text in texts]
        return [case["first"] for case in find_differences(program, folder, reference, cases)]

    words = [CONTEXT.format(chr(code)) for code in range(0x110000) if not 0xD800 <= code <= 0xDFFF]
    starts = range(0, len(words), SWEEP_GROUP_SIZE)
    groups = differing(["".join(words[start : start + SWEEP_GROUP_SIZE]) for start in starts])
    length = len(words[0])
    suspects = [group[i : i + length] for group in groups for i in range(0, len(group), length)]
    return [word[1] for word in differing(suspects)]


def load_reference(folder: Path, through_transformers: bool) -> Tokenizer:
    if through_transformers or not (folder / "tokenizer.json").exists():
        return AutoTokenizer.from_pretrained(folder).backend_tokenizer
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help="tests/text/tokenize")
    parser.add_argument("--count", type=int, default=10_000, help="of texts for each model")
    parser.add_argument("--no-sweep", action="store_true", help="skip the sweep of code points")
    parser.add_argument("--transformers", action="store_true", help="compare with AutoTokenizer")
    parser.add_argument("models", nargs="*", default=MODELS, help="hub names or folders")
    options = parser.parse_args()

    cases = make_cases(options.count, max_word_count=24, long_count=2000, seed=0)
    has_passed = True
    print("| Model | Texts | Texts that differ | Code points that differ |\n|---|---|---|---|")
    for name in options.models:
        folder = Path(
            name if Path(name).is_dir() else snapshot_download(name, allow_patterns=FILES)
        )
        reference = load_reference(folder, options.transformers)
        wrong = find_differences(options.program, folder, reference, cases)
        odd = [] if options.no_sweep else sweep(options.program, folder, reference)
        swept = "not swept" if options.no_sweep else len(odd)
        print(f"| {name} | {len(cases)} | {len(wrong)} | {swept} |", flush=True)
        if odd:
            print(*(f"U+{ord(character):04X}" for character in odd[:20]), file=sys.stderr)
        for case in sorted(wrong, key=lambda case: len(str(case)))[:3]:
            print(json.dumps(case)[:300], file=sys.stderr)
        has_passed = has_passed and not wrong and not odd
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
