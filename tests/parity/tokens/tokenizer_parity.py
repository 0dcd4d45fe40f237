"""Compares Brine's tokens with AutoTokenizer's: ids, types, offsets and word numbers."""

import argparse
import json
import subprocess
import sys
import tempfile
import unicodedata
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from tokenizer_cases import Case, Rows, backend_of, encode, make_cases
from tokenizer_classes import load_reference, make_folders, write_folder
from tokenizers import Tokenizer

MODELS = [
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "answerdotai/ModernBERT-base",
    "cross-encoder/nli-deberta-v3-small",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google/siglip-base-patch16-224",
    "google/siglip-base-patch16-256-multilingual",
    "google/siglip2-base-patch16-224",
]
FILES = ["config.json", "*token*.json", "vocab.*", "merges.txt", "*.model"]
BARE = ["vocab.json", "tokenizer.model", "sentencepiece.bpe.model"]
SWEEP_GROUP_SIZE = 32
# Between letters, after a letter that normalisers rewrite, and between marks that sort around it.
CONTEXT = "a{0}b ª{0} e\u0345{0}\u0334 "


def run_brine(program: Path, folder: Path, cases: list[Case]) -> list[Rows]:
    lines = "".join(json.dumps(case) + "\n" for case in cases)
    result = subprocess.run(
        [program, folder], input=lines, stdout=subprocess.PIPE, encoding="utf-8", check=True
    )
    return [json.loads(line) for line in result.stdout.splitlines()]


def find_differences(program: Path, folder: Path, reference: Any, cases: list[Case]) -> list[Case]:
    width = None if isinstance(reference, Tokenizer) else 1
    if width:
        cases = [{**case, "second": None} for case in cases]
    answers = zip(cases, run_brine(program, folder, cases), strict=True)
    return [case for case, rows in answers if [x[:width] for x in rows] != encode(reference, case)]


def sweep(program: Path, folder: Path, reference: Any) -> list[str]:
    """The code points that are tokenized differently in CONTEXT."""

    def differing(texts: list[str]) -> list[str]:
        cases: list[Case] = [{"first": text, "second": None, "max": None} for text in texts]
        return [case["first"] for case in find_differences(program, folder, reference, cases)]

    words = [CONTEXT.format(chr(code)) for code in range(0x110000) if not 0xD800 <= code <= 0xDFFF]
    starts = range(0, len(words), SWEEP_GROUP_SIZE)
    groups = differing(["".join(words[start : start + SWEEP_GROUP_SIZE]) for start in starts])
    length = len(words[0])
    suspects = [group[i : i + length] for group in groups for i in range(0, len(group), length)]
    found = [word[1] for word in differing(suspects)]
    if isinstance(reference, Tokenizer):
        return found
    # SigLIP's class lowers letters as its Python does, which may not know the newest.
    return [character for character in found if unicodedata.category(character) != "Cn"]


def find_folders(names: list[str], scratch: Path) -> dict[str, Path]:
    """A model that has a tokenizer.json and a bare vocabulary is also checked without the first."""
    folders = {}
    for name in names:
        folder = Path(
            name if Path(name).is_dir() else snapshot_download(name, allow_patterns=FILES)
        )
        folders[name] = folder
        has_both = (folder / "tokenizer.json").exists() and any(map(list, map(folder.glob, BARE)))
        if has_both:
            bare = folders[f"{name} without tokenizer.json"] = scratch / str(len(folders))
            bare.mkdir()
            for path in set(folder.iterdir()) - {folder / "tokenizer.json"}:
                (bare / path.name).symlink_to(path.resolve())
    return folders


def check(name: str, folder: Path, program: Path, cases: list[Case], sweeps: bool) -> bool:
    reference = backend_of(load_reference(folder))
    wrong = find_differences(program, folder, reference, cases)
    odd = sweep(program, folder, reference) if sweeps else []
    print(f"| {name} | {len(cases)} | {len(wrong)} | {len(odd) if sweeps else 'not swept'} |")
    sys.stdout.flush()
    if odd:
        print(*(f"U+{ord(character):04X}" for character in odd[:20]), file=sys.stderr)
    for case in sorted(wrong, key=lambda case: len(str(case)))[:3]:
        print(json.dumps(case)[:300], file=sys.stderr)
    return not wrong and not odd


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help="tests/text/tokenize")
    parser.add_argument("--count", type=int, default=10_000, help="of texts for each model")
    parser.add_argument("--no-sweep", action="store_true", help="skip the sweep of code points")
    parser.add_argument("--no-tiny", action="store_true", help="skip the tiny folder of each class")
    parser.add_argument("models", nargs="*", default=MODELS, help="hub names or folders")
    options = parser.parse_args()

    cases = make_cases(options.count, max_word_count=24, long_count=2000, seed=0)
    results = []
    print("| Model | Texts | Texts that differ | Code points that differ |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for name, files in ({} if options.no_tiny else make_folders()).items():
            write_folder(scratch / name, files)
            some = cases[: options.count // 5]
            results.append(check(f"tiny {name}", scratch / name, options.program, some, False))
        for name, folder in find_folders(options.models, scratch).items():
            sweeps = not options.no_sweep and folder.parent != scratch
            results.append(check(name, folder, options.program, cases, sweeps))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
