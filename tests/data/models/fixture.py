"""Writes one fixture: a model folder in served/, and PyTorch's results for it in expected/."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

HERE = Path(__file__).parent
SERVED = HERE / "served"
EXPECTED = HERE / "expected"
REFUSED = HERE / "refused"

Request = dict[str, Tensor]

# What feeds a transformer's first layer norm is kept small, so that a wrong eps shows.
EMBEDDING_NAMES = ("embeddings", "_embed", "_token", "conv_proj")
EMBEDDING_SCALE = 0.01


def randomise(model: nn.Module) -> nn.Module:
    """Replace the initial weights, whose zeros and ones would hide most mistakes."""
    for name, tensor in model.state_dict().items():
        if not tensor.is_floating_point():
            continue
        is_scale = name.endswith(("weight", "gamma", "running_var")) and tensor.dim() == 1
        is_matrix = name.endswith("weight") and tensor.dim() > 1
        if is_scale:
            tensor.uniform_(0.5, 1.5)
        else:
            tensor.normal_(0, 1.3 * tensor[0].numel() ** -0.5 if is_matrix else 0.3)
        if any(part in name for part in EMBEDDING_NAMES) and "LayerNorm" not in name:
            tensor.mul_(EMBEDDING_SCALE)
    return model.eval()


def tensors(*shapes: tuple[int, ...], name: str = "input") -> list[Request]:
    return [{name: torch.randn(shape)} for shape in shapes]


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n")


def run(model: nn.Module, request: Request) -> dict[str, Tensor]:
    with torch.no_grad():
        if "input" in request:
            return {"output": model(request["input"].clone())}
        return {key: value for key, value in model(**request).items() if torch.is_tensor(value)}


def save_results(name: str, model: nn.Module, requests: Iterable[Request]) -> None:
    """Save the model's results as CASE.input.NAME and CASE.output.NAME."""
    recorded = {}
    for case, request in enumerate(requests):
        for role, values in (("input", request), ("output", run(model.eval(), request))):
            for key, value in values.items():
                assert value.isfinite().all(), f"{name}: {key} is not finite"
                recorded[f"{case}.{role}.{key}"] = value.contiguous().clone()
    save_file(recorded, EXPECTED / f"{name}.safetensors")


def record(name: str, model: nn.Module, requests: Iterable[Request], **settings: Any) -> Path:
    """Save the model's results, and return its new folder."""
    save_results(name, model, requests)
    folder = SERVED / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    if settings:
        write_json(folder / "brine.json", settings)
    return folder


def save_state(name: str, model: nn.Module, requests: Iterable[Request], **settings: Any) -> Path:
    folder = record(name, model, requests, **settings)
    torch.save(model.state_dict(), folder / "model.pt")
    return folder


def save_whole(name: str, model: nn.Module, requests: Iterable[Request], **settings: Any) -> None:
    torch.save(model, record(name, model, requests, **settings) / "model.pt")


def save_pretrained(name: str, model: nn.Module, requests: Iterable[Request]) -> None:
    model.save_pretrained(record(name, model, requests))
