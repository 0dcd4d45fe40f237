"""ResNets and ViTs, in the spellings of torchvision, timm and transformers."""

from typing import Any

import timm
import torch
import transformers
from fixture import (
    Request,
    randomise,
    record,
    save_pretrained,
    save_state,
    save_whole,
    tensors,
)
from safetensors.torch import save_file
from timm.models._hub import save_config_for_hf
from torch import nn
from torchvision.models import resnet, vision_transformer

CLASSES = ["ant", "bee", "cat", "dog", "émeu"]


def any_size(name: str = "input") -> list[Request]:
    return tensors((1, 3, 35, 33), (2, 3, 17, 20), name=name)


def one_size(height: int = 12, width: int = 12, name: str = "input") -> list[Request]:
    return tensors((1, 3, height, width), (3, 3, height, width), name=name)


def narrow_resnet(block: Any = resnet.BasicBlock, dilate: bool = False, **options: Any) -> Any:
    """torchvision's own class and blocks. Its widths are fixed, so the layers are made again."""
    model = resnet.ResNet(block, [1, 1, 1, 1], **options)
    model.inplanes = 4
    model.conv1 = nn.Conv2d(3, 4, 7, 2, 3, bias=False)
    model.bn1 = nn.BatchNorm2d(4)
    model.layer1 = model._make_layer(block, 4, 2)
    model.layer2 = model._make_layer(block, 4, 1, stride=2)
    model.layer3 = model._make_layer(block, 6, 1, stride=2)
    model.layer4 = model._make_layer(block, 8, 1, stride=2, dilate=dilate)
    model.fc = nn.Linear(8 * block.expansion, len(CLASSES))
    return randomise(model)


def torchvision_resnets() -> None:
    save_state("resnet_basic", narrow_resnet(), any_size())
    save_state("resnet_bottleneck", narrow_resnet(resnet.Bottleneck), any_size())
    resnext = narrow_resnet(resnet.Bottleneck, groups=2, width_per_group=32)
    save_state("resnext", resnext, any_size())
    save_state("resnet_wide", narrow_resnet(resnet.Bottleneck, width_per_group=128), any_size())

    headless = narrow_resnet()
    headless.fc = nn.Identity()
    save_state("resnet_headless", headless, any_size())

    cifar = narrow_resnet()
    cifar.conv1 = nn.Conv2d(3, 4, 3, 1, 1, bias=False)
    cifar.maxpool = nn.Identity()
    save_state("resnet_cifar", cifar, any_size(), stem_stride=1, stem_max_pool=False)

    altered = narrow_resnet(resnet.Bottleneck, dilate=True)
    altered.maxpool = nn.AvgPool2d(2)
    altered.fc = nn.Sequential(nn.Linear(32, 8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 3))
    save_whole("resnet_pickled", randomise(altered), any_size())
    trunk = nn.Sequential(*list(narrow_resnet().children())[:-1])
    save_whole("resnet_pickled_trunk", trunk, any_size())


def greyscale_resnet() -> None:
    model = narrow_resnet()
    model.conv1 = nn.Conv2d(1, 4, 7, 2, 3)
    save_state("resnet_stem_bias", randomise(model), tensors((1, 1, 28, 28), (2, 1, 17, 20)))


def save_timm(name: str, architecture: str, requests: list[Request], **arguments: Any) -> None:
    model = randomise(timm.create_model(architecture, num_classes=len(CLASSES), **arguments))
    save_for_hub(name, model, requests, arguments)


def save_for_hub(name: str, model: Any, requests: list[Request], arguments: dict[str, Any]) -> None:
    folder = record(name, model, requests)
    save_file(model.state_dict(), folder / "model.safetensors")
    model.pretrained_cfg.pop("origin_url", None)  # these weights are not from there
    if arguments.get("dynamic_img_size"):  # the model would take its large published size
        model.pretrained_cfg["input_size"] = (3, *arguments["img_size"])
    save_config_for_hf(model, folder / "config.json", {"label_names": CLASSES}, arguments)


def timm_resnets() -> None:
    narrow: dict[str, Any] = {"layers": (1, 2, 1, 1), "channels": (4, 4, 6, 8)}
    save_timm("resnet_timm", "resnet18", any_size(), **narrow, act_layer="silu", global_pool="max")
    save_timm("resnet_timm_d", "resnet26d", any_size(), **narrow, stem_width=4)
    save_timm("resnet_timm_c", "resnet50c", any_size(), **narrow, stem_width=4, down_kernel_size=3)
    pickled = timm.models.ResNet(
        timm.models.resnet.BasicBlock,
        **narrow,
        num_classes=3,
        stem_type="deep",
        stem_width=4,
        aa_layer=nn.AvgPool2d,
        drop_path_rate=0.1,
    )
    save_whole("resnet_timm_pickled", randomise(pickled), tensors((1, 3, 32, 32), (2, 3, 32, 64)))


def dilated_resnets() -> None:
    narrow: dict[str, Any] = {"layers": (1, 1, 2, 2), "channels": (4, 4, 6, 8), "stem_width": 4}
    save_timm("resnet_timm_dilated", "resnet18d", any_size(), **narrow, output_stride=8)


def transformers_resnets() -> None:
    def save(name: str, model_class: Any, **options: Any) -> None:
        config = transformers.ResNetConfig(
            embedding_size=8,
            hidden_sizes=[8, 16, 16],
            depths=[1, 2, 1],
            id2label=dict(enumerate(CLASSES)),
            **options,
        )
        save_pretrained(name, randomise(model_class(config)), any_size("pixel_values"))

    classifier = transformers.ResNetForImageClassification
    save("resnet_transformers", classifier)
    save("resnet_transformers_v1", classifier, downsample_in_bottleneck=True, hidden_act="gelu")
    save(
        "resnet_transformers_bare",
        transformers.ResNetModel,
        layer_type="basic",
        downsample_in_first_stage=True,
        hidden_act="silu",
    )


def torchvision_vits() -> None:
    def make(**options: Any) -> Any:
        sizes = {"num_layers": 2, "num_heads": 2, "hidden_dim": 16, "mlp_dim": 24}
        return randomise(
            vision_transformer.VisionTransformer(12, 4, **sizes, num_classes=5, **options)
        )

    save_state("vit_torchvision", make(), one_size(), num_attention_heads=2)

    model = make(representation_size=8)
    folder = record("vit_torchvision_old_names", model, one_size(), num_attention_heads=2)
    state = {
        key.replace("mlp.0", "mlp.linear_1").replace("mlp.3", "mlp.linear_2"): value
        for key, value in model.state_dict().items()
    }
    torch.save(state, folder / "model.pth")


def timm_vits() -> None:
    # The head count is left to each architecture's name.
    tiny: dict[str, Any] = {
        "img_size": 12,
        "patch_size": 4,
        "embed_dim": 24,
        "depth": 2,
        "mlp_ratio": 1,
    }
    save_timm("vit_timm", "vit_tiny_patch16_224", one_size(), **tiny)
    save_timm("vit_timm_clip", "vit_base_patch16_clip_quickgelu_224", one_size(), **tiny)
    save_timm("vit_timm_layer_scale", "deit3_small_patch16_224", one_size(), **tiny)
    save_timm("vit_timm_registers", "vit_wee_patch16_reg1_gap_256", one_size(), **tiny)
    oblong = tiny | {"img_size": (8, 12), "num_heads": 2, "qkv_bias": False, "global_pool": "avg"}
    save_timm("vit_timm_average", "vit_small_patch16_224", one_size(8, 12), **oblong)
    save_timm("vit_timm_max", "vit_small_patch16_224", one_size(), **tiny, global_pool="max")

    headless = randomise(timm.create_model("vit_tiny_patch16_224", num_classes=0, **tiny))
    save_state("vit_timm_headless", headless, one_size(), architecture="vit_tiny_patch16_224")


def transformers_vits() -> None:
    def make(model_class: Any, **options: Any) -> Any:
        config = transformers.ViTConfig(
            hidden_size=16,
            num_hidden_layers=2,
            num_attention_heads=4,
            intermediate_size=24,
            patch_size=4,
            id2label=dict(enumerate(CLASSES)),
            **{"image_size": 12, **options},
        )
        return randomise(model_class(config))

    classifier = transformers.ViTForImageClassification
    images = one_size(name="pixel_values")
    save_pretrained("vit_transformers", make(classifier), images)
    save_state("vit_transformers_state_dict", make(classifier), images, num_attention_heads=4)
    bare = make(
        transformers.ViTModel,
        image_size=[8, 16],
        qkv_bias=False,
        hidden_act="relu",
        layer_norm_eps=1e-3,
        pooler_act="sigmoid",
        pooler_output_size=6,
    )
    save_pretrained("vit_transformers_bare", bare, one_size(8, 16, "pixel_values"))


GROUPS = [
    torchvision_resnets,
    greyscale_resnet,
    timm_resnets,
    dilated_resnets,
    transformers_resnets,
    torchvision_vits,
    timm_vits,
    transformers_vits,
]
