"""Models with a LoRA adapter beside their weights, and state dicts that _metadata gives away."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import peft
import timm
import torch
import transformers
from checkpoints import IMAGES, small_resnet
from fixture import REFUSED, Request, randomise, record, tensors
from text import make, sentences
from torch import nn
from torchvision import transforms
from vision import one_size


def save_tuned(
    name: str, base: Any, tuned_class: Any, requests: list[Request], **lora: Any
) -> None:
    """The answers are those of the folder as peft loads it again."""
    with TemporaryDirectory() as scratch:
        base.save_pretrained(scratch)
        tuned = peft.get_peft_model(
            tuned_class.from_pretrained(scratch), peft.LoraConfig(r=2, lora_alpha=5, **lora)
        )
        for parameter in tuned.parameters():
            if parameter.requires_grad:
                parameter.data.normal_(0, 0.3)
        tuned.peft_config["default"].base_model_name_or_path = "base"
        tuned.base_model.model.name_or_path = "base"
        tuned.save_pretrained(f"{scratch}/adapter", save_embedding_layers=False)
        loaded = peft.PeftModel.from_pretrained(
            tuned_class.from_pretrained(scratch), f"{scratch}/adapter"
        )
        folder = record(name, loaded, requests)
        base.save_pretrained(folder)
        for file in Path(scratch, "adapter").glob("adapter_*"):
            (folder / file.name).write_bytes(file.read_bytes())


def adapters() -> None:
    encoder = make("BertModel")
    save_tuned(
        "adapter_bert",
        encoder,
        transformers.BertForTokenClassification,
        sentences(encoder.config),
        task_type="TOKEN_CLS",
        target_modules=["query", "intermediate.dense"],
        rank_pattern={"query": 3},
        use_rslora=True,
        bias="lora_only",
    )
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "intermediate_size": 12}
    config = transformers.ViTConfig(**sizes, num_attention_heads=2, patch_size=4, image_size=12)
    classifier = transformers.ViTForImageClassification
    save_tuned(
        "adapter_vit",
        randomise(classifier(config)),
        classifier,
        one_size(name="pixel_values"),
        target_modules=["projection", "v_proj", "o_proj", "fc2"],
        modules_to_save=["classifier"],
    )


class Normalising(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.normalize = transforms.Normalize(0.5, 0.5)
        self.net = small_resnet()


def look_alikes() -> None:
    def narrow(name: str) -> Any:
        model = timm.create_model(name, layers=(1, 1, 1, 1), channels=(2, 2, 2, 2), num_classes=2)
        model.conv1 = nn.Conv2d(3, 2, 7, 2, 3, bias=False)
        model.bn1 = nn.BatchNorm2d(2)
        model.layer1 = nn.Sequential(timm.models.resnet.BasicBlock(2, 2))
        return randomise(model)

    plain = narrow("resnet18")
    torch.save(plain.state_dict(), record("resnet_timm_bare", plain, tensors(*IMAGES)) / "model.pt")
    strided_only = narrow("resnet18")
    strided_only.layer1[0].aa = None
    for name, model in {
        "blurred": narrow("resnetblur18"),
        "anti_aliased": strided_only,
        "normalising": Normalising(),
        "softmax_after": nn.Sequential(small_resnet(), nn.Softmax(1)),
    }.items():
        torch.save(model.state_dict(), REFUSED / f"{name}.pt")
    state = torch.load(REFUSED / "normalising.pt")
    torch.save({"state_dict": state}, REFUSED / "normalising_checkpoint.pt")


def pruned_heads() -> None:
    """Half of the heads are left in one layer, so the count still divides its width."""
    state = make("BertForSequenceClassification").state_dict()
    for key, value in state.items():
        if "layer.0.attention.self" in key:
            state[key] = value[:8].clone()
        elif key.endswith("layer.0.attention.output.dense.weight"):
            state[key] = value[:, :8].clone()
    torch.save(state, REFUSED / "pruned_heads.pt")


GROUPS = [adapters, look_alikes, pruned_heads]
