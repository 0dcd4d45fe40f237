"""Records in peer_cases.json what TEI's and Cohere's routes should answer for the models here.

"$(scripts/python-env)" tests/data/tasks/peer_cases.py

The numbers are the Python libraries', put together as TEI's router does.
"""

import json
from typing import Any

import torch
from generate import HERE, MODELS, TEXTS, Case
from sentence_transformers import CrossEncoder, SentenceTransformer
from tokenizers import Tokenizer
from transformers import AutoModelForMaskedLM, AutoModelForSequenceClassification, AutoTokenizer


def case(name: str, path: str, request: Case, reply: Any) -> Case:
    return {"name": name, "path": path, "json": request, "reply": reply}


def embeddings() -> list[Case]:
    encoder = SentenceTransformer(str(MODELS / "embedder"))
    pooler = SentenceTransformer(modules=list(encoder)[:2])
    unit = pooler.encode(TEXTS, normalize_embeddings=True).tolist()
    short = pooler.encode(TEXTS, truncate_dim=3, normalize_embeddings=True).tolist()
    pooled = pooler.encode(TEXTS)
    tokens = [rows.tolist() for rows in encoder.encode(TEXTS, output_value="token_embeddings")]
    ids = encoder.tokenizer(TEXTS[0])["input_ids"]
    cosines = encoder.similarity(pooled[:1], pooled)[0].tolist()
    sentences = {"source_sentence": TEXTS[0], "sentences": TEXTS}
    raw = {"inputs": TEXTS, "normalize": False}
    pooler.tokenizer.truncation_side = "left"
    ends = pooler.encode(TEXTS, normalize_embeddings=True).tolist()
    assert ends != unit
    return [
        case("ends", "/embed", {"inputs": TEXTS, "truncation_direction": "Left"}, ends),
        case("unit", "/embed", {"inputs": TEXTS}, unit),
        case("one", "/embed", {"inputs": TEXTS[0], "parameters": {}}, unit[:1]),
        case("ids", "/embed", {"inputs": ids}, unit[:1]),
        case("short", "/embed", {"inputs": TEXTS, "dimensions": 3}, short),
        case("pooled", "/embed", raw, pooled.tolist()),
        case("short_pooled", "/embed", raw | {"dimensions": 3}, pooled[:, :3].tolist()),
        case("token_vectors", "/embed_all", {"inputs": TEXTS}, tokens),
        case("root", "/", {"inputs": TEXTS, "model": "embedder"}, unit),
        case("cosines", "/", {"inputs": sentences, "model": "embedder"}, cosines),
    ]


def classify(name: str, texts: list[str], is_raw: bool = False, side: str = "right") -> list[Case]:
    tokenizer = AutoTokenizer.from_pretrained(MODELS / name, truncation_side=side)
    model = AutoModelForSequenceClassification.from_pretrained(MODELS / name)
    scores = model(**tokenizer(*texts, truncation=True, return_tensors="pt")).logits[0]
    if not is_raw:
        scores = scores.softmax(0) if len(scores) > 1 else scores.sigmoid()
    order = scores.argsort(descending=True).tolist()
    return [{"score": float(scores[i]), "label": model.config.id2label[i]} for i in order]


def classes() -> list[Case]:
    cases = []
    batch = [TEXTS[:1], TEXTS[1:3], TEXTS[3:4]]
    for name in ("moods", "topics", "stars"):
        request: Case = {"model": name}
        raw = request | {"inputs": batch, "raw_scores": True}
        cases += [
            case(name, "/predict", request | {"inputs": TEXTS[0]}, classify(name, TEXTS[:1])),
            case(f"{name}_pair", "/", request | {"inputs": TEXTS[:2]}, classify(name, TEXTS[:2])),
            case(f"{name}_batch", "/predict", raw, [classify(name, item, True) for item in batch]),
        ]
    long = "I loved it, " + TEXTS[1] + TEXTS[2]
    batch = [[long], [long, "it"], [TEXTS[0], long], [long, TEXTS[1]], [TEXTS[1], long]]
    left = {"model": "moods", "inputs": batch, "truncation_direction": "Left"}
    ends = [classify("moods", item, side="left") for item in batch]
    return [*cases, case("moods_ends", "/predict", left, ends)]


def bare_splade() -> Case:
    """It has no path, as only --pooling splade gives it."""
    folder = HERE.parent / "answers/models/splade"
    inputs = AutoTokenizer.from_pretrained(folder)(TEXTS[0], return_tensors="pt")
    logits = AutoModelForMaskedLM.from_pretrained(folder)(**inputs).logits[0]
    values = enumerate(logits.relu().log1p().amax(0).tolist())
    return {"name": "bare_splade", "reply": [[{"index": i, "value": x} for i, x in values if x]]}


def tokens() -> list[Case]:
    tokenizer = Tokenizer.from_file(str(MODELS / "moods" / "tokenizer.json"))
    tokenizer.no_truncation()
    texts = [*TEXTS, "it [SEP] it", ""]

    def describe(text: str, adds_special: bool) -> list[Case]:
        encoding = tokenizer.encode(text, add_special_tokens=adds_special)
        parts = encoding.ids, encoding.tokens, encoding.special_tokens_mask, encoding.offsets
        return [
            {
                "id": token_id,
                "text": spelling if is_special else text[start:stop],
                "special": bool(is_special),
                "start": None if is_special else len(text[:start].encode()),
                "stop": None if is_special else len(text[:stop].encode()),
            }
            for token_id, spelling, is_special, (start, stop) in zip(*parts, strict=True)
        ]

    request: Case = {"model": "moods", "inputs": texts}
    bare = request | {"inputs": texts[2], "add_special_tokens": False}
    ids = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
    kept = {"model": "moods", "ids": ids[2], "skip_special_tokens": False}
    return [
        case("texts", "/decode", {"model": "moods", "ids": ids}, tokenizer.decode_batch(ids)),
        case("whole_text", "/decode", kept, [tokenizer.decode(ids[2], False)]),
        case("tokens", "/tokenize", request, [describe(text, True) for text in texts]),
        case("bare_tokens", "/tokenize", bare, [describe(texts[2], False)]),
    ]


def rankings() -> list[Case]:
    encoder = CrossEncoder(str(MODELS / "ranker"))
    query = "the film"

    def reply(texts: list[str], count: int, documents: list[Case] | None = None) -> Case:
        results = [
            {"index": rank["corpus_id"], "relevance_score": float(rank["score"])}
            | ({"document": documents[rank["corpus_id"]]} if documents else {})
            for rank in encoder.rank(query, texts, count, activation_fn=torch.nn.Sigmoid())
        ]
        ids = encoder.tokenizer([query] * len(texts), texts, truncation=True)["input_ids"]
        meta = {"tokens": {"input_tokens": sum(map(len, ids))}}
        return {"id": "asked", "results": results, "meta": meta}

    request: Case = {"model": "ranker", "query": query, "documents": TEXTS}
    objects = [{"text": text, "title": "it"} for text in TEXTS]
    mixed = request | {"documents": [TEXTS[0], *objects[1:]], "return_documents": True}
    first_two_tokens = ["I loved", "the film", "Zoë l", "it", "I was"]
    return [
        case("ranks", "/v2/rerank", request, reply(TEXTS, 5)),
        case("best", "/v1/rerank", request | {"top_n": 2}, reply(TEXTS, 2)),
        case("objects", "/v1/rerank", mixed, reply(TEXTS, 5, [{"text": TEXTS[0]}, *objects[1:]])),
        case("cut", "/v2/rerank", request | {"max_tokens_per_doc": 2}, reply(first_two_tokens, 5)),
    ]


def main() -> None:
    with torch.no_grad():
        cases = [*embeddings(), *classes(), *tokens(), *rankings(), bare_splade()]
    lines = [json.dumps(item, ensure_ascii=False) for item in cases]
    (HERE / "peer_cases.json").write_text("[\n" + ",\n".join(lines) + "\n]\n", encoding="utf-8")


if __name__ == "__main__":
    main()
