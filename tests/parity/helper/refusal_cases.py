"""Each of these exports must fail, name its cause, and leave the folder as it was."""

import pickle
from pathlib import Path
from typing import Any
from unittest import mock

import brine
import numpy as np
import torch
import transformers
from helper_support import (
    CLASSES,
    PREDICTIONS,
    TOKENIZER,
    RecurrentClassifier,
    bert,
    convnet,
    export,
    inference,
    mlp,
    ranked,
)
from model_cases import Function
from sklearn import preprocessing
from tasks.task_checks import Check, Prepared
from torch import nn
from torchvision import transforms
from torchvision.transforms import v2


def image_case(*steps: Any) -> dict[str, Any]:
    transform = transforms.Compose([*steps, transforms.ToTensor()])
    return {"model": convnet(), "example": torch.rand(1, 3, 32, 32), "transform": transform}


def text_case(tokenizer: Any) -> dict[str, Any]:
    return {"model": bert(), "example": torch.ones(1, 5, dtype=torch.long), "tokenizer": tokenizer}


def refused_exports() -> dict[str, dict[str, Any]]:
    """By the words that the error must hold."""
    table = np.random.default_rng(0).normal(size=(9, 4))
    load_tokenizer = transformers.AutoTokenizer.from_pretrained
    changed_tokenizer = load_tokenizer(TOKENIZER)
    changed_tokenizer.backend_tokenizer.normalizer = None
    changed_scaler = preprocessing.StandardScaler().fit(table)
    changed_scaler.transform = lambda rows: rows
    nearest = v2.Resize((32, 32), interpolation=v2.InterpolationMode.NEAREST)
    return {
        "must be an nn.Module": {"model": mlp().state_dict()},
        "TorchScript": {"model": torch.jit.script(mlp())},
        "has no values": {"model": mlp().to("meta")},
        "does not run on the example": {"example": torch.randn(2, 5)},
        "with no targets": {"example": (torch.randn(2, 4), torch.ones(2))},
        "no tensor in it": {"example": "a text"},
        "depends on a tensor's values": {"model": Function(lambda x: x if x.sum() > 0 else -x)},
        "fft": {"model": Function(lambda x: torch.fft.rfft(x).abs())},
        "differs from PyTorch": {"model": Function(lambda x: x[:, :3] + np.random.rand())},
        "3 classes": {"labels": ["a", "b"]},
        "pass the names as a list": {"labels": set(CLASSES)},
        "from 0 to 1": {"labels": {1: "a", 2: "b"}},
        "no classification head": {"model": Function(lambda x: x.argmax(1)), "labels": CLASSES},
        "RandomHorizontalFlip": image_case(transforms.RandomHorizontalFlip()),
        "Lambda": image_case(transforms.Lambda(lambda x: x)),
        "Pad": image_case(transforms.Pad(2)),
        "comes before the crop": image_case(transforms.CenterCrop(40), transforms.Resize(32)),
        "antialias": image_case(v2.ToImage(), v2.Resize(32, antialias=False)),
        "does not match the transform": image_case(v2.ToImage(), nearest, v2.ToPILImage()),
        "a transform gives one input": {"transform": transforms.ToTensor()},
        "only transformers' tokenizers": text_case(str.split),
        "the tokenizer": text_case(changed_tokenizer),
        "would be cut": text_case(load_tokenizer(TOKENIZER)) | {"model": RecurrentClassifier()},
        "QuantileTransformer": {"scaler": preprocessing.QuantileTransformer(n_quantiles=5)},
        "not been fitted": {"scaler": preprocessing.StandardScaler()},
        "does not match the scaler": {"scaler": changed_scaler},
        "fitted on 4 columns": {"scaler": changed_scaler, "columns": ["a"]},
        "[batch, 2] features": {"columns": ["a", "b"]},
        "only one of": {"columns": ["a"], "transform": transforms.ToTensor()},
    }


def contents(folder: Path) -> dict[Path, bytes | None]:
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def expect_failure(folder: Path, words: str, arguments: dict[str, Any]) -> None:
    before = contents(folder)
    try:
        export(**{"model": mlp(), "example": torch.randn(2, 4), "folder": folder} | arguments)
    except (brine.ExportError, OSError) as failure:
        assert words in str(failure) and ".brine-export" not in str(failure), (words, failure)
    else:
        raise AssertionError(f"there was no failure with {words!r}")
    assert contents(folder) == before, words


def beside_scalers(folder: Path) -> Prepared:
    """Only a second saved scaler, or one that is not passed, is refused."""
    table = np.random.default_rng(0).normal(5, 2, (8, 4))
    model, scaler = mlp().eval(), preprocessing.StandardScaler().fit(table)
    for name in ("scaler.pkl", "target_scaler.pkl"):
        (folder / name).write_bytes(pickle.dumps(scaler))
    expect_failure(folder, "scaler.pkl lies beside", {})
    expect_failure(folder, "target_scaler.pkl lies beside", {"scaler": scaler})
    (folder / "target_scaler.pkl").unlink()
    features = torch.tensor(scaler.transform(table), dtype=torch.float32)
    export(model, features, folder, scaler=scaler, labels=CLASSES, columns=list("abcd"))
    row = dict(zip("abcd", table[0].tolist(), strict=True))
    return folder, [(PREDICTIONS, row, ranked(model(features[:1])))]


def refusals(folder: Path) -> Prepared:
    model: nn.Module = mlp().eval()
    export(model, torch.randn(2, 4), folder, labels=CLASSES)
    for words, arguments in refused_exports().items():
        expect_failure(folder, words, arguments)
    expect_failure(folder, "is a file", {"folder": folder / "labels.txt"})
    expect_failure(folder, "3 classes", {"folder": folder / "a/b", "labels": ["a"]})
    x = torch.randn(3, 4)
    return folder, [inference({"input": x}, {"output": model(x)})]


def failed_move(folder: Path) -> Prepared:
    model: nn.Module = mlp().eval()
    export(model, torch.randn(2, 4), folder / "1", labels=CLASSES)
    expect_failure(folder, f"export to {folder / '2'}", {})
    rename = Path.rename

    def rename_all_but_program(source: Path, target: Path) -> Path:
        if source.match("new/model.pt2"):
            raise OSError("the disk failed")
        return rename(source, target)

    with mock.patch.object(Path, "rename", rename_all_but_program):
        expect_failure(folder / "1", "the disk failed", {"labels": CLASSES[::-1]})
    x = torch.randn(3, 4)
    return folder, [inference({"input": x}, {"output": model(x)})]


CHECKS: dict[str, Check] = {
    "refusals": refusals,
    "refusals: a failed move": failed_move,
    "refusals: saved scalers": beside_scalers,
}
