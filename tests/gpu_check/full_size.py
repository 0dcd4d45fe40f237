"""The full-size models: their files, their inputs, PyTorch's answers and the bounds."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import networks
import torch
from networks import Tensors
from torch import nn

TOLERANCES = {"fp32": 1e-4, "tf32": 5e-3, "fp16": 1e-2, "bf16": 5e-2}
NETWORKS = {"resnet50": networks.ResNet50, "bert": networks.BertBase, "vit": networks.VitBase}
TITLES = {"resnet50": "ResNet-50", "bert": "BERT-base", "vit": "ViT-B/16"}
TOKEN_COUNT = 128


@dataclass
class Case:
    label: str
    inputs: Tensors
    expected: Tensors


def draw_inputs(name: str, batch: int, seed: int, *, padded: bool = False) -> Tensors:
    generator = torch.Generator().manual_seed(seed)
    if name != "bert":
        # Each image has its own tint, as pure noise gives all of them nearly one answer.
        side = networks.IMAGE_SIDE
        tints = torch.randn(batch, 3, 1, 1, generator=generator)
        return {"input": tints + torch.randn(batch, 3, side, side, generator=generator)}
    shape = (batch, TOKEN_COUNT)
    inputs = {
        "input_ids": torch.randint(networks.VOCABULARY_SIZE, shape, generator=generator),
        "token_type_ids": torch.randint(2, shape, generator=generator),
    }
    if padded:
        lengths = torch.randint(1, TOKEN_COUNT, (batch, 1), generator=generator)
        if batch > 2:
            lengths[1] = 0  # all masked, between two that are not
        inputs["attention_mask"] = (torch.arange(TOKEN_COUNT) < lengths).long()
    return inputs


def relative_error(actual: Tensors, case: Case) -> float:
    """The relative L2 error of the worst sample in the worst output. Infinite if malformed."""
    worst = 0.0
    for name, expected in case.expected.items():
        found = actual.get(name)
        if found is None or found.shape != expected.shape or not found.isfinite().all():
            return math.inf
        difference = found.float().cpu() - expected
        if (mask := case.inputs.get("attention_mask")) is not None:
            # Values at padding are unspecified, as is all of a sequence that has nothing else.
            if name == "last_hidden_state":
                difference, expected = difference * mask[..., None], expected * mask[..., None]
            has_tokens = mask.bool().any(dim=1)
            difference, expected = difference[has_tokens], expected[has_tokens]
        errors = difference.flatten(1).norm(dim=1) / expected.flatten(1).norm(dim=1)
        worst = max(worst, float(errors.nan_to_num(nan=math.inf).max()))
    return worst


class Model:
    """A network in fp32 on `device`, and the folder from which Brine loads the same weights."""

    largest_batch = math.inf  # to time

    def __init__(self, name: str, scratch: Path, device: str) -> None:
        self.name = name
        self.title = TITLES[name]
        self.device = device
        self.folder = scratch / name
        self.folder.mkdir(exist_ok=True)
        network = networks.build(NETWORKS[name])
        torch.save(network.state_dict(), self.folder / "pytorch_model.bin")
        if name == "bert":
            config = {"model_type": "bert", "num_attention_heads": networks.HEAD_COUNT}
            (self.folder / "config.json").write_text(json.dumps(config))
        self.network: nn.Module = network.to(device)

    def draw(self, batch: int, seed: int, *, padded: bool) -> Tensors:
        return draw_inputs(self.name, batch, seed, padded=padded)

    def case(self, label: str, batch: int, seed: int, *, padded: bool = False) -> Case:
        inputs = self.draw(batch, seed, padded=padded)
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = False
        with torch.inference_mode():
            outputs = self.network(**{name: x.to(self.device) for name, x in inputs.items()})
        return Case(label, inputs, {name: x.cpu() for name, x in outputs.items()})
