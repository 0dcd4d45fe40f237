"""Measures the error of --precision int8 on pretrained image models and real photographs."""

import argparse
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch
from client import serve
from huggingface_hub import snapshot_download
from images import PHOTOGRAPHS, timm_pipelines, transformers_pipelines
from PIL import Image, ImageOps

BOUND = 5e-2
MODELS = {
    "timm/resnet18.a1_in1k": timm_pipelines,
    "timm/resnet50.a1_in1k": timm_pipelines,
    "timm/mobilenetv3_large_100.ra_in1k": timm_pipelines,
    "timm/efficientnet_b0.ra_in1k": timm_pipelines,
    "google/vit-base-patch16-224": transformers_pipelines,
}


def photographs() -> list[Image.Image]:
    """Each one whole, and its middle mirrored."""
    pictures = []
    for package, names in PHOTOGRAPHS.items():
        for name in names:
            picture = Image.open(str(files(package) / name)).convert("RGB")
            pictures += [picture, ImageOps.mirror(ImageOps.crop(picture, min(picture.size) // 5))]
    return pictures


def compare(program: Path, repository: str, pictures: list[Image.Image]) -> float:
    """Print the model's row of the table, and return its error."""
    folder = snapshot_download(repository, allow_patterns=["*config.json", "model.safetensors"])
    pipeline = MODELS[repository](repository)[0]
    with torch.no_grad():
        if pipeline.name == "timm":
            pixels = torch.stack([pipeline.prepare(picture) for picture in pictures])
            expected = pipeline.model(pixels).numpy()
        else:
            pixels = pipeline.prepare(pictures, return_tensors="pt").pixel_values
            expected = pipeline.model(pixels).logits.numpy()
    with serve(program, "--device=cpu", "--precision=int8", f"model={folder}") as server:
        (actual,) = server.infer("model", {server.input_names("model")[0]: pixels.numpy()}).values()
    error = float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
    same_count = np.sum(actual.argmax(1) == expected.argmax(1))
    # How far PyTorch's top class was ahead of Brine's, by PyTorch's probabilities.
    probabilities = torch.tensor(expected).softmax(1).numpy()
    chosen = probabilities[np.arange(len(pictures)), actual.argmax(1)]
    lead = np.max(probabilities.max(1) - chosen)
    print(
        f"| {repository} | {error:.1e} | {same_count} of {len(pictures)} | {lead:.3f} |", flush=True
    )
    return error


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, required=True)
    parser.add_argument("--only", default="", help="the models whose names contain this")
    arguments = parser.parse_args()
    names = [name for name in MODELS if arguments.only in name]
    if not names:
        parser.error(f"no model's name contains {arguments.only!r}")
    print("| Model | Error of the logits | Same top class | Largest lead lost |\n|---|---|---|---|")
    errors = [compare(arguments.program, name, photographs()) for name in names]
    return 0 if all(error <= BOUND for error in errors) else 1


if __name__ == "__main__":
    sys.exit(main())
