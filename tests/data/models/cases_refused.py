"""Cases for operators.py: programs that Brine must refuse, altogether or for some requests."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram, export
from torch.nn import functional


class Stateful(nn.Module):
    def __init__(self, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function
        self.register_buffer("total", torch.ones(2, 3))

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x, self.total)


def with_autocast(x: Tensor, total: Tensor) -> Tensor:
    with torch.autocast("cpu", torch.bfloat16):
        return x @ total.T


def with_missing_operators(x: Tensor, total: Tensor) -> Tensor:
    torch.rand(3)  # nothing reads this one
    return torch.cond(x.sum() > 0, torch.digamma, torch.sin, (x.lgamma().lgamma().erfinv(),))


def with_gaps(x: Tensor, total: Tensor) -> Tensor:
    return torch.empty_strided((2, 3), (4, 1)).copy_(x).as_strided((2,), (5,))


def with_shape_assertion(x: Tensor, total: Tensor) -> Tensor:
    torch._assert_async(torch.arange(x.shape[0]).sum() < 10, "too long")
    return x + 1


def for_some_lengths() -> dict[str, ExportedProgram]:
    functions: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
        "short_slice": lambda x, total: x[:2].var(correction=0),
        "doubtful_size": lambda x, total: x + torch.sym_int(x.shape[0] / 0.7),
        "shape_assertion": with_shape_assertion,
    }
    return {
        name: export(Stateful(function), (torch.randn(4),), dynamic_shapes=[[Dim.AUTO]])
        for name, function in functions.items()
    }


def with_bounds(x: Tensor, total: Tensor) -> Tensor:
    torch._assert_async((x >= 0).all() & ~x.isinf().any(), "x is a finite weight")
    torch._assert_async(x.max() < 100, "x is below 100")
    return x.sqrt()


def with_total(x: Tensor, total: Tensor) -> Tensor:
    torch._assert_async(x.sum() > 0, "the total is positive")
    return x + 1


def with_failing_branch(x: Tensor, total: Tensor) -> Tensor:
    def second_row(a: Tensor) -> Tensor:
        torch._assert_async(a.max() < 100, "the branch has small values")
        return a[1] * 2

    return torch.cond(x.sum() > 0, second_row, lambda a: a[0] * 2, (x,))


def with_range(x: Tensor, total: Tensor) -> Tensor:
    torch.ops.aten.sym_constrain_range(x.max().long().item(), min=-9, max=9)
    torch._check(x.argmax().item() != 2)
    return x + 1


def for_some_rows() -> dict[str, ExportedProgram]:
    functions: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
        "bounds": with_bounds,
        "total": with_total,
        "failing_branch": with_failing_branch,
        "range": with_range,
        "squeezed_and_summed": lambda x, total: x[:, None].squeeze().exp().sum(0),
        "squeezed_within": lambda x, total: torch.cat([x[None].squeeze(1)] * 2)[1] + 1,
        "squeezed": lambda x, total: functional.linear(x[:, None].squeeze(), total).softmax(-1),
    }
    example = (torch.ones(2, 3),)
    return {
        name: export(Stateful(function), example, dynamic_shapes=[{0: Dim.AUTO}])
        for name, function in functions.items()
    }


def programs() -> dict[str, ExportedProgram]:
    functions: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
        "missing": with_missing_operators,
        "autocast": with_autocast,
        "buffer": lambda x, total: x + total.add_(1),
        "buffer_view": lambda x, total: x + total.T[1].mul_(2).sum(),
        "mask": lambda x, total: x[x > 0],
        "where": lambda x, total: torch.where(x > 0)[0],
        "item_size": lambda x, total: x.new_ones(x.argmax().item()),
        "dynamic_filter": lambda x, total: functional.conv1d(x[None], x[None]),
        "unread_argument": lambda x, total: x.scatter(1, x.argsort(), 2.0, reduce="multiply"),
        "integer_linspace": lambda x, total: x + torch.linspace(0, 7, 3, dtype=torch.int64),
        "unknown_memory": with_gaps,
    }
    example = (torch.randn(2, 3),)
    result = {name: export(Stateful(function), example) for name, function in functions.items()}
    for name, layer in {"dropout": nn.Dropout(), "batch_norm": nn.BatchNorm1d(3)}.items():
        result[name] = export(layer.train(), example)
        result[f"{name}_decomposed"] = result[name].run_decompositions()
    return result | for_some_lengths() | for_some_rows()
