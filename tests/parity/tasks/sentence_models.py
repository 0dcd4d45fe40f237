"""Compares pairs, zero-shot labels, poolings, sparse vectors and rerankers with Python's."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer, SparseEncoder
from sentence_transformers.base.modules import Transformer
from sentence_transformers.sentence_transformer.modules import Pooling
from task_checks import TEXTS, Exchange, Prepared, download, run

PREDICTIONS = "/predictions/model"
QUERY = "Where did Maria go to work?"
IN_FP32 = {"dtype": torch.float32}

JUDGE_TEMPLATE = """\
{%- set task = messages | selectattr("role", "eq", "system") | map(attribute="content") | first \
| default("Does the text answer the question?") -%}
<|im_start|>user
{{ task }}
Question: {{ messages | selectattr("role", "eq", "query") | map(attribute="content") | first }}
Text: {{ messages[-1].content }}<|im_end|>
<|im_start|>assistant

"""


def inference(folder: Path, _: Path) -> Prepared:
    choose = transformers.pipeline("zero-shot-classification", str(folder))
    exchanges: list[Exchange] = []
    for options in (
        {"candidate_labels": ["business", "a film", "sport"]},
        {"candidate_labels": "food, joy", "multi_label": True, "hypothesis_template": "On {}."},
    ):
        body = {"inputs": TEXTS, "parameters": options}
        exchanges.append((PREDICTIONS, body, choose(TEXTS, **options)))
    classify = transformers.pipeline("text-classification", str(folder), top_k=5, truncation=True)
    pairs = [{"text": text, "text_pair": "Maria bakes bread."} for text in TEXTS]
    reply = [{item["label"]: item["score"] for item in ranked} for ranked in classify(pairs)]
    return folder, [*exchanges, (PREDICTIONS, {"inputs": pairs}, reply)]


def bare_encoder(folder: Path, _: Path) -> Prepared:
    extract = transformers.pipeline("feature-extraction", str(folder))
    reply = [{"last_hidden_state": extract(text)[0]} for text in TEXTS[:-1]]
    return folder, [(PREDICTIONS, TEXTS[:-1], reply)]


def embeddings(folder: Path, _: Path) -> Prepared:
    model = SentenceTransformer(str(folder), device="cpu", model_kwargs=IN_FP32)
    return folder, [
        (
            PREDICTIONS,
            {"inputs": TEXTS, "prompt_name": name},
            model.encode(TEXTS, prompt_name=name, batch_size=1).tolist(),
        )
        for name in (None, "query")
    ]


def poolings(source: Path, folder: Path) -> Prepared:
    first = Transformer(str(source), max_seq_length=256)
    first.modality_config.pop("message", None)
    modes = ("lasttoken", "max", "weightedmean")
    pooling = Pooling(first.get_embedding_dimension(), modes, include_prompt=False)
    model = SentenceTransformer(modules=[first, pooling], prompts={"query": "Find this:\n"})
    model.save(str(folder), create_model_card=False)
    return embeddings(folder, folder)


def sparse_vectors(source: Path, folder: Path) -> Prepared:
    model = SparseEncoder(str(source), device="cpu")
    model.save(str(folder), create_model_card=False)
    vectors = model.encode(TEXTS, convert_to_sparse_tensor=False, batch_size=1).tolist()
    reply = [
        [{"index": index, "value": value} for index, value in enumerate(vector) if value]
        for vector in vectors
    ]
    return folder, [("/embed_sparse", {"inputs": TEXTS}, reply)]


def causal_reranker(source: Path, folder: Path) -> Prepared:
    arguments = {"chat_template": JUDGE_TEMPLATE, "model_max_length": 256}
    prompts = {"query": "Say yes or no."}
    model = CrossEncoder(str(source), processor_kwargs=arguments, prompts=prompts)
    model.save(str(folder), create_model_card=False)
    model = CrossEncoder(str(folder), device="cpu", model_kwargs=IN_FP32)
    exchanges: list[Exchange] = []
    for prompt in (None, "query"):
        ranks: Any = model.rank(QUERY, TEXTS, prompt_name=prompt, batch_size=1)
        reply = [{"index": rank["corpus_id"], "score": float(rank["score"])} for rank in ranks]
        body = {"query": QUERY, "texts": TEXTS, "prompt_name": prompt}
        exchanges.append(("/rerank", body, reply))
    return folder, exchanges


def on_pretrained(name: str, check: Callable[[Path, Path], Prepared], scratch: Path) -> Prepared:
    return check(download(name), scratch)


def on_random(name: str, options: dict[str, Any], scratch: Path) -> Prepared:
    """A small language model of the class `name`, as a sparse encoder or a reranker."""
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        download("distilbert/distilbert-base-uncased"), model_max_length=256
    )
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 24, "vocab_size": len(tokenizer), "pad_token_id": 0}
    is_causal = name.endswith("CausalLM")
    sizes |= {"num_key_value_heads": 1, "head_dim": 12} if is_causal else {}
    model_class = getattr(transformers, name)
    model = model_class(model_class.config_class(**sizes | options))
    for weight in model.parameters():
        weight.data.normal_(0, 0.4)
    model.save_pretrained(scratch / "source")
    tokenizer.save_pretrained(scratch / "source")
    return (causal_reranker if is_causal else sparse_vectors)(scratch / "source", scratch / "saved")


UNTIED = {"tie_word_embeddings": False}
LANGUAGE_MODELS: list[tuple[str, dict[str, Any]]] = [
    ("BertForMaskedLM", {"hidden_act": "relu", **UNTIED}),
    ("RobertaForMaskedLM", {"hidden_act": "relu"}),
    ("XLMRobertaForMaskedLM", UNTIED),
    ("DistilBertForMaskedLM", {"activation": "relu", **UNTIED}),
    ("ElectraForMaskedLM", {"hidden_act": "relu", "embedding_size": 8}),
    ("MPNetForMaskedLM", {"hidden_act": "relu", "pad_token_id": 1}),
    ("DebertaV2ForMaskedLM", {"hidden_act": "relu"}),
    ("ModernBertForMaskedLM", {"classifier_activation": "silu", "decoder_bias": False}),
    ("ModernBertForMaskedLM", {"classifier_bias": True, "norm_bias": True, **UNTIED}),
    ("NomicBertForMaskedLM", {}),
    ("LlamaForCausalLM", {}),
    ("MistralForCausalLM", {}),
    ("Qwen2ForCausalLM", {"tie_word_embeddings": True}),
    ("Qwen3ForCausalLM", {}),
    ("Gemma3ForCausalLM", {"final_logit_softcapping": 0.7}),
]

CHECKS = {
    f"{name}: {what}": partial(on_pretrained, name, check)
    for name, what, check in (
        ("cross-encoder/nli-MiniLM2-L6-H768", "zero-shot labels and pairs", inference),
        ("cross-encoder/nli-deberta-v3-small", "zero-shot labels and pairs", inference),
        ("answerdotai/ModernBERT-base", "tensors", bare_encoder),
        ("nomic-ai/modernbert-embed-base", "prompts", embeddings),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "three poolings", poolings),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "reranking in a chat template", causal_reranker),
        ("distilbert/distilbert-base-uncased", "SPLADE", sparse_vectors),
        ("answerdotai/ModernBERT-base", "SPLADE", sparse_vectors),
    )
} | {
    f"random {name} {', '.join(options)}": partial(on_random, name, options)
    for name, options in LANGUAGE_MODELS
}

if __name__ == "__main__":
    sys.exit(run("--sentences", __doc__, CHECKS))
