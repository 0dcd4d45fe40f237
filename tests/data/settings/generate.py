"""Records how the Python libraries answer once a setting has changed, in cases.json.

    PYTHONPATH=tests/parity "$(scripts/python-env)" tests/data/settings/generate.py

A case names a model in tests/data, the keys to set in its files, a request and the reply.
"""

import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from text_modules import Embedder, PaddingReader
from torch import nn

HERE = Path(__file__).parent
DATA = HERE.parent
EMBEDDER, RANKER, MOODS = (f"tasks/models/{name}" for name in ("embedder", "ranker", "moods"))
PADDED, EXPORTED, UNIGRAM = (f"settings/{name}" for name in ("padded", "exported", "unigram"))
INFERENCE = "answers/models/inference"
TEXTS = ["I loved it ", "the film was slow, Zoë was slow, the film was in Lisbon"]
FIXED_LENGTH = 10

TOKENIZER = "tokenizer_config.json"
ENCODER = "sentence_bert_config.json"
MODEL = "config_sentence_transformers.json"
POOLING = "1_Pooling/config.json"
PROMPTS = {"prompts": {"query": "the film. ", "other": "slow "}}
PROMPTED = PROMPTS | {"default_prompt_name": "query"}
CUT_LEFT = {TOKENIZER: {"truncation_side": "left"}}
SAVED_CUT = {"direction": "Left", "max_length": 99, "strategy": "LongestFirst", "stride": 0}
TRANSFORMER = {"name": "0", "path": "", "type": "sentence_transformers.models.Transformer"}

Json = dict[str, Any]
Asker = Callable[[Path, Json], Json]


def cross_encoder(encoder: Json, model: Json) -> Json:
    return {
        "modules.json": [TRANSFORMER],
        ENCODER: {"transformer_task": "sequence-classification"} | encoder,
        MODEL: {"model_type": "CrossEncoder"} | model,
    }


def processing(group: str, **arguments: Any) -> Json:
    return {ENCODER: {"processing_kwargs": {group: arguments}}}


def without_prompt(mode: str) -> Json:
    return {MODEL: PROMPTED, POOLING: {"include_prompt": False, "pooling_mode": mode}}


def prediction(options: Json, reply: Any) -> Json:
    return {"route": "/predictions/", "json": {"inputs": TEXTS} | options, "reply": reply}


def embed(folder: Path, options: Json) -> Json:
    if (folder / "model.pt2").exists():
        for name in ("model.safetensors", "config.json"):
            shutil.copy(DATA / EMBEDDER / name, folder)
    model = SentenceTransformer(str(folder))
    return prediction(options, model.encode(TEXTS, batch_size=1, **options).tolist())


def rerank(folder: Path, options: Json) -> Json:
    arguments = {key.replace("top_n", "top_k"): value for key, value in options.items()}
    ranks = CrossEncoder(str(folder)).rank("it was", TEXTS, **arguments)
    reply = [{"index": rank["corpus_id"], "score": rank["score"]} for rank in ranks]
    return {
        "route": "/rerank",
        "json": {"query": "it was", "texts": TEXTS} | options,
        "reply": reply,
    }


def compare(folder: Path, options: Json) -> Json:
    model = SentenceTransformer(str(folder), similarity_fn_name="cosine")
    vectors = model.encode(["it was", *TEXTS], **options)
    inputs = {"source_sentence": "it was", "sentences": TEXTS}
    return {
        "route": "/similarity",
        "json": {"inputs": inputs, "parameters": options},
        "reply": model.similarity(vectors[0], vectors[1:])[0].tolist(),
    }


def classify(folder: Path, options: Json) -> Json:
    pipeline = transformers.pipeline("text-classification", str(folder), truncation=True)
    answers = pipeline(TEXTS, **{"top_k": 5} | options)
    return prediction(options, [{x["label"]: x["score"] for x in ranked} for ranked in answers])


def choose_labels(folder: Path, options: Json) -> Json:
    labels = {"candidate_labels": ["slow", "it was slow"]}
    pipeline = transformers.pipeline("zero-shot-classification", str(folder))
    return prediction({"parameters": labels}, pipeline(TEXTS, **labels | options))


def classify_padded(folder: Path, options: Json) -> Json:
    batch = transformers.AutoTokenizer.from_pretrained(folder)(
        TEXTS, padding="max_length", truncation=True, max_length=FIXED_LENGTH, return_tensors="pt"
    )
    model = torch.export.load(folder / "model.pt2").module()
    scores, classes = model(batch.input_ids, batch.attention_mask).softmax(1).topk(3)
    rows = zip(classes.tolist(), scores.tolist(), strict=True)
    return prediction(options, [dict(zip(map(str, a), b, strict=True)) for a, b in rows])


# A file's content is merged into what it has. None removes the file.
CASES: list[tuple[Asker, str, Json, Json]] = [
    (classify_padded, PADDED, {TOKENIZER: {"padding_side": "left"}}, {}),
    (classify_padded, PADDED, {TOKENIZER: {"pad_token": "[MASK]"}}, {}),
    (classify_padded, PADDED, {"special_tokens_map.json": {"pad_token": "[UNK]"}}, {}),
    (classify, MOODS, {}, {"top_k": 7}),
    (classify, MOODS, {TOKENIZER: {"sep_token": "[MASK]"}}, {}),
    (rerank, RANKER, {}, {"top_n": 1}),
    (rerank, RANKER, {}, {"top_k": 1}),
    (rerank, RANKER, {TOKENIZER: {"model_input_names": ["input_ids", "attention_mask"]}}, {}),
    (rerank, RANKER, {TOKENIZER: {"tokenizer_class": "DistilBertTokenizer"}}, {}),
    (rerank, RANKER, {TOKENIZER: {"tokenizer_class": "PreTrainedTokenizerFast"}}, {}),
    (rerank, RANKER, cross_encoder({}, PROMPTED), {}),
    (rerank, RANKER, cross_encoder({}, PROMPTED), {"prompt_name": "other"}),
    (rerank, RANKER, cross_encoder({"max_seq_length": 9}, {}), {}),
    (embed, EMBEDDER, {MODEL: PROMPTED}, {}),
    (embed, EMBEDDER, {MODEL: PROMPTS}, {"prompt_name": "other"}),
    (embed, EMBEDDER, {MODEL: {"truncate_dim": 3}}, {}),
    (embed, EMBEDDER, without_prompt("mean"), {}),
    (embed, EMBEDDER, without_prompt("cls"), {}),
    (embed, EMBEDDER, processing("text", max_length=6), {}),
    (embed, EMBEDDER, processing("common", add_special_tokens=False), {}),
    (embed, EMBEDDER, {ENCODER: {"tokenizer_args": {"model_max_length": 6}}}, {}),
    (embed, EMBEDDER, {ENCODER: {"processor_kwargs": {"strip_accents": True}}}, {}),
    (embed, EMBEDDER, {ENCODER: {"config_args": {"hidden_act": "relu"}}}, {}),
    (embed, EMBEDDER, {ENCODER: None, "sentence_roberta_config.json": {"max_seq_length": 6}}, {}),
    (compare, EMBEDDER, {MODEL: PROMPTED}, {}),
    (compare, EMBEDDER, {MODEL: PROMPTS}, {"prompt_name": "other"}),
    (compare, EMBEDDER, {MODEL: {"truncate_dim": 3}}, {}),
    (embed, EXPORTED, {ENCODER: {"max_seq_length": 6}}, {}),
    (embed, EXPORTED, {MODEL: PROMPTED}, {}),
    (embed, UNIGRAM, {TOKENIZER: {"tokenizer_class": "XLMRobertaTokenizer"}}, {}),
    (embed, EMBEDDER, CUT_LEFT, {}),
    (embed, EMBEDDER, {"tokenizer.json": {"truncation": SAVED_CUT}}, {}),
    (compare, EMBEDDER, CUT_LEFT, {}),
    (rerank, RANKER, CUT_LEFT, {}),
    (classify, MOODS, CUT_LEFT, {}),
    (classify_padded, PADDED, CUT_LEFT, {}),
    (choose_labels, INFERENCE, CUT_LEFT, {}),
]


def copy(source: str, target: Path, *left_out: str) -> None:
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(DATA / source, target, ignore=shutil.ignore_patterns(*left_out))


def export(model: nn.Module, source: str, name: str, free_axes: list[int]) -> None:
    copy(source, DATA / name, "model.safetensors")
    (DATA / name / "config.json").unlink()
    inputs = tuple(torch.ones(2, FIXED_LENGTH, dtype=torch.int64) for _ in range(2))
    shapes = [dict.fromkeys(free_axes, torch.export.Dim.AUTO)] * 2
    program = torch.export.export(model.eval(), inputs, dynamic_shapes=shapes)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it holds absolute paths
    torch.export.save(program, DATA / name / "model.pt2")


def save_unigram() -> None:
    """Its tokenizer.json splits by Metaspace alone, as those of transformers 4 do."""
    copy(EMBEDDER, DATA / UNIGRAM, "tokenizer*")
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "▁", "▁i", "▁loved", "▁it", "▁was"]
    tokenizer = transformers.XLMRobertaTokenizer([(piece, -1.0) for piece in pieces])
    tokenizer.backend_tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    tokenizer.save_pretrained(DATA / UNIGRAM)
    change_files(DATA / UNIGRAM, {TOKENIZER: {"tokenizer_class": "TokenizersBackend"}})


def change_files(folder: Path, files: Json) -> None:
    for name, content in files.items():
        path = folder / name
        if content is None:
            path.unlink()
        else:
            merged = json.loads(path.read_text()) | content if path.exists() else content
            path.write_text(json.dumps(merged, indent=2) + "\n")


def record(ask: Asker, model: str, files: Json, options: Json, folder: Path) -> Json:
    copy(model, folder)
    usual = ask(folder, {})
    change_files(folder, files)
    case = ask(folder, options)
    if case["reply"] == usual["reply"]:
        raise ValueError(f"{files} and {options} do not change the answer")
    return {"model": model, "files": files} | case


def main() -> None:
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    export(PaddingReader(80), RANKER, PADDED, [0])
    export(Embedder(SentenceTransformer(str(DATA / EMBEDDER))), EMBEDDER, EXPORTED, [0, 1])
    save_unigram()
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        cases = [record(*case, Path(scratch) / "model") for case in CASES]
    lines = ",\n".join(json.dumps(case, ensure_ascii=False) for case in cases)
    (HERE / "cases.json").write_text(f"[\n{lines}\n]\n", encoding="utf-8")


if __name__ == "__main__":
    main()
