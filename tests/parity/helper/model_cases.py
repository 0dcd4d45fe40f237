"""The forms that a model and its example come in, and the axes that can be freed."""

import copy
import dataclasses
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import accelerate
import peft
import torch
import torchvision
import transformers
from helper_support import CLASSES, PREDICTIONS, TOKENIZER, bert, export, inference, mlp, ranked
from tasks.task_checks import TEXTS, Check, Prepared
from torch import Tensor, nn


class Function(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


@dataclasses.dataclass
class Scores:
    total: Tensor
    name: str
    parts: list[Tensor]


class Batched(nn.Module):
    def forward(self, batch: dict[str, Any]) -> Scores:
        a, b = batch["left side"], batch["right"]
        return Scores(a.sum(1) + batch["bias"] * b.sum(1), "scores", [a.tanh()])


class Gated(nn.Module):
    def forward(self, **kwargs: Tensor) -> Tensor:
        return kwargs["x"] * kwargs["gate"].sigmoid()


def state_of(model: nn.Module) -> Any:
    tensors = {name: (x.dtype, x.tolist()) for name, x in model.state_dict().items()}
    flags = [(part.training, sorted(vars(part))) for part in model.modules()]
    return tensors, flags, [x.requires_grad for x in model.parameters()]


def logging_model(model: nn.Module) -> nn.Module:
    model.log_lines = (line for line in "no copy can be made of a generator")
    return model


def mixed_precision(model: nn.Module) -> nn.Module:
    return accelerate.Accelerator(mixed_precision="bf16", cpu=True).prepare(model)


def compiled_part(model: nn.Module) -> nn.Module:
    model[0] = torch.compile(model[0])
    return model


def wrapped(wrap: Callable[[nn.Module], nn.Module], folder: Path) -> Prepared:
    """The model is in training mode, and the example is one row."""
    plain = mlp().half().float()
    model = wrap(copy.deepcopy(plain))
    before, random_state = state_of(model), torch.get_rng_state()
    with torch.inference_mode():
        report = export(model, torch.ones(1, 4, dtype=next(model.parameters()).dtype), folder)
    assert state_of(model) == before
    assert torch.equal(torch.get_rng_state(), random_state)
    ((name, shape),) = report.shapes.items()
    assert shape == [-1, 4] and len(report.errors) == 2
    rows = torch.randn(5, 4)
    return folder, [inference({name: rows}, {"output": plain.eval()(rows)})]


def adapter(options: dict[str, Any], folder: Path) -> Prepared:
    config = peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False, **options)
    model = peft.get_peft_model(bert(), config)
    tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZER)
    batch = tokenizer("A short text", return_tensors="pt")
    batch["labels"] = torch.tensor([1])
    model.save_pretrained(folder)
    before = state_of(model)
    report = export(model, batch, folder, tokenizer=tokenizer)
    assert state_of(model) == before and "labels" in batch
    assert "Merged the adapter" in report.notes and report.shapes["token_type_ids"] == [-1, -1]
    assert "[free, free up to 512]" in str(report)
    model.eval()
    encode = partial(tokenizer, truncation=True, return_tensors="pt")
    return folder, [(PREDICTIONS, x.encode(), ranked(model(**encode(x)).logits)) for x in TEXTS]


def one_dict(folder: Path) -> Prepared:
    example = {"left side": torch.randn(2, 4), "right": torch.randn(2, 4).numpy(), "bias": 0.5}
    export(Batched(), example, folder)
    a, b = torch.randn(3, 6), torch.randn(3, 2)
    outputs = {"total": a.sum(1) + 0.5 * b.sum(1), "parts.0": a.tanh()}
    return folder, [inference({"left_side": a, "right": b}, outputs)]


def keywords(folder: Path) -> Prepared:
    same = torch.randn(1, 4)
    export(Gated(), {"x": same, "gate": same}, folder)
    x, gate = torch.randn(3, 6), torch.randn(3, 6)
    return folder, [inference({"x": x, "gate": gate}, {"output": x * gate.sigmoid()})]


def shaped(
    make: Callable[[], nn.Module],
    shape: tuple[int, ...],
    declared: list[int],
    other_shape: tuple[int, ...],
    words: str,
    folder: Path,
) -> Prepared:
    model = make().eval()
    report = export(model, torch.randn(shape), folder)
    ((name, found),) = report.shapes.items()
    assert found == declared and words in str(report), report
    x = torch.randn(other_shape)
    return folder, [inference({name: x}, {"output": model(x)})]


def flattening() -> nn.Module:
    return nn.Sequential(nn.Conv2d(1, 2, 3), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(2 * 169, 3))


def sequence_first() -> nn.Module:
    return nn.TransformerEncoderLayer(8, 2, 16)


def skip_connection(x: Tensor) -> Tensor:
    return x + nn.functional.interpolate(nn.functional.max_pool2d(x, 4), scale_factor=4)


def new_version(folder: Path) -> Prepared:
    """It takes its labels and settings from the model's folder, and leaves those as they are."""
    model = mlp().eval()
    export(model, torch.randn(2, 4), folder / "1")
    settings = json.dumps({"default_version": 1, "output_names": ["scores"]})
    (folder / "brine.json").write_text(settings)
    (folder / "labels.txt").write_text("\n".join(CLASSES))
    report = export(mlp(), torch.randn(2, 4), folder / "2")
    assert "labels.txt" in report.notes[-1]
    assert [path.name for path in (folder / "2").iterdir()] == ["model.pt2"]
    assert (folder / "brine.json").read_text() == settings
    x = torch.randn(1, 4)
    return folder, [inference({"input": x}, {"scores": model(x)})]


def beside_checkpoints(folder: Path) -> Prepared:
    model = mlp().eval()
    for name in ("epoch1.pth", "epoch2.pth"):
        torch.save(model.state_dict(), folder / name)
    (folder / "brine.json").write_text('\ufeff{"weights": "epoch1.pth", "input_names": ["x"]}')
    export(model, torch.randn(2, 4), folder)
    assert len(list(folder.iterdir())) == 4
    x = torch.randn(1, 4)
    return folder, [inference({"x": x}, {"output": model(x)})]


WRAPPERS: dict[str, Callable[[nn.Module], nn.Module]] = {
    "training": lambda model: model,
    "compiled": torch.compile,
    "partly compiled": compiled_part,
    "DataParallel": nn.DataParallel,
    "fp16": nn.Module.half,
    "fp64": nn.Module.double,
    "accelerate": mixed_precision,
    "uncopyable": logging_model,
}

# A model, its example's shape, the shape that it should declare, another, and words of the report.
SHAPES: dict[str, Any] = {
    "resnet": (torchvision.models.resnet18, (1, 3, 96, 96), [-1, 3, -1, -1], (2, 3, 77, 130), ""),
    "flattened": (flattening, (1, 1, 28, 28), [-1, 1, 28, 28], (5, 1, 28, 28), "height of input"),
    "multiples": (
        partial(Function, skip_connection),
        (1, 3, 16, 16),
        [-1, 3, -1, -1],
        (2, 3, 24, 40),
        "",
    ),
    "sequence first": (sequence_first, (5, 1, 8), [-1, -1, 8], (9, 4, 8), ""),
    "fixed batch": (
        partial(Function, lambda x: x.reshape(2, 4).sum(1)),
        (2, 4),
        [2, 4],
        (2, 4),
        "Could not free the batch",
    ),
    "constant length": (
        partial(Function, lambda x: sum(x[:, i] for i in range(x.size(1)))),
        (2, 5),
        [-1, 5],
        (4, 5),
        "as a constant",
    ),
    "branch on one row": (
        partial(Function, lambda x: x + 1 if x.size(0) == 1 else x * 2),
        (1, 4),
        [1, -1],
        (1, 4),
        "Could not free the batch",
    ),
    "rare operator": (
        partial(Function, lambda x: torch.heaviside(x, x.abs())),
        (2, 4),
        [-1, -1],
        (3, 5),
        "",
    ),
}

CHECKS: dict[str, Check] = {
    **{f"model: {name}": partial(wrapped, wrap) for name, wrap in WRAPPERS.items()},
    "model: LoRA": partial(adapter, {}),
    "model: DoRA": partial(adapter, {"use_dora": True}),
    "example: one dict": one_dict,
    "example: **kwargs": keywords,
    **{f"axes: {name}": partial(shaped, *case) for name, case in SHAPES.items()},
    "folder: a new version": new_version,
    "folder: beside checkpoints": beside_checkpoints,
}
