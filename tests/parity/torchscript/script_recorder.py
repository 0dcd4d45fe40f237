"""Saves models as TorchScript, and keeps what PyTorch answers once it has loaded each file."""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers
from export_recorder import SIZES, free_axes, randomise
from export_subjects import SETS, Inputs, Subject, tensor
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.utils import _pytree as pytree

sys.path.append(str(Path(__file__).parents[2] / "data/models"))
from operator_inputs import INPUTS
from operator_inputs import SIZES as CASE_SIZES
from operators import GROUPS, Cases, copy_of

# Each case of these groups is traced by itself, as PyTorch cannot save some, or Brine refuses some.
SPLIT_GROUPS = ("aliases", "attention", "in_place", "spelled_attention", "strides")

# The smallest of each of torchvision's families of classifiers, and the side of its images.
CLASSIFIERS = {
    "alexnet": 64,
    "convnext_tiny": 64,
    "densenet121": 64,
    "efficientnet_b0": 64,
    "efficientnet_v2_s": 64,
    "googlenet": 64,
    "inception_v3": 96,
    "maxvit_t": 224,
    "mnasnet0_5": 64,
    "mobilenet_v2": 64,
    "mobilenet_v3_small": 64,
    "regnet_y_400mf": 64,
    "resnet18": 64,
    "resnext50_32x4d": 64,
    "shufflenet_v2_x0_5": 64,
    "squeezenet1_1": 64,
    "swin_t": 224,
    "swin_v2_t": 224,
    "vgg11_bn": 32,
    "vit_b_32": 224,
}


class ByPlace(nn.Module):
    """Takes and gives tensors in order, which is what the tracer needs."""

    def __init__(self, model: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(leaves_of(self.model(**dict(zip(self.names, inputs, strict=True)))))


class ByName(nn.Module):
    def __init__(self, cases: nn.Module, key: str | None) -> None:
        super().__init__()
        self.cases = cases
        self.key = key

    def forward(self, **inputs: Tensor) -> Any:
        return self.cases(inputs)[self.key] if self.key else self.cases(inputs)


def leaves_of(outputs: Any) -> list[Tensor]:
    return [torch.as_tensor(leaf) for leaf in pytree.tree_leaves(outputs) if leaf is not None]


def as_sent(x: Tensor) -> Tensor:
    return (x.float() if x.is_floating_point() else x).contiguous().clone()


def save(module: Any, requests: list[Inputs], path: Path) -> None:
    """A trace may be right only at some shapes, so those that PyTorch refuses are left out."""
    module.save(path)
    loaded = torch.jit.load(path)
    recorded: dict[str, Tensor] = {}
    for case, request in enumerate(requests):
        try:
            with torch.jit.optimized_execution(False):
                outputs = leaves_of(loaded(*[x.clone() for x in request.values()]))
        except (RuntimeError, torch.jit.Error):
            continue
        recorded |= {f"{case}.input.{i}": x for i, x in enumerate(map(as_sent, request.values()))}
        recorded |= {f"{case}.output.{i}": x for i, x in enumerate(map(as_sent, outputs))}
    if recorded:
        save_file(recorded, path.with_suffix(".safetensors"))
    else:
        print(f"{path.parent.name[1:]}: PyTorch cannot run what it saved", file=sys.stderr)
        path.unlink()


def prepare(subject: Subject) -> tuple[nn.Module, list[Inputs]]:
    torch.manual_seed(0)
    model = randomise(subject.build(), subject.inputs(8, 9))
    return model, [subject.inputs(*sizes) for sizes in SIZES]


def record_traced(subject: Subject, folder: Path) -> None:
    model, requests = prepare(subject)
    shapes = free_axes(requests[0], requests[2])
    program = torch.export.export(model, (), requests[0], dynamic_shapes=shapes)
    torch.export.save(program, folder / "exported.pt2")
    traced = trace_and_save(ByPlace(model, list(requests[0])), requests[0], requests, folder)
    if traced is not None:
        save(torch.jit.freeze(traced), requests, folder / "frozen.pt")


def trace_and_save(model: nn.Module, example: Inputs, requests: list[Inputs], folder: Path) -> Any:
    """The traced module, or None if PyTorch cannot make one."""
    try:
        traced = torch.jit.trace(model.eval(), tuple(example.values()), check_trace=False)
        traced.save_to_buffer()  # which fails if the model calls Python
    except Exception as failure:
        print(f"{folder.name[1:]}: PyTorch cannot trace it: {failure!s:.100}", file=sys.stderr)
        return None
    save(traced, requests, folder / "traced.pt")
    return traced


def record_scripted(name: str, folder: Path) -> None:
    options: dict[str, Any] = {"num_classes": 10}
    if name in ("googlenet", "inception_v3"):
        options |= {"init_weights": False, "transform_input": True}
    side = CLASSIFIERS[name]
    torch.manual_seed(0)
    draw = tensor("x", 3, side, side)
    model = randomise(torchvision.models.get_model(name, **options), draw(4, 0))
    save(torch.jit.script(model), [draw(2, 0), draw(1, 0)], folder / "scripted.pt")


def prepare_group(name: str) -> tuple[Cases, list[Inputs]]:
    torch.manual_seed(0)
    cases = Cases(GROUPS[name])
    names = [each for each in cases.names if each != "weights"]
    return cases, [copy_of({each: INPUTS[each](*sizes) for each in names}) for sizes in CASE_SIZES]


def record_operators(name: str, key: str | None, folder: Path) -> None:
    cases, requests = prepare_group(name)
    cases(copy_of(requests[0]))  # which makes its weights
    model = ByPlace(ByName(cases, key), list(requests[0]))
    trace_and_save(model, copy_of(requests[0]), requests, folder)


def operator_recorders() -> dict[str, Callable[[Path], None]]:
    found: dict[str, Callable[[Path], None]] = {}
    for name in GROUPS:
        if name not in SPLIT_GROUPS:
            found[name] = partial(record_operators, name, None)
            continue
        cases, requests = prepare_group(name)
        for key in cases(requests[0]):
            found[f"{name}.{key}".replace(" ", "_")] = partial(record_operators, name, key)
    return found


def recorders(set_name: str) -> dict[str, Callable[[Path], None]]:
    if set_name == "classifiers":
        return {name: partial(record_scripted, name) for name in CLASSIFIERS}
    if set_name == "operators":
        return operator_recorders()
    return {name: partial(record_traced, subject) for name, subject in SETS[set_name].items()}


def record_missing(set_name: str, only: str, cache: Path) -> None:
    transformers.logging.set_verbosity_error()
    for name, record in recorders(set_name).items():
        if only in name and not (cache / name).exists():
            unfinished = cache / f".{name}"
            unfinished.mkdir(parents=True, exist_ok=True)
            with torch.no_grad(), warnings.catch_warnings(action="ignore"):
                record(unfinished)
            unfinished.rename(cache / name)
