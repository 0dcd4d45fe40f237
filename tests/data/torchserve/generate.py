"""Makes tiny archives with torch-model-archiver, and records what TorchServe's handlers answer.

Run it with scripts/python-env's Python. It rewrites store/, photo.jpg and answers.json.
"""

import io
import json
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from model_archiver import ModelArchiver, ModelArchiverConfig
from PIL import ExifTags, Image
from torch import nn
from ts.model_loader import TsModelLoader

HERE = Path(__file__).parent
STORE = HERE / "store"
CLASS_COUNT = 7

RESNET_CLASS = f"""\
from torch import nn
from torchvision.models.resnet import BasicBlock, ResNet


class Narrow(ResNet):
    def __init__(self):
        super().__init__(BasicBlock, [1, 1, 1, 1])
        self.inplanes = 4
        self.conv1 = nn.Conv2d(3, 4, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(4)
        self.layer1 = self._make_layer(BasicBlock, 4, 1)
        self.layer2 = self._make_layer(BasicBlock, 6, 1, 2)
        self.layer3 = self._make_layer(BasicBlock, 6, 1, 2)
        self.layer4 = self._make_layer(BasicBlock, 8, 1, 2)
        self.fc = nn.Linear(8, {CLASS_COUNT})
"""

OWN_FORWARD = """
    def forward(self, image):
        return super().forward(1 - image)
"""

OWN_HANDLER = """\
from ts.torch_handler.image_classifier import ImageClassifier


class Handler(ImageClassifier):
    topk = 1
"""

CONFIG = "minWorkers: 1\nbatchSize: 3  # rows\nmaxBatchDelay: 2\nhandler:\n  batchSize: 9\n"


class Segmenter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scores = nn.Conv2d(3, 4, 3, stride=32)

    def forward(self, image: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"out": self.scores(image)}


def resnet_weights() -> bytes:
    names: dict[str, Any] = {}
    exec(RESNET_CLASS, names)
    model = names["Narrow"]()
    nn.init.normal_(model.fc.weight)
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    return file.getvalue()


def scripted(model: nn.Module) -> bytes:
    """Leave out the debug records, which hold the paths of Python's files."""
    whole, stripped = io.BytesIO(), io.BytesIO()
    torch.jit.save(torch.jit.script(model), whole)
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(stripped, "w") as target:
        for name in source.namelist():
            if not name.endswith(".debug_pkl"):
                target.writestr(name, source.read(name))
    return stripped.getvalue()


def archive(
    file_name: str, files: dict[str, str | bytes], handler: str, version: str = "1.0", **rest: Any
) -> None:
    """The first file has the weights. The model's name is the file's, up to a hyphen."""
    with tempfile.TemporaryDirectory() as scratch:
        paths = {name: f"{scratch}/{name}" for name in files}
        for name, content in files.items():
            Path(paths[name]).write_bytes(content.encode() if isinstance(content, str) else content)
        name = file_name.split("-")[0]
        config = ModelArchiverConfig(
            model_name=name,
            version=version,
            handler=paths.get(handler, handler),
            serialized_file=next(iter(paths.values())),
            model_file=paths.get("net.py"),
            config_file=paths.get("model-config.yaml"),
            extra_files=paths.get("index_to_name.json"),
            export_path=scratch,
            **rest,
        )
        ModelArchiver.generate_model_archive(config)
        shutil.move(f"{scratch}/{name}.mar", STORE / f"{file_name}.mar")


def make_archives() -> None:
    names = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu"]
    labels = json.dumps({str(i): [f"n{i}", name] for i, name in enumerate(names)})
    first: dict[str, str | bytes] = {
        "resnet-f37072fd.pth": resnet_weights(),
        "net.py": RESNET_CLASS,
    }
    second = first | {"resnet-f37072fd.pth": resnet_weights(), "index_to_name.json": labels}
    archive("animals-old", first, "image_classifier", "2.0", archive_format="zip-store")
    archive("animals-new", second | {"model-config.yaml": CONFIG}, "image_classifier", "10.0")
    archive("custom", first | {"own_handler.py": OWN_HANDLER}, "own_handler.py")
    archive("detector", first, "object_detector")

    # It is saved in training mode and ends in a softmax. The handler changes the one, and repeats
    # the other.
    layers = [nn.Conv2d(3, CLASS_COUNT, 5, 16), nn.BatchNorm2d(CLASS_COUNT), nn.Dropout()]
    classifier = nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Softmax(1))
    archive("scripted", {"model.pt": scripted(classifier)}, "image_classifier")
    archive("segmenter", {"model.pt": scripted(Segmenter())}, "image_segmenter")

    archive("inverted", first | {"net.py": RESNET_CLASS + OWN_FORWARD}, "image_classifier")
    (STORE / "inverted.mar").replace(HERE / "inverted.mar")


def make_photo() -> bytes:
    """Its EXIF data says that it lies on its side, which the handlers do not heed."""
    coarse = np.random.default_rng(0).integers(0, 256, (4, 6, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(coarse).resize((90, 61)).save(HERE / "photo.jpg", exif=exif)
    return (HERE / "photo.jpg").read_bytes()


def ask_handler(file_name: str, photo: bytes) -> Any:
    with tempfile.TemporaryDirectory() as folder, mock.patch("sys.path", [folder, *sys.path]):
        shutil.unpack_archive(STORE / f"{file_name}.mar", folder, "zip")
        model = json.loads(Path(folder, "MAR-INF/MANIFEST.json").read_text())["model"]
        service = TsModelLoader().load(
            model["modelName"], folder, model["handler"], None, 1, metrics_cache=mock.Mock()
        )
        service.context.request_processor = [mock.Mock()]
        return service._entry_point([{"body": photo}], service.context)[0]


def main() -> None:
    torch.manual_seed(0)
    shutil.rmtree(STORE, ignore_errors=True)
    STORE.mkdir()
    make_archives()
    photo = make_photo()
    paths = {
        "animals/2.0": "animals-old",
        "animals": "animals-new",
        "scripted": "scripted",
        "segmenter": "segmenter",
    }
    answers = {f"/predictions/{path}": ask_handler(name, photo) for path, name in paths.items()}
    (HERE / "answers.json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    main()
