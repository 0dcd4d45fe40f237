"""Finds the axes that a model lets vary, by running it at other sizes."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from brine.example import Call, Tensors
from brine.report import summary_of

Place = tuple[str, int]  # an input and one of its axes

MOST_CHANNELS = 4
LEAST_SIZE_TO_SHRINK = 128


@dataclass(frozen=True)
class Axis:
    """Places whose sizes change together."""

    name: str
    places: tuple[Place, ...]
    size: int  # in the example
    other_sizes: tuple[int, ...] = ()  # to try in turn. The model runs at the first

    @property
    def is_batch(self) -> bool:
        return self.name == "the batch"

    def is_side_of_image(self, example: Tensors) -> bool:
        return any(index > 0 and example[name].dim() >= 4 for name, index in self.places)


def resize(tensor: Tensor, axis: int, size: int) -> Tensor:
    """Stretches the values, so that ids stay valid and padding stays at its end."""
    stretched = tensor.index_select(axis, torch.arange(size) * tensor.size(axis) // size)
    if not tensor.is_floating_point():
        return stretched
    if not tensor.any():  # zeros would hide most faults
        return torch.rand_like(stretched)
    if torch.equal(tensor, tensor.round()):
        return stretched
    # Copies of one row would hide a mix-up of rows.
    return stretched * (1 - 0.1 * torch.rand_like(stretched))


def resized(example: Tensors, sizes: dict[Axis, int]) -> Tensors:
    tensors = dict(example)
    for axis, size in sizes.items():
        for name, index in axis.places if size != axis.size else ():
            tensors[name] = resize(tensors[name], index, size)
    return tensors


def sizes_to_try(size: int, is_batch: bool) -> tuple[int, ...]:
    """An odd size shows the most. A half or a double suits a model that needs multiples."""
    if is_batch:
        return (2,) if size == 3 else (3,)
    if size >= LEAST_SIZE_TO_SHRINK:
        return size * 3 // 4 | 1, size // 2, size * 2
    return tuple(other for other in (size * 3 // 2 + 2 | 1, size * 2, size // 2) if other > 1)


def is_channels(tensor: Tensor, index: int) -> bool:
    is_placed = tensor.dim() >= 4 and index in (1, tensor.dim() - 1)
    return is_placed and tensor.size(index) <= MOST_CHANNELS


def name_axis(example: Tensors, place: Place) -> str:
    name, index = place
    tensor = example[name]
    if place == (next(iter(example)), 0):
        return "the batch"
    if tensor.dim() == 4 and is_channels(tensor, 1) and index >= 2:
        return f"the {'height' if index == 2 else 'width'} of {name}"
    if tensor.dim() == 2 and index == 1 and not tensor.is_floating_point():
        return f"the length of {name}"
    return f"axis {index} of {name}"


def companions(example: Tensors, place: Place, others: list[Place]) -> Iterator[tuple[Place, ...]]:
    """The sets of places that may have to change with this one, the likeliest first."""
    name, index = place
    same = [(key, at) for key, at in others if example[key].size(at) == example[name].size(index)]
    from_end = index - example[name].dim()
    choices = [
        [(key, at) for key, at in same if at == index],
        [(key, at) for key, at in same if at - example[key].dim() == from_end and at > 0],
        [],
        [(key, at) for key, at in same if key != name],
        [(key, at) for key, at in same if at > 0],
    ]
    yield from dict.fromkeys((place, *choice) for choice in choices)


def counts_features(axis: Axis, model: nn.Module) -> bool:
    """Nobody expects the width that a layer takes to be free."""
    weights = (x for name, x in model.named_parameters() if "weight" in name and x.dim() > 1)
    return axis.name.startswith("axis") and any(x.size(1) == axis.size for x in weights)


def find_axes(model: nn.Module, call: Call, only_batch: bool) -> tuple[list[Axis], dict[Axis, str]]:
    """The axes that may vary, and why each of the others may not."""
    example = call.tensors
    waiting = [
        (name, index)
        for name, tensor in example.items()
        for index in range(min(tensor.dim(), 1) if only_batch else tensor.dim())
        if not is_channels(tensor, index)
    ]
    free, fixed = [], {}
    while waiting:
        place = waiting.pop(0)
        axis = Axis(name_axis(example, place), (place,), example[place[0]].size(place[1]))
        sizes = sizes_to_try(axis.size, axis.is_batch)
        trials = [
            Axis(axis.name, places, axis.size, sizes[first:])
            for places in companions(example, place, waiting)
            for first in range(len(sizes))
        ]
        reasons = []
        for trial in trials:
            try:
                call.run(model, resized(example, {trial: trial.other_sizes[0]}))
            except Exception as failure:
                reasons.append(f"the model fails at {trial.other_sizes[0]} ({summary_of(failure)})")
            else:
                free.append(trial)
                break
        else:
            trial = trials[0]
            if not counts_features(axis, model):
                fixed[axis] = reasons[0]
        waiting = [other for other in waiting if other not in trial.places]
    return free, fixed
