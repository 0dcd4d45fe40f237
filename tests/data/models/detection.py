"""DETR and RT-DETR."""

import json
from collections.abc import Iterable
from functools import partial
from typing import Any
from unittest import mock

import timm
import torch
import transformers
from fixture import (
    EMBEDDING_SCALE,
    SERVED,
    Request,
    randomise,
    save_pretrained,
    save_state,
    write_json,
)
from torch import nn
from vision import CLASSES

RT_DETR_OUTPUTS = ["logits", "pred_boxes", "last_hidden_state"]

# Far enough apart that 16-bit floats choose the same queries, in the same order.
LEAST_SCORE_GAP = 0.15

# A random map changes from pixel to pixel, so what is sampled from it magnifies any rounding.
SAMPLED_SCALE = 0.3


def make(model_class: Any, outputs: Iterable[str] = (), **options: Any) -> Any:
    """Build a model that gives only `outputs`, if any are named."""
    config = model_class.config_class(
        **{
            "d_model": 16,
            "encoder_layers": 1,
            "decoder_layers": 2,
            "encoder_ffn_dim": 8,
            "decoder_ffn_dim": 12,
            "encoder_attention_heads": 2,
            "decoder_attention_heads": 4,
            "num_queries": 3,
            "id2label": dict(enumerate(CLASSES)),
        }
        | options
    )
    narrow = partial(timm.create_model, layers=(1, 1, 1, 2), channels=(4, 4, 6, 6))
    with mock.patch("timm.create_model", narrow):
        model = model_class(config)
    randomise(model)
    for name, parameter in model.named_parameters():
        if "embeddings" in name:
            parameter.data.normal_(0, 0.5)
        elif "_embed" in name:
            parameter.data.div_(EMBEDDING_SCALE)
        elif "output_proj" in name:
            parameter.data.mul_(SAMPLED_SCALE)
        elif "input_projection" in name or ("bottlenecks" in name and "conv.weight" in name):
            parameter.data.div_(3)  # or else the values grow, and attention becomes a choice
    if outputs:
        model.register_forward_hook(lambda _, __, result: {name: result[name] for name in outputs})
    return model


def resnet(config_class: Any, **options: Any) -> Any:
    sizes = {"embedding_size": 4, "hidden_sizes": [8, 8, 12], "depths": [1] * 3}
    return config_class(**sizes | options)


def detr_requests() -> list[Request]:
    mask = torch.ones(2, 36, 21, dtype=torch.int64)
    mask[0, 20:] = mask[1, :, 9:] = 0
    return [
        {"pixel_values": torch.randn(1, 3, 33, 52)},
        {"pixel_values": torch.randn(2, 3, 36, 21), "pixel_mask": mask},
    ]


def detrs() -> None:
    detector = make(
        transformers.DetrForObjectDetection,
        backbone_config=resnet(transformers.ResNetConfig, downsample_in_bottleneck=True),
        position_embedding_type="learned",
        activation_function="gelu",
        auxiliary_loss=True,
    )
    save_pretrained("detr", detector, detr_requests())
    old = {"feature_extractor_type": "DetrFeatureExtractor", "size": 40, "max_size": 60}
    write_json(SERVED / "detr" / "preprocessor_config.json", old)

    bare = make(transformers.DetrModel, backbone="resnet18", dilation=True)
    folder = save_state("detr_timm_state_dict", bare, detr_requests())
    # The published models name their backbone as version 4 did.
    config = json.loads(bare.config.to_json_string())
    write_json(folder / "config.json", config | {"backbone": "resnet18", "backbone_config": None})

    segmenter = make(
        transformers.DetrForSegmentation,
        backbone_config=resnet(transformers.ResNetConfig, out_indices=[1, 2, 3]),
        d_model=32,
        encoder_attention_heads=8,
        decoder_layers=1,
    )
    save_pretrained("detr_segmentation", segmenter, detr_requests())
    processor = transformers.DetrImageProcessor(size={"max_height": 48, "max_width": 40})
    processor.save_pretrained(SERVED / "detr_segmentation")


def rt_detr_requests(model: Any, *shapes: tuple[int, int, int]) -> list[Request]:
    scores = []
    head = getattr(model, "model", model).enc_score_head
    hook = head.register_forward_hook(lambda _, __, logits: scores.append(logits.amax(-1)))

    def draw(height: int, width: int) -> torch.Tensor:
        for _ in range(2000):
            image = 5 * torch.randn(1, 3, height, width)  # which outweighs the biases
            with torch.no_grad():
                model(pixel_values=image)
            best = scores.pop().topk(model.config.num_queries + 1).values
            if -best.diff().max() > LEAST_SCORE_GAP:
                return image
        raise AssertionError("the best scores are always close")

    requests = [
        {"pixel_values": torch.cat([draw(*size) for _ in range(count)])} for count, *size in shapes
    ]
    hook.remove()
    return requests


def rt_detrs() -> None:
    def make_rt_detr(
        model_class: Any, outputs: list[str], backbone: Any, **options: Any
    ) -> nn.Module:
        count = len(backbone.out_indices)
        return make(
            model_class,
            outputs,
            backbone_config=backbone,
            encoder_hidden_dim=8,
            encoder_in_channels=[8] * count,
            decoder_in_channels=[8] * count,
            **{"hidden_expansion": 0.5, "num_queries": 2} | options,
        )

    own_resnet = partial(resnet, transformers.RTDetrResNetConfig)
    model = make_rt_detr(
        transformers.RTDetrForObjectDetection, RT_DETR_OUTPUTS, own_resnet(out_indices=[1, 2, 3])
    )
    save_pretrained("rt_detr", model, rt_detr_requests(model, (1, 48, 32), (2, 32, 32)))
    transformers.RTDetrImageProcessor(size=[32, 48]).save_pretrained(SERVED / "rt_detr")

    model = make_rt_detr(
        transformers.RTDetrV2ForObjectDetection,
        RT_DETR_OUTPUTS,
        own_resnet(out_indices=[2, 3], layer_type="basic", hidden_sizes=[4, 6, 8]),
        encode_proj_layers=[1, 0],
        normalize_before=True,
        decoder_offset_scale=2.0,
        decoder_n_points=3,
        hidden_expansion=1.0,
        batch_norm_eps=0.1,
        layer_norm_eps=0.01,
        positional_encoding_temperature=20,
    )
    save_pretrained("rt_detr_v2", model, rt_detr_requests(model, (1, 48, 32), (2, 32, 32)))


GROUPS = [detrs, rt_detrs]
