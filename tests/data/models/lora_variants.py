"""Adapters of the served models, each with the answers of the model as training left it."""

import shutil
from collections.abc import Callable
from typing import Any

import peft
import torch
import transformers
from fixture import EXPECTED, HERE, SERVED, Request, save_results
from safetensors.torch import load_file
from torch import nn
from torchvision.models import VisionTransformer

TUNED = HERE / "tuned"
SEQUENCE: dict[str, Any] = {"task_type": "SEQ_CLS"}


def recorded_request(base: str, number: int = 0) -> Request:
    recorded = load_file(EXPECTED / f"{base}.safetensors")
    prefix = f"{number}.input."
    return {key.removeprefix(prefix): x for key, x in recorded.items() if key.startswith(prefix)}


def train(model: Any, request: Request) -> None:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.Adam(trained, lr=0.03)
    for _ in range(4):
        output = model(request["input"]) if "input" in request else model(**request)[0]
        (output * torch.randn_like(output)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()


def tune(
    name: str,
    base: str,
    load: str | Callable[[], nn.Module],
    *,
    new_token_count: int = 0,
    saves_table: bool = False,
    label_count: int = 4,
    **options: Any,
) -> Any:
    """`load` names a class of transformers, or makes the base."""
    torch.manual_seed(0)
    request = recorded_request(base)
    if isinstance(load, str):
        labels = {"num_labels": label_count} if "Classification" in load else {}
        model = getattr(transformers, load).from_pretrained(
            SERVED / base, dtype=torch.float32, ignore_mismatched_sizes=True, **labels
        )
    else:
        model = load()
    if new_token_count:
        size = model.config.vocab_size + new_token_count
        model.resize_token_embeddings(size, mean_resizing=False)
        request["input_ids"][0, :new_token_count] = torch.arange(size - new_token_count, size)
    tuned = peft.get_peft_model(model, peft.LoraConfig(**{"r": 2, "lora_alpha": 5, **options}))
    train(tuned.eval(), request)
    config = tuned.peft_config["default"]
    config.base_model_name_or_path = f"served/{base}"
    config.target_modules = sorted(config.target_modules)  # a set's order would change each time
    tuned.save_pretrained(TUNED / name, save_embedding_layers=saves_table)
    (TUNED / name / "README.md").unlink()
    save_results(f"lora_{name}", tuned.get_base_model(), [request, recorded_request(base, 1)])
    return tuned


def variants() -> None:
    def bert(name: str, targets: Any = ("query", "intermediate.dense"), **options: Any) -> None:
        targets = targets if isinstance(targets, str) else list(targets)
        load = "BertForSequenceClassification"
        tune(name, "bert_pretraining", load, target_modules=targets, **SEQUENCE, **options)

    bert("dora", ["value", "word_embeddings", "output.dense"], use_dora=True, use_rslora=True)
    bert(
        "patterns",
        rank_pattern={"query": 3},
        alpha_pattern={r"^bert.encoder.layer.\d.intermediate.dense": 9, "1.*": 1, "query": 20},
    )
    bert("biases", lora_bias=True, bias="all")
    bert("pissa", "all-linear", init_lora_weights="pissa")
    bert("olora", "all-linear", init_lora_weights="olora")
    bert("mica", init_lora_weights="mica")
    bert("velora", velora_config={"num_groups": 2})
    bert("new_tokens", new_token_count=2, trainable_token_indices=[31, 5, 30])
    bert("resized", ["word_embeddings"], new_token_count=2, saves_table=True)
    bert(
        "resized_tokens",
        new_token_count=3,
        saves_table=True,
        trainable_token_indices={"word_embeddings": [31]},
    )


def other_heads() -> None:
    """Each base was saved with another head than the adapter's, or with none."""
    query: dict[str, Any] = {"target_modules": ["query"]}
    tune("bare_of_classifier", "bert_sequence", "BertModel", modules_to_save=["pooler"], **query)
    tune(
        "tokens_of_sequences",
        "roberta_sequence",
        "RobertaForTokenClassification",
        task_type="TOKEN_CLS",
        **query,
    )
    tune(
        "sequences_of_answers",
        "distilbert_answers",
        "DistilBertForSequenceClassification",
        target_modules=["q_lin"],
        **SEQUENCE,
    )
    tune(
        "regressor",
        "bert_bare",
        "BertForSequenceClassification",
        label_count=1,
        **SEQUENCE,
        **query,
    )
    tune("answers", "bert_bare", "BertForQuestionAnswering", task_type="QUESTION_ANS", **query)
    tune(
        "class_with_no_task",
        "bert_sequence",
        "BertForTokenClassification",
        modules_to_save=["classifier"],
        **query,
    )
    tune(
        "decoder",
        "qwen3_sequence",
        "Qwen3ForSequenceClassification",
        target_modules=["embed_tokens", "k_proj", "up_proj"],
        saves_table=True,
        **SEQUENCE,
    )
    tune("old_norm_names", "bert_old_names", "BertModel", bias="all", **query)
    tuned = tune(
        "saved_with_merged", "bert_bare", "BertForSequenceClassification", **query, **SEQUENCE
    )
    tuned.merge_and_unload().save_pretrained(TUNED / "saved_with_merged")
    # Training made up this pooler, and nothing saved it.
    tune("lost_pooler", "bert_token", "BertForSequenceClassification", **query, **SEQUENCE)


def torchvision_vit() -> nn.Module:
    state = torch.load(SERVED / "vit_torchvision" / "model.pt")
    width, _, patch, _ = state["conv_proj.weight"].shape
    model = VisionTransformer(
        image_size=recorded_request("vit_torchvision")["input"].shape[-1],
        patch_size=patch,
        num_layers=sum(key.endswith("ln_1.weight") for key in state),
        num_heads=2,
        hidden_dim=width,
        mlp_dim=len(state["encoder.layers.encoder_layer_0.mlp.0.weight"]),
        num_classes=len(state["heads.head.weight"]),
    )
    model.load_state_dict(state)
    return model


def images() -> None:
    """transformers 5 has other names for most of these layers than the ones that it saves."""
    head: dict[str, Any] = {"modules_to_save": ["classifier"]}
    linear: dict[str, Any] = {"target_modules": "all-linear"}
    tune("vit_of_bare", "vit_transformers_bare", "ViTForImageClassification", **linear, **head)
    tune("swin", "swin_transformers", "SwinForImageClassification", **linear, **head)
    tune(
        "convolutions",
        "resnet_transformers",
        "ResNetForImageClassification",
        target_modules=["convolution"],
        use_dora=True,
        **head,
    )
    tune("clip_vision", "clip_vision", "CLIPVisionModel", target_modules=["q_proj", "fc1"])
    tune(
        "attention",
        "vit_torchvision",
        torchvision_vit,
        target_modules=["self_attention"],
        alpha_pattern={"encoder_layer_0.self_attention": 11},
    )


def labelled_base() -> None:
    state = torchvision_vit().state_dict()
    classes = [f"class {index}" for index in range(len(state["heads.head.bias"]))]
    torch.save({"state_dict": state, "classes": classes}, TUNED / "labelled_vit.pt")


def lora_variants() -> None:
    shutil.rmtree(TUNED, ignore_errors=True)
    variants()
    other_heads()
    images()
    labelled_base()


GROUPS = [lora_variants]
