"""Saves a torchvision or timm transform as a recipe, or a transformers image processor as it is."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from brine.example import Call
from brine.folder import Stage, read_object, write_json
from brine.preprocessing import Sample, Shapes
from brine.report import ExportError, class_name

WHITE = 255
# Resizing a tensor rounds otherwise than resizing a picture. Another filter or crop is far further.
TOLERATED_LEVELS = 2.5
PICTURE_SIZES = ((333, 500), (641, 427), (37, 30))  # height and width

STEPS_WITHOUT_EFFECT = ("Identity", "ToPureTensor", "RGB")
STEPS_TO_TENSOR = ("PILToTensor", "MaybePILToTensor", "ToImage")
STEPS_TO_FRACTIONS = ("ToTensor", "MaybeToTensor", "ObjectDetection")


def kind_of(step: Any) -> str:
    """Empty for a class of the user's, which may do anything, whatever it is named."""
    library, _, name = class_name(step).partition(".")
    return name if library in ("torch", "torchvision", "timm") else ""


def steps_of(transform: Any) -> Iterator[Any]:
    if kind_of(transform) in ("Compose", "Sequential"):
        for step in getattr(transform, "transforms", transform):
            yield from steps_of(step)
    else:
        yield transform


def refusal(step: Any, reason: str) -> ExportError:
    name = getattr(step, "__qualname__", type(step).__name__)
    return ExportError(f"Brine cannot follow the transform's {name}: {reason}")


def sides(size: Any) -> Any:
    """A lone side as a number, and a height and a width as a list."""
    sizes = [size] if isinstance(size, int) else [int(side) for side in size]
    return sizes[0] if len(sizes) == 1 else sizes


@dataclass
class Recipe:
    """What the steps so far amount to. A pixel's value is (value / 255 - mean) / std."""

    size: Any = False
    interpolation: str = "bilinear"
    crop: Any = None
    timm_crop_mode: str | None = None  # for a resize that only timm's config.json can say
    mean: Tensor = field(default_factory=lambda: torch.zeros(1, dtype=torch.float64))
    std: Tensor = field(default_factory=lambda: torch.tensor([1 / WHITE], dtype=torch.float64))
    is_tensor: bool = False
    is_float: bool = False
    is_grey: bool = False

    def add(self, step: Any) -> None:
        kind = kind_of(step)
        if kind in ("ImageClassification", "SemanticSegmentation"):
            if step.resize_size:
                self.add_resize(step, step.resize_size)
            self.crop = sides(step.crop_size) if kind == "ImageClassification" else self.crop
            self.add_conversion(scales=True)
            self.add_normalisation(step.mean, step.std)
        elif kind == "Resize" and step.max_size is None:
            self.add_resize(step, step.size)
        elif kind == "ResizeKeepRatio" and not (step.random_scale_prob or step.random_aspect_prob):
            self.add_resize(step, step.size)
            self.timm_crop_mode = "border" if step.longest else "center"
        elif kind in ("CenterCrop", "CenterCropOrPad") and self.crop is None:
            self.crop = sides(step.size)
        elif kind == "Normalize":
            self.add_normalisation(step.mean, step.std)
        elif kind == "Grayscale" and step.num_output_channels == 1:
            self.is_grey = True
        elif kind in STEPS_TO_FRACTIONS:
            self.add_conversion(scales=True)
        elif kind in ("ToDtype", "ConvertImageDtype") and isinstance(step.dtype, torch.dtype):
            if step.dtype.is_floating_point:
                self.add_conversion(scales=getattr(step, "scale", True))
        elif kind in STEPS_TO_TENSOR or kind == "ToPILImage":
            self.is_tensor = kind != "ToPILImage"
        elif kind not in STEPS_WITHOUT_EFFECT:
            raise refusal(step, unknown_step_reason(step))

    def add_resize(self, step: Any, size: Any) -> None:
        if self.size or self.crop:
            raise refusal(step, "a recipe has one resize, which comes before the crop")
        if self.is_tensor and not getattr(step, "antialias", True):
            raise refusal(step, "Brine always antialiases, and this has antialias=False")
        self.size = sides(size)
        pillow_filters = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")
        mode = step.interpolation
        name = pillow_filters[mode] if isinstance(mode, int) else getattr(mode, "value", mode)
        self.interpolation = str(name).removesuffix("-exact")

    def add_conversion(self, scales: bool) -> None:
        if scales and not self.is_float:
            self.std = self.std * WHITE
        self.is_tensor = self.is_float = True

    def add_normalisation(self, mean: Any, std: Any) -> None:
        self.mean = self.mean + torch.as_tensor(mean, dtype=torch.float64).flatten() * self.std
        self.std = self.std * torch.as_tensor(std, dtype=torch.float64).flatten()

    def statistics(self) -> dict[str, Any]:
        """Rounded, so that float32's 0.485 is written as that."""
        return {
            key: [float(f"{x:.7g}") for x in values.tolist()]
            for key, values in (("mean", self.mean), ("std", self.std))
        }

    def as_setting(self) -> dict[str, Any]:
        resize = {"size": self.size} | ({"interpolation": self.interpolation} if self.size else {})
        return resize | ({"crop": self.crop} if self.crop else {}) | self.statistics()

    def as_timm_config(self, channel_count: int) -> dict[str, Any]:
        """timm rounds the crop divided by crop_pct down, to get each side before the crop."""
        bounds = [(x / (y + 1), x / y) for x, y in zip(self.crop, self.size, strict=True)]
        fraction = (max(low for low, _ in bounds) + min(high for _, high in bounds)) / 2
        return {
            "input_size": [channel_count, *self.crop],
            "crop_pct": fraction,
            "crop_mode": self.timm_crop_mode,
            "interpolation": self.interpolation,
        } | self.statistics()


def unknown_step_reason(step: Any) -> str:
    name = type(step).__name__
    if name.startswith("Rand") or "Augment" in name or name == "ColorJitter":
        return "it is random, so pass the transform that you evaluate with"
    if name.endswith("_Weights") or name == "partial":
        return "for torchvision's weights, pass weights.transforms()"
    return (
        "a recipe has Grayscale(1), one Resize with no max_size, one CenterCrop, conversions to a "
        "tensor, and Normalize. Brine converts to RGB by itself. Move any other step into the model"
    )


def draw_picture(height: int, width: int, mode: str) -> Any:
    """Noise shows a shift of one pixel. It stays mid-grey, so that no filter overshoots."""
    from PIL import Image  # whatever made the transform has brought Pillow

    pixels = torch.randint(64, 192, (height, width, 3), dtype=torch.uint8)
    return Image.fromarray(pixels.numpy()).convert(mode)


class Images:
    argument = "transform"

    def __init__(self, transform: Any) -> None:
        self.transform = getattr(transform, "image_processor", transform)
        self.is_processor = hasattr(self.transform, "save_pretrained")
        self.recipe = Recipe()
        for step in () if self.is_processor else steps_of(transform):
            self.recipe.add(step)

    def apply(self, picture: Any) -> Tensor:
        if self.is_processor:
            return self.transform(picture, return_tensors="pt")["pixel_values"][0]
        pixels = torch.tensor(bytearray(picture.tobytes()), dtype=torch.uint8)
        as_tensor = pixels.view(picture.height, picture.width, -1).permute(2, 0, 1)
        if kind_of(next(steps_of(self.transform))) == "ToPILImage":
            return self.transform(as_tensor)
        # Steps with no conversion to a tensor were written for the result of decode_image().
        kinds = {kind_of(step) for step in steps_of(self.transform)}
        converts = kinds & {*STEPS_TO_TENSOR, *STEPS_TO_FRACTIONS} or any(
            hasattr(step, "resize_size") for step in steps_of(self.transform)
        )
        return self.transform(picture if converts else as_tensor)

    def prepare_example(self, example: Any, model: nn.Module) -> Any:
        first = example[0] if isinstance(example, list | tuple) and example else example
        if not class_name(first).startswith("PIL."):
            return example
        pixels = self.apply(first if first.mode == "L" else first.convert("RGB"))[None]
        return {"pixel_values": pixels} if self.is_processor else pixels

    def save(self, call: Call, stage: Stage, notes: list[str]) -> None:
        names = [name for name in call.tensors if name != "pixel_mask"]
        pixels = call.tensors[names[0]]
        if len(names) > 1 or pixels.dim() != 4 or pixels.size(1) not in (1, 3):
            raise ExportError(
                "a transform gives one input, [batch, 1 or 3, height, width], but the example has "
                + ", ".join(f"{name} {list(x.shape)}" for name, x in call.tensors.items())
            )
        stage.settings.pop("preprocessing", None)
        if self.is_processor:
            self.transform.save_pretrained(stage.new)
        elif self.recipe.timm_crop_mode and self.recipe.crop:
            config: dict[str, Any] = {}
            for folder in (stage.model_folder, stage.folder, stage.new):
                config = read_object(folder / "config.json") or config
            recipe = config.get("pretrained_cfg", {}) | self.recipe.as_timm_config(pixels.size(1))
            write_json(stage.new / "config.json", config | {"pretrained_cfg": recipe})
        else:
            stage.settings["preprocessing"] = self.recipe.as_setting()

    def samples(self, call: Call, shapes: Shapes) -> list[Sample]:
        name = next(name for name in call.tensors if name != "pixel_mask")
        _, channel_count, *own_size = call.tensors[name].shape
        mode = "L" if channel_count == 1 and not self.recipe.is_grey else "RGB"
        if self.is_processor:
            resizes = getattr(self.transform, "do_resize", False)
        else:
            resizes = self.recipe.size or self.recipe.crop
        samples = []
        for height, width in PICTURE_SIZES if resizes else [tuple(own_size)] * 2:
            picture = draw_picture(height, width, mode)
            file = io.BytesIO()
            picture.save(file, "PNG")
            black, white = (self.apply(picture.point([x] * 256 * len(mode))) for x in (0, WHITE))
            level = (white.double() - black.double()).abs().amax((1, 2), keepdim=True) / WHITE
            samples.append(
                Sample(
                    f"a picture of {width}x{height}",
                    file.getvalue(),
                    {name: self.apply(picture)},
                    TOLERATED_LEVELS * level,
                )
            )
        return samples
