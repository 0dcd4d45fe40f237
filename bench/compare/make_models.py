"""Makes the benchmark's models in the forms that Brine and its peers load, with PyTorch's answers.

Each argument is a folder, whose name picks the model. `workloads.py` lists what it then holds.
"""

import json
import shutil
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import samples
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download, snapshot_download
from onnxruntime.transformers.optimizer import optimize_model
from PIL import Image
from plain_bert import PlainBert
from safetensors.torch import load_file, save_file
from samples import IMAGE_SIDE
from sentence_transformers import SentenceTransformer
from subjects import Inputs, randomise
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

TOKEN_COUNT = 128
LONG_TOKEN_COUNT = 512
BATCH_SIZE = 16
CALIBRATION_COUNT = 64
SENTENCE_COUNT = 256
QWEN3_SIZES: dict[str, Any] = {  # of the 0.6B
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
}


class FirstOutput(nn.Module):
    """A transformers model with positional inputs and one output."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]


class Unmasked(nn.Module):
    """A transformers model with one positional input, and so with no mask to build."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return tuple(filter(torch.is_tensor, self.model(x).values()))


def attention_operations(
    query: Tensor, key: Tensor, value: Tensor, _: float = 0, is_causal: bool = False, **options: Any
) -> int:
    """Leaves out the pairs that a mask hides."""
    mask = options.get("attn_mask")
    share = 0.5 if is_causal else 1 if mask is None else float((mask == 0).float().mean())
    return int(share * 4 * query.numel() * key.size(-2))


attention_operations._get_raw = True  # type: ignore[attr-defined]  # tensors, and not their shapes


def save_case(model: Any, inputs: Inputs, folder: Path, case: str = "single") -> dict[str, Any]:
    save_file(inputs, folder / f"{case}.safetensors")
    attention = {torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: attention_operations}
    with FlopCounterMode(display=False, custom_mapping=attention) as counter:
        result = model(*inputs.values())
    expected = result if torch.is_tensor(result) else result[0]
    np.savez(folder / case, expected=expected, operation_count=counter.get_total_flops())
    return {"weights_bytes": sum(tensor.nbytes for tensor in model.state_dict().values())}


def rows_of(inputs: Inputs, rows: slice) -> Inputs:
    return {name: tensor[rows].clone() for name, tensor in inputs.items()}


def save_real_cases(model: Any, inputs: Inputs, folder: Path) -> dict[str, Any]:
    """The peers' quantizers see only the rows after the batch."""
    save_file(rows_of(inputs, slice(BATCH_SIZE, None)), folder / "calibration.safetensors")
    save_case(model, rows_of(inputs, slice(BATCH_SIZE)), folder, "batch")
    return save_case(model, rows_of(inputs, slice(1)), folder)


def save_onnx(model: Any, inputs: Inputs, folder: Path) -> None:
    is_text = "input_ids" in inputs
    free_axes = {0: "batch", 1: "tokens"} if is_text else {0: "batch"}
    torch.onnx.export(
        model,
        tuple(inputs.values()),
        folder / "model.onnx",
        input_names=list(inputs),
        output_names=["last_hidden_state" if is_text else "output"],
        dynamic_axes=dict.fromkeys(inputs, free_axes),
        dynamo=False,  # PyTorch 2.10's default exporter gets ResNet wrong
    )
    if is_text:
        config = model.bert.config
        sizes = {"num_heads": config.num_attention_heads, "hidden_size": config.hidden_size}
        fused = optimize_model(str(folder / "model.onnx"), "bert", **sizes)
        print("Fused:", {op: n for op, n in fused.get_fused_operator_statistics().items() if n})
        fused.save_model_to_file(str(folder / "fused.onnx"))


def save_torchscript(model: Any, inputs: Inputs, folder: Path) -> None:
    """Frozen, it has its batch norms folded, and loads without the model's library."""
    traced = torch.jit.trace(model.to(memory_format=torch.channels_last), tuple(inputs.values()))
    torch.jit.freeze(traced).save(folder / "torchscript.pt")


def export(model: Any, inputs: Inputs, free_axes: range) -> Any:
    # A size that is 1 in the example would be fixed.
    doubled = tuple(torch.cat([tensor, tensor]) for tensor in inputs.values())
    shapes = [dict.fromkeys(free_axes, torch.export.Dim.AUTO) for _ in inputs]
    return torch.export.export(model, doubled, dynamic_shapes=shapes)


def save_both_exports(program: Any, folder: Path) -> None:
    torch.export.save(program, folder / "default.pt2")
    torch.export.save(program.run_decompositions(), folder / "decomposed.pt2")


def image_model(architecture: str) -> tuple[Any, Inputs]:
    model = torchvision.models.get_model(architecture)
    for name, parameter in model.named_parameters():
        if name.endswith("layer_scale"):
            parameter.fill_(0.1)  # ConvNeXt's initial 1e-6 would hide a wrong block
    return randomise(model, IMAGE_SIDE).eval(), {"input": torch.randn(1, 3, IMAGE_SIDE, IMAGE_SIDE)}


def name_input(path: Path) -> None:
    path.with_suffix(".brine.json").write_text('{"input_names": ["input"]}')


def save_photographs(model: Any, folder: Path) -> None:
    for path in samples.jpeg_paths():
        shutil.copyfile(path, folder / path.name)
        pixels = samples.IMAGENET_RECIPE(Image.open(path).convert("RGB"))
        np.save(folder / f"{path.name}.npy", model(pixels[None]).softmax(1)[0])


def make_checkpoint(architecture: str, folder: Path) -> dict[str, Any]:
    model, inputs = image_model(architecture)
    torch.save(model.state_dict(), folder / "model.pth")
    save_onnx(model, inputs, folder)
    return save_case(model, inputs, folder) | {"served": "model.pth"}


def make_resnet(folder: Path) -> dict[str, Any]:
    model = torchvision.models.get_model(folder.name).eval()
    weights = hf_hub_download(f"timm/{folder.name}.a1_in1k", "model.safetensors")
    model.load_state_dict(load_file(weights))
    torch.save(model.state_dict(), folder / "model.pth")
    crops = samples.crops(BATCH_SIZE + CALIBRATION_COUNT)
    facts = save_real_cases(model, crops, folder)
    inputs = rows_of(crops, slice(1))
    save_onnx(model, inputs, folder)
    if folder.name == "resnet50":
        save_photographs(model, folder)
        save_both_exports(export(model, inputs, range(1)), folder)
        name_input(folder / "default.pt2")
        name_input(folder / "decomposed.pt2")
        save_torchscript(model, inputs, folder)
    return facts | {"served": "model.pth"}


def make_exported(architecture: str, folder: Path) -> dict[str, Any]:
    model, inputs = image_model(architecture)
    torch.export.save(export(model, inputs, range(1)), folder / "model.pt2")
    name_input(folder / "model.pt2")
    save_onnx(model, inputs, folder)
    return save_case(model, inputs, folder) | {"served": "model.pt2"}


def make_mlp(folder: Path) -> dict[str, Any]:
    model = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 4)).eval()
    inputs = {"input": torch.randn(1, 16)}
    torch.save(model, folder / "model.pt")
    save_onnx(model, inputs, folder)
    save_torchscript(model, inputs, folder)
    return save_case(model, inputs, folder) | {"served": "model.pt"}


def token_inputs(model: Any) -> Inputs:
    ids = torch.randint(model.config.vocab_size, (1, TOKEN_COUNT))
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


def make_encoder(repository: str, folder: Path) -> dict[str, Any]:
    bert = transformers.BertModel.from_pretrained(repository, add_pooling_layer=False)
    bert.save_pretrained(folder / "model")
    model, tokenizer = (
        FirstOutput(bert).eval(),
        transformers.AutoTokenizer.from_pretrained(repository),
    )
    passages = samples.passages(tokenizer, BATCH_SIZE + CALIBRATION_COUNT, TOKEN_COUNT)
    facts = save_real_cases(model, passages, folder)
    save_case(model, samples.passages(tokenizer, 1, LONG_TOKEN_COUNT), folder, "long")
    inputs = rows_of(passages, slice(1))
    save_onnx(PlainBert(bert).eval(), inputs, folder)
    if folder.name == "bert":
        save_both_exports(export(model, inputs, range(2)), folder)
    return facts | {"served": "model"}


def make_bert_classifier(folder: Path) -> dict[str, Any]:
    bert = transformers.BertForSequenceClassification(transformers.BertConfig())
    for parameter in bert.parameters():
        if parameter.dim() == 1:
            parameter.add_(0.1 * torch.randn_like(parameter))  # or a lost bias would not show
    bert.save_pretrained(folder / "model")
    model, inputs = FirstOutput(bert).eval(), token_inputs(bert)
    save_onnx(PlainBert(bert).eval(), inputs, folder)
    return save_case(model, inputs, folder) | {"served": "model"}


def make_transformer(model: Any, inputs: Inputs, folder: Path, fusions: str) -> dict[str, Any]:
    """The peers get a graph of just these shapes, with its masks and rotations folded."""
    model.save_pretrained(folder / "model")
    wrapped = Unmasked(model).eval()
    path = folder / "model.onnx"
    torch.onnx.export(
        wrapped, tuple(inputs.values()), str(path), input_names=list(inputs), dynamo=False
    )
    sizes = {"num_heads": model.config.num_attention_heads, "hidden_size": model.config.hidden_size}
    if fusions:
        optimize_model(str(path), fusions, **sizes).save_model_to_file(str(folder / "fused.onnx"))
    return save_case(model, inputs, folder) | {"served": "model"}


def make_modernbert(token_count: int, folder: Path) -> dict[str, Any]:
    model = transformers.ModernBertModel(transformers.ModernBertConfig())
    inputs = {"input_ids": torch.randint(model.config.vocab_size, (1, token_count))}
    return make_transformer(model, inputs, folder, "bert")


def make_qwen3(folder: Path) -> dict[str, Any]:
    model = transformers.Qwen3Model(transformers.Qwen3Config(**QWEN3_SIZES))
    inputs = {"input_ids": torch.randint(model.config.vocab_size, (1, TOKEN_COUNT))}
    return make_transformer(model, inputs, folder, "")  # the optimizer has no pattern for Qwen3


def make_siglip(folder: Path) -> dict[str, Any]:
    model = transformers.SiglipVisionModel(transformers.SiglipVisionConfig())
    inputs = {"pixel_values": torch.randn(1, 3, IMAGE_SIDE, IMAGE_SIDE)}
    return make_transformer(model, inputs, folder, "vit")


def make_embedder(folder: Path) -> dict[str, Any]:
    snapshot_download(
        f"sentence-transformers/{folder.name}",
        local_dir=folder / "model",
        allow_patterns=["*.json", "vocab.txt", "model.safetensors"],
    )
    encoder = SentenceTransformer(str(folder / "model"), device="cpu")
    sentences = samples.sentences(SENTENCE_COUNT)
    np.savez(folder / "single", expected=encoder.encode(sentences))
    if folder.name == "all-MiniLM-L6-v2":
        bert = transformers.AutoModel.from_pretrained(folder / "model")
        model, inputs = PlainBert(bert).eval(), token_inputs(bert)
        save_onnx(model, inputs, folder)
        save_torchscript(model, inputs, folder)
    token_counts = [len(ids) for ids in encoder.tokenizer(sentences)["input_ids"]]
    return {"served": "model", "sentences": sentences, "token_counts": token_counts}


MAKERS: dict[str, Callable[[Path], dict[str, Any]]] = {
    "resnet50": make_resnet,
    "resnet18": make_resnet,
    "bert": partial(make_encoder, "google-bert/bert-base-uncased"),
    "bert-classifier": make_bert_classifier,
    "minilm": partial(make_encoder, "sentence-transformers/all-MiniLM-L6-v2"),
    "mobilenet-v2": partial(make_checkpoint, "mobilenet_v2"),
    "mobilenet-v3": partial(make_exported, "mobilenet_v3_large"),
    "convnext": partial(make_exported, "convnext_tiny"),
    "modernbert": partial(make_modernbert, TOKEN_COUNT),
    "modernbert-long": partial(make_modernbert, 2048),
    "qwen3": make_qwen3,
    "siglip": make_siglip,
    "efficientnet": partial(make_checkpoint, "efficientnet_b0"),
    "mlp": make_mlp,
    "all-MiniLM-L6-v2": make_embedder,
    "all-mpnet-base-v2": make_embedder,
}


def main() -> None:
    warnings.simplefilter("ignore")  # the exporters', about tracing; every answer is checked later
    torch.set_grad_enabled(False)
    for folder in map(Path, sys.argv[1:]):
        print(f"Making {folder}", flush=True)
        torch.manual_seed(0)
        folder.mkdir(parents=True, exist_ok=True)
        facts = MAKERS[folder.name](folder)
        (folder / "facts.json").write_text(json.dumps(facts))


if __name__ == "__main__":
    main()
