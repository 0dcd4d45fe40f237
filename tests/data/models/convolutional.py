"""Convolutional families other than ResNet, from torchvision, timm and transformers."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest import mock

import timm
import torch
import transformers
from fixture import (
    EMBEDDING_SCALE,
    REFUSED,
    Request,
    randomise,
    record,
    save_pretrained,
    save_state,
    tensors,
)
from torch import Tensor, nn
from torchvision import models
from torchvision.models import convnext, efficientnet, mobilenetv3, regnet, vgg
from vision import CLASSES, save_for_hub

LABELS = {"id2label": dict(enumerate(CLASSES))}
CLASS_COUNT = len(CLASSES)


def any_size(name: str = "input") -> list[Request]:
    """Each side is odd at some strides and even at others."""
    return tensors((1, 3, 35, 14), (2, 3, 12, 17), name=name)


def large_enough(channel_count: int = 3) -> list[Request]:
    """For a model that does not pad, and so needs 32 pixels each way."""
    return tensors((1, channel_count, 35, 38), (2, channel_count, 32, 33))


def enliven(model: Any) -> Any:
    """Randomise, and keep the image from fading in a deep model, where faults would hide."""
    for name, tensor in randomise(model).state_dict().items():
        if "embeddings" in name and tensor.is_floating_point():
            tensor.div_(EMBEDDING_SCALE)

    def fit_variance(norm: Any, inputs: tuple[Tensor]) -> None:
        norm.running_var.mul_(inputs[0].square().mean())
        norm.running_mean.mul_(inputs[0].std())

    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(fit_variance) for norm in norms]
    stem = next(module for module in model.modules() if isinstance(module, nn.Conv2d))
    with torch.no_grad():
        model(torch.randn(4, stem.in_channels, 32, 32))
    for hook in hooks:
        hook.remove()
    return model


def save_timm(name: str, architecture: str, requests: list[Request], **arguments: Any) -> None:
    model = timm.create_model(architecture, num_classes=CLASS_COUNT, **arguments)
    save_for_hub(name, enliven(model), requests, arguments)


@contextmanager
def narrow_timm() -> Iterator[None]:
    """Let timm choose all else by the name, but keep few channels, and two blocks in one stage."""

    def shrink(create: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        stages = [stage[: 1 + (number == 1)] for number, stage in enumerate(options["block_args"])]
        for block in (block for stage in stages for block in stage):
            if "exp_ratio" in block:
                block["exp_ratio"] = 2
        sizes = {"num_features": 16, "stem_size": 8, "round_chs_fn": lambda _: 8}
        return create(*arguments, **options | sizes | {"block_args": stages})

    first, second = timm.models.efficientnet, timm.models.mobilenetv3
    with (
        mock.patch.object(first, "_create_effnet", partial(shrink, first._create_effnet)),
        mock.patch.object(second, "_create_mnv3", partial(shrink, second._create_mnv3)),
    ):
        yield


def timm_efficientnets() -> None:
    with narrow_timm():
        save_timm("efficientnet_timm_tf", "tf_efficientnet_b0", any_size())
        unusual = {"output_stride": 8, "act_layer": "gelu", "bn_eps": 0.1, "global_pool": "max"}
        save_timm("efficientnet_timm_v2", "efficientnetv2_s", any_size(), **unusual)
        save_timm("mobilenet_timm_v4", "mobilenetv4_conv_small", any_size())
        headless = enliven(timm.create_model("tf_mobilenetv3_small_100", num_classes=0))
    save_state("mobilenet_timm_v3", headless, any_size(), architecture="tf_mobilenetv3_small_100")


def torchvision_efficientnets() -> None:
    stages = [
        (1, 4, 1, 1),
        (2, 6, 2, 2),
        (2, 8, 3, 2),
        (2, 8, 4, 2),
        (2, 6, 3, 1),
        (2, 8, 3, 2),
        (2, 6, 1, 1),
    ]
    v2 = models.MobileNetV2(inverted_residual_setting=stages)
    v2.features[-1] = type(v2.features[-1])(8, 16, 1, activation_layer=nn.ReLU6)
    v2.classifier = nn.Linear(16, CLASS_COUNT)
    folder = record("mobilenet_v2", enliven(v2), any_size())
    state = nn.DataParallel(v2).state_dict()
    torch.save({"epoch": 3, "state_dict": state}, folder / "checkpoint.pth")

    blocks, _ = mobilenetv3._mobilenet_v3_conf("mobilenet_v3_small", width_mult=0.05)
    save_state("mobilenet_v3", enliven(models.MobileNetV3(blocks, 64, CLASS_COUNT)), any_size())

    fused, plain = efficientnet.FusedMBConvConfig, efficientnet.MBConvConfig
    forms = [
        (fused, 1, 1),
        (fused, 2, 2),
        (plain, 1, 2),
        (plain, 2, 2),
        (plain, 2, 1),
        (plain, 1, 2),
    ]
    settings = [form(expansion, 3, stride, 8, 8, 1) for form, expansion, stride in forms]
    with mock.patch.object(efficientnet, "_efficientnet_conf", return_value=(settings, 16)):
        model = models.efficientnet_v2_s()
    model.classifier[1] = nn.Identity()
    save_state("efficientnet_v2", enliven(model), any_size(), architecture="efficientnet_v2_s")


def transformers_efficientnets() -> None:
    def save_mobilenet(name: str, model_class: Any, **options: Any) -> None:
        sizes = {"depth_multiplier": 0.02, "depth_divisible_by": 2, "min_depth": 6}
        config = transformers.MobileNetV2Config(
            **sizes, expand_ratio=2, finegrained_output=False, **LABELS, **options
        )
        model = model_class(config)
        if hasattr(model, "segmentation_head"):  # its widths are fixed
            layer_class: Any = type(model.segmentation_head.conv_pool)
            layer = partial(layer_class, config, kernel_size=1)
            own = {"use_activation": "relu", "layer_norm_eps": 1e-5}
            model.segmentation_head.conv_pool = layer(6, 8, **own)
            model.segmentation_head.conv_aspp = layer(6, 8, **own)
            model.segmentation_head.conv_projection = layer(16, 8, **own)
            model.segmentation_head.classifier.convolution = nn.Conv2d(8, CLASS_COUNT, 1)
        save_pretrained(name, enliven(model), any_size("pixel_values"))

    save_mobilenet("mobilenet_transformers", transformers.MobileNetV2Model, layer_norm_eps=0.1)
    save_mobilenet(
        "mobilenet_transformers_segments",
        transformers.MobileNetV2ForSemanticSegmentation,
        output_stride=8,
        tf_padding=False,
        first_layer_is_expansion=False,
    )
    config = transformers.EfficientNetConfig(
        width_coefficient=0.0125,
        depth_coefficient=0.6,
        hidden_dim=16,
        in_channels=[8, 8, 8, 8],
        out_channels=[8, 8, 8, 8],
        kernel_sizes=[3, 5, 3, 5],
        strides=[1, 2, 2, 1],
        expand_ratios=[1, 2, 2, 1],
        num_block_repeats=[1, 2, 1, 1],
        depthwise_padding=[3],
        pooling_type="max",
        **LABELS,
    )
    model = enliven(transformers.EfficientNetForImageClassification(config))
    save_pretrained("efficientnet_transformers", model, any_size("pixel_values"))


def convnexts() -> None:
    stages = [convnext.CNBlockConfig(6, 8, 2), convnext.CNBlockConfig(8, None, 1)]
    save_state("convnext", enliven(models.ConvNeXt(stages, num_classes=CLASS_COUNT)), any_size())

    sizes = {
        "depths": (1, 1, 1, 1),
        "dims": (6, 6, 8, 8),
        "kernel_sizes": (7, 5, 3, 3),
        "in_chans": 1,
    }
    unusual = {"stem_type": "overlap_act", "head_hidden_size": 8, "act_layer": "silu"}
    save_timm(
        "convnext_timm_v2", "convnextv2_atto", large_enough(1), **sizes, **unusual, norm_eps=0.1
    )
    save_timm(
        "convnext_timm",
        "convnext_tiny",
        large_enough(1),
        **sizes,
        patch_size=2,
        head_norm_first=True,
    )

    sizes = {"num_stages": 2, "hidden_sizes": [6, 8], "depths": [1, 2], **LABELS}
    config = transformers.ConvNextConfig(**sizes, patch_size=[4, 3], layer_norm_eps=0.1)
    model = enliven(transformers.ConvNextForImageClassification(config))
    save_pretrained("convnext_transformers", model, any_size("pixel_values"))
    model = enliven(
        transformers.ConvNextV2Model(transformers.ConvNextV2Config(**sizes, hidden_act="relu"))
    )
    save_pretrained("convnext_transformers_v2", model, any_size("pixel_values"))


def regnets() -> None:
    sizes = regnet.BlockParams([1, 2], [8, 12], [4, 4], [1, 1], [2, 2], se_ratio=0.25)
    save_state("regnet", enliven(models.RegNet(sizes, CLASS_COUNT, stem_width=4)), any_size())

    narrow = {"depth": 5, "w0": 8, "wa": 8, "wm": 1.5, "group_size": 4, "stem_width": 4}
    save_timm("regnet_timm_v", "regnetv_064", any_size(), **narrow, bottle_ratio=0.5)
    save_timm("regnet_timm_z", "regnetz_040", any_size(), **narrow, bottle_ratio=0.5)

    config = transformers.RegNetConfig(
        embedding_size=8,
        hidden_sizes=[8, 12],
        depths=[1, 2],
        groups_width=4,
        hidden_act="silu",
        downsample_in_first_stage=False,
        **LABELS,
    )
    model = enliven(transformers.RegNetForImageClassification(config))
    save_pretrained("regnet_transformers", model, any_size("pixel_values"))


def densenets() -> None:
    model = enliven(models.DenseNet(4, (2, 3), 6, bn_size=2, num_classes=CLASS_COUNT))
    published = {
        re.sub(r"(denselayer\d\.(norm|conv))", r"\1.", key): value
        for key, value in model.state_dict().items()
    }
    torch.save(published, record("densenet_old_names", model, any_size()) / "model.pth")

    sizes = {"growth_rate": 4, "block_config": (1, 2), "bn_size": 2}
    save_timm("densenet_timm_blur", "densenetblur121d", any_size(), **sizes)


def vggs() -> None:
    narrow = [width if width == "M" else 6 for width in vgg.cfgs["A"]]
    model = models.VGG(vgg.make_layers(narrow, batch_norm=True), init_weights=False)
    model.features[0] = nn.Conv2d(1, 6, 3, padding=1)
    model.classifier[0] = nn.Linear(6 * 7 * 7, 8)
    model.classifier[3] = nn.Linear(8, 8)
    model.classifier[6] = nn.Linear(8, CLASS_COUNT)
    save_state("vgg", enliven(model), large_enough(1), architecture="vgg11_bn")

    model = timm.models.VGG(narrow, in_chans=1, mlp_ratio=1 / 512)
    model.pre_logits.fc2 = nn.Conv2d(8, 8, 1)
    model.head.fc = nn.Linear(8, CLASS_COUNT)
    # The second image is too short for the hidden layer's kernel, and wider than it.
    requests = tensors((2, 1, 32, 33), (1, 1, 32, 256))
    save_state("vgg_timm", enliven(model), requests, architecture="vgg11")


def refused_convolutional_models() -> None:
    def refuse(name: str, state: dict[str, Tensor]) -> None:
        torch.save(state, REFUSED / f"{name}.pt")

    def make_convnext() -> Any:
        return models.ConvNeXt([convnext.CNBlockConfig(2, None, 2)], num_classes=2)

    model = make_convnext()
    model.classifier.append(nn.Softmax(1))
    refuse("softmax_in_classifier", model.state_dict())
    model = make_convnext()
    model.classifier[2] = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 2))
    refuse("deeper_classifier", model.state_dict())
    own = nn.ModuleDict({"features": make_convnext().features, "classifier": nn.Linear(2, 2)})
    refuse("borrowed_features", own.state_dict())
    model = models.DenseNet(2, (1,), 2, num_classes=2)
    model.features.conv0 = nn.Conv2d(3, 2, 3, 1, 1, bias=False)
    refuse("densenet_small_stem", model.state_dict())
    features = vgg.make_layers([width if width == "M" else 1 for width in vgg.cfgs["A"]])
    refuse("vgg_without_last_pool", nn.ModuleDict({"features": features[:-1]}).state_dict())

    # These have their shapes, and one value between them.
    value = torch.zeros(1)
    shapes = timm.create_model("efficientnet_b0").state_dict()
    kept = [key for key in shapes if shapes[key].dim() == 4 or key == "blocks.0.0.bn1.weight"]
    refuse("efficientnet_b0_sizes", {key: value.expand(shapes[key].shape) for key in kept})


GROUPS = [
    timm_efficientnets,
    torchvision_efficientnets,
    transformers_efficientnets,
    convnexts,
    regnets,
    densenets,
    vggs,
    refused_convolutional_models,
]
