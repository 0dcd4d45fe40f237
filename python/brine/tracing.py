"""Exports a program with as many free axes as Brine is shown to answer rightly with."""

import contextlib
import inspect
import io
import operator
import time
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn

from brine import command
from brine.axes import Axis, Place, resized
from brine.example import Call, Tensors
from brine.folder import PROGRAM_NAME, Stage
from brine.model import fresh_copy
from brine.report import ExportError, summary_of

# PyTorch's algebra on a free height and width can grow with each layer, and never end for a Swin.
MOST_IMAGE_TRACING_SECONDS = 60
BOUNDLESS_SIZE = 1_000_000


class AxesError(ExportError):
    """The program is not right with these axes free."""

    def __init__(self, reason: str, axes: list[Axis]) -> None:
        super().__init__(reason)
        self.axes = axes


def limit_tracing_time(module: nn.Module, image_axes: list[Axis]) -> None:
    """Counts processor time, so that a busy machine makes the same program."""
    deadline = time.thread_time() + MOST_IMAGE_TRACING_SECONDS

    def check_deadline(*_: Any) -> None:
        if time.thread_time() > deadline:
            reason = f"torch.export takes over {MOST_IMAGE_TRACING_SECONDS} s with it free"
            raise AxesError(reason, image_axes)

    for part in module.modules():
        part.register_forward_pre_hook(check_deadline)


def trace(model: nn.Module, call: Call, axes: list[Axis]) -> Any:
    """PyTorch fixes an axis of size 1, and cannot free those of **kwargs. So the first is grown,
    and forward() gets a signature that names each tensor."""
    module = fresh_copy(model)
    own_forward = module.forward

    def forward(*tensors: Tensor) -> Any:
        return call.apply(own_forward, tensors)

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(name, kind) for name in call.tensors]
    vars(forward)["__signature__"] = inspect.Signature(parameters)
    module.forward = forward
    sides = [axis for axis in axes if axis.is_side_of_image(call.tensors)]
    if sides:
        limit_tracing_time(module, sides)
    grown = {axis: 2 if axis.is_batch else axis.other_sizes[0] for axis in axes if axis.size == 1}
    tensors = resized(call.tensors, grown)
    shapes: dict[str, dict[int, Any]] = {name: {} for name in tensors}
    for axis in axes:
        for name, index in axis.places:
            shapes[name][index] = torch.export.Dim.AUTO
    example = tuple(x.clone() for x in tensors.values())
    # PyTorch's rule for a pool's size rounds down by testing the remainder. That leaves a guard
    # which only half of all heights and widths pass, and // gives the same number with none.
    with (
        mock.patch("torch._meta_registrations.div_rtn", operator.floordiv, create=True),
        contextlib.redirect_stderr(io.StringIO()),  # a failed trace prints its graph
    ):
        program = torch.export.export(module, example, dynamic_shapes=shapes, strict=False)
        # A program that calls vmap cannot be saved. A second trace leaves only the batched work.
        return program.run_decompositions({}) if calls_vmap(program) else program


def calls_vmap(program: Any) -> bool:
    modules = (getattr(node.target, "__module__", None) or "" for node in program.graph.nodes)
    return any(module.startswith("torch._functorch") for module in modules)


def size_limits(program: Any, call: Call) -> dict[Place, int]:
    """The largest size of each free axis that has one, as from a table of positions."""
    values = {node.name: node.meta.get("val") for node in program.graph.nodes}
    uppers = {str(symbol): sizes.upper for symbol, sizes in program.range_constraints.items()}
    return {
        (name, index): int(uppers[str(size)])
        for name, key in zip(call.tensors, program.graph_signature.user_inputs, strict=True)
        for index, size in enumerate(values[key].shape)
        if uppers.get(str(size), BOUNDLESS_SIZE) < BOUNDLESS_SIZE
    }


def input_shapes(program: Any, call: Call) -> dict[str, list[int]]:
    """With -1 for a free axis."""
    values = {node.name: node.meta.get("val") for node in program.graph.nodes}
    return {
        name: [int(str(size)) if str(size).isdigit() else -1 for size in values[key].shape]
        for name, key in zip(call.tensors, program.graph_signature.user_inputs, strict=True)
    }


@dataclass
class Exporter:
    model: nn.Module
    call: Call
    stage: Stage
    axes: list[Axis]  # those still thought to be free
    fixed_axes: dict[Axis, str] = field(default_factory=dict)  # with the reason
    shapes: dict[str, list[int]] = field(default_factory=dict)
    limits: dict[Place, int] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def write(self) -> None:
        """Fixes more axes until the checks pass."""
        while True:
            try:
                return self.attempt()
            except AxesError as failure:
                if not failure.axes:
                    raise ExportError(str(failure)) from failure.__cause__
                if any(axis.is_batch for axis in failure.axes):  # so the others may have been sound
                    self.axes, self.fixed_axes = [*self.axes, *self.fixed_axes], {}
                self.fix(failure.axes, str(failure))

    def fix(self, axes: list[Axis], reason: str) -> None:
        self.fixed_axes |= dict.fromkeys(axes, reason)
        self.axes = [axis for axis in self.axes if axis not in axes]

    def suspects(self) -> list[Axis]:
        """The batch is the last to be given up, as it seldom is at fault and matters most."""
        return [axis for axis in self.axes if not axis.is_batch] or self.axes

    def attempt(self) -> None:
        self.errors, self.notes = {}, []
        try:
            program = trace(self.model, self.call, self.axes)
            self.save(program)
        except Exception as failure:
            if isinstance(failure, AxesError | OSError):
                raise
            reason = f"torch.export fails ({summary_of(failure)})"
            if "DataDependent" in type(failure).__name__:
                reason += ", as a branch or a size depends on a tensor's values: try torch.where"
            raise AxesError(reason, self.suspects()) from failure
        self.shapes = input_shapes(program, self.call)
        self.limits = size_limits(program, self.call)
        specialised = [
            axis for axis in self.axes if all(self.shapes[key][at] >= 0 for key, at in axis.places)
        ]
        reason = "the model's code uses that size as a constant"
        if any(axis.size == 1 for axis in specialised):  # it was traced at another size
            raise AxesError(reason, specialised)
        self.fix(specialised, reason)
        self.check_example(program)
        self.check_other_shapes()

    def save(self, program: Any) -> None:
        for node in program.graph.nodes:
            node.meta.pop("stack_trace", None)  # it holds the author's paths
        torch.export.save(program, self.stage.new / PROGRAM_NAME)

    def check_example(self, program: Any) -> None:
        try:
            try:
                self.check_among_neighbours()
            except command.Refusal as refusal:
                if refusal.code != "unsupported_operation" or refusal.neighbour:
                    raise
                self.save(decomposed(program, refusal))
                self.check_among_neighbours()
        except command.Refusal as refusal:
            is_about_side_files = refusal.code == "invalid_argument" or refusal.neighbour
            suspects = [] if is_about_side_files else self.suspects()
            raise AxesError(f"Brine refuses it: {refusal}", suspects) from None

    def check_among_neighbours(self) -> None:
        try:
            self.check(self.call.tensors, self.suspects())
        except command.Refusal as refusal:
            if not (refusal.neighbour and self.stage.take_over(refusal.neighbour)):
                raise
            self.check_among_neighbours()

    def check_other_shapes(self) -> None:
        """A program is traced as if no size were 1, so a lone row needs a check of its own."""
        sizes = {axis: axis.other_sizes[0] for axis in self.axes}
        if not sizes:
            other = {name: other_values(x) for name, x in self.call.tensors.items()}
            self.try_check(other, [], " with other values")
        elif self.try_check(resized(self.call.tensors, sizes), self.suspects()):
            self.check_each_axis()
        for axis in self.axes:
            if axis.is_batch and axis.size > 1:
                refusal = self.try_check(resized(self.call.tensors, {axis: 1}), [axis])
                self.notes += [f"It does not take a batch of 1: {refusal}"] if refusal else []

    def check_each_axis(self) -> None:
        """Tracing can leave conditions on sizes that the model itself does not have."""
        sizes: dict[Axis, int] = {}
        for axis in self.axes:
            refusals = []
            for size in axis.other_sizes:
                refusal = self.try_check(resized(self.call.tensors, sizes | {axis: size}), [axis])
                if not refusal:
                    sizes[axis] = size
                    break
                refusals.append(refusal)
            else:
                raise AxesError(refusals[0], [axis])
            self.notes += [f"Only some sizes work for {axis.name}: {x}" for x in refusals[:1]]

    def try_check(self, tensors: Tensors, suspects: list[Axis], remark: str = "") -> str | None:
        """Returns the reason if PyTorch or Brine refuses the inputs. A wrong answer raises."""
        try:
            self.check(tensors, suspects, remark)
        except command.Refusal as refusal:
            return str(refusal)
        return None

    def check(self, tensors: Tensors, suspects: list[Axis], remark: str = "") -> None:
        shapes = ", ".join(str(list(x.shape)) for x in tensors.values()) + remark
        try:
            outputs = self.call.run(self.model, tensors)
        except Exception as failure:
            raise command.Refusal(f"the model fails at {shapes} ({summary_of(failure)})") from None
        # A side file may rename the inputs. If none does, Brine puts a pixel_mask last.
        is_reordered = "pixel_mask" in tensors and "input_names" not in self.stage.settings
        inputs = tensors if is_reordered else list(tensors.values())
        answers = self.stage.scratch / "answers.pt"
        torch.save({"inputs": inputs, "outputs": outputs}, answers)
        result = command.check(self.stage.view(), answers)
        if not result["passed"]:
            worst = max(result["outputs"], key=lambda output: float(output["error"] or "inf"))
            raise AxesError(
                f"at {shapes}, Brine's '{worst['name']}' differs from PyTorch's by "
                f"{worst['error']}, and the bound is {result['bound']}",
                suspects,
            )
        self.errors[shapes] = result["error"]


def other_values(tensor: Tensor) -> Tensor:
    is_measured = tensor.is_floating_point() and not torch.equal(tensor, tensor.round())
    if tensor.is_floating_point() and not tensor.any():
        return torch.rand_like(tensor)
    return tensor * torch.rand_like(tensor) if is_measured else tensor


def decomposed(program: Any, refusal: command.Refusal) -> Any:
    try:
        return program.run_decompositions()
    except Exception:
        raise refusal from None
