"""What text, images and tables have in common, and the proof that Brine prepares them rightly."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from brine import command
from brine.axes import Axis
from brine.example import Call, Tensors, read_example
from brine.folder import (
    PREPARING_KEYS,
    PROGRAM_NAME,
    SETTINGS_NAME,
    Stage,
    entries,
    link_all,
    write_json,
)
from brine.report import ExportError
from brine.tracing import trace

Shapes = dict[str, list[int]]  # by input, with -1 for a free axis

# The files that can bear on preprocessing. The others bear on the model or on its answers.
PREPARING_FILES = ("*token*", "*processor*", "vocab*", "merges.txt", "*.model", "config.json")


@dataclass
class Sample:
    """A raw input, and what the user's own object makes of it."""

    description: str
    body: Any  # the bytes of a picture, or a JSON request
    expected: Tensors  # without the batch axis
    tolerance: Any = 0  # for each value


class Preprocessing(Protocol):
    argument: str  # of export()

    def prepare_example(self, example: Any, model: nn.Module) -> Any:
        """Makes tensors of a raw example, and passes on any other."""

    def save(self, call: Call, stage: Stage, notes: list[str]) -> None: ...

    def samples(self, call: Call, shapes: Shapes) -> list[Sample]: ...


class Echo(nn.Module):
    """Brine knows no task for outputs of these names, so it answers with their values."""

    def forward(self, *tensors: Tensor) -> Tensors:
        return {f"hidden_state_{i}": tensor.clone() for i, tensor in enumerate(tensors)}


def write_echo(call: Call, axes: list[Axis], stage: Stage) -> Path:
    """A folder with the same inputs and preprocessing, whose model returns its inputs."""
    folder = stage.scratch / "echo"
    files = entries(stage.model_folder) + entries(stage.folder) + entries(stage.new)
    link_all([path for path in files if any(map(path.match, PREPARING_FILES))], folder)
    settings = {key: stage.settings[key] for key in PREPARING_KEYS if key in stage.settings}
    write_json(folder / SETTINGS_NAME, settings)
    names = sorted(call.tensors, key=lambda name: name == "pixel_mask")
    tensors = {name: call.tensors[name] for name in names}
    echo_call = read_example(Echo(), tuple(tensors.values()), [])
    echo_call.tensors = tensors
    torch.export.save(trace(Echo(), echo_call, axes), folder / PROGRAM_NAME)
    return folder


def write_requests(samples: list[Sample], folder: Path) -> list[Path]:
    paths = []
    for number, sample in enumerate(samples):
        is_picture = isinstance(sample.body, bytes)
        paths.append(folder / f"{number}.{'png' if is_picture else 'jsonl'}")
        paths[-1].write_bytes(sample.body if is_picture else json.dumps(sample.body).encode())
    return paths


def compare(sample: Sample, reply: Any) -> str | None:
    if "result" not in reply:
        return str(reply["error"])
    for place, (name, expected) in enumerate(sample.expected.items()):
        actual = torch.tensor(reply["result"][f"hidden_state_{place}"], dtype=torch.float64)
        if actual.shape != expected.shape:
            return f"its {name} has the shape {list(actual.shape)}, not {list(expected.shape)}"
        difference = (actual - expected.double()).abs()
        if not (difference <= sample.tolerance).all():
            return f"its {name} is off by up to {float(difference.max()):.3g}"
    return None


def prove(
    preprocessing: Preprocessing,
    call: Call,
    axes: list[Axis],
    shapes: Shapes,
    stage: Stage,
    notes: list[str],
) -> None:
    name = f"the {preprocessing.argument}"
    samples = preprocessing.samples(call, shapes)
    requests = write_requests(samples, stage.scratch)
    replies = command.predict(stage.view(), requests)
    failures = [
        f"{sample.description}: {reply['error']}"
        for sample, reply in zip(samples, replies, strict=True)
        if "result" not in reply
    ]
    if len(failures) == len(samples):
        raise ExportError(f"with {name}, Brine cannot answer {failures[0]}")
    if (length := shapes.get("input_ids", [-1])[-1]) > 0:
        notes.append(f"Each text is cut or padded to {length} tokens, as the example is that long")
    notes += [f"It cannot answer {failure}" for failure in failures[:1]]
    if not samples[0].expected:
        return
    replies = command.predict(write_echo(call, axes, stage), requests)
    for sample, reply in zip(samples, replies, strict=True):
        if difference := compare(sample, reply):
            raise ExportError(f"Brine does not match {name} on {sample.description}: {difference}")
    notes.append(f"Matches {name} on {len(samples)} raw inputs")
