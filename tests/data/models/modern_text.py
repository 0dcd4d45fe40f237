"""The text families with rotary or relative positions, each with unusual settings."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers
from fixture import SERVED, Request, randomise, record, save_pretrained, save_whole, write_json
from safetensors.torch import save_file
from text import LABELS, MASK, VOCABULARY_SIZE, sentences

SIZES = {
    "vocab_size": VOCABULARY_SIZE,
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 12,
    "max_position_embeddings": 12,  # shorter than a sentence, as no table of positions limits it
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
GROUPED = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 6}
ALTERNATING = ["sliding_attention", "full_attention"]


def make(class_name: str, **options: Any) -> Any:
    model_class = getattr(transformers, class_name)
    if "Classification" in class_name:
        options["id2label"] = LABELS
    if class_name.startswith("ModernBert"):
        options = {"cls_token_id": 1, "sep_token_id": 2, "local_attention": 4, **options}
    model = randomise(model_class(model_class.config_class(**{**SIZES, **options})))
    # Or else the gates and the sharp attention magnify rounding, in PyTorch's own 16 bits too.
    for name, weight in model.named_parameters():
        if weight.dim() == 2 and "embed" not in name:
            weight.data *= 0.6
        elif class_name.startswith("Gemma") and "norm" in name:
            weight.data -= 1
        elif name in ("classifier.bias", "qa_outputs.bias"):
            weight.data += 1  # so that no request's few logits are all near zero
    return model


def right_padded(config: Any) -> list[Request]:
    """Sentences for a head whose library reads padding if the mask hides any other token."""
    requests = sentences(config)
    mask = torch.tensor([MASK[0], MASK[1], MASK[4]])
    ids = torch.randint(4, VOCABULARY_SIZE, mask.shape) * mask
    return [requests[0], {"input_ids": ids, "attention_mask": mask}, requests[2]]


def save(name: str, class_name: str, **options: Any) -> Path:
    model = make(class_name, **options)
    save_pretrained(name, model, sentences(model.config))
    return SERVED / name


def save_backbone(name: str, class_name: str, **options: Any) -> Path:
    """Save a model whose pre-training head is passed over."""
    model = make(class_name, **options)
    model.save_pretrained(record(name, model.base_model, sentences(model.config)))
    return SERVED / name


def rewrite_config(folder: Path, *removed: str, **added: Any) -> None:
    config = json.loads((folder / "config.json").read_text())
    write_json(folder / "config.json", {k: config[k] for k in config if k not in removed} | added)


def restate_as_in_version_4(folder: Path, *removed: str, **added: Any) -> None:
    """Say the same with older keys, and check that the library takes them so."""
    before = transformers.AutoConfig.from_pretrained(folder)
    rewrite_config(folder, "rope_parameters", *removed, **added)
    after = transformers.AutoConfig.from_pretrained(folder)
    for key in ("rope_parameters", "layer_types"):
        assert getattr(after, key, None) == getattr(before, key, None), key


def modernbert() -> None:
    thetas = {"global_rope_theta": 50.0, "local_rope_theta": 7.0, "global_attn_every_n_layers": 2}
    folder = save_backbone(
        "modernbert_masked", "ModernBertForMaskedLM", num_hidden_layers=3, **thetas
    )
    restate_as_in_version_4(folder, "layer_types", position_embedding_type="absolute", **thetas)
    save(
        "modernbert_sequence",
        "ModernBertForSequenceClassification",
        classifier_pooling="mean",
        classifier_activation="silu",
        hidden_activation="relu",
        layer_types=ALTERNATING,
        local_attention=5,
    )
    model = make("ModernBertForSequenceClassification", norm_eps=1e-3, **thetas)
    save_whole("modernbert_pickled", model, sentences(model.config))
    biases = dict.fromkeys(("norm_bias", "attention_bias", "mlp_bias", "classifier_bias"), True)
    save("modernbert_token", "ModernBertForTokenClassification", **biases)
    save("modernbert_answers", "ModernBertForQuestionAnswering", attention_bias=True)


def decoders() -> None:
    llama3 = {
        "rope_type": "llama3",
        "factor": 4.0,
        "low_freq_factor": 0.5,
        "high_freq_factor": 2.0,
        "original_max_position_embeddings": 10,
    }
    folder = save_backbone(
        "llama_causal", "LlamaForCausalLM", rope_parameters={**llama3, "rope_theta": 20.0}
    )
    restate_as_in_version_4(folder, rope_theta=20.0, rope_scaling=llama3)
    save(
        "llama_both_ways",
        "LlamaModel",
        is_causal=False,
        attention_bias=True,
        mlp_bias=True,
        rope_parameters={"rope_type": "linear", "factor": 3.0, "rope_theta": 100.0},
        **GROUPED,
    )
    save("mistral_token", "MistralForTokenClassification", sliding_window=3, **GROUPED)
    save("mistral_bare", "MistralModel", sliding_window=None, num_key_value_heads=1)

    yarn = {"rope_type": "yarn", "factor": 3.0, "original_max_position_embeddings": 4}
    window = {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1}
    folder = save(
        "qwen2_answers",
        "Qwen2ForQuestionAnswering",
        num_key_value_heads=1,
        rope_parameters={**yarn, "beta_slow": 0.01, "rope_theta": 90.0},
        **window,
    )
    restate_as_in_version_4(
        folder, "layer_types", rope_theta=90.0, rope_scaling={**yarn, "beta_slow": 0.01}
    )

    # Saved in 16 bits, as published.
    model = make("Qwen3Model", rms_norm_eps=1e-4, **GROUPED)
    for weight in model.parameters():
        weight.data = weight.data.bfloat16().float()
    folder = record("qwen3_bare", model, sentences(model.config))
    model.bfloat16().save_pretrained(folder)

    # The head reads the last token that is not padding, even if the mask keeps some padding.
    model = make("Qwen3ForSequenceClassification", attention_bias=True, **GROUPED)
    on_the_left = torch.tensor([MASK[2]])
    requests = [
        *right_padded(model.config),
        {
            "input_ids": torch.randint(4, VOCABULARY_SIZE, (1, 7)) * on_the_left,
            "attention_mask": on_the_left,
        },
        {"input_ids": torch.tensor([[5, 0, 7, 0, 0], [0, 0, 0, 0, 0]])},
    ]
    save_pretrained("qwen3_sequence", model, requests)
    model = make("LlamaForSequenceClassification", pad_token_id=None)
    save_pretrained(
        "llama_sequence",
        model,
        [{"input_ids": torch.tensor([ids])} for ids in ([5, 0, 7, 0], [9], [12, 20])],
    )


def gemma() -> None:
    scaling = {"rope_type": "linear", "factor": 2.0}
    older = {"rope_theta": 300.0, "rope_local_base_freq": 9.0, "sliding_window_pattern": 2}
    folder = save(
        "gemma3_both_ways",
        "Gemma3TextModel",
        use_bidirectional_attention=True,
        sliding_window=4,
        query_pre_attn_scalar=40,
        rope_scaling=scaling,
        **older,
        **GROUPED,
    )
    restate_as_in_version_4(folder, "layer_types", rope_scaling=scaling, **older)
    model = transformers.AutoModel.from_pretrained(folder)
    save_whole("gemma3_pickled", model, sentences(model.config))
    model = make(
        "Gemma3TextForSequenceClassification",
        sliding_window=3,
        layer_types=ALTERNATING,
        attn_logit_softcapping=0.5,
        **GROUPED,
    )
    save_pretrained("gemma3_sequence", model, right_padded(model.config))


def deberta() -> None:
    version_3 = {
        "relative_attention": True,
        "position_buckets": 6,
        "norm_rel_ebd": "layer_norm",
        "share_att_key": True,
        "pos_att_type": "p2c|c2p",
        "position_biased_input": False,
    }
    folder = save_backbone("deberta_masked", "DebertaV2ForMaskedLM", **version_3)
    rewrite_config(folder, "architectures", pos_att_type="p2c|c2p")
    model = make("DebertaV2ForSequenceClassification", pooler_hidden_act="tanh", **version_3)
    requests = right_padded(model.config)
    requests[0]["token_type_ids"] = torch.ones_like(requests[0]["input_ids"])
    save_pretrained("deberta_sequence", model, requests)
    save(
        "deberta_token",
        "DebertaV2ForTokenClassification",
        relative_attention=True,
        max_relative_positions=5,
        pos_att_type=["p2c"],
        max_position_embeddings=20,
        type_vocab_size=2,
        embedding_size=8,
    )
    convolution = {"conv_kernel_size": 5, "conv_groups": 2, "conv_act": "gelu"}
    separate = {"share_att_key": False, "norm_rel_ebd": "none"}
    save("deberta_answers", "DebertaV2ForQuestionAnswering", **version_3 | separate | convolution)


def nomic_bert() -> None:
    rope = {"rope_type": "default", "rope_theta": 30.0}
    folder = save("nomic_bare", "NomicBertModel", rope_parameters=rope, layer_norm_eps=1e-4)
    # The first published files have only the keys of Nomic's own code.
    write_json(
        folder / "config.json",
        {
            "model_type": "nomic_bert",
            "architectures": ["NomicBertModel"],
            "auto_map": {
                "AutoModel": "nomic-ai/nomic-bert-2048--modeling_hf_nomic_bert.NomicBertModel"
            },
            "activation_function": "swiglu",
            "n_head": 2,
            "layer_norm_epsilon": 1e-4,
            "rotary_emb_base": 30,
            "rotary_emb_fraction": 1.0,
            "prenorm": False,
            "qkv_proj_bias": False,
        },
    )
    save("nomic_sequence", "NomicBertForSequenceClassification", hidden_act="gelu")
    model = make("NomicBertForTokenClassification", head_dim=4)
    folder = record("nomic_state_dict", model, sentences(model.config))
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    model.config.save_pretrained(folder)


def gte() -> None:
    """GTE's class is remote code. It computes as a Nomic BERT with biases and slower rotations."""
    theta, factor = 40.0, 2.0
    model = make("NomicBertForSequenceClassification", hidden_act="gelu", type_vocab_size=1)
    for name, layer in model.named_modules():
        if name.endswith(("q_proj", "k_proj", "v_proj", "o_proj", "down_proj")):
            layer.bias = torch.nn.Parameter(torch.randn(layer.out_features) * 0.3)
    plain = 1 / (theta * factor) ** (torch.arange(0, 8, 2) / 8)
    model.nomic_bert.rotary_emb.inv_freq = plain / factor ** (2 / 8)
    folder = record("gte_sequence", model, sentences(model.config))

    renames = {
        "nomic_bert.layers": "new.encoder.layer",
        "nomic_bert": "new",
        "self_attn": "attention",
        "post_attention_layernorm": "attn_ln",
        "post_mlp_layernorm": "mlp_ln",
    }
    state = {}
    for key, weight in model.state_dict().items():
        for old, new in renames.items():
            key = key.replace(old, new)
        state[key] = weight
    for joint, parts in {"qkv": ("q", "k", "v"), "up_gate": ("up", "gate")}.items():
        first = f".{parts[0]}_proj"
        for key in [key for key in state if first in key]:
            joined = [state.pop(key.replace(first, f".{part}_proj")) for part in parts]
            state[key.replace(first, f".{joint}_proj")] = torch.cat(joined)
    save_file(state, folder / "model.safetensors")
    write_json(
        folder / "config.json",
        {
            **SIZES,
            "model_type": "new",
            "architectures": ["NewForSequenceClassification"],
            "auto_map": {"AutoModel": "Alibaba-NLP/new-impl--modeling.NewModel"},
            "id2label": LABELS,
            "type_vocab_size": 1,
            "position_embedding_type": "rope",
            "rope_theta": theta,
            "rope_scaling": {"type": "ntk", "factor": factor},
        },
    )


GROUPS = [modernbert, decoders, gemma, deberta, nomic_bert, gte]
