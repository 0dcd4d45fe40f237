"""Writes a PyTorch model as a folder that the `brine` command serves."""

import os
from typing import Any

from brine.report import ExportError, Report

__all__ = ["ExportError", "Report", "export"]


def export(
    model: Any,
    example: Any,
    folder: str | os.PathLike[str],
    *,
    tokenizer: Any = None,
    transform: Any = None,
    scaler: Any = None,
    labels: Any = None,
    columns: Any = None,
) -> Report:
    """Export `model` into `folder`, check Brine's answers against PyTorch's, and print a report.

    Args:
        model: An `nn.Module`. A copy is exported, in eval mode and fp32, so it is left as it is.
        example: A batch of input: a tensor, a tuple of arguments, or a dict of them by name. It may
            also be what the preprocessing takes: texts, Pillow images, or a DataFrame.
        folder: The model's folder, or a version folder in it, such as `models/mine/2`.
        tokenizer: A transformers tokenizer.
        transform: The evaluation transform, from torchvision or timm, or an image processor.
        scaler: A fitted scikit-learn scaler, encoder, imputer, Pipeline or ColumnTransformer.
        labels: The classes' names: a list, a dict to or from their numbers, or a LabelEncoder.
        columns: The names of a table's columns, in the order that the scaler or model takes them.

    Raises:
        ExportError: Brine cannot give the same answers. The folder is then as it was.
    """
    from brine.exporting import export_folder  # this imports PyTorch

    report = export_folder(model, example, folder, tokenizer, transform, scaler, labels, columns)
    print(report)
    return report
