"""Draws an image classifier with its recipe and side files, and asks its library for the answer."""

import copy
import io
import json
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import peft
import timm
import torch
import torchvision
import transformers
from drawn_case import MODEL_NAME, Case, LibraryRefusedError, draw_some, update_json
from PIL import Image, ImageOps
from safetensors.torch import save_file
from timm.models._hub import save_config_for_hf
from torch import Tensor, nn
from torchvision import transforms
from transformers.models.auto.image_processing_auto import AutoImageProcessor

Drawn = dict[str, Any]
Scores = dict[str, float]

LABELS = ["ant", "bee", "cow", "dog"]
MEANS = [[0.485, 0.456, 0.406], [0.5, 0.5, 0.5], [0.9, 0.1, 0.3]]
STDS = [[0.229, 0.224, 0.225], [0.5, 0.5, 0.5], [0.2, 0.7, 0.4]]
FILTERS = ["bilinear", "bicubic", "nearest", "lanczos", "box", "hamming"]
ACTIVATIONS = ["relu", "gelu", "silu", "quick_gelu", "leaky_relu", "mish", "relu6", "tanh"]

PROCESSORS = ["ViT", "DeiT", "ConvNext", "Bit", "CLIP", "Siglip", "MobileNetV2"]
PROCESSOR_SETTINGS: dict[str, list[Any]] = {
    "size": [{"height": 40, "width": 32}, {"height": 33, "width": 33}, {"shortest_edge": 37}],
    "crop_size": [{"height": 24, "width": 31}, {"height": 48, "width": 48}],
    "resample": [0, 1, 2, 3, 4, 5],
    "do_resize": [True, True, False],
    "do_center_crop": [True, False],
    "do_rescale": [True, False],
    "rescale_factor": [1 / 127.5, 0.01],
    "do_normalize": [True, False],
    "image_mean": [*MEANS, 0.3],
    "image_std": [*STDS, 0.6],
    "do_convert_rgb": [True, False],
}
# What older versions and people's editors leave in the file.
PROCESSOR_EDITS: dict[str, list[Any]] = {
    "size": [36, [30, 44], 384, {"shortest_edge": 30, "longest_edge": 40}],
    "crop_size": [28, [20, 26]],
    "default_to_square": [True, False, None],
    "do_resize": [None],
    "do_center_crop": [None],
    "do_rescale": [None],
    "do_normalize": [None],
    "do_pad": [None, False, True],
    "pad_size": [None, {"height": 400, "width": 400}],
    "crop_pct": [0.7, 1.0, None],
    "use_square_size": [False, True],
    "input_data_format": [None, "channels_first"],
    "processor_class": ["CLIPProcessor"],
}
CONFIG_EDITS: dict[str, list[Any]] = {
    "problem_type": ["single_label_classification", "multi_label_classification", "regression"],
    "image_processor_type": ["DeiTImageProcessor", "CLIPImageProcessor"],
    "function_to_apply": ["none"],
    "gradient_checkpointing": [False],
    "chunk_size_feed_forward": [1],
    "attn_implementation": ["eager"],
    "is_causal": [False, False, True],
    "qkv_bias": [False],
    "output_hidden_states": [True],
    "finetuning_task": ["birds"],
    "transformers_version": ["4.13.0.dev0", "6.0.0"],
}
VIT_SETTINGS: dict[str, list[Any]] = {
    "hidden_act": [*ACTIVATIONS, "gelu_new", "gelu_10"],
    "layer_norm_eps": [1e-6, 0.1],
    "num_attention_heads": [1, 4],
    "head_dim": [6],
    "qkv_bias": [False],
    "patch_size": [7, [8, 5]],
}
RESNET_SETTINGS: dict[str, list[Any]] = {
    "hidden_act": ACTIVATIONS,
    "layer_type": ["basic"],
    "downsample_in_first_stage": [True],
    "downsample_in_bottleneck": [True],
}
LORA_SETTINGS: dict[str, list[Any]] = {
    "lora_alpha": [1, 7],
    "use_rslora": [True],
    "modules_to_save": [["classifier"]],
    "bias": ["all", "lora_only"],
    "init_lora_weights": ["gaussian", False],
    "use_dora": [False, True],
    "rank_pattern": [{"v_proj": 1, "convolution": 1}],
    "alpha_pattern": [{}, {"v_proj": 20, "convolution": 20}],
}

TIMM_RESNETS = ["resnet18", "resnet26", "resnet26d", "resnet10t", "resnet50c", "resnetblur18"]
TIMM_VITS = [
    "vit_tiny_patch16_224",
    "vit_base_patch16_clip_quickgelu_224",
    "vit_small_patch14_reg4_dinov2",
    "vit_wee_patch16_reg1_gap_256",
    "deit3_small_patch16_224",
    "flexivit_small",
]
TIMM_RESNET_ARGUMENTS: dict[str, list[Any]] = {
    "act_layer": ACTIVATIONS,
    "global_pool": ["max", "avg", "avgmax"],
    "output_stride": [32, 16],
    "avg_down": [True],
    "down_kernel_size": [3],
    "block_reduce_first": [2],
    "drop_path_rate": [0.1],
    "replace_stem_pool": [True],
}
TIMM_VIT_ARGUMENTS: dict[str, list[Any]] = {
    "act_layer": ACTIVATIONS,
    "global_pool": ["max", "avg", "token"],
    "num_heads": [2],
    "qkv_bias": [False],
    "proj_bias": [False],
    "fc_norm": [True, False],
    "pre_norm": [True],
    "no_embed_class": [True, False],
    "reg_tokens": [2],
    "init_values": [0.5],
    "pool_include_prefix": [True],
    "dynamic_img_size": [True],
    "qk_norm": [True],
}
TIMM_RECIPE: dict[str, list[Any]] = {
    "interpolation": FILTERS,
    "crop_pct": [0.7, 0.95, 1.0, 1.15, None],
    "crop_mode": ["center", "squash", "border"],
    "mean": MEANS,
    "std": STDS,
    "test_input_size": [[3, 64, 64]],
    "test_crop_pct": [0.5],
    "label_offset": [0],
}


@contextmanager
def library() -> Iterator[None]:
    """Around calls with settings that may not go together."""
    try:
        yield
    except Exception as failure:
        raise LibraryRefusedError from failure


def draw_picture(rng: random.Random) -> bytes:
    colours = np.random.default_rng(rng.getrandbits(32)).integers(0, 256, (6, 7, 3), dtype=np.uint8)
    size = rng.randint(24, 120), rng.randint(24, 120)
    picture = Image.fromarray(colours).resize(size, Image.Resampling.BICUBIC)
    exif = Image.Exif()
    exif[0x0112] = rng.choice([1, 1, 3, 6])  # The orientation.
    file = io.BytesIO()
    picture.convert(rng.choice(["RGB", "RGB", "L"])).save(
        file, rng.choice(["PNG", "JPEG"]), exif=exif
    )
    return file.getvalue()


def randomise(model: Any, head: nn.Linear, run: Callable[[], Tensor]) -> None:
    """Gives every weight a part in the answer, and keeps the scores from all going to one class."""
    for name, tensor in model.eval().state_dict().items():
        if not tensor.is_floating_point():
            continue
        if tensor.dim() == 1 and not name.endswith(("bias", "running_mean")):
            tensor.uniform_(0.5, 1.5)
        else:
            tensor.normal_(0, tensor[0].numel() ** -0.5 if tensor.dim() > 1 else 0.2)
    head.bias.zero_()
    head.weight.div_(run().abs().max() / 2)


def scores_of(logits: Tensor, labels: list[str]) -> Scores:
    return dict(zip(labels, logits[0].softmax(-1).tolist(), strict=True))


def save_processor(rng: random.Random, folder: Path, drawn: Drawn) -> None:
    def make() -> Any:
        name, settings = rng.choice(PROCESSORS), draw_some(rng, PROCESSOR_SETTINGS, 0.3)
        if name == "ConvNext" and "size" in settings:
            settings["size"] = {"shortest_edge": 37}
        drawn.setdefault("processors", []).append((name, settings))
        return getattr(transformers, f"{name}ImageProcessorPil")(**settings)

    drawn["saved"] = rng.choice(["alone", "alone", "nested", "both"])
    if drawn["saved"] != "alone":
        tokenizer = transformers.BertTokenizer({"[UNK]": 0})
        transformers.VisionTextDualEncoderProcessor(make(), tokenizer).save_pretrained(folder)
    if drawn["saved"] != "nested":
        make().save_pretrained(folder)

    is_nested = drawn["saved"] != "alone"
    path = folder / ("processor_config.json" if is_nested else "preprocessor_config.json")
    content = json.loads(path.read_text())
    recipe = content["image_processor"] if is_nested else content
    drawn["edits"] = draw_some(rng, PROCESSOR_EDITS, 0.07)
    drawn["removed"] = [key for key in sorted(recipe) if rng.random() < 0.1]
    name = recipe["image_processor_type"]
    for key in drawn["removed"]:
        del recipe[key]
    if "image_processor_type" not in recipe and rng.random() < 0.4:
        drawn["edits"]["feature_extractor_type"] = name.replace(
            "ImageProcessor", "FeatureExtractor"
        )
    recipe.update(drawn["edits"])
    path.write_text(json.dumps(content))


def add_adapter(rng: random.Random, folder: Path, is_vit: bool, drawn: Drawn) -> Any:
    """Returns the model as peft loads it again. transformers by itself loses modules_to_save."""
    layers = ["q_proj", "v_proj", "o_proj", "fc1", "projection"] if is_vit else ["convolution"]
    drawn["lora"] = draw_some(rng, LORA_SETTINGS, 0.25)
    drawn["lora"]["target_modules"] = rng.sample(layers, min(2, len(layers)))
    base = transformers.AutoModelForImageClassification.from_pretrained(folder)
    tuned = peft.get_peft_model(copy.deepcopy(base), peft.LoraConfig(r=2, **drawn["lora"]))
    for parameter in tuned.parameters():
        if parameter.requires_grad:
            parameter.add_(0.03 * torch.randn_like(parameter))
    tuned.save_pretrained(folder, safe_serialization=rng.random() < 0.7)
    return peft.PeftModel.from_pretrained(base, folder).eval()


def draw_transformers(
    rng: random.Random, folder: Path, picture: Image.Image, drawn: Drawn
) -> Scores:
    is_vit = rng.random() < 0.5
    drawn["config"] = draw_some(rng, VIT_SETTINGS if is_vit else RESNET_SETTINGS, 0.3)
    drawn["config_edits"] = draw_some(rng, CONFIG_EDITS, 0.08)
    sizes: Drawn = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 2]}
    if is_vit:
        sizes = {"hidden_size": 16, "num_hidden_layers": 2, "intermediate_size": 24}
        sizes |= {"num_attention_heads": 2, "patch_size": 8}
    config_class = transformers.ViTConfig if is_vit else transformers.ResNetConfig
    config = config_class(id2label=dict(enumerate(LABELS)), **sizes | drawn["config"])
    with library():
        save_processor(rng, folder, drawn)
        config.save_pretrained(folder)  # It may choose the processor.
        update_json(folder / "config.json", drawn["config_edits"])
        processor = AutoImageProcessor.from_pretrained(folder, backend="pil")
        pixels = processor(picture, return_tensors="pt").pixel_values.float()
        if is_vit:
            config.image_size = list(pixels.shape[2:])
        model = transformers.AutoModelForImageClassification.from_config(config)
        head = model.classifier if is_vit else model.classifier[1]
        randomise(model, head, lambda: model(pixels).logits)
        model.save_pretrained(folder)
        update_json(folder / "config.json", drawn["config_edits"])
        served = add_adapter(rng, folder, is_vit, drawn) if rng.random() < 0.25 else str(folder)
        classify = transformers.pipeline(
            "image-classification", served, image_processor=processor, device="cpu"
        )
        # The pipeline for images must be told that a regression's values are not to be squashed.
        is_regression = drawn["config_edits"].get("problem_type") == "regression"
        answers = classify(picture, **{"function_to_apply": "none"} if is_regression else {})
    return {answer["label"]: answer["score"] for answer in answers}


def timm_pixels(model: Any, picture: Image.Image) -> Tensor:
    return timm.data.create_transform(**timm.data.resolve_model_data_config(model))(picture)[None]


def draw_timm(rng: random.Random, folder: Path, picture: Image.Image, drawn: Drawn) -> Scores:
    is_vit = rng.random() < 0.5
    size = rng.choice([(32, 32), (40, 24), (24, 48)])
    arguments: Drawn = {"layers": (1, 1, 1, 1), "channels": (8, 8, 16, 16), "stem_width": 8}
    if is_vit:
        arguments = {"img_size": size, "patch_size": 8, "embed_dim": 24, "depth": 2}
    arguments |= draw_some(rng, TIMM_VIT_ARGUMENTS if is_vit else TIMM_RESNET_ARGUMENTS, 0.15)
    recipe = draw_some(rng, TIMM_RECIPE, 0.4) | {"input_size": (3, *size)}
    name = rng.choice(TIMM_VITS if is_vit else TIMM_RESNETS)
    form = rng.choice([*["hub"] * 6, "with a processor", "through transformers", "bare"])
    drawn |= {"architecture": name, "arguments": arguments, "recipe": recipe, "form": form}
    with library():
        model = timm.create_model(
            name, num_classes=len(LABELS), pretrained_cfg_overlay=recipe, **arguments
        )
        randomise(model, model.get_classifier(), lambda: model(timm_pixels(model, picture)))
        if form == "bare":
            torch.save(model.state_dict(), folder / "model.pth")
            return scores_of(model(timm_pixels(model, picture)), ["0", "1", "2", "3"])
        save_file(model.state_dict(), folder / "model.safetensors")
        save_config_for_hf(model, folder / "config.json", {"label_names": LABELS}, arguments)
        if form == "with a processor":
            transformers.ViTImageProcessorPil(size=list(size)).save_pretrained(folder)
        if form == "through transformers":
            wrapper = transformers.AutoModelForImageClassification.from_pretrained(folder)
            AutoImageProcessor.from_pretrained(folder).save_pretrained(folder)
            wrapper.save_pretrained(folder)
            classify = transformers.pipeline("image-classification", str(folder), device="cpu")
            return {answer["label"]: answer["score"] for answer in classify(picture)}
        loaded = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
        return scores_of(loaded(timm_pixels(loaded, picture)), loaded.pretrained_cfg["label_names"])


def draw_recipe(rng: random.Random) -> tuple[Any, Any]:
    """What brine.json says, if anything, and torchvision's steps for it."""
    if rng.random() < 0.5:
        classic = torchvision.models.ResNet18_Weights.IMAGENET1K_V1.transforms()
        return rng.choice([None, "imagenet"]), classic
    recipe: Drawn = {
        "size": rng.choice([41, [30, 45]]),
        "mean": rng.choice(MEANS),
        "std": rng.choice(STDS),
    }
    recipe |= draw_some(rng, {"crop": [33, [50, 20]], "interpolation": [*FILTERS]}, 0.6)
    mode = transforms.InterpolationMode(recipe.get("interpolation", "bilinear"))
    steps = [transforms.Resize(recipe["size"], mode)]
    steps += [transforms.CenterCrop(recipe["crop"])] if "crop" in recipe else []
    steps += [transforms.ToTensor(), transforms.Normalize(recipe["mean"], recipe["std"])]
    return recipe, transforms.Compose(steps)


def narrow_resnet(block: Any) -> Any:
    model = torchvision.models.ResNet(block, [1, 1, 1, 1])
    model.inplanes = 64
    for stage in range(1, 5):
        setattr(model, f"layer{stage}", model._make_layer(block, 8, 1, stride=min(stage, 2)))
    model.fc = nn.Linear(8 * block.expansion, len(LABELS))
    return model


def save_labels(rng: random.Random, folder: Path, prefix: str, drawn: Drawn) -> list[str]:
    forms = {
        "names": dict(enumerate(LABELS)),
        "lists": {index: [f"n{index}", label] for index, label in enumerate(LABELS)},
        "objects": {"object_type_names": LABELS},
    }
    drawn["labels"] = rng.choice([*forms, "lines", None])
    if drawn["labels"] == "lines":
        (folder / f"{prefix}labels.txt").write_text("\n".join(LABELS))
    elif drawn["labels"]:
        (folder / f"{prefix}index_to_name.json").write_text(json.dumps(forms[drawn["labels"]]))
    return LABELS if drawn["labels"] else ["0", "1", "2", "3"]


def draw_torchvision(
    rng: random.Random, folder: Path, picture: Image.Image, drawn: Drawn
) -> Scores:
    resnet = torchvision.models.resnet
    model = narrow_resnet(rng.choice([resnet.BasicBlock, resnet.Bottleneck]))
    recipe, prepare = draw_recipe(rng)
    pixels = prepare(picture)[None]
    randomise(model, model.fc, lambda: model(pixels))

    stem = rng.choice(["model", MODEL_NAME])
    prefix = rng.choice(["", "", f"{stem}."])
    form = rng.choice(["state", "state", "parallel", "safetensors", "whole", "exported", "wrapped"])
    drawn |= {"recipe": recipe, "stem": stem, "prefix": prefix, "form": form}
    if form == "wrapped":
        model = nn.Sequential(transforms.Normalize(0.2, 0.5), model)
    if form == "safetensors":
        save_file(model.state_dict(), folder / f"{stem}.safetensors")
    elif form == "exported":
        shapes = [{0: torch.export.Dim.AUTO}]
        program = torch.export.export(model, (pixels.repeat(2, 1, 1, 1),), dynamic_shapes=shapes)
        torch.export.save(program, folder / f"{stem}.pt2")
    else:
        state = (nn.DataParallel(model) if form == "parallel" else model).state_dict()
        torch.save(model if form == "whole" else state, folder / f"{stem}.pth")
    if recipe:
        update_json(folder / f"{prefix}brine.json", {"preprocessing": recipe})
    return scores_of(model(pixels), save_labels(rng, folder, prefix, drawn))


def draw(rng: random.Random, folder: Path) -> Case:
    file = draw_picture(rng)
    picture = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB")
    drawer = rng.choice([draw_transformers, draw_transformers, draw_timm, draw_torchvision])
    drawn: Drawn = {"library": drawer.__name__, "picture": picture.size}
    want = drawer(rng, folder, picture, drawn)
    return Case(f"/predictions/{MODEL_NAME}", "application/octet-stream", file, want, drawn)
