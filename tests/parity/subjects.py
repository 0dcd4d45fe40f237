"""The models to compare: each is a PyTorch module, the files made from it, and some requests."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from timm.models._hub import save_config_for_hf
from torch import Tensor, nn

Inputs = dict[str, Tensor]

# At full scale, a random ResNet-152 amplifies rounding until PyTorch's own fp32 result is 3e-4 from
# its fp64 one. timm starts these branches at zero.
RESIDUAL_BRANCH_SCALE = 0.25

TEXT = (
    "Maria Okafor left Lisbon on a wet Tuesday to join the harbour authority in Rotterdam. "
    "The film she saw on the train was slow at first, but its last hour was wonderful. "
)

# The models that take more than 512 tokens get one such text.
LONG_LENGTHS = {"modernbert": 8192, "llama": 2048, "deberta-v2": 700}

LLAMA_3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
YARN_ROPE = {
    "rope_type": "yarn",
    "rope_theta": 1e6,
    "factor": 4.0,
    "original_max_position_embeddings": 32768,
}


@dataclass
class Subject:
    model: nn.Module
    paths: dict[str, Path]  # what Brine is given, by the name of its format
    requests: list[Inputs]


def images(name: str, *, any_size: bool, side: int = 224) -> list[Inputs]:
    shapes = [(1, 3, side, side), (3, 3, side, side)] + [(2, 3, 161, 287)] * any_size
    return [{name: torch.randn(shape)} for shape in shapes]


def sentences(repository: str, *, has_token_types: bool) -> list[Inputs]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    tokenize = partial(
        tokenizer,
        truncation=True,
        padding=True,
        return_token_type_ids=has_token_types,
        return_tensors="pt",
    )
    uneven = [TEXT[:length] for length in (5, 40, 87, 130, len(TEXT))]
    batches = [
        tokenize([TEXT], max_length=9),
        tokenize([TEXT * 20], max_length=128),
        tokenize([TEXT * 20, TEXT], max_length=512),
        tokenize(uneven, uneven[::-1]),
        tokenize(uneven, padding_side="left"),
    ]
    return [dict(batch) for batch in batches]


def download(repository: str, folder: Path) -> dict[str, Path]:
    """The hub's folder as it comes, and a folder with the same weights as a pickle."""
    patterns = ["config.json", "model.safetensors", "pytorch_model.bin"]
    snapshot = Path(snapshot_download(repository, allow_patterns=patterns))
    shutil.copyfile(snapshot / "config.json", folder / "config.json")
    if (snapshot / "pytorch_model.bin").exists():
        (folder / "pytorch_model.bin").symlink_to(snapshot / "pytorch_model.bin")
    else:
        torch.save(load_file(snapshot / "model.safetensors"), folder / "pytorch_model.bin")
    return {"pickle": folder, "hub folder": snapshot}


def pretrained_timm(repository: str, folder: Path) -> Subject:
    model = timm.create_model(f"hf-hub:{repository}", pretrained=True)
    requests = images("input", any_size=not model.pretrained_cfg.get("fixed_input_size"))
    return Subject(model, download(repository, folder), requests)


def pretrained_classifier(repository: str, folder: Path) -> Subject:
    model = transformers.AutoModelForImageClassification.from_pretrained(repository)
    requests = images("pixel_values", any_size=model.config.model_type == "resnet")
    if model.config.model_type == "swin":  # its layers never shift again once they have seen 224
        requests.insert(0, {"pixel_values": torch.randn(2, 3, 301, 263)})
    return Subject(model, download(repository, folder), requests)


def pretrained_text(auto_class: Any, repository: str, folder: Path) -> Subject:
    model, loading = auto_class.from_pretrained(
        repository, output_loading_info=True, dtype=torch.float32
    )
    model.config.use_cache = False
    if any(key.startswith("pooler.") for key in loading["missing_keys"]):
        model.pooler = None  # the library made it up at random
    requests = sentences(repository, has_token_types=model.config.model_type == "bert")
    if model.config.model_type == "deberta-v2":
        requests.pop()  # its classifier refuses padding on the left
    if length := LONG_LENGTHS.get(model.config.model_type):
        tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
        requests.append({"input_ids": torch.tensor([tokenizer.encode(TEXT * 250)[:length]])})
    return Subject(model, download(repository, folder), requests)


def randomise(model: nn.Module, side: int) -> nn.Module:
    """Disturb the initial zeros and ones, and give batch norms statistics that suit the weights."""
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1 or not parameter.any():
                parameter.add_(0.1 * torch.randn_like(parameter))
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 1.0
            if isinstance(module, torchvision.models.resnet.Bottleneck):
                module.bn3.weight.mul_(RESIDUAL_BRANCH_SCALE)
        model.train()(torch.randn(2, 3, side, side))
    return model


def random_torchvision(name: str, folder: Path) -> Subject:
    model = randomise(torchvision.models.get_model(name.removeprefix("torchvision/")), 224)
    torch.save(model.state_dict(), folder / "weights.pth")
    requests = images("input", any_size="vit" not in name)
    return Subject(model, {"bare state dict": folder / "weights.pth"}, requests)


def random_timm(name: str, folder: Path) -> Subject:
    model = timm.create_model(name.removeprefix("timm/"))
    side = model.pretrained_cfg["input_size"][-1]
    torch.save(randomise(model, side).state_dict(), folder / "pytorch_model.bin")
    save_config_for_hf(model, folder / "config.json")
    requests = images("input", any_size="resne" in name, side=side)
    return Subject(model, {"with config.json": folder}, requests)


def random_rotary(name: str, folder: Path, **options: Any) -> Subject:
    """Two layers with published heads and rotations, whose rounding shows only in a long text."""
    model_class = getattr(transformers, name.removeprefix("transformers/"))
    sizes = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "use_cache": False}
    config = model_class.config_class(
        vocab_size=1000,
        initializer_range=0.1,
        max_position_embeddings=131072,
        **sizes | heads | options,
    )
    model = model_class(config)
    model.save_pretrained(folder)
    return Subject(model, {"saved": folder}, [{"input_ids": torch.randint(1000, (1, 8192))}])


Loader = Callable[[str, Path], Subject]

PRETRAINED: dict[str, Loader] = {
    "timm/resnet50.a1_in1k": pretrained_timm,
    "timm/efficientnet_b0.ra_in1k": pretrained_timm,
    "timm/tf_efficientnet_b0.ns_jft_in1k": pretrained_timm,
    "timm/mobilenetv3_small_100.lamb_in1k": pretrained_timm,
    "microsoft/resnet-50": pretrained_classifier,
    "google/vit-base-patch16-224": pretrained_classifier,
    "timm/swin_tiny_patch4_window7_224.ms_in1k": pretrained_timm,
    "microsoft/swin-tiny-patch4-window7-224": pretrained_classifier,
    "sentence-transformers/all-MiniLM-L6-v2": partial(pretrained_text, transformers.AutoModel),
    "dslim/bert-base-NER": partial(pretrained_text, transformers.AutoModelForTokenClassification),
    "answerdotai/ModernBERT-base": partial(pretrained_text, transformers.AutoModel),
    "HuggingFaceTB/SmolLM2-135M-Instruct": partial(pretrained_text, transformers.AutoModel),
    "cross-encoder/nli-deberta-v3-small": partial(
        pretrained_text, transformers.AutoModelForSequenceClassification
    ),
    "FacebookAI/roberta-base": partial(pretrained_text, transformers.AutoModel),
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": partial(
        pretrained_text, transformers.AutoModelForSequenceClassification
    ),
}

RANDOM: dict[str, Loader] = {
    "torchvision/resnet18": random_torchvision,
    "torchvision/resnet152": random_torchvision,
    "torchvision/resnext50_32x4d": random_torchvision,
    "torchvision/wide_resnet50_2": random_torchvision,
    "torchvision/vit_b_32": random_torchvision,
    "timm/resnet50d": random_timm,
    "timm/vit_small_patch16_224": random_timm,
    "timm/vit_base_patch32_clip_quickgelu_224": random_timm,
    "timm/deit3_small_patch16_224": random_timm,
    "transformers/Qwen3Model": partial(random_rotary, rope_theta=1e6),
    "transformers/Qwen2Model": partial(random_rotary, rope_parameters=YARN_ROPE),
    "transformers/LlamaModel": partial(random_rotary, head_dim=64, rope_parameters=LLAMA_3_ROPE),
    "transformers/MistralModel": random_rotary,
    "transformers/Gemma3TextModel": partial(
        random_rotary,
        use_bidirectional_attention=True,
        sliding_window=512,
        sliding_window_pattern=2,
    ),
    "transformers/NomicBertModel": partial(random_rotary, num_attention_heads=4),
}
