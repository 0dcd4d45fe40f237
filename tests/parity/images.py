"""Posts photographs to Brine, and compares its top five with the Python pipeline's."""

import argparse
import contextlib
import io
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import brine
import timm
import torch
import transformers
from client import Server, serve
from huggingface_hub import snapshot_download
from PIL import ExifTags, Image, ImageOps

TOLERANCE = 0.01
TOP_COUNT = 5
PHOTOGRAPHS = {
    "sklearn.datasets.images": ["china.jpg", "flower.jpg"],
    "skimage.data": ["astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg"],
}
# How a camera that was held each way stores the picture.
STORED_AS = {
    3: Image.Transpose.ROTATE_180,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    8: Image.Transpose.ROTATE_270,
}


@dataclass
class Pipeline:
    name: str
    labels: list[str]
    logits_of: Callable[[Image.Image], Any]
    model: Any
    prepare: Any


def saved(image: Image.Image, kind: str, orientation: int = 1, **options: Any) -> bytes:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    if orientation in STORED_AS:
        image = image.transpose(STORED_AS[orientation])
    file = io.BytesIO()
    image.save(file, kind, exif=exif, **options)
    return file.getvalue()


def encodings(original: bytes) -> list[bytes]:
    image = Image.open(io.BytesIO(original)).convert("RGB")
    translucent = image.copy()
    translucent.putalpha(image.convert("L"))
    return [
        original,
        saved(image, "JPEG", 6, progressive=True),
        saved(image.convert("CMYK"), "JPEG", 3),
        saved(image.convert("L"), "JPEG", 5),
        saved(image.quantize(), "PNG"),
        saved(translucent, "PNG", 8),
    ]


def timm_pipelines(repository: str) -> list[Pipeline]:
    model = timm.create_model(f"hf-hub:{repository}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    labels = [str(index) for index in range(model.num_classes)]
    return [Pipeline("timm", labels, lambda image: model(prepare(image)[None]), model, prepare)]


def transformers_pipelines(repository: str) -> list[Pipeline]:
    model = transformers.AutoModelForImageClassification.from_pretrained(repository).eval()
    labels = [model.config.id2label[index] for index in range(model.config.num_labels)]

    def pipeline(backend: str) -> Pipeline:
        prepare = transformers.AutoImageProcessor.from_pretrained(repository, backend=backend)
        return Pipeline(
            f"transformers, `{backend}` back end",
            labels,
            lambda image: model(**prepare(image, return_tensors="pt")).logits,
            model,
            prepare,
        )

    return [pipeline("pil"), pipeline("torchvision")]


MODELS: dict[str, Callable[[str], list[Pipeline]]] = {
    "timm/resnet50.a1_in1k": timm_pipelines,
    "timm/efficientnet_b0.ra_in1k": timm_pipelines,
    "timm/tf_efficientnet_b0.ns_jft_in1k": timm_pipelines,
    "timm/mobilenetv3_small_100.lamb_in1k": timm_pipelines,
    "microsoft/resnet-50": transformers_pipelines,
    "google/vit-base-patch16-224": transformers_pipelines,
    # With this model, the library's two back ends are themselves as far apart as the tolerance.
    "microsoft/swin-tiny-patch4-window7-224": lambda name: transformers_pipelines(name)[:1],
}


def predict(server: Server, file: bytes) -> dict[str, float]:
    server.connection.request("POST", "/predictions/model", file)
    response = server.connection.getresponse()
    body = response.read()
    if response.status != 200:
        raise RuntimeError(f"Brine answered {response.status}: {body.decode()}")
    top: dict[str, float] = json.loads(body)
    return top


def worst_difference(top: dict[str, float], pipeline: Pipeline, file: bytes) -> float:
    """By label and by rank, so a class that is wrongly left out counts too."""
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB")
    with torch.no_grad():
        probabilities: list[float] = pipeline.logits_of(image)[0].softmax(0).tolist()
    by_label: dict[str, float] = {}
    for index, label in enumerate(pipeline.labels):
        by_label.setdefault(label, probabilities[index])
        by_label[f"{label} ({index})"] = probabilities[index]  # ImageNet has "crane" twice
    best = sorted(probabilities, reverse=True)[:TOP_COUNT]
    pairs = [(p, by_label[label]) for label, p in top.items()]
    pairs += zip(top.values(), best, strict=True)
    return max(abs(actual - expected) for actual, expected in pairs)


def answer_all(program: Path, folder: str, bodies: list[bytes]) -> dict[bytes, dict[str, float]]:
    with serve(program, f"model={folder}") as server:
        return {body: predict(server, body) for body in bodies}


def compare(program: Path, repository: str, bodies: list[bytes]) -> float:
    """Print the model's rows of the table, and return its worst difference."""
    folder = snapshot_download(repository, allow_patterns=["*config.json", "model.safetensors"])
    pipelines = MODELS[repository](repository)
    answers = answer_all(program, folder, bodies)
    rows = [(pipeline.name, pipeline, answers) for pipeline in pipelines]
    with tempfile.TemporaryDirectory() as exported, contextlib.redirect_stdout(sys.stderr):
        last, picture = pipelines[-1], Image.open(io.BytesIO(bodies[0]))
        brine.export(last.model, picture, exported, transform=last.prepare)
        rows.append((f"{last.name}, exported", last, answer_all(program, exported, bodies)))
    worst = []
    for name, pipeline, answers in rows:
        worst.append(max(worst_difference(top, pipeline, body) for body, top in answers.items()))
        print(f"| {repository} | {name} | {len(answers)} | {worst[-1]:.1e} |", flush=True)
    return max(worst)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/parity --images", description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", choices=MODELS, help="compare one model")
    arguments = parser.parse_args()

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    bodies = [
        body
        for package, names in PHOTOGRAPHS.items()
        for name in names
        for body in encodings((files(package) / name).read_bytes())
    ]
    print("| Model | Python pipeline | Files | Worst difference in probability |")
    print("|---|---|---|---|")
    names = [arguments.only] if arguments.only else MODELS
    failures = [name for name in names if compare(arguments.program, name, bodies) > TOLERANCE]
    if failures:
        print(f"Above {TOLERANCE:g}: {', '.join(failures)}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
