"""Records the boxes and masks that transformers finds in a picture, and exports some tiny models.

    "$(scripts/python-env)" tests/data/regions/generate.py

The DETRs are those of tests/data/models. A mask is recorded as rows of "#" and ".".
"""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlencode

import numpy as np
import torch
import transformers
from PIL import Image, ImageOps
from torch import Tensor, nn
from torch.export import Dim

HERE = Path(__file__).parent
MODELS = HERE / "models"
SERVED = HERE.parent / "models" / "served"
PICTURE = HERE.parent / "images" / "files" / "turned.png"
LABELS = ["sky", "<b>road</b>", "tree", "wall"]

Case = dict[str, Any]


def picture() -> Any:
    return ImageOps.exif_transpose(Image.open(PICTURE)).convert("RGB")


def case(name: str, options: dict[str, Any], reply: list[dict[str, Any]]) -> Case:
    for item in reply:
        if "mask" in item:
            rows = np.asarray(item["mask"])
            item["mask"] = ["".join("#" if pixel else "." for pixel in row) for row in rows]
    return {"path": f"/predictions/{name}?{urlencode(options)}".rstrip("?"), "reply": reply}


def pipeline_cases(task: str, name: str, choices: list[dict[str, Any]]) -> list[Case]:
    processor = transformers.AutoImageProcessor.from_pretrained(SERVED / name, backend="pil")
    run = transformers.pipeline(task, str(SERVED / name), image_processor=processor)
    return [case(name, options, run(picture(), **options)) for options in choices]


def export(name: str, model: nn.Module, example: dict[str, Tensor], processor: Any) -> None:
    shapes = {key: {0: Dim.DYNAMIC} for key in example}
    batch = {key: torch.cat([value, value]) for key, value in example.items()}
    program = torch.export.export(model, (), batch, dynamic_shapes=shapes)
    program.example_inputs = None
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it holds absolute paths
    processor.save_pretrained(MODELS / name)
    torch.export.save(program, MODELS / name / "model.pt2")
    (MODELS / name / "labels.txt").write_text("\n".join(LABELS) + "\n")


class Detector(nn.Module):
    """Each of its 36 patches is a query, which makes more than 100 pairs with the classes."""

    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, len(LABELS) + 4, 2, 2)

    def forward(self, pixel_values: Tensor, pixel_mask: Tensor) -> dict[str, Tensor]:
        queries = self.patches(pixel_values * pixel_mask[:, None]).flatten(2).transpose(1, 2)
        return {"pred_boxes": queries[..., :4].sigmoid(), "logits": queries[..., 4:].contiguous()}


def exported_detector() -> list[Case]:
    model = Detector().eval()
    processor = transformers.DeformableDetrImageProcessorPil(size={"height": 12, "width": 12})
    inputs = dict(processor(picture(), return_tensors="pt"))
    export("detector", model, inputs, processor)
    outputs = SimpleNamespace(**model(**inputs))
    found = processor.post_process_object_detection(outputs, 0, [picture().size[::-1]])[0]
    corners = "xmin", "ymin", "xmax", "ymax"
    reply = [
        {
            "score": score.item(),
            "label": LABELS[label],
            "box": dict(zip(corners, box.int().tolist(), strict=True)),
        }
        for score, label, box in zip(found["scores"], found["labels"], found["boxes"], strict=True)
    ]
    return [case("detector", {"threshold": 0}, reply), case("detector", {"top_k": 2}, reply[:2])]


class Panoptic(nn.Module):
    """Unlike a DETR with random weights, it has queries that disagree."""

    def __init__(self) -> None:
        super().__init__()
        self.masks = nn.Conv2d(3, 9, 3, 2)
        self.queries = nn.Conv2d(3, len(LABELS) + 1, 4, 4)

    def forward(self, pixel_values: Tensor) -> dict[str, Tensor]:
        logits = 4 * self.queries(pixel_values).flatten(2).transpose(1, 2)
        masks = 6 * self.masks(pixel_values)
        return {"logits": logits, "pred_boxes": logits[..., :4], "pred_masks": masks}


def exported_panoptic() -> list[Case]:
    model = Panoptic().eval()
    processor = transformers.DetrImageProcessorPil(size={"height": 12, "width": 12})
    pixels = processor(picture(), return_tensors="pt").pixel_values
    export("panoptic", model, {"pixel_values": pixels}, processor)
    pipeline = transformers.pipeline("image-segmentation", str(SERVED / "detr_segmentation"))
    pipeline.model.config.id2label = dict(enumerate(LABELS))
    with torch.no_grad():
        outputs = transformers.utils.ModelOutput(
            **model(pixels), target_size=[picture().size[::-1]]
        )
    choices: list[dict[str, Any]] = [
        {"threshold": 0.4},
        {"threshold": 0, "mask_threshold": 0.1, "overlap_mask_area_threshold": 0.3},
        {"threshold": 0.5, "subtask": "instance"},
        {"subtask": "semantic"},
    ]
    return [case("panoptic", each, pipeline.postprocess(outputs, **each)) for each in choices]


def exported_segmenter(name: str, processor: Any) -> list[Case]:
    model = nn.Conv2d(3, len(LABELS), 3, 2).eval()
    pixels = processor(picture(), return_tensors="pt").pixel_values
    export(name, model, {"input": pixels}, processor)
    outputs = SimpleNamespace(logits=model(pixels))
    classes = processor.post_process_semantic_segmentation(outputs, [picture().size[::-1]])[0]
    reply = [
        {"score": None, "label": LABELS[index], "mask": (classes == index).numpy()}
        for index in classes.unique()
    ]
    return [case(name, {}, reply)]


def main() -> None:
    transformers.logging.disable_progress_bar()
    shutil.rmtree(MODELS, ignore_errors=True)
    torch.manual_seed(0)
    lenient = {"threshold": 0, "mask_threshold": 0.01, "overlap_mask_area_threshold": 0}
    cases = [
        *pipeline_cases("object-detection", "detr", [{"threshold": 0}, {}]),
        *pipeline_cases("object-detection", "rt_detr", [{}, {"threshold": 0.99}]),
        *pipeline_cases("image-segmentation", "detr_segmentation", [lenient, {}]),
        *exported_panoptic(),
        *exported_detector(),
        *exported_segmenter("segmenter", transformers.SegformerImageProcessorPil(size=[11, 49])),
        *exported_segmenter(
            "cropping", transformers.MobileNetV2ImageProcessorPil(size=12, crop_size=9)
        ),
    ]
    lines = ",\n".join(json.dumps(each, ensure_ascii=False) for each in cases)
    (HERE / "cases.json").write_text(f"[\n{lines}\n]\n", encoding="utf-8")


if __name__ == "__main__":
    main()
