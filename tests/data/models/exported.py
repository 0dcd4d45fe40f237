"""Makes the exported programs among the fixtures, which are named exported_*.

    "$(scripts/python-env)" tests/data/models/exported.py
    OTHER_PYTHON tests/data/models/exported.py --release-only

The second form writes only served/exported_torch_X_Y, for that Python's release of PyTorch.
"""

import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from fixture import EXPECTED, REFUSED, SERVED
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram, export
from torch.utils import _pytree as pytree

Arguments = tuple[Any, ...]


class Halves(NamedTuple):
    low: Tensor
    high: Tensor


@dataclass
class Details:
    unset: None
    halves: Halves
    steps: tuple[Tensor, None, Tensor]


torch.export.register_dataclass(Details, serialized_type_name="fixture.Details")
pytree._register_namedtuple(Halves, serialized_type_name="fixture.Halves")


class Tagger(nn.Module):
    """Has each kind of stored tensor, argument and result."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(6, 4)
        self.head = nn.Linear(4, 6)
        self.head.weight = self.embedding.weight
        table = torch.randn(4, 3)
        self.register_buffer("table", table)
        self.register_buffer("column", table[:, 1])
        self.register_buffer("nothing", torch.zeros(0))
        self.register_buffer("shift", torch.randn(4), persistent=False)
        self.gain = torch.randn(4)

    def forward(self, ids: Tensor, extra: dict[str, Any], scale: float, *, mask: Tensor) -> Any:
        x = self.embedding(ids) * self.gain + self.shift + self.column + extra["offsets"][0]
        logits = self.head(x * scale)
        shares = logits.masked_fill(mask.unsqueeze(-1), float("-inf")).softmax(1)
        halves = Halves(x[:, :, :2], x[:, :, 2:])
        return {"logits": logits, "details": Details(None, halves, (shares, None, ids + 1))}


class Function(nn.Module):
    def __init__(self, function: Callable[[Tensor, Any], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor, y: Any) -> Any:
        return self.function(x, y)


class Variadic(nn.Module):
    def forward(self, *rest: Tensor) -> Tensor:
        x, y = rest
        return x.sum() + y if x.shape[0] != 5 and y.shape[0] != 6 else x


class Counter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.total.add_(1)


def save(program: ExportedProgram, path: Path) -> None:
    for node in program.graph.nodes:
        for key in ("stack_trace", "from_node", "source_fn_stack"):
            node.meta.pop(key, None)
        if "torchvision" not in str(node.meta.get("nn_module_stack")):  # Brine looks for that
            node.meta.pop("nn_module_stack", None)
    torch.export.save(program, path)
    assert str(SERVED.parent).encode() not in path.read_bytes()


def as_served(value: Any) -> Tensor:
    tensor = torch.as_tensor(value)
    return (tensor.float() if tensor.is_floating_point() else tensor).contiguous().clone()


def record(
    name: str,
    model: nn.Module,
    program: ExportedProgram,
    names: tuple[str, str],
    requests: Sequence[Arguments],
    keyword: str | None = None,
) -> None:
    """`names` lists the inputs and the outputs. `keyword` names each request's last argument."""
    recorded = {}
    for case, request in enumerate(requests):
        inputs = [leaf.clone() for leaf in pytree.tree_leaves(request) if torch.is_tensor(leaf)]
        with torch.no_grad():
            result = model(*request[:-1], **{keyword: request[-1]}) if keyword else model(*request)
        outputs = [leaf for leaf in pytree.tree_leaves(result) if leaf is not None]
        for role, keys, values in (("input", names[0], inputs), ("output", names[1], outputs)):
            for key, value in zip(keys.split(), values, strict=True):
                recorded[f"{case}.{role}.{key}"] = as_served(value)
    save_file(recorded, EXPECTED / f"exported_{name}.safetensors")
    folder = SERVED / f"exported_{name}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    save(program, folder / "model.pt2")


def tagger_request(batch: int, length: int) -> Arguments:
    mask = torch.rand(batch, length) < 0.4
    mask[:, 0] = False
    return (
        torch.randint(6, (batch, length)),
        {"offsets": [torch.randn(batch, length, 4)]},
        1.5,
        mask,
    )


def this_release() -> None:
    model = Tagger().eval()
    *example, mask = tagger_request(2, 5)
    axes = {0: Dim.AUTO, 1: Dim("length", max=9)}
    shapes = {"ids": axes, "extra": {"offsets": [axes]}, "scale": None, "mask": axes}
    program = export(model, tuple(example), {"mask": mask}, dynamic_shapes=shapes, strict=False)
    names = (
        "ids extra.offsets.0 mask",
        "logits details.halves.low details.halves.high details.steps.0 details.steps.2",
    )
    requests = [tagger_request(2, 5), tagger_request(1, 1), tagger_request(3, 9)]
    release = "_".join(torch.__version__.split(".")[:2])
    record(f"torch_{release}", model, program, names, requests, "mask")


def pairs(*shapes: tuple[tuple[int, ...], tuple[int, ...]]) -> list[Arguments]:
    return [(torch.randn(x), torch.randn(y)) for x, y in shapes]


def record_function(
    name: str, model: Function, outputs: str, requests: list[Arguments], shapes: Any, **options: Any
) -> None:
    program = export(model, requests[0], dynamic_shapes=shapes, **options)
    record(name, model, program, ("x y", outputs), requests)


def record_verdicts(name: str, requests: list[Arguments]) -> None:
    """Lists shapes, each with whether PyTorch runs the saved program at them."""
    module = torch.export.load(SERVED / f"exported_{name}" / "model.pt2").module()
    lines = []
    for x, y in requests:
        try:
            module(x, y)
            runs = 1
        except (AssertionError, RuntimeError, ZeroDivisionError):
            runs = 0
        lines.append(" ".join(str(number) for number in (runs, *x.shape, *y.shape)) + "\n")
    (EXPECTED / f"exported_{name}.verdicts").write_text("".join(lines))


def derived_sizes() -> None:
    half = Dim("half", min=3, max=6)
    requests = pairs(((8, 3), (5, 3)), ((6, 1), (4, 1)), ((12, 4), (7, 4)))
    shapes = ({0: 2 * half, 1: Dim("width")}, {0: half + 1, 1: Dim("width")})
    model = Function(lambda x, y: (x + 1, y * 2))
    record_function("derived", model, "output_0 output_1", requests, shapes)
    grid = [((x, 2), (y, w)) for x in range(4, 15) for y in range(3, 9) for w in (1, 2)]
    record_verdicts("derived", pairs(*grid))


def guarded_sum(x: Tensor, y: Tensor) -> Tensor:
    rows, columns = x.shape
    if rows * y.shape[0] > 5 and (columns - 8) % 3 != 0 and torch.sym_int(columns * 1.5) // 2 != 3:
        return x + y.sum()
    return x


def guards() -> None:
    requests = pairs(((4, 6), (3,)), ((1, 7), (6,)))
    grid = pairs(*[((r, c), (n,)) for r in (1, 2, 3) for c in range(1, 10) for n in (1, 3, 6)])
    for name, strict in (("guards", False), ("guards_strict", True)):
        shapes = ([Dim.AUTO] * 2, [Dim.AUTO])
        record_function(name, Function(guarded_sum), "output", requests, shapes, strict=strict)
        record_verdicts(name, grid)

    requests = pairs(((3,), (4,)), ((1,), (2,)))
    starred = {"rest": ({0: Dim.AUTO}, {0: Dim.AUTO})}
    program = export(Variadic(), requests[0], dynamic_shapes=starred)
    record("variadic", Variadic(), program, ("rest_0 rest_1", "output"), requests)
    record_verdicts("variadic", pairs(*[((x,), (y,)) for x in (1, 5, 6) for y in (1, 5, 6)]))


def skip_connection(x: Tensor, y: Tensor) -> Tensor:
    coarse = nn.functional.max_pool2d(x, 4)
    return torch.cat([x, nn.functional.interpolate(coarse, scale_factor=4)], 1) + y @ torch.ones(2)


def sizes_that_work() -> None:
    """A U-Net's sides, a length that the code fixes, and a condition that only the graph holds."""
    requests = pairs(((2, 1, 16, 16), (2,)), ((1, 1, 12, 8), (2,)))
    shapes = ({0: Dim.AUTO, 2: Dim.AUTO, 3: Dim.AUTO}, [Dim.AUTO])
    record_function("skip_connection", Function(skip_connection), "output", requests, shapes)
    grid = [((1, 1, height, width), (2,)) for height in range(3, 18) for width in (4, 9, 12)]
    record_verdicts("skip_connection", pairs(*grid))

    requests = pairs(((2, 20), (3,)), ((1, 35), (3,)))
    model = Function(lambda x, y: x.reshape(x.shape[0], -1, 5).sum(2) + y.sum())
    free = ([Dim.AUTO] * 2, [Dim.AUTO])
    deferred = {"prefer_deferred_runtime_asserts_over_guards": True}
    record_function("deferred_guards", model, "output", requests, free, **deferred)


def batches() -> None:
    requests = pairs(((2, 3), (2, 3)), ((1, 3), (1, 3)), ((17, 3), (17, 3)))
    rows = {0: Dim("rows", max=17)}
    record_function("bounded", Function(torch.add), "output", requests, (rows, rows))
    free = ({0: Dim.AUTO}, {0: Dim.AUTO})
    not_four = Function(lambda x, y: x + y if x.shape[0] != 4 else x)
    record_function("not_four", not_four, "output", requests, free)
    record_function("centred", Function(lambda x, y: x + y - x.mean(0)), "output", requests, free)
    fixed = pairs(((1, 3), (1, 3)), ((1, 3), (1, 3)))
    record_function("fixed", Function(torch.add), "output", fixed, free)


def other_types() -> None:
    kinds = (torch.half, torch.double, torch.int32, torch.int16, torch.int8, torch.uint8)
    requests = [(torch.randn(n), [torch.randint(9, (n,)).to(k) for k in kinds]) for n in (3, 1)]
    model = Function(lambda x, y: ([each + each for each in y], x > 0, x.shape[0], 2.5))
    axes = [Dim.AUTO]
    program = export(model, requests[0], dynamic_shapes=(axes, [axes] * len(kinds)))
    inputs = "x " + " ".join(f"y.{i}" for i in range(len(kinds)))
    outputs = " ".join(f"output_0.{i}" for i in range(len(kinds))) + " output_1 output_2 output_3"
    record("types", model, program, (inputs, outputs), requests)


def changed_input() -> None:
    model = Function(lambda x, y: x.mul_(2) + y)
    program = export(model, pairs(((3,), (3,)))[0]).run_decompositions()
    record("changed_input", model, program, ("x y", "output"), pairs(((3,), (3,)), ((3,), (3,))))


def no_zeros() -> None:
    """Zeros, which Brine warms a model up with, are out of range for it."""
    model = Function(lambda x, y: x.gather(0, y - 1))
    requests = [(torch.randn(3), torch.tensor(ids)) for ids in ([1, 3], [2, 2])]
    record_function("no_zeros", model, "output", requests, None)


def required_mask() -> None:
    """The warm-up's mask of zeros hides every token, and makes the mean 0 / 0."""

    def pool(x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        seen = nn.functional.scaled_dot_product_attention(x, x, x, mask[:, None].bool())
        last = seen[torch.arange(x.shape[0]), mask.sum(1) - 1]
        return (seen * mask[..., None]).sum(1) / mask.sum(1, keepdim=True), last

    masks = [torch.tensor(rows) for rows in ([[1, 1, 1], [1, 1, 0]], [[1, 1, 1, 0]])]
    requests = [(torch.randn(*mask.shape, 4), mask) for mask in masks]
    free = {0: Dim.AUTO, 1: Dim.AUTO}
    record_function("required_mask", Function(pool), "output_0 output_1", requests, (free, free))


def converted_torchscript() -> None:
    """By PyTorch's own converter."""
    from torch._export.converter import TS2EPConverter

    model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2)).eval()
    example = torch.randn(2, 3)
    program = TS2EPConverter(torch.jit.trace(model, example), (example,)).convert()
    name = program.module_call_graph[0].signature.forward_arg_names[0]
    record("torchscript", model, program, (name, "output"), [(example,), (torch.randn(5, 3),)])


def torchvision_classifier() -> None:
    from torchvision.models import AlexNet

    model = AlexNet(2)
    model.features = nn.Conv2d(3, 2, 3, 2)
    model.avgpool = nn.AdaptiveAvgPool2d(1)
    model.classifier = nn.Linear(2, 2)
    shapes = [dict.fromkeys((0, 2, 3), Dim.AUTO)]
    program = export(model.eval(), (torch.zeros(2, 3, 224, 224),), dynamic_shapes=shapes)
    program.example_inputs = None
    requests = [(torch.randn(2, 3, 9, 9),), (torch.randn(3, 3, 12, 7),)]
    record("torchvision", model, program, ("x", "output"), requests)


def refused() -> None:
    from torch.export.experimental import _export_forward_backward
    from torch.testing._internal.two_tensor import TwoTensor

    x = torch.randn(2, 3)
    subclassed = nn.Linear(3, 2, bias=False)
    subclassed.weight = nn.Parameter(TwoTensor(torch.ones(2, 3), torch.ones(2, 3)))
    loss = Function(lambda x, y: (x * loss.weight).sum())
    loss.weight = nn.Parameter(torch.ones(3))
    programs = {
        "state": export(Counter(), (x,)).run_decompositions(),
        "gradients": _export_forward_backward(export(loss, (x, x.clone()))),
        "subclass": export(subclassed, (x,)),
        "varying_int": export(Function(torch.mul), (x, 3), dynamic_shapes=(None, Dim.DYNAMIC)),
        "many_inputs": export(Function(lambda x, y: x), (x, [x.clone() for _ in range(16)])),
        "many_outputs": export(Function(lambda x, y: x.unbind()), (torch.ones(65), None)),
    }
    for name, program in programs.items():
        save(program, REFUSED / f"exported_{name}.pt2")


def main() -> None:
    groups: list[Callable[[], None]] = [this_release]
    if "--release-only" not in sys.argv:
        groups += [derived_sizes, guards, sizes_that_work, batches, other_types, changed_input]
        groups += [no_zeros, required_mask, converted_torchscript, torchvision_classifier, refused]
    for group in groups:
        torch.manual_seed(0)
        group()


if __name__ == "__main__":
    main()
