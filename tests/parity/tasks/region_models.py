"""Posts photographs to detectors and segmenters, and compares their boxes and masks with those of
transformers' pipelines. The tensors are compared too.

Only DETR's weights are pretrained. The other models are of full size, with random weights.
"""

import base64
import contextlib
import io
import json
import math
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import brine
import numpy as np
import torch
import transformers
from client import Server, serve
from huggingface_hub import snapshot_download
from images import saved
from parity import TOLERANCE, relative_error
from PIL import Image
from selection import select
from torch import Tensor, nn

DETR = "facebook/detr-resnet-50"
SCORE_TOLERANCE = 1e-3
# Rounding may tip a corner over a whole number, or a pixel from one mask to another.
CORNER_TOLERANCE = 1
MASK_TOLERANCE = 1e-4

Found = list[dict[str, Any]]


@dataclass
class Subject:
    folder: Path
    model: Any
    processor: Any
    task: str
    options: dict[str, Any] = field(default_factory=dict)


def photographs() -> list[bytes]:
    astronaut, coffee = (
        (files("skimage.data") / name).read_bytes() for name in ("astronaut.png", "coffee.png")
    )
    strip = Image.open(io.BytesIO(coffee)).crop((0, 60, 600, 291))
    return [astronaut, coffee, saved(strip, "JPEG", 6)]


def settle(model: Any, processor: Any) -> Any:
    """Disturb the initial zeros and ones, and give batch norms statistics that suit the weights."""
    for name, parameter in model.named_parameters():
        if name.endswith(("layer.2.normalization.weight", "conv1.norm.weight")):
            parameter.mul_(0.25)
        elif parameter.dim() == 1 or not parameter.any():
            parameter.add_(0.02 * torch.randn_like(parameter))
    model.eval()
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.train().momentum = 1.0
    model(**processor(Image.open(io.BytesIO(photographs()[0])), return_tensors="pt"))
    return model.eval()


def pretrained_detr(_: Path) -> Subject:
    folder = Path(snapshot_download(DETR, allow_patterns=["*config.json", "model.safetensors"]))
    model = transformers.DetrForObjectDetection.from_pretrained(folder)
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    return Subject(folder, model, processor, "object-detection", {"threshold": 0.1})


def detr_with_random_masks(folder: Path) -> Subject:
    detector = pretrained_detr(folder).model
    model = transformers.DetrForSegmentation(detector.config).eval()
    model.detr = detector
    processor = transformers.DetrImageProcessorPil(size={"shortest_edge": 300, "longest_edge": 500})
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    options = {"threshold": 0.5, "mask_threshold": 0.2, "overlap_mask_area_threshold": 0}
    return Subject(folder, model, processor, "image-segmentation", options)


def random_rt_detr(model_class: Any, **options: Any) -> Callable[[Path], Subject]:
    def make(folder: Path) -> Subject:
        config = model_class.config_class(
            num_labels=80, freeze_backbone_batch_norms=False, initializer_range=0.03, **options
        )
        processor = transformers.RTDetrImageProcessorPil()
        model = settle(model_class(config), processor)
        model.save_pretrained(folder)
        processor.save_pretrained(folder)
        return Subject(folder, model, processor, "object-detection", {"threshold": 0})

    return make


def exported(model: Any, processor: Any, task: str, folder: Path, **options: Any) -> Subject:
    example = dict(processor(Image.new("RGB", (64, 64)), return_tensors="pt"))
    with contextlib.redirect_stdout(sys.stderr):
        brine.export(model, example, folder, transform=processor)
    return Subject(folder, model, processor, task, options)


def exported_segformer(folder: Path) -> Subject:
    config = transformers.SegformerConfig(num_labels=150)
    processor = transformers.SegformerImageProcessorPil()
    model = settle(transformers.SegformerForSemanticSegmentation(config), processor)
    return exported(model, processor, "image-segmentation", folder)


def exported_detr(folder: Path) -> Subject:
    processor = transformers.DetrImageProcessorPil(size={"height": 480, "width": 640})
    model = pretrained_detr(folder).model
    return exported(model, processor, "object-detection", folder, threshold=0.1)


SUBJECTS: dict[str, Callable[[Path], Subject]] = {
    DETR: pretrained_detr,
    "The same, exported": exported_detr,
    "The same, with a random mask head": detr_with_random_masks,
    "RT-DETR on ResNet-50": random_rt_detr(transformers.RTDetrForObjectDetection),
    "RT-DETRv2 on timm's ResNet-18, with 4 levels": random_rt_detr(
        transformers.RTDetrV2ForObjectDetection,
        backbone_config=transformers.TimmBackboneConfig(backbone="resnet18", out_indices=[2, 3, 4]),
        num_feature_levels=4,
        decoder_n_levels=4,
        decoder_layers=3,
    ),
    "SegFormer-B0, exported": exported_segformer,
}


def predict(server: Server, file: bytes, options: dict[str, Any]) -> Found:
    server.connection.request("POST", f"/predictions/model?{urlencode(options)}", file)
    response = server.connection.getresponse()
    body = response.read()
    if response.status != 200:
        raise RuntimeError(f"Brine answered {response.status}: {body.decode()}")
    found: Found = json.loads(body)
    return found


def is_same(actual: dict[str, Any], expected: dict[str, Any]) -> bool:
    if actual["label"] != expected["label"]:
        return False
    if abs((actual["score"] or 0) - (expected["score"] or 0)) > SCORE_TOLERANCE:
        return False
    if "box" in expected:
        corners = expected["box"].items()
        return all(abs(actual["box"][key] - value) <= CORNER_TOLERANCE for key, value in corners)
    mask = np.asarray(Image.open(io.BytesIO(base64.b64decode(actual["mask"]))))
    return bool(np.mean(mask != np.asarray(expected["mask"])) <= MASK_TOLERANCE)


def count_differences(actual: Found, expected: Found) -> int:
    """Objects whose scores are nearly equal may come in either order."""
    missing_count = sum(not any(is_same(item, wanted) for item in actual) for wanted in expected)
    return missing_count + max(len(actual) - len(expected), 0)


def tensor_error(server: Server, subject: Subject, image: Image.Image) -> float:
    inputs: dict[str, Tensor] = dict(subject.processor(image, return_tensors="pt"))
    if "pixel_mask" in inputs:
        inputs["pixel_mask"][:, -40:] = inputs["pixel_mask"][:, :, -70:] = 0
    expected = subject.model(**inputs)
    actual = server.infer("model", {name: value.numpy() for name, value in inputs.items()})
    if "enc_topk_logits" in expected:  # its queries are in the order of such scores
        states = torch.tensor(actual["last_hidden_state"][0])
        order = torch.cdist(expected.last_hidden_state[0], states).argmin(1).numpy()
        actual = {name: value[:, order] for name, value in actual.items()}
    errors = (relative_error(value, expected[name].numpy(), {}) for name, value in actual.items())
    return max(errors, default=math.inf)


def compare(program: Path, name: str, subject: Subject) -> bool:
    """Print the model's row of the table, and return whether it passed."""
    run = transformers.pipeline(subject.task, subject.model, image_processor=subject.processor)
    found_count = difference_count = 0
    with serve(program, f"model={subject.folder}") as server:
        for file in photographs():
            expected = run(Image.open(io.BytesIO(file)), **subject.options)
            found_count += len(expected)
            difference_count += count_differences(predict(server, file, subject.options), expected)
        error = tensor_error(server, subject, Image.open(io.BytesIO(photographs()[1])))
    print(f"| {name} | {found_count} | {difference_count} | {error:.1e} |", flush=True)
    return found_count > 0 and difference_count == 0 and error <= TOLERANCE


def main() -> int:
    program, names = select("--regions", __doc__, SUBJECTS)

    torch.set_grad_enabled(False)
    print("| Model | Boxes or masks | That differ | Worst relative L2 error |\n|---|---|---|---|")
    failures = []
    for name in names:
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as folder:
            if not compare(program, name, SUBJECTS[name](Path(folder))):
                failures.append(name)
    if failures:
        print(f"These differ: {'; '.join(failures)}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
