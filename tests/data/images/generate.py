"""Makes the images in this folder again, with what the real libraries make of them.

    "$(scripts/python-env)" tests/data/images/generate.py

cases.json lists the cases by group, and expected.safetensors holds the tensor GROUP.INDEX for each.
"""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import image_files
import numpy as np
import odd_files
import timm.data
import transformers
from image_files import Array, picture, saved
from PIL import Image, ImageOps
from safetensors.numpy import save_file
from torchvision import models, transforms
from torchvision.models import ResNet50_Weights

HERE = Path(__file__).resolve().parent
FILES = HERE / "files"
REFUSED = HERE / "refused"
# Models in tests/data/models/served that take any size.
COLOUR_MODEL, GREY_MODEL = "resnet_basic", "sequential_windows_in_padding"
STATISTICS = {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.25]}
# The short side to 16 and a crop of 12 leave margins of 13 and 15, which round apart.
SHAPES = {"wide.png": (30, 47), "tall.png": (51, 30)}
FILTERS = [
    Image.Resampling[name]
    for name in ["NEAREST", "BOX", "BILINEAR", "HAMMING", "BICUBIC", "LANCZOS"]
]

Json = dict[str, Any]
Cases = Iterator[tuple[Json, Array]]


def opened(name: str) -> Image.Image:
    return ImageOps.exif_transpose(Image.open(FILES / name)).convert("RGB")


def levels(image: Image.Image) -> Array:
    return np.asarray(image).transpose(2, 0, 1)


def write(folder: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).write_bytes(content)


def decoding() -> Cases:
    files = image_files.png_files() | image_files.jpeg_files() | image_files.turned_files()
    write(FILES, files)
    for name in files:
        yield {"file": name}, levels(opened(name))


def resizing() -> Cases:
    sizes = {
        "wide.png": [(7, 13), (30, 17), (3, 47), (20, 6), (1, 1)],
        "tiny.png": [(19, 21), (2, 35)],
        "turned.png": [(9, 18)],
        "needle.png": [(23, 5), (410, 1)],
    }
    for name, targets in sizes.items():
        for height, width in targets:
            for resample in FILTERS:
                case = {"file": name, "size": [height, width], "filter": int(resample)}
                yield case, levels(opened(name).resize((width, height), resample))


def odd_decoding() -> Cases:
    files = odd_files.odd_jpeg_files() | odd_files.odd_png_files() | odd_files.webp_files()
    write(FILES, files)
    for name in files:
        yield {"file": name}, levels(opened(name))


def streaming() -> Cases:
    """Every way up, as rows are resized in the order that they are stored; and large pictures."""
    image = picture(37, 41)
    files = {
        f"stream_{turn}.jpg": saved(image, "JPEG", exif=image_files.exif(turn), optimize=True)
        for turn in range(1, 9)
    }
    bands = picture(3, 4).resize((4000, 3000), Image.Resampling.NEAREST).convert("L")
    files["large.jpg"] = saved(bands, "JPEG", exif=image_files.exif(6), optimize=True)
    files["long.png"] = saved(picture(1, 9).resize((70000, 2), Image.Resampling.NEAREST), "PNG")
    files["turned_needle.png"] = saved(picture(3, 401), "PNG", exif=image_files.exif(8))
    write(FILES, files)
    for name in files:
        for resample in (Image.Resampling.NEAREST, Image.Resampling.BICUBIC):
            case = {"file": name, "size": [18, 5], "filter": int(resample)}
            yield case, levels(opened(name).resize((5, 18), resample))


def recipe_cases(
    side_files: Json, prepare: Callable[[Image.Image], Any], model: str = COLOUR_MODEL
) -> Cases:
    """A large tensor is recorded at every `step`th row and column."""
    for name in SHAPES:
        image = opened(name).convert("L" if model == GREY_MODEL else "RGB")
        pixels = np.asarray(prepare(image), np.float32)
        step = 1 + pixels.shape[1] // 14
        case = {"file": name, "model": model, "side_files": side_files, "step": step}
        yield case | {"size": pixels.shape[1:]}, pixels[:, ::step, ::step]


def torchvision_recipes() -> Cases:
    for model in (COLOUR_MODEL, "resnet_pickled"):
        yield from recipe_cases({}, ResNet50_Weights.IMAGENET1K_V1.transforms(), model)
    scaled = {"brine.json": {"input_shape": [-1, 3, 160, 160]}}
    yield from recipe_cases(
        scaled, ResNet50_Weights.IMAGENET1K_V1.transforms(resize_size=182, crop_size=160)
    )
    own = models.EfficientNet_V2_S_Weights.DEFAULT.transforms()
    yield from recipe_cases({}, own, "efficientnet_v2")
    named = {"brine.json": {"architecture": "convnext_tiny"}}
    yield from recipe_cases(named, models.ConvNeXt_Tiny_Weights.DEFAULT.transforms(), "convnext")
    recipes: list[Json] = [
        {"size": 16, "crop": 12} | STATISTICS,
        {"size": 7, "interpolation": "lanczos"} | STATISTICS,
        {"size": [9, 12], "crop": [12, 7], "interpolation": "nearest"} | STATISTICS,
        {"size": [8, 10], "mean": 0.1, "std": 0.3},
    ]
    for recipe in recipes:
        mode = transforms.InterpolationMode(recipe.get("interpolation", "bilinear"))
        steps = [transforms.Resize(recipe["size"], mode)]
        steps += [transforms.CenterCrop(recipe["crop"])] if "crop" in recipe else []
        steps += [transforms.ToTensor(), transforms.Normalize(recipe["mean"], recipe["std"])]
        model = GREY_MODEL if recipe["mean"] == 0.1 else COLOUR_MODEL
        side_files = {"brine.json": {"preprocessing": recipe}}
        yield from recipe_cases(side_files, transforms.Compose(steps), model)


def timm_recipes() -> Cases:
    square = {"input_size": [3, 12, 12], "crop_pct": 0.75}
    configs: list[Json] = [
        {},
        square | STATISTICS,
        square | {"crop_mode": "squash", "crop_pct": 0.9, "interpolation": "bilinear"},
        square | {"crop_mode": "border", "crop_pct": 1.0} | STATISTICS,
        {"input_size": [3, 8, 13], "crop_pct": 0.95},
        {"input_size": [1, 12, 12], "mean": [0.5], "std": [0.25]},
    ]
    for config in configs:
        prepare = timm.data.create_transform(**timm.data.resolve_data_config({"": 0}, config))
        model = GREY_MODEL if config.get("mean") == [0.5] else COLOUR_MODEL
        yield from recipe_cases({"config.json": {"pretrained_cfg": config}}, prepare, model)
        if config.get("crop_mode") == "squash":  # as older files are laid out
            yield from recipe_cases({"config.json": {"architecture": "resnet18"} | config}, prepare)


def processor_cases(config: Json, model: str = COLOUR_MODEL) -> Cases:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(HERE.parent / "models/served" / model, folder, dirs_exist_ok=True)
        (Path(folder) / "preprocessor_config.json").write_text(json.dumps(config))
        processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    side_files = {"preprocessor_config.json": config}
    yield from recipe_cases(side_files, lambda image: processor(image).pixel_values[0], model)


def transformers_recipes() -> Cases:
    for name in ("ViT", "DeiT", "ConvNext", "Bit", "CLIP", "Siglip", "MobileNetV2"):
        yield from processor_cases({"image_processor_type": f"{name}ImageProcessor"})
        yield from processor_cases({"image_processor_type": f"{name}ImageProcessor", "size": 9})
    vit = {"image_processor_type": "ViTImageProcessor"}
    crop = {"do_center_crop": True, "crop_size": {"height": 12, "width": 12}}
    configs: list[Json] = [
        {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 12, "crop_pct": 0.75},
        vit | crop | {"size": {"shortest_edge": 16}, "resample": 5, "do_normalize": False},
        vit | crop | {"size": [9, 15], "do_rescale": False, "image_mean": 100, "image_std": 50},
        vit | crop | {"do_resize": False, "rescale_factor": 0.01, "image_mean": [0.1, 0.2, 0.3]},
        vit | {"size": 8, "default_to_square": False, "do_pad": False, "device": None},
        {"image_processor_type": "DeiTImageProcessorFast", "size": 7, "do_center_crop": False},
    ]
    edges = {"size": {"shortest_edge": 20, "longest_edge": 33}, "do_pad": True, "pad_size": None}
    configs += [
        {"image_processor_type": "DetrImageProcessor"} | edges,
        {"image_processor_type": "DetrImageProcessor", "size": {"max_height": 9, "max_width": 14}},
        {"image_processor_type": "YolosImageProcessor", "size": 37, "max_size": 70},
        {"image_processor_type": "RTDetrImageProcessor", "size": {"height": 9, "width": 7}},
        {"image_processor_type": "SegformerImageProcessor", "size": 9, "reduce_labels": True},
    ]
    for config in configs:
        yield from processor_cases(config)
    yield from processor_cases({"size": 12}, "resnet_transformers")
    keras: list[Json] = [
        {"size": 9, "resample": 0, "image_std": [0.4, 0.5, 0.6]},
        {"size": 9, "rescale_offset": True, "do_normalize": False, "image_std": 2},
        {"size": 9, "rescale_offset": True, "include_top": False},
    ]
    for config in keras:
        yield from processor_cases(config, "efficientnet_transformers")
    yield from processor_cases(
        vit | {"size": 9, "image_mean": [0.1]} | {"image_std": 1}, GREY_MODEL
    )


def main() -> None:
    for folder in (FILES, REFUSED):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    shapes = SHAPES | {"tiny.png": (2, 3), "needle.png": (401, 3)}
    write(FILES, {name: saved(picture(*shape), "PNG") for name, shape in shapes.items()})
    write(FILES, {"turned.png": saved(picture(37, 20), "PNG", exif=image_files.exif(6))})
    write(FILES, {"thread.png": saved(Image.new("L", (1, 60000), 51), "PNG")})
    blank = Image.new("1", (1024, 1024))
    write(FILES, {"blank.png": saved(blank, "PNG")})
    write(FILES, {"blank.webp": saved(blank, "WEBP", lossless=True)})
    write(REFUSED, image_files.refused_files())

    tensors = {}
    groups = []
    recipes = (torchvision_recipes, timm_recipes, transformers_recipes)
    for group in (decoding, resizing, *recipes, odd_decoding, streaming):
        lines = []
        for index, (case, tensor) in enumerate(group()):
            tensors[f"{group.__name__}.{index}"] = np.ascontiguousarray(tensor)
            lines.append(json.dumps(case))
        groups.append(f'"{group.__name__}": [\n' + ",\n".join(lines) + "\n]")
    (HERE / "cases.json").write_text("{" + ",\n".join(groups) + "}\n")
    save_file(tensors, HERE / "expected.safetensors")


if __name__ == "__main__":
    main()
