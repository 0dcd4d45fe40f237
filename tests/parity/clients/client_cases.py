"""What the clients ask of the models, and PyTorch's answers."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from client import Array
from safetensors.numpy import load_file

ROOT = Path(__file__).resolve().parents[3]
FIXTURES = ROOT / "tests/data/models"
TOLERANCE = 1e-4
AWKWARD_NAME = 'é "x"\\'


@dataclass
class Case:
    """A request to a model with one output, and PyTorch's answer."""

    model: str
    inputs: dict[str, Array]
    output_name: str
    expected: Array

    def check(self, actual: Array) -> None:
        actual = np.asarray(actual, np.float64)
        assert actual.shape == self.expected.shape, actual.shape
        error = np.linalg.norm(actual - self.expected) / np.linalg.norm(self.expected)
        assert error <= TOLERANCE, error


def digits_case(count: int) -> Case:
    pixels = json.loads((ROOT / "examples/digits_request.json").read_text())["inputs"][0]["data"]
    scores = json.loads((ROOT / "examples/digits_expected.json").read_text())["output"]
    images = np.tile(np.reshape(pixels, (1, 1, 8, 8)), (count, 1, 1, 1)).astype(np.float32)
    return Case("digits", {"input": images}, "output", np.tile(scores, (count, 1)))


def recorded_case(model: str, output_name: str) -> Case:
    tensors = load_file(FIXTURES / f"expected/{model}.safetensors")
    prefix = "1.input."
    inputs = {key.removeprefix(prefix): x for key, x in tensors.items() if key.startswith(prefix)}
    return Case(model, inputs, output_name, tensors[f"1.output.{output_name}"])


DIGITS = digits_case(100)  # enough for the reply to be compressed
CASES = [DIGITS, recorded_case("resnet_basic", "output"), recorded_case("bert_sequence", "logits")]
