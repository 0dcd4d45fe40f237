"""Saves the names of a model's classes."""

import numbers
import os
from collections.abc import Iterable, Mapping, Set
from typing import Any

from brine.folder import Stage, write_json
from brine.report import ExportError, class_name


def in_order_of_number(mapping: Mapping[Any, Any]) -> list[Any]:
    """Takes both id2label, whose keys JSON may have made strings, and class_to_idx."""
    wanted = set(range(len(mapping)))
    numbered = [
        {int(key): name for key, name in mapping.items() if isinstance(key, numbers.Integral)},
        {int(key): name for name, key in mapping.items() if isinstance(key, numbers.Integral)},
        {int(key): name for key, name in mapping.items() if str(key).isdecimal()},
    ]
    orders = [[names[i] for i in sorted(wanted)] for names in numbered if set(names) == wanted]
    if not orders:
        raise ExportError(f"labels= must number its classes from 0 to {len(mapping) - 1}")
    if set(numbered[0]) == set(numbered[1]) == wanted and orders[0] != orders[1]:
        raise ExportError("labels= maps numbers to numbers, which reads both ways: pass a list")
    return orders[0]


def read_labels(labels: Any) -> list[str]:
    if hasattr(labels, "classes_"):  # scikit-learn's LabelEncoder
        labels = labels.classes_
    elif hasattr(labels, "int2str"):  # datasets' ClassLabel
        labels = labels.names
    if isinstance(labels, Mapping):
        labels = in_order_of_number(labels)
    if isinstance(labels, str | bytes | os.PathLike | Set) or not isinstance(labels, Iterable):
        raise ExportError(
            f"labels= is a {class_name(labels)}: pass the names as a list, in the classes' order"
        )
    names = labels.tolist() if hasattr(labels, "tolist") else list(labels)
    for name in names:
        if not isinstance(name, str | numbers.Number) or "\0" in str(name):
            raise ExportError(f"labels= holds {name!r}, which cannot be the name of a class")
    if not names:
        raise ExportError("labels= is empty")
    return list(map(str, names))


def save_labels(names: list[str], stage: Stage) -> None:
    """labels.txt cannot hold a line break, or spaces around a name. JSON can."""
    odd = [name for name in names if name.strip(" \t\ufeff").splitlines() != [name]]
    if not odd:
        (stage.new / "labels.txt").write_text("\n".join(names) + "\n", encoding="utf-8")
        return
    for path in stage.inherited_files():
        if path.name == "labels.txt":
            raise ExportError(f"{path} cannot hold the label {odd[0]!r}: remove one or the other")
    write_json(stage.new / "index_to_name.json", dict(enumerate(names)))
