"""Writes checkpoints that carry their labels, each in another way.

"$(scripts/python-env)" tests/data/labels/generate.py
"""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.preprocessing import LabelEncoder
from torch import nn

HERE = Path(__file__).parent
NAMES = ["ant", "bee", "émeu"]


def model(class_count: int = len(NAMES), **attributes: Any) -> nn.Module:
    module = nn.Linear(1, class_count)
    vars(module).update(attributes)
    return module


def main() -> None:
    torch.manual_seed(0)
    to_index = {"émeu": 2, "ant": 0, "bee": 1}
    to_name = {index: name for name, index in to_index.items()}
    beside_model: dict[str, dict[str, Any]] = {
        # These name the classes.
        "class_to_idx": {"class_to_idx": to_index},
        "classes": {"classes": tuple(NAMES), "labels": [0, 2, 2]},
        "class_names": {"class_names": NAMES, "classes": 3},
        "idx_to_class": {"meta": {"data": {"idx_to_class": to_name}}},
        "from_json": {"config": {"id2label": {str(key): name for key, name in to_name.items()}}},
        "namespace": {"args": Namespace(lr=0.1, classes=NAMES)},
        "numpy_array": {"classes": np.array(NAMES)},
        "numpy_objects": {"classes": np.array(NAMES, dtype=object)},
        "numpy_scalars": {"class_to_idx": dict(zip(np.array(NAMES), np.arange(3), strict=True))},
        "label_encoder": {"label_encoder": LabelEncoder().fit(NAMES)},
        "two_namings": {"class_names": ["A", "B", "C"], "class_to_idx": to_index},
        # These do not.
        "set": {"classes": {"ant"}},
        "targets": {"labels": ["ant", "bee", "ant"]},
        "feature_encoder": {"encoders": {"port": LabelEncoder().fit(["C", "Q", "S"])}},
        "placeholders": {"config": {"id2label": {0: "LABEL_0", 1: "LABEL_1"}}},
        # These are refused.
        "too_few": {"hyper_parameters": {"classes": NAMES[:2]}},
        "from_one": {"class_to_idx": {name: index + 1 for name, index in to_index.items()}},
        "two_orders": {"class_to_idx": to_index, "classes": NAMES[::-1]},
    }
    files = {name: {"model": model(), **content} for name, content in beside_model.items()} | {
        "attribute": model(class_to_idx=to_index),
        "binary": {"model": model(1), "classes": NAMES[:2]},
        "two_models": {"teacher": model(classes=NAMES[::-1]), "student": model(classes=NAMES)},
    }
    for name, content in files.items():
        torch.save(content, HERE / f"{name}.pt")


if __name__ == "__main__":
    main()
