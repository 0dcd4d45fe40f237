"""The models in the cache, which `make_models.py` and `quantize.py` make on first use.

A model's folder holds what Brine serves, `model.onnx`, its cases and, written last, `facts.json`.
A case is `CASE.safetensors`, the inputs, and `CASE.npz`, PyTorch's answer and the arithmetic that
it took. Some folders have other forms of the model for the peers, exports or photographs.
"""

import json
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from client import Array
from run_settings import Settings
from safetensors.numpy import load_file

Inputs = dict[str, Array]


def folder_of(settings: Settings, name: str) -> Path:
    return settings.cache / "models" / name


def make_missing(settings: Settings, names: Iterable[str], script: str, last_file: str) -> None:
    """In another process, so that its threads and memory are gone before any timing."""
    folders = [folder_of(settings, name) for name in dict.fromkeys(names)]
    if missing := [folder for folder in folders if not (folder / last_file).exists()]:
        subprocess.run([sys.executable, Path(__file__).with_name(script), *missing], check=True)


def split_rows(inputs: Inputs) -> list[Inputs]:
    columns = (array[:, None] for array in inputs.values())
    return [dict(zip(inputs, row, strict=True)) for row in zip(*columns, strict=True)]


class Workload:
    def __init__(self, settings: Settings, name: str, case: str = "single") -> None:
        self.folder = folder_of(settings, name)
        self.case = case
        self.facts = json.loads((self.folder / "facts.json").read_text())
        self.served: Path = self.folder / self.facts["served"]
        self.expected: Array = np.load(self.folder / f"{case}.npz")["expected"]

    @property
    def inputs(self) -> Inputs:
        inputs: Inputs = load_file(self.folder / f"{self.case}.safetensors")
        return inputs

    @property
    def operation_count(self) -> int:
        return int(np.load(self.folder / f"{self.case}.npz")["operation_count"])
