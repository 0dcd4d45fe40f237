"""CLIP and SigLIP, whole and by tower, and DINOv2."""

import json
from typing import Any

import torch
import transformers
from fixture import (
    Request,
    randomise,
    record,
    save_pretrained,
    save_state,
    tensors,
    write_json,
)
from text import MASK, VOCABULARY_SIZE
from torch import Tensor, nn
from vision import CLASSES, one_size, save_timm

EOS_ID = 7
TEXT = {
    "vocab_size": VOCABULARY_SIZE,
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 20,
    "max_position_embeddings": 12,
    "bos_token_id": 0,
    "eos_token_id": EOS_ID,
}
# The last row and column of pixels are in no patch.
VISION = {
    "hidden_size": 12,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "intermediate_size": 16,
    "image_size": 13,
    "patch_size": 4,
}
# What brine.json must say of it, without a config.json.
UNTOLD: dict[str, Any] = {"num_attention_heads": 3, "input_shape": [-1, 3, 13, 13]}


def texts() -> list[Request]:
    """The token that is pooled comes early, late, twice, under the mask and not at all."""
    ids = torch.randint(EOS_ID + 1, VOCABULARY_SIZE - 1, (len(MASK), len(MASK[0])))
    for row, column in ((0, 2), (0, 5), (1, 3), (3, 1)):
        ids[row, column] = EOS_ID
    for row, column in ((0, 1), (0, 4), (1, 5), (2, 4), (3, 4)):
        ids[row, column] = VOCABULARY_SIZE - 1
    ids[2, 5] = EOS_ID
    return [
        {"input_ids": torch.randint(EOS_ID, VOCABULARY_SIZE, (2, 12))},
        {"input_ids": ids, "attention_mask": torch.tensor(MASK)},
    ]


def images() -> list[Request]:
    return one_size(13, 13, "pixel_values")


def make(class_name: str, **options: Any) -> Any:
    model_class = getattr(transformers, class_name)
    model = randomise(model_class(model_class.config_class(**options)))
    for name, weight in model.named_parameters():
        if name.endswith(("layer_norm1.weight", "probe")):  # so that attention is far from even
            weight.data *= 2
    return model


class EitherTower(nn.Module):
    """The library wants both inputs, but neither embedding depends on the other's."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, **request: Tensor) -> dict[str, Tensor]:
        outputs = self.model(**(texts()[0] | images()[0] | request))
        if "pixel_values" not in request:
            return {"text_embeds": outputs.text_embeds}
        return dict(outputs) if "input_ids" in request else {"image_embeds": outputs.image_embeds}


def make_both(class_name: str, text: dict[str, Any], vision: dict[str, Any], **options: Any) -> Any:
    model = make(class_name, text_config=TEXT | text, vision_config=VISION | vision, **options)
    # The embeddings share a direction, as trained ones do. Otherwise the logits would cancel.
    state = model.state_dict()
    if class_name == "CLIPModel":
        for norm, projection in (
            ("text_model.final_layer_norm", "text_projection"),
            ("vision_model.post_layernorm", "visual_projection"),
        ):
            state[f"{norm}.bias"] += 1
            state[f"{projection}.weight"] += 0.1
    else:
        state["text_model.head.bias"] += 2
        state["vision_model.head.mlp.fc2.bias"] += 2
    state["logit_scale"].fill_(2.3)
    return model


def record_both(name: str, model: Any) -> Any:
    requests = [texts()[0], images()[0], texts()[1] | images()[1]]
    return record(name, EitherTower(model), requests)


def clips() -> None:
    text = {"eos_token_id": 2, "layer_norm_eps": 1e-4}
    model = make_both("CLIPModel", text, {"hidden_act": "gelu"}, projection_dim=20)
    folder = record_both("clip", model)
    model.save_pretrained(folder)
    # Old files give each tower two sections, of which the library follows only one.
    config = json.loads((folder / "config.json").read_text())
    config["text_config_dict"] = TEXT | text
    config["text_config"] |= {"hidden_act": "relu", "num_attention_heads": 4}
    write_json(folder / "config.json", config)
    assert transformers.AutoConfig.from_pretrained(folder).text_config.hidden_act == "quick_gelu"

    model = make_both(
        "CLIPModel", {"num_hidden_layers": 1}, {"num_hidden_layers": 1}, projection_dim=8
    )
    torch.save(model, record_both("clip_pickled", model) / "model.pt")

    projected = make("CLIPTextModelWithProjection", **TEXT, projection_dim=6)
    save_pretrained("clip_text_projected", projected, texts())
    save_pretrained("clip_vision", make("CLIPVisionModel", **VISION), images())
    projected = make("CLIPVisionModelWithProjection", **VISION, projection_dim=6)
    save_state("clip_vision_state_dict", projected, images(), **UNTOLD, hidden_act="quick_gelu")
    labels = dict(enumerate(CLASSES))
    classifier = make("CLIPForImageClassification", vision_config=VISION, id2label=labels)
    save_pretrained("clip_classifier", classifier, images())


def siglips() -> None:
    model = make_both("SiglipModel", {"projection_size": 12}, {"layer_norm_eps": 1e-4})
    model.save_pretrained(record_both("siglip", model))
    save_pretrained("siglip_text", make("SiglipTextModel", **TEXT, hidden_act="silu"), texts())
    save_state("siglip_vision", make("SiglipVisionModel", **VISION), images(), **UNTOLD)
    headless = make("SiglipVisionModel", **VISION, vision_use_head=False)
    save_pretrained("siglip_vision_headless", headless, images())
    labels = dict(enumerate(CLASSES))
    classifier = make("SiglipForImageClassification", vision_config=VISION, id2label=labels)
    save_pretrained("siglip_classifier", classifier, images())


def dinos() -> None:
    sizes = {"hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 3, "mlp_ratio": 2}
    sizes |= {"image_size": 20, "patch_size": 4}
    # The trained size, a smaller one with odd pixels, and one that grows and shrinks.
    shapes = (1, 3, 20, 20), (2, 3, 9, 14), (1, 3, 28, 4)
    # The library takes these 16 positions for a square all the same.
    oblong = sizes | {"image_size": [8, 32]}
    model = make("Dinov2Model", **oblong, qkv_bias=False, hidden_act="relu")
    save_pretrained("dinov2", model, tensors(*shapes, name="pixel_values"))
    model = make(
        "Dinov2WithRegistersForImageClassification",
        **sizes,
        num_register_tokens=2,
        use_swiglu_ffn=True,
        id2label=dict(enumerate(CLASSES)),
    )
    save_pretrained("dinov2_registers", model, tensors(*shapes, name="pixel_values"))

    tiny: dict[str, Any] = {"patch_size": 4, "embed_dim": 48, "depth": 1, "mlp_ratio": 0.5}
    any_size = tensors((1, 3, 12, 20), (2, 3, 16, 8))
    giant = tiny | {"img_size": (12, 20), "dynamic_img_size": True}
    save_timm("vit_timm_giant", "vit_giant_patch14_reg4_dinov2", any_size, **giant)
    tiny |= {"embed_dim": 24, "img_size": 12}
    save_timm("vit_timm_siglip", "vit_base_patch32_siglip_256", one_size(), **tiny)


GROUPS = [clips, siglips, dinos]
