"""Times models of the host's transformers whose layers the three plain networks lack.

Their weights are as the library draws them.
"""

import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from full_size import Model, draw_inputs
from networks import VOCABULARY_SIZE, Tensors
from report import Stage, Verdict
from timing import Timing
from torch import Tensor, nn

MOST_BATCH_TOKENS = 16384


@dataclass
class Family:
    title: str
    model_type: str
    token_count: int = 0  # 0 if it takes images
    config: dict[str, Any] = field(default_factory=dict)


QWEN3_LAYERS = {
    "vocab_size": VOCABULARY_SIZE,
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_hidden_layers": 4,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "use_cache": False,
}
FAMILIES = {
    "modernbert": Family("ModernBERT-base, 512 tokens", "modernbert", 512),
    "qwen3": Family("Qwen3 0.6B, 4 layers, 2,048 tokens", "qwen3", 2048, QWEN3_LAYERS),
    "mpnet": Family("MPNet-base, 128 tokens", "mpnet", 128),
    "convnext": Family("ConvNeXt-T", "convnext"),
    "swin": Family("Swin-T", "swin"),
}


class OneOutput(nn.Module):
    def __init__(self, model: nn.Module, name: str) -> None:
        super().__init__()
        self.model = model
        self.name = name

    def forward(self, **inputs: Tensor) -> Tensors:
        return {self.name: self.model(**inputs)[self.name]}


class FamilyModel(Model):
    def __init__(self, name: str, scratch: Path, device: str) -> None:
        from transformers import AutoConfig, AutoModel, AutoModelForImageClassification

        family = FAMILIES[name]
        self.name = name
        self.title = family.title
        self.device = device
        self.folder = scratch / name
        self.token_count = family.token_count
        self.largest_batch = MOST_BATCH_TOKENS / max(family.token_count, 1)
        torch.manual_seed(0)
        config = AutoConfig.for_model(family.model_type, **family.config)
        model_class = AutoModel if family.token_count else AutoModelForImageClassification
        with torch.device(device):
            model = model_class.from_config(config).eval()
        model.save_pretrained(self.folder)
        self.network = OneOutput(model, "last_hidden_state" if family.token_count else "logits")

    def draw(self, batch: int, seed: int, *, padded: bool) -> Tensors:
        if not self.token_count:
            return {"pixel_values": draw_inputs(self.name, batch, seed)["input"]}
        generator = torch.Generator().manual_seed(seed)
        shape = (batch, self.token_count)
        return {"input_ids": torch.randint(100, VOCABULARY_SIZE, shape, generator=generator)}


def check_families(timing: Timing, stage: Stage, names: Sequence[str], device: str) -> None:
    if not importlib.util.find_spec("transformers"):
        stage.add(Verdict.SKIPPED, "families", "transformers is not installed")
        return
    timing.measure(stage, [FamilyModel(name, timing.host.scratch, device) for name in names])
