"""Swin and Swin V2, in the spellings of torchvision, timm and transformers.

The sizes leave grids that must be padded, and grids of just one window, where the libraries differ.
"""

import re
from typing import Any

import timm
import torch
import transformers
from fixture import Request, randomise, record, save_pretrained, save_state, tensors
from torch import nn
from torchvision.models import swin_transformer
from vision import CLASSES, save_for_hub

SIZES: dict[str, Any] = {"embed_dim": 8, "depths": [2, 2], "num_heads": [1, 2], "mlp_ratio": 1.0}


def images(*sizes: tuple[int, int], name: str = "input") -> list[Request]:
    shapes = [(1 + case % 2, 3, *size) for case, size in enumerate(sizes)]
    return tensors(*shapes, name=name)


def randomise_swin(model: nn.Module) -> nn.Module:
    """Keep V2's MLPs of 512 units small on disk, and let positions matter."""
    for module in model.modules():
        for name in ("cpb_mlp", "continuous_position_bias_mlp"):
            if mlp := getattr(module, name, None):
                mlp[0], mlp[2] = nn.Linear(2, 6), nn.Linear(6, mlp[2].out_features, bias=False)
    randomise(model)
    for name, tensor in model.state_dict().items():
        if name.endswith("bias_table"):
            tensor.normal_()
        elif name.endswith("logit_scale"):
            tensor.add_(1)
        elif re.search(r"(embed|embeddings)\.norm\.", name):
            tensor.mul_(100)
    return model


def torchvision_swins() -> None:
    def make(**options: Any) -> nn.Module:
        model = swin_transformer.SwinTransformer([2, 2], **SIZES, num_classes=5, **options)
        return randomise_swin(model)

    save_state("swin_torchvision", make(window_size=[3, 4]), images((23, 19), (11, 20), (4, 5)))
    second = make(
        window_size=[4, 4],
        block=swin_transformer.SwinTransformerBlockV2,
        downsample_layer=swin_transformer.PatchMergingV2,
    )
    save_state("swin_torchvision_v2", second, images((22, 18), (16, 8)))


def save_timm(name: str, architecture: str, requests: list[Request], **arguments: Any) -> None:
    model = timm.create_model(architecture, num_classes=len(CLASSES), **arguments)
    save_for_hub(name, randomise_swin(model), requests, arguments)


def timm_swins() -> None:
    tiny = SIZES | {"patch_size": 2}
    oblong = {"img_size": (12, 20), "window_size": 4, "head_dim": 6, "qkv_bias": False}
    name = "swin_tiny_patch4_window7_224"
    save_timm("swin_timm", name, images((12, 20), (12, 20)), **tiny, **oblong)
    free = {"img_size": 16, "window_size": (3, 4), "strict_img_size": False, "global_pool": ""}
    requests = images((22, 14), (4, 18))
    save_timm("swin_timm_any_size", name, requests, **tiny, **free, always_partition=True)
    save_timm(
        "swin_timm_v2",
        "swinv2_base_window12to16_192to256",
        images((16, 16), (16, 16)),
        **tiny,
        img_size=16,
        window_size=4,
        act_layer="silu",
    )

    # Microsoft's checkpoints merge patches at the end of a stage, and save the buffers.
    model = timm.create_model(name, num_classes=5, img_size=12, window_size=3, **tiny)
    folder = record("swin_microsoft", randomise_swin(model), images((12, 12), (12, 12)))
    state = {
        key.replace("layers.1.downsample", "layers.0.downsample").replace("head.fc", "head"): value
        for key, value in (model.state_dict() | dict(model.named_buffers())).items()
    }
    torch.save({"model": state, "epoch": 3}, folder / "checkpoint.pth")


def transformers_swins() -> None:
    def make(model_class: Any, **options: Any) -> nn.Module:
        labels = dict(enumerate(CLASSES))
        config = model_class.config_class(**SIZES, patch_size=2, id2label=labels, **options)
        return randomise_swin(model_class(config))

    # A layer that has seen a grid of one window never shifts again, so that size comes last.
    requests = images((23, 17), (12, 21), name="pixel_values")
    classifier = transformers.SwinForImageClassification
    unusual = {"hidden_act": "relu", "layer_norm_eps": 0.1}
    save_pretrained("swin_transformers", make(classifier, window_size=3, **unusual), requests)
    save_state("swin_transformers_state_dict", make(classifier, window_size=3), requests)
    bare = make(
        transformers.SwinModel,
        window_size=2,
        image_size=[12, 16],
        qkv_bias=False,
        use_absolute_embeddings=True,
    )
    save_pretrained("swin_transformers_bare", bare, images((12, 16), (12, 16), name="pixel_values"))
    second = make(
        transformers.Swinv2ForImageClassification,
        image_size=12,
        window_size=4,
        pretrained_window_sizes=[3, 0],
    )
    save_pretrained("swin_transformers_v2", second, images((23, 17), (6, 9), name="pixel_values"))


GROUPS = [torchvision_swins, timm_swins, transformers_swins]
