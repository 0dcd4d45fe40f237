"""Makes the TorchScript files among the fixtures, which are named torchscript_*.

"$(scripts/python-env)" tests/data/models/scripted.py
"""

import enum
import io
import math
import shutil
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Optional

import torch
from fixture import EXPECTED, REFUSED, SERVED, randomise, write_json
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional
from torch.utils import _pytree as pytree

Arguments = tuple[Any, ...]


class Doubled(nn.Module):
    """The tests put other code in place of this."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4, 4))
        self.counts = [1, 2]
        self.total = 0

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight) * 2


class Pooling(enum.Enum):
    MEAN = 1
    SUM = 2


class Halves(NamedTuple):
    low: Tensor
    high: Tensor


@torch.jit.script
class Tally:
    def __init__(self, start: float):
        self.total = start

    def add(self, amount: int) -> None:
        self.total += amount


class Language(nn.Module):
    """Uses what TorchScript has of Python."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(4, 4) for _ in range(3)])
        self.heads = nn.ModuleDict({"wide": nn.Linear(4, 6), "narrow": nn.Linear(4, 2)})
        self.gains = {"wide": 0.5, 'a "key"\n': 2.0}
        self.steps = [3, -7, 2]
        self.pooling = Pooling.SUM
        self.latest = torch.zeros(1)

    def numbers(self, length: int) -> list[float]:
        steps = self.steps[::-1] + [length] * 2
        steps.insert(1, steps.pop() // -2)
        tally = Tally(0.25)
        for place, step in enumerate(steps):
            tally.add(place * (step % -3))
        count = 0
        while count < 9:
            count += 2
            if count == 4:
                continue
            if count > 6:
                break
        wholes = [count, sum(steps), max(steps), min(length, 4), abs(3 - length), len(steps[1:-1])]
        wholes += [int(length * 0.7), math.ceil(length / 2), int(2 in steps), self.steps[1] // 2]
        floats = [tally.total, length**-0.5, math.log(8, 2), math.sqrt(length), -7.5 % steps[0]]
        return floats + [float(whole) for whole in wholes]

    def forward(
        self,
        x: Tensor,
        shift: Optional[Tensor] = None,  # noqa: UP045
        scale: float = 1.5,
    ) -> tuple[dict[str, Tensor], Halves]:
        assert x.dim() == 3, f"the rank is {x.dim()}"
        if x.size(1) > 8:
            raise ValueError("too long")
        for place, layer in enumerate(self.layers):
            x = layer(x).tanh() if place % 2 == 0 else x + layer(x)
        x = x * scale if shift is None else x + shift
        self.latest = x.mean(1) if self.pooling == Pooling.MEAN else x.sum(1)
        results: dict[str, Tensor] = {}
        for name, head in self.heads.items():
            results[name] = head(self.latest) * self.gains.get(name, self.gains['a "key"\n'])
        with torch.no_grad():
            results["numbers"] = x[:, 0, :1] * torch.tensor(self.numbers(x.shape[1]))
        edited = x.clone()
        edited.view(x.size(0), -1)[:, 1] = 3
        edited[..., 2:].mul_(2)
        low, high = edited.chunk(2, -1)
        return results, Halves(low, high)


class Creation(nn.Module):
    """New tensors and their dtypes, which PyTorch cannot trace."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("counts", torch.tensor([[1, 2], [3, 4]], dtype=torch.int32))

    def forward(self, x: Tensor) -> list[Tensor]:
        rows = x.size(0)
        listed: list[list[int]] = self.counts.long().tolist()
        line = torch.arange(rows)
        return [
            torch.zeros(rows, 2) + torch.ones(rows, 1, dtype=torch.int32) * listed[1][0],
            torch.full([rows], 2) + torch.full([1], True),
            torch.full([rows], 2.5) + torch.arange(0, rows, 1.0) + torch.linspace(0, 1, rows),
            torch.eye(rows, 2, dtype=torch.int8) + self.counts.new_full([2], 9, dtype=torch.uint8),
            torch.ones_like(self.counts) * torch.tensor(rows) + self.counts.new_zeros([1]),
            torch.hstack([line, torch.tensor([True, False])]).div(2, rounding_mode="floor"),
            torch.vstack([line / 2, line.sum() * 0.5 + line]).ravel(),
            torch.stack(torch.meshgrid([line, line + 1], indexing="xy")),
            torch.broadcast_tensors(line, self.counts[:, :1])[1] > x.mean(),
            x if x.is_contiguous() else x.contiguous(),
        ]


class Layers(nn.Module):
    """torch.nn's own layers, whose scripted code has many branches."""

    def __init__(self) -> None:
        super().__init__()
        self.recurrent = nn.LSTM(4, 2, batch_first=True, bidirectional=True)
        self.encoder = nn.TransformerEncoderLayer(4, 2, 6, batch_first=True)
        self.norm = nn.InstanceNorm1d(5)
        self.resize = nn.Upsample(scale_factor=1.5, mode="linear")

    def forward(self, x: Tensor) -> Tensor:
        x = self.encoder(self.recurrent(x)[0])
        return functional.normalize(self.resize(self.norm(x)), dim=-1)


class Attention(nn.Module):
    """Traced with no gradients, these take PyTorch's fast paths."""

    def __init__(self) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.before = nn.TransformerEncoderLayer(4, 2, 6, 0, "gelu", 0.1, True, norm_first=True)
        self.after = nn.TransformerEncoderLayer(4, 2, 6, batch_first=True)
        self.nested = nn.TransformerEncoder(self.after, 2)

    def forward(self, x: Tensor, is_padding: Tensor) -> tuple[Tensor, Tensor]:
        x, weights = self.attention(x, x, x, key_padding_mask=is_padding)
        x = self.nested(x, src_key_padding_mask=is_padding)
        is_later = torch.ones(x.size(1), x.size(1)).triu(1).bool()
        return self.after(self.before(x, src_key_padding_mask=is_padding), is_later), weights


class Text(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(6, 4)
        self.head = nn.Linear(4, 3)

    def forward(self, ids: Tensor, kept: Tensor) -> tuple[Tensor, Tensor]:
        total = (self.embedding(ids) * kept.unsqueeze(-1)).sum(1)
        return self.head(total / kept.sum(1, keepdim=True)), kept.sum(1) * ids.size(1)


TEXT_CONFIG = """platform: "pytorch_libtorch"
max_batch_size: 8
input [
  { name: "INPUT__1" data_type: TYPE_INT32 dims: [-1] },
  { name: "INPUT__0" data_type: TYPE_INT64 dims: [-1] }
]
output [
  { name: "OUTPUT__1" data_type: TYPE_INT64 dims: [] },
  { name: "OUTPUT__0" data_type: TYPE_FP32 dims: [3] }
]
"""


class Keyed(nn.Module):
    def forward(self, batch: dict[str, Tensor], pair: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
        return {"total": batch["a"] - batch["b"] * pair[0] + pair[1].flatten(1).mean(1, True)}


def save(module: Any, path: Path) -> None:
    """Deflated, without the paths of its source, and the same from one run to the next."""
    saved = io.BytesIO()
    torch.jit.save(module, saved)
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            if not name.endswith((".debug_pkl", "serialization_id")):
                target.writestr(zipfile.ZipInfo(name), source.read(name), zipfile.ZIP_DEFLATED, 9)


def record(
    name: str, module: Any, names: str, requests: Sequence[Arguments], file_name: str = "model.pt"
) -> Path:
    """`names` has those of the inputs and then those of the outputs. Returns the model's folder."""
    folder = SERVED / f"torchscript_{name}"
    shutil.rmtree(folder, ignore_errors=True)
    save(module, folder / file_name)
    loaded = torch.jit.load(folder / file_name)
    recorded = {}
    for case, request in enumerate(requests):
        inputs = pytree.tree_leaves(request)
        tensors = [*inputs, *pytree.tree_leaves(loaded(*request))]
        for place, (key, x) in enumerate(zip(names.split(), tensors, strict=True)):
            role = "input" if place < len(inputs) else "output"
            recorded[f"{case}.{role}.{key}"] = x.contiguous().clone()
    save_file(recorded, EXPECTED / f"torchscript_{name}.safetensors")
    return folder


def random(*shapes: tuple[int, ...]) -> list[Arguments]:
    return [(torch.randn(shape),) for shape in shapes]


def resnets() -> None:
    from torchvision.models.resnet import BasicBlock, ResNet

    model = ResNet(BasicBlock, [1, 1, 1, 1])
    model.conv1, model.bn1 = nn.Conv2d(3, 4, 7, 2, 3, bias=False), nn.BatchNorm2d(4)
    shortcut = nn.Sequential(nn.Conv2d(4, 6, 1, 2, bias=False), nn.BatchNorm2d(6))
    model.layer1, model.layer2 = BasicBlock(4, 4), BasicBlock(4, 6, 2, shortcut)
    model.layer3, model.layer4, model.fc = nn.Identity(), nn.Identity(), nn.Linear(6, 5)
    requests = random((2, 3, 16, 16), (1, 3, 21, 12))
    traced = torch.jit.trace(randomise(model), torch.zeros(1, 3, 224, 224))
    record("traced_resnet", traced, "x output", requests)
    record("scripted_resnet", torch.jit.script(model), "x output", requests)


def scripted() -> None:
    record("doubled", torch.jit.script(Doubled().eval()), "x output", random((2, 4), (1, 4)))
    names = "x output_0.wide output_0.narrow output_0.numbers output_1.low output_1.high"
    requests = random((2, 5, 4), (1, 2, 4), (3, 8, 4))
    record("language", torch.jit.script(randomise(Language())), names, requests)
    names = " ".join(["x", *(f"output_{place}" for place in range(10))])
    record("creation", torch.jit.script(Creation()), names, random((2, 3), (3, 1)))
    layers = torch.jit.script(randomise(Layers()))
    folder = record("layers", layers, "x output", random((2, 5, 4), (1, 5, 4)))
    write_json(folder / "brine.json", {"input_shape": [1, 5, 4]})


def traced() -> None:
    requests: list[Arguments] = [
        (torch.randn(len(kept), length, 4), torch.arange(length) >= torch.tensor(kept)[:, None])
        for length, kept in ((5, [5, 3]), (3, [2]))
    ]
    attention = torch.jit.trace(randomise(Attention()), requests[0], check_trace=False)
    assert "_nested_tensor_from_mask" in str(attention.inlined_graph)
    record("attention", attention, "x is_padding output_0 output_1", requests)

    masks = [torch.tensor(rows).int() for rows in ([[1, 1, 1], [1, 1, 0]], [[1, 1, 1, 0]])]
    requests = [(torch.randint(6, mask.shape), mask) for mask in masks]
    frozen = torch.jit.freeze(torch.jit.trace(randomise(Text()), requests[0]))
    names = "INPUT__0 INPUT__1 OUTPUT__0 OUTPUT__1"
    folder = record("triton", frozen, names, requests, "1/model.pt")
    (folder / "config.pbtxt").write_text(TEXT_CONFIG)

    requests = [
        (
            {"a": torch.randn(n, 3), "b": torch.randn(n, 3)},
            (torch.randn(n, 1), torch.randn(n, 2, 2)),
        )
        for n in (2, 3)
    ]
    keyed = torch.jit.trace(Keyed(), requests[0], strict=False)
    record("keyed", keyed, "batch.a batch.b pair.0 pair.1 total", requests)

    flat = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(24, 2))
    requests = random((1, 1, 5, 6), (3, 1, 5, 6))
    record("flat", torch.jit.trace(randomise(flat), requests[0]), "input output", requests)


def refused() -> None:
    training = nn.Sequential(nn.Linear(4, 4), nn.Dropout())
    save(torch.jit.script(training), REFUSED / "torchscript_training.pt")


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    for group in (resnets, scripted, traced, refused):
        torch.manual_seed(0)
        group()


if __name__ == "__main__":
    main()
