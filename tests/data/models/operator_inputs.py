"""The inputs that a group of operator cases may take, by the names of its parameters."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

# The batch size and length of each request. The first is the example.
SIZES = ((2, 5), (1, 3), (3, 7))
SIZES_WITH_ZEROS = ((2, 5), (0, 3), (2, 0), (0, 0), (3, 7))

EDGES = [math.nan, math.inf, -math.inf, 0.0, -0.0, 0.5, -1.5, 2.5, -3.0, 1.0]


def integers(low: int, high: int, batch: int, dtype: torch.dtype = torch.int64) -> Tensor:
    return torch.randint(low, high, (batch, 3, 4)).to(dtype)


def shuffled_rows(values: list[float], batch: int) -> Tensor:
    return torch.stack([torch.tensor(values)[torch.randperm(len(values))] for _ in range(batch)])


def padding_mask(batch: int, length: int) -> Tensor:
    """The last row keeps nothing, if there are several."""
    kept_counts = torch.randint(1, length + 1, (batch, 1))
    kept_counts[1:][-1:] = 0
    return torch.arange(length) < kept_counts


INPUTS: dict[str, Callable[[int, int], Tensor]] = {
    # [batch, 3, 4]
    "x": lambda batch, length: torch.randn(batch, 3, 4),
    "y": lambda batch, length: torch.randn(batch, 3, 4),
    "half": lambda batch, length: torch.rand(batch, 3, 4) / 16,  # exported as fp16
    "unit": lambda batch, length: torch.rand(batch, 3, 4) * 0.9 + 0.05,
    "n": lambda batch, length: integers(-9, 10, batch),
    "divisor": lambda batch, length: integers(1, 5, batch) * (integers(0, 2, batch) * 2 - 1),
    "int32": lambda batch, length: integers(-300, 300, batch, torch.int32),
    "int8": lambda batch, length: integers(-128, 128, batch, torch.int8),
    "uint8": lambda batch, length: integers(-3, 3, batch, torch.uint8),
    "mask": lambda batch, length: integers(0, 2, batch, torch.bool),
    "flags": lambda batch, length: integers(0, 2, batch, torch.bool),
    "order": lambda batch, length: torch.rand(batch, 3, 4).argsort(-1),
    # Other shapes
    "edges": lambda batch, length: shuffled_rows(EDGES, batch),
    "ids": lambda batch, length: torch.randint(6, (batch, 4)),
    "tokens": lambda batch, length: torch.randn(batch, length, 4),
    "kept": padding_mask,
    "line": lambda batch, length: torch.randn(batch, 2, 7),
    "image": lambda batch, length: torch.randn(batch, 2, 5, 6),
    "free_image": lambda batch, length: torch.randn(batch, 1, length + 1, length + 3),
    "volume": lambda batch, length: torch.randn(batch, 2, 3, 4, 3),
    # A factor of 0.7 gives 62 for the second of these in double precision, and 63 in single.
    "signal": lambda batch, length: torch.randn(1, 1, {5: 20, 3: 90, 7: 33}[length]),
}
