"""Models that Brine refuses, saved as their users save them, in the current folder."""

import gzip
import importlib
import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import peft
import safetensors.torch
import sentence_transformers
import timm
import torch
import torchvision
import transformers
from huggingface_hub import snapshot_download
from sentence_transformers.sentence_transformer import modules
from torch import Tensor, nn

ENCODER = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
}
TEXT = {**ENCODER, "vocab_size": 400}
T5 = {"vocab_size": 400, "d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4}
SPEECH = {"conv_dim": (16, 16), "conv_kernel": (10, 3), "conv_stride": (40, 8), **ENCODER}
WHISPER = {"d_model": 24, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 32}
BART = {**WHISPER, "d_model": 32, "decoder_ffn_dim": 32, "vocab_size": 400}
TOKENIZER = Path(__file__).parents[2] / "data/tokenizers/bert/tokenizer.json"

OWN_CLASSES = """
import torch
from torch import nn

class Digits(nn.Module):
    def __init__(self, count=10):
        super().__init__()
        self.conv = nn.Conv2d(1, 4, 3)
        self.fc = nn.Linear(4 * 13 * 13, count)
    def forward(self, x):
        return self.fc(torch.max_pool2d(self.conv(x).tanh(), 2).flatten(1))

class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.drop = nn.Linear(4, 3), nn.Dropout()
    def forward(self, x):
        return self.drop(self.fc(x))
"""

REMOTE_CODE = """
import torch, transformers

class DoubledConfig(transformers.BertConfig):
    model_type = "doubled"

class DoubledModel(transformers.BertModel):
    config_class = DoubledConfig
    def forward(self, input_ids, attention_mask=None, token_type_ids=None):
        output = super().forward(input_ids, attention_mask, token_type_ids)
        return {"last_hidden_state": 2 * output.last_hidden_state}
"""


@dataclass
class Case:
    path: str
    inputs: Any  # a tensor, tensors by name, or a text to embed
    expected: Tensor  # the first output
    answers: list[str] = field(default_factory=list)  # to the advice's questions


def tokens(has_types: bool = False) -> dict[str, Tensor]:
    ids = torch.randint(5, 400, (3, 21))
    types = {"token_type_ids": ids % 2} if has_types else {}
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids), **types}


def ended_tokens() -> dict[str, Tensor]:
    """Each row is a pair, so it has two end tokens. The last row is padded."""
    inputs = tokens()
    inputs["input_ids"][:, 7] = inputs["input_ids"][:2, -1] = inputs["input_ids"][2, 15] = 2
    inputs["input_ids"][2, 16:] = 1
    inputs["attention_mask"][2, 16:] = 0
    return inputs


def build(name: str, **options: Any) -> Any:
    model_class = getattr(transformers, name)
    return model_class(model_class.config_class(**options)).eval()


def saved_folder(
    name: str, options: dict[str, Any], inputs: Callable[[], Any], processor: Any = None
) -> Case:
    model = build(name, **options)
    model.save_pretrained("mine")
    if processor:
        processor.save_pretrained("mine")
    request = inputs()
    return Case("mine", request, model(**request)[0])


def pixels(*shape: int) -> Callable[[], dict[str, Tensor]]:
    return lambda: {"pixel_values": torch.randn(*shape)}


def awkward_path() -> Case:
    case = saved_folder("AlbertModel", TEXT, partial(tokens, True))
    case.path = 'Zoë\'s "best" $(model)'
    Path("mine").rename(case.path)
    return case


def checkpoint_beside_config() -> Case:
    model = build("AlbertForSequenceClassification", **TEXT)
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained("mine")
    torch.save({"epoch": 3, "model": nn.DataParallel(model).state_dict()}, "mine/best.pt")
    request = tokens(True)
    return Case("mine", request, model(**request).logits)


def sentence_model() -> Case:
    build("T5EncoderModel", **T5).save_pretrained("encoder")
    tokenizer = transformers.TokenizersBackend(tokenizer_file=str(TOKENIZER), pad_token="[PAD]")
    tokenizer.save_pretrained("encoder")
    steps = [modules.Transformer("encoder"), modules.Pooling(32), modules.Dense(32, 8)]
    model = sentence_transformers.SentenceTransformer(modules=steps, device="cpu")
    model.save("mine", create_model_card=False)
    text = "The keeper will light the lamp."
    return Case("mine", text, model.encode(text, convert_to_tensor=True))


def from_the_hub() -> Case:
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(
        snapshot_download(name, allow_patterns=["*.json", "*.safetensors"])
    )
    request = tokens()
    return Case(f"hf://{name}", request, model(**request).logits)


def import_written(name: str, source: str) -> Any:
    Path(f"{name}.py").write_text(source)
    sys.path.append(str(Path.cwd()))
    sys.modules.pop(name, None)
    importlib.invalidate_caches()
    return importlib.import_module(name)


def remote_code() -> Case:
    code = import_written("doubled", REMOTE_CODE)
    code.DoubledConfig.register_for_auto_class()
    code.DoubledModel.register_for_auto_class("AutoModel")
    model = code.DoubledModel(code.DoubledConfig(**TEXT)).eval()
    model.save_pretrained("mine")
    request = tokens(True)
    return Case("mine", request, model(**request)["last_hidden_state"])


def adapter(name: str, is_beside_base: bool, is_lora: bool = True) -> Case:
    """The base was saved with no classifier, which the adapter brings."""
    build(f"{name}Model", **TEXT).save_pretrained("base")
    transformers.TokenizersBackend(tokenizer_file=str(TOKENIZER)).save_pretrained("base")
    base = transformers.AutoModelForSequenceClassification.from_pretrained("base", num_labels=3)
    options = {"task_type": "SEQ_CLS", "target_modules": ["query"]}
    config = (
        peft.LoraConfig(init_lora_weights=False, **options)
        if is_lora
        else peft.IA3Config(init_ia3_weights=False, feedforward_modules=[], **options)
    )
    model = peft.get_peft_model(base, config).eval()
    model.save_pretrained("base" if is_beside_base else "mine")
    request = tokens(True)
    return Case("base" if is_beside_base else "mine", request, model(**request).logits)


def adapter_of_moved_base() -> Case:
    case = adapter("Bert", False)
    path = Path(case.path, "adapter_config.json")
    config = json.loads(path.read_text()) | {"base_model_name_or_path": "/gone/first"}
    path.write_text(json.dumps(config))
    case.answers = ["../base"]
    return case


def settle(model: nn.Module, request: Tensor) -> nn.Module:
    """Gives the batch norms statistics that suit the weights."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    model.train()(request)
    return model.eval()


def state_dict(make: Callable[[], nn.Module], shape: tuple[int, ...], *answers: str) -> Case:
    request = torch.randn(*shape)
    model = settle(make(), request)
    torch.save(model.state_dict(), "mine.pth")
    return Case("mine.pth", request, model(request), list(answers))


def training_checkpoint() -> Case:
    request = torch.randn(3, 3, 224, 224)
    model = settle(torchvision.models.mnasnet0_5(num_classes=7), request)
    optimizer = torch.optim.Adam(model.parameters())
    state = nn.DataParallel(model).state_dict()
    torch.save({"optimizer": optimizer.state_dict(), "state_dict": state}, "last.ckpt")
    return Case("last.ckpt", request, model(request))


def timm_folder() -> Case:
    request = torch.randn(3, 3, 256, 256)
    model = settle(timm.create_model("mobilevit_xxs", num_classes=5), request)
    timm.models._hub.save_for_hf(model, "mine", safe_serialization=True)
    return Case("mine", request, model(request))


def own_state_dict() -> Case:
    make = partial(import_written("nets", OWN_CLASSES).Digits, 5)
    return state_dict(make, (3, 1, 28, 28), "nets.Digits(5)")


def pickled_class(is_of_main: bool) -> Case:
    model = import_written("nets", OWN_CLASSES).Digits().eval()
    if is_of_main:
        type(model).__module__ = "__main__"
        vars(sys.modules["__main__"])["Digits"] = type(model)
    torch.save(model, "mine.pt")
    request = torch.randn(3, 1, 28, 28)
    return Case("mine.pt", request, model(request), ["nets.py"])


def pickled_hook() -> Case:
    model = nn.Sequential(nn.utils.weight_norm(nn.Linear(6, 8)), nn.Tanh(), nn.Linear(8, 2))
    torch.save(model, "mine.pt")
    request = torch.randn(3, 6)
    return Case("mine.pt", request, model(request))


def mlp() -> nn.Module:
    return nn.Sequential(
        nn.Linear(6, 8), nn.BatchNorm1d(8), nn.GELU(), nn.Linear(8, 3), nn.Softmax(-1)
    )


def bare_weights(name: str, options: dict[str, Any], *answers: str) -> Case:
    model = build(name, **options)
    model.config.save_pretrained("base")
    safetensors.torch.save_model(model, "mine.safetensors")
    request = tokens()
    return Case("mine.safetensors", request, model(**request)[0], list(answers))


def small_stem() -> nn.Module:
    model = torchvision.models.resnet18(num_classes=10)
    model.conv1, model.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    return model


def several_models() -> Case:
    student, teacher = mlp().eval(), mlp().eval()
    torch.save({"student": student, "teacher": teacher}, "mine.pt")
    Path("mine.brine.json").write_text(json.dumps({"batching": {"max_batch_size": 8}}))
    request = torch.randn(3, 6)
    return Case("mine.pt", request, teacher(request), ["teacher"])


def whole_mlp(spoil: Callable[[nn.Module], str], *answers: str) -> Case:
    model = mlp().eval()
    Path("mine").mkdir()
    torch.save(model, "mine/model.pt")
    request = torch.randn(3, 6)
    return Case(spoil(model), request, model(request), list(answers))


def add_rival(_: nn.Module) -> str:
    torch.save(mlp(), "mine/best.pt")
    return "mine"


def add_scaler(_: nn.Module) -> str:
    Path("mine/scaler.json").write_text("{}")
    return "mine"


def compress(_: nn.Module) -> str:
    Path("mine.pt.gz").write_bytes(gzip.compress(Path("mine/model.pt").read_bytes()))
    return "mine.pt.gz"


def exported_in_training() -> Case:
    model = import_written("nets", OWN_CLASSES).Noisy()
    torch.export.save(torch.export.export(model, (torch.randn(2, 4),)), "mine.pt2")
    request = torch.randn(3, 4)
    return Case("mine.pt2", request, model.eval()(request), ["nets.Noisy()"])


def scripted_in_training() -> Case:
    model = nn.Sequential(nn.Linear(4, 2), nn.Dropout())
    torch.jit.script(model).save("mine.pt")
    request = torch.randn(3, 4)
    return Case("mine.pt", request, model.eval()(request))


class Heaviside(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.heaviside(x, x.abs())


def exported_rare_operator() -> Case:
    request = torch.randn(3, 4)
    torch.export.save(torch.export.export(Heaviside(), (request,)), "mine.pt2")
    return Case("mine.pt2", request, Heaviside()(request))


CASES: dict[str, Callable[[], Case]] = {
    "albert": partial(saved_folder, "AlbertForSequenceClassification", TEXT, partial(tokens, True)),
    "gpt2": partial(saved_folder, "GPT2LMHeadModel", TEXT, tokens),
    "t5": partial(
        saved_folder,
        "T5ForConditionalGeneration",
        T5,
        lambda: tokens() | {"decoder_input_ids": torch.randint(5, 400, (3, 4))},
    ),
    "bart": partial(saved_folder, "BartForSequenceClassification", BART, ended_tokens),
    "two_towers": partial(
        saved_folder,
        "ChineseCLIPModel",
        {"text_config": TEXT, "vision_config": {**ENCODER, "image_size": 32, "patch_size": 8}},
        lambda: tokens() | pixels(3, 3, 32, 32)(),
    ),
    "yolos": partial(
        saved_folder,
        "YolosForObjectDetection",
        ENCODER,
        pixels(1, 3, 96, 64),
        transformers.YolosImageProcessor(size={"shortest_edge": 64, "longest_edge": 128}),
    ),
    "awkward_path": awkward_path,
    "checkpoint_beside_config": checkpoint_beside_config,
    "sentence_t5": sentence_model,
    "from_the_hub": from_the_hub,
    "beit": partial(
        saved_folder,
        "BeitForImageClassification",
        {**ENCODER, "image_size": 48},
        pixels(1, 3, 48, 48),
        transformers.BeitImageProcessor(size={"height": 48, "width": 48}),
    ),
    "deit_without_processor": partial(
        saved_folder, "DeiTModel", {**ENCODER, "image_size": 32}, pixels(3, 3, 32, 32)
    ),
    "segformer": partial(
        saved_folder,
        "SegformerForSemanticSegmentation",
        {"depths": [1, 1, 1, 1]},
        pixels(1, 3, 64, 64),
        transformers.SegformerImageProcessor(size={"height": 64, "width": 64}),
    ),
    "wav2vec2": partial(
        saved_folder,
        "Wav2Vec2ForCTC",
        SPEECH,
        lambda: {"input_values": torch.randn(1, 20000)},
        transformers.Wav2Vec2FeatureExtractor(),
    ),
    "whisper": partial(
        saved_folder,
        "WhisperForAudioClassification",
        WHISPER,
        lambda: {"input_features": torch.randn(1, 80, 3000)},
        transformers.WhisperFeatureExtractor(),
    ),
    "remote_code": remote_code,
    "adapter_of_moved_base": adapter_of_moved_base,
    "ia3_alone": partial(adapter, "Bert", False, is_lora=False),
    "ia3_beside_base": partial(adapter, "Bert", True, is_lora=False),
    "adapter_of_albert": partial(adapter, "Albert", False),
    "timm_folder": timm_folder,
    "timm_state_dict": partial(
        state_dict,
        partial(timm.create_model, "levit_128s", num_classes=5),
        (3, 3, 224, 224),
        "levit_128s",
    ),
    "timm_resnet_with_attention": partial(
        state_dict,
        partial(timm.create_model, "gcresnext26ts", num_classes=5),
        (2, 3, 256, 256),
        "gcresnext26ts",
    ),
    "shufflenet": partial(
        state_dict, partial(torchvision.models.shufflenet_v2_x0_5, num_classes=5), (3, 3, 224, 224)
    ),
    "googlenet": partial(
        state_dict,
        partial(torchvision.models.GoogLeNet, 5, False, True, init_weights=False),
        (2, 3, 224, 224),
        "yes",
    ),
    "training_checkpoint": training_checkpoint,
    "own_state_dict": own_state_dict,
    "sequential_state_dict": partial(
        state_dict, mlp, (3, 6), "BatchNorm1d(8), GELU()", "Softmax(-1)"
    ),
    "pickled_class": partial(pickled_class, False),
    "pickled_class_of_main": partial(pickled_class, True),
    "pickled_hook": pickled_hook,
    "head_count": partial(bare_weights, "BertForSequenceClassification", TEXT, "2"),
    "lost_config": partial(
        bare_weights, "Qwen3Model", {**TEXT, "num_key_value_heads": 1, "head_dim": 16}, "base"
    ),
    "ambiguous_variant": partial(
        state_dict,
        partial(timm.create_model, "tf_efficientnet_b0"),
        (2, 3, 64, 64),
        "tf_efficientnet_b0",
    ),
    "small_stem": partial(state_dict, small_stem, (3, 3, 32, 32), "1", "false"),
    "several_models": several_models,
    "several_files": partial(whole_mlp, add_rival, "model.pt"),
    "scaler": partial(whole_mlp, add_scaler, "yes"),
    "gzip": partial(whole_mlp, compress),
    "tar": partial(whole_mlp, lambda _: shutil.make_archive("model", "gztar", "mine")),
    "zip": partial(whole_mlp, lambda _: shutil.make_archive("model", "zip", "mine")),
    "exported_in_training": exported_in_training,
    "scripted_in_training": scripted_in_training,
    "exported_rare_operator": exported_rare_operator,
}
