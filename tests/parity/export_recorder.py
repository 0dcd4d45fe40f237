"""Exports models, and keeps PyTorch's results beside the archives."""

import contextlib
import subprocess
import sys
import warnings
from pathlib import Path

import brine
import torch
import transformers
from export_subjects import SETS, Inputs, Subject
from safetensors.torch import save_file
from torch import nn
from torch.export import Dim
from torch.utils import _pytree as pytree

# The batch size and length of each request. The first is the example.
SIZES = ((3, 9), (1, 5), (2, 21))


def randomise(model: nn.Module, inputs: Inputs) -> nn.Module:
    """Disturb the initial zeros and ones, and give batch norms statistics that suit the weights."""
    for parameter in model.parameters():
        if parameter.dim() <= 1 or not parameter.any():
            parameter.add_(0.1 * torch.randn_like(parameter))
        elif isinstance(model, transformers.PreTrainedModel):
            # At their initial scale, every token gets nearly the same attention.
            parameter.add_(0.5 * parameter[0].numel() ** -0.5 * torch.randn_like(parameter))
    norms = [m for m in model.eval().modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
    for norm in norms:
        norm.train().momentum = 1.0
    model(**inputs)
    for norm in norms:
        norm.running_var.mul_(1 + torch.rand_like(norm.running_var))
    return model.eval()


def free_axes(first: Inputs, second: Inputs) -> dict[str, dict[int, Dim]]:
    return {
        name: {
            axis: Dim.AUTO for axis, size in enumerate(x.shape) if size != second[name].size(axis)
        }
        for name, x in first.items()
    }


def record(subject: Subject, folder: Path) -> None:
    torch.manual_seed(0)
    model = randomise(subject.build(), subject.inputs(8, 9))
    requests = [subject.inputs(*sizes) for sizes in SIZES]
    recorded: dict[str, torch.Tensor] = {}
    for case, request in enumerate(requests):
        outputs = [leaf for leaf in pytree.tree_leaves(model(**request)) if leaf is not None]
        recorded |= {f"{case}.input.{name}": x for name, x in request.items()}
        recorded |= {f"{case}.output.{i}": x.contiguous().clone() for i, x in enumerate(outputs)}
    shapes = free_axes(requests[0], requests[2])
    program = torch.export.export(model, (), requests[0], dynamic_shapes=shapes)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            brine.export(model, requests[0], folder / "folder")
    except brine.ExportError as refusal:
        print(f"{folder.name}: {refusal}", file=sys.stderr)
    torch.export.save(program, folder / "default.pt2")
    torch.export.save(program.run_decompositions(), folder / "decomposed.pt2")
    save_file(recorded, folder / "expected.safetensors")


def record_missing(set_name: str, only: str, cache: Path) -> None:
    if set_name == "operators":
        writer = Path(__file__).parents[1] / "data/models/operators.py"
        subprocess.run([sys.executable, writer, "--parity", cache], check=True)
        return
    transformers.logging.set_verbosity_error()
    for name, subject in SETS[set_name].items():
        if only in name and not (cache / name / "expected.safetensors").exists():
            with torch.no_grad(), warnings.catch_warnings(action="ignore"):
                record(subject, cache / name)
