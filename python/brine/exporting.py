"""The steps of an export, in order."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from torch import nn

from brine import command
from brine.axes import find_axes
from brine.example import Call, are_close, read_example
from brine.folder import ADAPTER_NAME, ANY_SCALER, PROGRAM_NAME, Stage, staged
from brine.images import Images
from brine.labels import read_labels, save_labels
from brine.model import private_copy, transformers_config
from brine.preprocessing import Preprocessing, prove
from brine.report import ExportError, Report
from brine.tables import Table
from brine.text import Text
from brine.tracing import Exporter


@contextmanager
def isolated() -> Iterator[None]:
    """The caller's modes do not reach in, and neither random draws nor tracing's chatter get out.

    nn.Transformer's fast path is off because it zeroes padding, which no traced program does."""
    had_fast_path = torch.backends.mha.get_fastpath_enabled()
    log_level = logging.root.manager.disable
    with (
        warnings.catch_warnings(),
        torch.inference_mode(False),
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
        torch.random.fork_rng(devices=[]),
    ):
        warnings.simplefilter("ignore")
        torch.default_generator.manual_seed(0)
        torch.backends.mha.set_fastpath_enabled(False)
        logging.disable(logging.ERROR)
        try:
            yield
        finally:
            logging.disable(log_level)
            torch.backends.mha.set_fastpath_enabled(had_fast_path)


def choose_preprocessing(
    tokenizer: Any, transform: Any, scaler: Any, columns: Any
) -> Preprocessing | None:
    is_table = scaler is not None or columns is not None
    if (tokenizer is not None) + (transform is not None) + is_table > 1:
        raise ExportError(
            "an exported model takes one of texts, images and rows, so pass only one of "
            "tokenizer=, transform=, and scaler= or columns=. Save CLIP with save_pretrained()"
        )
    if tokenizer is not None:
        return Text(tokenizer)
    if transform is not None:
        return Images(transform)
    return Table(scaler, columns) if is_table else None


def merge_adapter(model: nn.Module, call: Call, notes: list[str]) -> nn.Module:
    """A merged adapter costs nothing at run time. One that does not merge is exported as it is."""
    if not hasattr(model, "merge_and_unload"):
        return model
    with suppress(Exception):
        merged = private_copy(model).merge_and_unload()
        pairs = zip(call.run(merged, call.tensors), call.run(model, call.tensors), strict=True)
        if all(are_close(*pair) for pair in pairs):
            notes.append("Merged the adapter")
            return merged
    return model


def note_side_files(stage: Stage, has_labels: bool, notes: list[str]) -> None:
    """Brine passes over what it cannot use, which for the caller's own labels is a failure."""
    for note in command.inspect(stage.view())["notes"]:
        if has_labels and note.startswith(("passed over labels.txt", "passed over index_to_name")):
            raise ExportError(f"labels= cannot be used: {note.partition(': ')[2]}")
        if "assumed" in note:
            notes.append(note[0].upper() + note[1:])
    notes += [f"Listed {x} under ignore, as the export does its work" for x in stage.ignored]
    if stage.folder != stage.model_folder and (stage.model_folder / PROGRAM_NAME).exists():
        notes.append(
            f"{stage.model_folder / PROGRAM_NAME} is no longer served, as there are versions: "
            "move it into a version's folder to keep it"
        )
    kept = [str(path) for path in stage.inherited_files()]
    kept += [f"the {key} in brine.json" for key in stage.inherited_settings()]
    if kept:
        notes.append(f"These were there before, and still apply: {', '.join(kept)}")


def export_folder(
    model: Any,
    example: Any,
    folder: str | os.PathLike[str],
    tokenizer: Any,
    transform: Any,
    scaler: Any,
    labels: Any,
    columns: Any,
) -> Report:
    preprocessing = choose_preprocessing(tokenizer, transform, scaler, columns)
    label_names = None if labels is None else read_labels(labels)
    notes: list[str] = []
    with staged(Path(folder)) as stage, isolated():
        private = private_copy(model)
        if any(x.is_floating_point() and x.dtype != torch.float32 for x in model.parameters()):
            notes.append("Converted the weights to fp32")
        if preprocessing:
            example = preprocessing.prepare_example(example, private)
        call = read_example(private, example, notes)
        stage.superseded += [ADAPTER_NAME] if hasattr(private, "merge_and_unload") else []
        stage.superseded += [] if scaler is None else [ANY_SCALER]
        private = merge_adapter(private, call, notes)

        if config := transformers_config(private):
            config.to_json_file(stage.new / "config.json")
        if preprocessing:
            preprocessing.save(call, stage, notes)
        if label_names:
            save_labels(label_names, stage)
        stage.write_settings(notes)

        only_batch = "columns" in stage.settings or (
            isinstance(preprocessing, Text) and preprocessing.fix_length(call, private, notes)
        )
        axes, fixed_axes = find_axes(private, call, only_batch)
        exporter = Exporter(private, call, stage, axes)
        exporter.write()
        note_side_files(stage, label_names is not None, notes)
        if preprocessing:
            prove(preprocessing, call, exporter.axes, exporter.shapes, stage, notes)
    reasons = [
        f"{axis.name}, which stays {axis.size}: {reason}"
        for axis, reason in (fixed_axes | exporter.fixed_axes).items()
    ]
    notes = exporter.notes + notes
    return Report(Path(folder), exporter.shapes, exporter.limits, reasons, exporter.errors, notes)
