"""Builds an export apart from its folder, and moves it in only once it has passed its checks."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from brine.report import ExportError

PROGRAM_NAME = "model.pt2"
SETTINGS_NAME = "brine.json"
ADAPTER_NAME = "adapter_config.json"
ANY_SCALER = "a scaler"
# These name other versions, which the checks do not see.
ROUTING_KEYS = ("default_version", "traffic")
# These tell how to build a model from bare weights, which the program replaces.
BUILDING_KEYS = (
    "weights",
    "base",
    "architecture",
    "head",
    "input_shape",
    "num_attention_heads",
    "hidden_act",
    "layer_norm_eps",
    "batch_norm_eps",
    "downsample_in_bottleneck",
    "stem_stride",
    "stem_max_pool",
)
PREPARING_KEYS = ("preprocessing", "columns")
ANSWER_FILES = ("labels.txt", "index_to_name.json", "tokenizer.json", "preprocessor_config.json")


def is_version(path: Path) -> bool:
    return re.fullmatch("[1-9][0-9]*", path.name) is not None and not path.is_file()


def entries(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*"))


def write_json(path: Path, value: Any) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8")


def read_object(path: Path) -> dict[str, Any] | None:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else None
    except (TypeError, ValueError) as failure:
        raise ExportError(f"{path} is not a JSON object: {failure}") from None


def without(settings: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in keys}


def link_all(paths: list[Path], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, path in {path.name: path for path in paths}.items():
        (folder / name).symlink_to(path)


class Stage:
    def __init__(self, folder: Path, scratch: Path) -> None:
        self.folder = folder
        self.scratch = scratch
        self.model_folder = folder.parent if is_version(folder) else folder
        self.new = scratch / "new"
        self.new.mkdir()
        own_settings = read_object(folder / SETTINGS_NAME)
        if own_settings is None:
            own_settings = without(
                read_object(self.model_folder / SETTINGS_NAME) or {}, ROUTING_KEYS
            )
        self.old_settings = own_settings
        self.settings = without(own_settings, BUILDING_KEYS)
        # The export does the work of one file of each of these kinds.
        self.superseded: list[str] = []
        self.ignored: list[str] = []

    def take_over(self, name: str) -> bool:
        """Has Brine ignore a file that it refuses, if the export does that file's work. A second
        scaler may be the target's."""
        kind = name if name == ADAPTER_NAME else ANY_SCALER
        if kind not in self.superseded:
            return False
        self.superseded.remove(kind)
        self.ignored.append(name)
        self.settings["ignore"] = [*self.settings.get("ignore", ()), name]
        write_json(self.new / SETTINGS_NAME, self.settings)
        return True

    def write_settings(self, notes: list[str]) -> None:
        """A version's own file would hide the model's, so none is written without need. Beside
        other weights, the file is what makes the folder one model."""
        if self.settings != self.old_settings or (
            entries(self.folder) and self.folder == self.model_folder
        ):
            write_json(self.new / SETTINGS_NAME, self.settings)
        if dropped := [key for key in self.old_settings if key not in self.settings]:
            notes.append(f"Left {', '.join(dropped)} out of {SETTINGS_NAME}, as they do not apply")

    def inherited_files(self) -> list[Path]:
        """The files that stay in the folder and shape its answers."""
        found = {
            name: folder / name
            for folder in (self.model_folder, self.folder)
            for name in ANSWER_FILES
            if (folder / name).exists() and not (self.new / name).exists()
        }
        return list(found.values())

    def inherited_settings(self) -> list[str]:
        return [
            key
            for key in PREPARING_KEYS
            if key in self.settings and self.settings[key] is self.old_settings.get(key)
        ]

    def view(self) -> Path:
        """The model's folder as it will be, made of links, with no other version."""
        shutil.rmtree(self.scratch / "view", ignore_errors=True)
        view = self.scratch / "view" / (self.model_folder.name or "model")
        link_all(entries(self.folder) + entries(self.new), view / self.own_subfolder())
        if self.folder != self.model_folder:
            shared = entries(self.model_folder)
            link_all([x for x in shared if not is_version(x) and x.name != SETTINGS_NAME], view)
            settings = read_object(self.model_folder / SETTINGS_NAME)
            if settings is not None:
                write_json(view / SETTINGS_NAME, without(settings, ROUTING_KEYS))
        return view

    def own_subfolder(self) -> Path:
        return self.folder.relative_to(self.model_folder)

    def commit(self) -> None:
        """A new folder appears whole. In an old one, a failure puts back what was replaced."""
        if not self.folder.exists():
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            self.new.rename(self.folder)
            return
        old = self.scratch / "old"
        old.mkdir()
        moves = []
        for path in entries(self.new):
            target = self.folder / path.name
            if target.is_dir() and not path.is_dir():
                raise ExportError(f"{target} is a folder, where the export needs a file")
            moves += [(target, old / path.name)] if os.path.lexists(target) else []
            moves.append((path, target))
        done = []
        try:
            for source, target in moves:
                done.append((source, target))
                source.rename(target)
        except BaseException:
            for source, target in reversed(done):
                if not os.path.lexists(source):
                    target.rename(source)
            raise


def check_destination(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise ExportError(f"{folder} is a file, and an export is a folder")
    if versions := [int(path.name) for path in entries(folder) if is_version(path)]:
        raise ExportError(f"{folder} has versions: export to {folder / str(max(versions) + 1)}")
    for model in folder.glob(f"[!.]*/{PROGRAM_NAME}"):
        raise ExportError(f"{folder} holds the model {model.parent.name}: name a folder inside it")


@contextmanager
def staged(folder: Path) -> Iterator[Stage]:
    """The stage is on the folder's file system, under a name that a running server passes over."""
    folder = folder.expanduser().resolve()
    check_destination(folder)
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    with tempfile.TemporaryDirectory(prefix=".brine-export-", dir=nearest) as scratch:
        stage = Stage(folder, Path(scratch))
        try:
            yield stage
        except ExportError as failure:
            view = re.escape(scratch) + "/view/[^/]*"
            failure.args = (re.sub(view, lambda _: str(stage.model_folder), str(failure)),)
            raise
        stage.commit()
