"""Makes the tiny models in models/ again, and records the Python libraries' answers in cases.json.

    "$(scripts/python-env)" tests/data/answers/generate.py

questions.py makes models/reader.
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file
from sentence_transformers import CrossEncoder, SentenceTransformer, SparseEncoder
from sentence_transformers.base.modules import Dense, Transformer
from sentence_transformers.cross_encoder.modules import LogitScore
from sentence_transformers.sentence_transformer.modules import (
    Dropout,
    LayerNorm,
    Normalize,
    Pooling,
    StaticEmbedding,
)
from sentence_transformers.sparse_encoder.modules import SparseAutoEncoder, SpladePooling
from tiny_text import (
    HERE,
    MAX_TOKEN_COUNT,
    MODELS,
    TEXTS,
    VOCABULARY,
    Case,
    make_bert,
    randomise,
    write_cases,
)
from torch import Tensor, nn
from torch.export import Dim

SCRATCH = tempfile.TemporaryDirectory()
QUERY = "the film"
PROMPTS = {"query": "I was ", "document": "the film, ", "empty": ""}
LABELS = ["slow", "the film", "Zoë, it"]

# It has the form of Qwen3-Reranker's.
JUDGE_TEMPLATE = """\
{%- set task = messages | selectattr("role", "eq", "system") | map(attribute="content") | first \
| default("Is it so?") -%}
{%- set query = messages | selectattr("role", "eq", "query") | map(attribute="content") | first -%}
<|im_start|>{{ task }}
Q: {{ query }}
D: {{ (messages | selectattr("role", "eq", "document") | first).content }}<|im_end|>
<|im_start|>a

"""


def make_tokenizer(**options: Any) -> Any:
    ids = {token: index for index, token in enumerate(VOCABULARY)}
    options = {"do_lower_case": False, "model_max_length": MAX_TOKEN_COUNT} | options
    return transformers.BertTokenizer(ids, **options)


def save_model(folder: Path, model: Any, tokenizer: Any = None) -> str:
    model.save_pretrained(folder)
    (tokenizer or make_tokenizer()).save_pretrained(folder)
    return str(folder)


def first_module(model: Any, tokenizer: Any = None, **options: Any) -> Any:
    folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    return Transformer(save_model(folder, model, tokenizer), **options)


def save_and_load(name: str, model: Any) -> Any:
    model.save(str(MODELS / name), create_model_card=False)
    return type(model)(str(MODELS / name), device="cpu")


def case(name: str, body: Any, reply: Any) -> Case:
    return {"path": f"/predictions/{name}", "json": body, "reply": reply}


def by_label(ranked: list[dict[str, Any]]) -> dict[str, float]:
    return {item["label"]: item["score"] for item in ranked}


def pairs_and_zero_shot() -> list[Case]:
    cases = []
    for name, classes in (
        ("inference", ["contradiction", "neutral", "ENTAILMENT"]),
        ("two_classes", ["entailment", "not_entailment"]),
    ):
        labels = {"id2label": dict(enumerate(classes))}
        ids = {label: index for index, label in enumerate(classes)}
        model = make_bert("ForSequenceClassification", **labels, label2id=ids)
        choose = transformers.pipeline("zero-shot-classification", save_model(MODELS / name, model))
        for options in (
            {"candidate_labels": LABELS},
            {"candidate_labels": "slow, it ,", "multi_label": True},
            {"candidate_labels": ["it"], "hypothesis_template": "{0} {{is}} {0}" + " it" * 13},
        ):
            body = {"inputs": TEXTS, "parameters": options}
            cases.append(case(name, body, choose(TEXTS, **options)))
    query = "?candidate_labels=slow&candidate_labels=Zo%C3%AB,+it&hypothesis_template=It+was+{}"
    reply = choose(TEXTS[0], ["slow", "Zoë, it"], hypothesis_template="It was {}")
    cases.append({"path": f"/predictions/two_classes{query}", "text": TEXTS[0], "reply": reply})

    classify = transformers.pipeline("text-classification", str(MODELS / "inference"))
    pairs = [{"text": text, "text_pair": TEXTS[1 - index]} for index, text in enumerate(TEXTS)]
    replies = [by_label(ranked) for ranked in classify(pairs, top_k=5, truncation=True)]
    raw = {"top_k": 2, "function_to_apply": "none", "truncation": True}
    columns = {key: [pair[key] for pair in pairs] for key in ("text", "text_pair")}
    return [
        *cases,
        case("inference", pairs[0], replies[0]),
        case("inference", {"inputs": pairs, "options": {"wait_for_model": True}}, replies),
        case("inference", [list(pair.values()) for pair in pairs], replies),
        case("inference", columns, replies),
        case(
            "inference",
            {"inputs": pairs[2], "parameters": raw},
            by_label(classify(pairs[2], **raw)),
        ),
    ]


def bare_encoder() -> list[Case]:
    model, tokenizer = make_bert("Model"), make_tokenizer()
    save_model(MODELS / "encoder", model)
    outputs = [model(**tokenizer(text, return_tensors="pt")) for text in ("it", TEXTS[0])]
    replies = [{name: value[0].tolist() for name, value in output.items()} for output in outputs]
    return [case("encoder", ["it", TEXTS[0]], replies)]


def embed(name: str, model: Any, **options: Any) -> Case:
    return case(name, {"inputs": TEXTS, **options}, model.encode(TEXTS, **options).tolist())


def embedders() -> list[Case]:
    pooling = Pooling(8, Pooling.POOLING_MODES[::-1], include_prompt=False)
    modules = [first_module(make_bert("Model")), pooling]
    pooled = SentenceTransformer(
        modules=modules, prompts=PROMPTS, default_prompt_name="document", truncate_dim=45
    )
    pooled = save_and_load("every_pooling", pooled)

    modules = [
        first_module(make_bert("Model")),
        randomise(Dense(8, 6, module_input_name="token_embeddings", use_residual=True)),
        Normalize("token_embeddings"),
        Pooling(6, "max"),
        Dropout(0.5),
        randomise(LayerNorm(6)),
        randomise(Dense(6, 6, activation_function=nn.SiLU(), use_residual=True)),
    ]
    layered = save_and_load("every_layer", SentenceTransformer(modules=modules))
    shortened = layered.encode(TEXTS, truncate_dim=4, normalize_embeddings=True).tolist()

    template = "[CLS] {{ messages[-1].content[0].text }}{% if add_generation_prompt %} ?{% endif %}"
    first = first_module(
        make_bert("Model"),
        make_tokenizer(chat_template=template),
        processing_kwargs={"chat_template": {"add_generation_prompt": True}},
    )
    chatting = SentenceTransformer(modules=[first, Pooling(8, "lasttoken"), randomise(Dense(8, 4))])
    return [
        embed("every_pooling", pooled),
        embed("every_pooling", pooled, prompt_name="query"),
        embed("every_pooling", pooled, prompt_name="empty"),
        embed("every_layer", layered),
        case("every_layer", {"inputs": TEXTS, "dimensions": 4, "normalize": True}, shortened),
        embed("chat_embedder", save_and_load("chat_embedder", chatting)),
    ]


def move_first_module(name: str, subfolder: str) -> Any:
    """Lays a saved model out as earlier versions of the library did."""
    folder = MODELS / name
    files = [path for path in folder.iterdir() if path.is_file()]
    (folder / subfolder).mkdir()
    for path in files:
        if path.name not in ("modules.json", "config_sentence_transformers.json"):
            path.rename(folder / subfolder / path.name)
    return set_first_path(name, subfolder)


def set_first_path(name: str, path: str) -> Any:
    listed = json.loads((MODELS / name / "modules.json").read_text())
    listed[0]["path"] = path
    (MODELS / name / "modules.json").write_text(json.dumps(listed) + "\n")
    return SentenceTransformer(str(MODELS / name), device="cpu")


def other_first_modules() -> list[Case]:
    modules = [first_module(make_bert("Model")), Pooling(8)]
    save_and_load("nested", SentenceTransformer(modules=modules))

    table = StaticEmbedding(make_tokenizer(), embedding_dim=5)
    save_and_load("static", SentenceTransformer(modules=[table], prompts=PROMPTS))

    # The library follows the truncation in tokenizer.json, and passes over transformers' files.
    table.tokenizer.enable_truncation(7)
    save_and_load("model2vec", SentenceTransformer(modules=[table, Normalize()]))
    folder = MODELS / "model2vec"
    weights = {"embeddings": table.embedding.weight, "weights": torch.rand(len(VOCABULARY))}
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text('{"model_type": "model2vec", "normalize": true}\n')
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}\n')
    return [
        embed("nested", move_first_module("nested", "0_Transformer")),
        embed("static", move_first_module("static", "0_StaticEmbedding"), prompt_name="query"),
        embed("model2vec", set_first_path("model2vec", ".")),
    ]


def embed_sparse(name: str, model: Any, **options: Any) -> list[Case]:
    vectors = model.encode(TEXTS, convert_to_sparse_tensor=False, **options).tolist()
    reply = [
        [{"index": index, "value": value} for index, value in enumerate(vector) if value]
        for vector in vectors
    ]
    body = {"inputs": TEXTS, "model": name, **options}
    return [
        {"path": "/embed_sparse", "json": body, "reply": reply},
        {"path": "/embed_sparse", "json": body | {"inputs": TEXTS[0]}, "reply": reply[:1]},
        case(name, {"inputs": TEXTS[0], **options}, reply[0]),
    ]


def sparse_encoders() -> list[Case]:
    # The vocabulary is computed in two slices, and this bias keeps words of both.
    model = make_bert("ForMaskedLM", vocab_size=2060, hidden_size=4)
    model.cls.predictions.bias.data[-6:] += 2
    modules = [first_module(model, transformer_task="fill-mask"), SpladePooling("max")]
    splade = SparseEncoder(modules=modules, max_active_dims=12, prompts=PROMPTS)

    model = make_bert("ForMaskedLM")
    model.cls.predictions.bias.data -= 2
    modules = [
        first_module(model, transformer_task="fill-mask"),
        SpladePooling("sum", "log1p_relu"),
    ]
    save_and_load("older_splade", SparseEncoder(modules=modules))
    folder = MODELS / "older_splade"
    package = "sentence_transformers.sparse_encoder.models"
    listed = json.loads((folder / "modules.json").read_text())
    for entry, kind in zip(listed, ("MLMTransformer", "SpladePooling"), strict=True):
        entry["type"] = f"{package}.{kind}"
    (folder / "modules.json").write_text(json.dumps(listed) + "\n")
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 12}\n')

    encoder = randomise(SparseAutoEncoder(8, 20, k=5, k_aux=5, normalize=True))
    csr = SparseEncoder(modules=[first_module(make_bert("Model")), Pooling(8), encoder])
    return [
        *embed_sparse("splade", save_and_load("splade", splade), prompt_name="query"),
        *embed_sparse("older_splade", SparseEncoder(str(folder), device="cpu")),
        *embed_sparse("auto_encoder", save_and_load("auto_encoder", csr)),
    ]


def rerank(name: str, model: Any, **options: Any) -> Case:
    ranks = model.rank(QUERY, TEXTS, **options)
    reply = [{"index": int(rank["corpus_id"]), "score": float(rank["score"])} for rank in ranks]
    body = {"model": name, "query": QUERY, "texts": TEXTS, **options}
    return {"path": "/rerank", "json": body, "reply": reply}


def scoring_modules() -> list[Any]:
    last = Dense(8, 1, activation_function=nn.Identity(), module_output_name="scores")
    return [Pooling(8, "cls"), randomise(LayerNorm(8)), randomise(last)]


def cross_encoders() -> list[Case]:
    scorer = CrossEncoder(modules=[first_module(make_bert("Model")), *scoring_modules()])

    tokenizer = transformers.AutoTokenizer.from_pretrained(
        HERE.parent / "tokenizers/classes/qwen3", model_max_length=56, chat_template=JUDGE_TEMPLATE
    )
    config = transformers.Qwen3Config(
        vocab_size=len(tokenizer),
        hidden_size=6,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=4,
        intermediate_size=8,
        tie_word_embeddings=True,
    )
    model = randomise(transformers.Qwen3ForCausalLM(config))
    first = first_module(model, tokenizer, transformer_task="text-generation")
    judge = CrossEncoder(modules=[first, LogitScore(70, 90)], prompts={"query": "Judge:"})
    judge = save_and_load("judge", judge)
    return [
        rerank("scorer", save_and_load("scorer", scorer)),
        rerank("judge", judge),
        rerank("judge", judge, prompt_name="query"),
    ]


class TokenVectors(nn.Module):
    """An encoder that is small to export. It stands in for the model of a Transformer module."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(len(VOCABULARY), width)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.embedding(input_ids) + attention_mask.cumsum(1).unsqueeze(-1) / 8


def export_encoder(name: str, model: Any, width: int, length: int | None = None) -> None:
    """Puts a program in place of a saved model's weights, and has `model` compute as it does."""
    encoder = randomise(TokenVectors(width))
    example = torch.ones(2, length or 5, dtype=torch.int64)
    axes = {0: Dim.DYNAMIC} if length else {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}
    program = torch.export.export(encoder, (example, example.clone()), dynamic_shapes=[axes] * 2)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it holds absolute paths
    torch.export.save(program, MODELS / name / "model.pt2")
    (MODELS / name / "model.safetensors").unlink()
    model[0].forward = lambda features, **_: {
        **features,
        "token_embeddings": encoder(features["input_ids"], features["attention_mask"]),
    }


def infer(name: str, tokens: Any, vectors: Any) -> Case:
    """A request of the tensor route, which leaves out pooling_mask."""
    inputs = [
        {"name": key, "shape": [len(rows), len(rows[0])], "datatype": "INT64", "data": rows}
        for key, rows in tokens.items()
    ]
    output = {"name": "sentence_embedding"}
    result = {"datatype": "FP32", "shape": list(vectors.shape), "data": vectors.ravel().tolist()}
    reply = {"model_name": name, "model_version": "1", "outputs": [output | result]}
    body = {"inputs": inputs, "outputs": [output]}
    return {"path": f"/v2/models/{name}/infer", "json": body, "reply": reply}


def exported_encoders() -> list[Case]:
    cases = []
    for name, length in (("exported", None), ("exported_left", MAX_TOKEN_COUNT)):
        tokenizer = make_tokenizer(padding_side="left" if length else "right")
        pooling = Pooling(8, Pooling.POOLING_MODES, include_prompt=False)
        modules = [first_module(make_bert("Model"), tokenizer), pooling]
        modules += [randomise(Dense(48, 12, activation_function=nn.Identity())), Normalize()]
        model = save_and_load(name, SentenceTransformer(modules=modules, prompts=PROMPTS))
        export_encoder(name, model, 8, length)
        cases += [embed(name, model), embed(name, model, prompt_name="query")]
        tokens = tokenizer(
            TEXTS, truncation=True, padding="max_length", return_token_type_ids=False
        )
        cases.append(infer(name, tokens, model.encode(TEXTS)))

    first = first_module(make_bert("ForMaskedLM"), transformer_task="fill-mask")
    splade = SparseEncoder(modules=[first, SpladePooling()], max_active_dims=6)
    splade = save_and_load("exported_splade", splade)
    export_encoder("exported_splade", splade, len(VOCABULARY))

    scorer = CrossEncoder(modules=[first_module(make_bert("Model")), *scoring_modules()])
    scorer = save_and_load("exported_scorer", scorer)
    export_encoder("exported_scorer", scorer, 8)
    return [*cases, *embed_sparse("exported_splade", splade), rerank("exported_scorer", scorer)]


def main() -> None:
    transformers.logging.disable_progress_bar()
    for folder in MODELS.glob("*"):
        if folder.name != "reader":
            shutil.rmtree(folder)
    cases = []
    for group in (
        pairs_and_zero_shot,
        bare_encoder,
        embedders,
        sparse_encoders,
        cross_encoders,
        exported_encoders,
        other_first_modules,
    ):
        torch.manual_seed(3)
        cases += group()
    write_cases("cases.json", cases)


if __name__ == "__main__":
    main()
