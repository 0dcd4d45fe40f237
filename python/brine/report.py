"""What an export tells its caller."""

from dataclasses import dataclass, field
from pathlib import Path


class ExportError(ValueError):
    """The model, or something that goes with it, cannot be served as it is."""


@dataclass(repr=False)
class Report:
    folder: Path
    shapes: dict[str, list[int]] = field(default_factory=dict)  # by input, with -1 for a free axis
    limits: dict[tuple[str, int], int] = field(default_factory=dict)  # by input and free axis
    fixed_axes: list[str] = field(default_factory=list)  # each with its reason
    errors: dict[str, float] = field(default_factory=dict)  # relative L2, by the shapes checked
    notes: list[str] = field(default_factory=list)

    def describe_size(self, name: str, index: int) -> str:
        if (name, index) in self.limits:
            return f"free up to {self.limits[name, index]}"
        return "free" if self.shapes[name][index] < 0 else str(self.shapes[name][index])

    def __str__(self) -> str:
        lines = [
            f"Takes {name} [{', '.join(self.describe_size(name, i) for i in range(len(shape)))}]"
            for name, shape in self.shapes.items()
        ]
        lines += [f"Could not free {axis}" for axis in self.fixed_axes]
        lines += [
            f"Matches PyTorch at {shapes}, with an error of {error:.1e}"
            for shapes, error in self.errors.items()
        ]
        return "\n  ".join([f"Exported to {self.folder}", *lines, *self.notes])

    def __repr__(self) -> str:
        return f"<brine.Report for {self.folder}>"


def class_name(value: object) -> str:
    kind = type(value)
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}".removeprefix("builtins.")


def summary_of(failure: BaseException) -> str:
    """PyTorch's messages can run to pages."""
    first_line = str(failure).strip().partition("\n")[0][:400]
    if isinstance(failure, ExportError):
        return str(failure)
    return f"{type(failure).__name__}: {first_line}"
