"""Checks that Brine and huggingface_hub each use what the other has downloaded."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download, scan_cache_dir, snapshot_download

MODELS = ["sentence-transformers/all-MiniLM-L6-v2", "timm/resnet18.a1_in1k"]


def inspect(program: Path, name: str, cache: Path, **variables: str) -> object:
    environment = os.environ | {"HF_HUB_CACHE": str(cache)} | variables
    command = [str(program), "inspect", "--json", "--stats", f"hf://{name}"]
    result = subprocess.run(command, env=environment, capture_output=True, check=True)
    report = json.loads(result.stdout)
    assert "error" not in report["model"], report["model"]
    return report


def list_blobs(cache: Path) -> dict[str, int]:
    """A blob that is written again gets a new change time."""
    return {path.name: path.stat().st_ctime_ns for path in cache.glob("*/blobs/*")}


def check(program: Path, name: str, ours: Path, theirs: Path) -> dict[str, bool]:
    report = inspect(program, name, ours)
    our_blobs = list_blobs(ours)
    is_clean = not scan_cache_dir(ours).warnings
    weights = hf_hub_download(name, "model.safetensors", cache_dir=ours, local_files_only=True)
    snapshot = snapshot_download(name, cache_dir=ours)

    snapshot_download(name, cache_dir=theirs)
    their_blobs = list_blobs(theirs)
    return {
        "the library finds no fault in Brine's cache": is_clean,
        "it reads Brine's files offline": Path(weights).parent == Path(snapshot),
        "it downloads none of them again": our_blobs.items() <= list_blobs(ours).items(),
        "both caches end up with the same blobs": list_blobs(ours).keys() == their_blobs.keys(),
        "Brine reads the library's files offline": report
        == inspect(program, name, theirs, HF_HUB_OFFLINE="1"),
        "it downloads none of those again": report == inspect(program, name, theirs)
        and list_blobs(theirs) == their_blobs,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, required=True)
    parser.add_argument("models", nargs="*", default=MODELS, help="that have model.safetensors")
    options = parser.parse_args()

    has_passed = True
    print("| Model | Check | Passed |\n|---|---|---|")
    for name in options.models:
        with tempfile.TemporaryDirectory() as scratch:
            results = check(options.program, name, Path(scratch, "ours"), Path(scratch, "theirs"))
        for what, is_right in results.items():
            print(f"| {name} | {what} | {'yes' if is_right else 'NO'} |")
        has_passed = has_passed and all(results.values())
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
