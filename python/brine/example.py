"""Turns an example into named tensors, and calls a model with them."""

import dataclasses
import inspect
import keyword
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from brine.model import fresh_copy, plain_tensor, transformers_config
from brine.report import ExportError, class_name, summary_of

Tensors = dict[str, Tensor]
Arguments = tuple[tuple[Any, ...], dict[str, Any]]

# With these, a transformers model also computes its loss.
TARGET_KEYS = ("labels", "start_positions", "end_positions")


@dataclasses.dataclass
class Call:
    """A call of forward(). Its tensors are the exported model's inputs, and the rest is fixed."""

    leaves: list[Any]
    structure: Any
    tensors: Tensors

    def apply(self, forward: Any, tensors: Sequence[Tensor]) -> Any:
        given = iter(tensors)
        leaves = [next(given) if isinstance(leaf, Tensor) else leaf for leaf in self.leaves]
        args, kwargs = pytree.tree_unflatten(leaves, self.structure)
        result = forward(*args, **kwargs)
        if isinstance(result, Mapping):  # sentence-transformers returns its inputs too
            result = {key: x for key, x in result.items() if all(x is not y for y in tensors)}
        return only_tensors(result)

    def run(self, model: nn.Module, tensors: Tensors) -> list[Tensor]:
        result = self.apply(fresh_copy(model), [x.clone() for x in tensors.values()])
        return [x.clone() for x in pytree.tree_leaves(result) if x is not None]


def are_close(actual: Tensor, expected: Tensor) -> bool:
    """Within rounding, and well within Brine's bound."""
    return bool((actual.double() - expected.double()).norm() <= 1e-5 * expected.double().norm())


def only_tensors(result: Any) -> Any:
    """Keeps the names and places of tensors, in containers that an archive can hold."""
    if isinstance(result, tuple) and hasattr(result, "_asdict"):
        result = result._asdict()
    elif dataclasses.is_dataclass(result) and not isinstance(result, Mapping):
        result = {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    if isinstance(result, Mapping):
        items = {str(key): only_tensors(value) for key, value in result.items()}
        return {key: value for key, value in items.items() if value is not None}
    if isinstance(result, tuple | list):
        return tuple(map(only_tensors, result))
    return result if isinstance(result, Tensor) else None


def plain_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: plain_value(item) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(map(plain_value, value))
    if hasattr(value, "to_numpy"):
        value = value.to_numpy()
    if class_name(value) == "numpy.ndarray" and value.dtype.kind in "biuf":
        value = torch.from_numpy(value.copy())
    return plain_tensor(value) if isinstance(value, Tensor) else value


def binds(signature: inspect.Signature, *args: Any, **kwargs: Any) -> bool:
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def arguments_of(example: Any, signature: inspect.Signature) -> Arguments:
    """A dict or list that does not fit as several arguments is one."""
    if isinstance(example, dict) and all(isinstance(key, str) for key in example):
        if binds(signature, **example):
            return (), example
    elif isinstance(example, tuple) or (isinstance(example, list) and binds(signature, *example)):
        return tuple(example), {}
    return (example,), {}


def name_inputs(arguments: Arguments, signature: inspect.Signature) -> Tensors:
    args, kwargs = arguments
    parameters = [
        name
        for name, parameter in signature.parameters.items()
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    ]
    parameters += ["input"] if len(args) == 1 else [f"input_{i}" for i in range(len(args))]
    named: Any = dict(zip(parameters, args, strict=False)) | kwargs
    if len(args) == 1 and isinstance(args[0], dict):
        named = args[0]
    tensors: Tensors = {}
    for path, leaf in pytree.tree_flatten_with_path(named)[0]:
        if isinstance(leaf, Tensor):
            name = "_".join(re.findall(r"\w+", pytree.keystr(path), re.ASCII))
            name = name if name.isidentifier() else f"input_{name}"
            while name in tensors or keyword.iskeyword(name) or name == "self":
                name += "_"
            tensors[name] = leaf
    return tensors


def read_example(model: nn.Module, example: Any, notes: list[str]) -> Call:
    example = plain_value(example)
    if isinstance(example, dict) and transformers_config(model):
        for key in filter(example.__contains__, TARGET_KEYS):
            del example[key]
            notes.append(f"Left out the example's {key}, which only training needs")
    signature = inspect.signature(model.forward)
    arguments = arguments_of(example, signature)
    leaves, structure = pytree.tree_flatten(arguments)
    call = Call(leaves, structure, name_inputs(arguments, signature))
    if not call.tensors:
        raise ExportError(
            f"the example is a {class_name(example)} with no tensor in it. Pass tensors, as from a "
            'tokenizer with return_tensors="pt", or pass the tokenizer, transform or scaler too'
        )
    try:
        outputs = call.run(model, call.tensors)
    except Exception as failure:
        given = ", ".join(f"{name} {list(x.shape)}" for name, x in call.tensors.items())
        raise ExportError(
            f"the model does not run on the example ({summary_of(failure)}). The example must be a "
            f"batch of inputs, with no targets. It has {given}, and forward() takes "
            f"{', '.join(signature.parameters)}"
        ) from failure
    if not outputs:
        raise ExportError("the model returns no tensor, alone or in a tuple, dict or dataclass")
    return call
