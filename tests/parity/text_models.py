"""Sends text to Brine, and compares its embeddings, scores and entities with Python's."""

import json
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import openai
import transformers
from client import HOST, Server, serve
from huggingface_hub import snapshot_download
from selection import select
from sentence_transformers import CrossEncoder, SentenceTransformer
from subjects import TEXT
from torch import nn

LEAST_COSINE = 0.9999
SCORE_TOLERANCE = 1e-4

QUERY = "Where did Maria go to work?"
TEXTS = [
    "a",
    "I loved it",
    "  Spaces before,\tbetween  and after. \n",
    "Zoë Müller flew from São Paulo to Kraków for Nestlé 🙂, then to 東京.",
    "Dieser Film war eine Enttäuschung. Фильм был ужасен.",
    "I can't say that the 3rd season (2019-20) of H&M's show was worth $9.99.",
    TEXT,
    TEXT * 4,
    TEXT * 20,  # more tokens than any of the models takes
]

# What was compared, the worst figure, and whether that is good enough.
Outcome = tuple[str, str, bool]


def post(server: Server, path: str, body: bytes) -> Any:
    server.connection.request("POST", path, body)
    response = server.connection.getresponse()
    reply = json.load(response)
    if response.status != 200:
        raise RuntimeError(f"{path} answered {response.status}: {reply}")
    return reply


def predictions(server: Server) -> list[Any]:
    return [post(server, "/predictions/model", text.encode()) for text in TEXTS]


def score_outcome(what: str, differences: list[float]) -> Outcome:
    worst = float(np.abs(differences).max())
    return what, f"difference {worst:.1e}", worst <= SCORE_TOLERANCE


def check_client_errors(client: Any) -> None:
    for error_class, request, words in (
        (openai.NotFoundError, {"model": "ada", "input": "a"}, "ada"),
        (openai.BadRequestError, {"model": "model", "input": []}, "empty list"),
    ):
        try:
            client.embeddings.create(**request)
        except error_class as error:
            assert words in error.message, error.message
        else:
            raise AssertionError(f"{request} was accepted")


def compare_embeddings(server: Server, folder: str) -> Outcome:
    encoder = SentenceTransformer(folder, device="cpu")
    expected = encoder.encode(TEXTS, batch_size=1).astype(np.float64)
    client = openai.OpenAI(base_url=f"http://{HOST}:{server.port}/v1", api_key="unused")
    check_client_errors(client)

    reply = client.embeddings.with_raw_response.create(model="model", input=TEXTS)  # as base64
    lengths = [len(ids) for ids in encoder.tokenizer(TEXTS)["input_ids"]]
    limit = encoder.max_seq_length
    assert int(reply.headers["X-Truncated-Inputs"]) == sum(length > limit for length in lengths)
    assert reply.parse().usage.total_tokens == sum(min(length, limit) for length in lengths)
    alone = client.embeddings.create(model="model", input=TEXTS[0], encoding_format="float")

    actual = np.array([item.embedding for item in reply.parse().data + alone.data])
    expected = np.vstack([expected, expected[0]])
    norms, expected_norms = (np.linalg.norm(vectors, axis=1) for vectors in (actual, expected))
    assert np.allclose(norms, expected_norms, rtol=1e-4)
    cosine = float(((actual * expected).sum(1) / norms / expected_norms).min())
    return (
        f"Embeddings, of up to {limit} tokens",
        f"cosine 1 - {1 - cosine:.0e}",
        cosine >= LEAST_COSINE,
    )


def compare_ranks(server: Server, folder: str) -> Outcome:
    encoder = CrossEncoder(folder, device="cpu")
    differences = []
    for is_raw, activation in ((True, nn.Identity()), (False, nn.Sigmoid())):
        expected = encoder.rank(QUERY, TEXTS, activation_fn=activation, batch_size=1)
        request = {"query": QUERY, "texts": TEXTS, "raw_scores": is_raw}
        ranks = post(server, "/rerank", json.dumps(request).encode())
        assert [rank["index"] for rank in ranks] == [rank["corpus_id"] for rank in expected]
        differences += [a["score"] - b["score"] for a, b in zip(ranks, expected, strict=True)]
    return score_outcome("Order, logits and scores", differences)


def compare_labels(server: Server, folder: str) -> Outcome:
    classify = transformers.pipeline("text-classification", folder, top_k=5, truncation=True)
    differences = []
    for scores, expected in zip(predictions(server), classify(TEXTS), strict=True):
        assert list(scores) == [item["label"] for item in expected]
        differences += [scores[item["label"]] - item["score"] for item in expected]
    return score_outcome("Labels and probabilities", differences)


def compare_entities(server: Server, folder: str) -> Outcome:
    tag = transformers.pipeline("token-classification", folder, aggregation_strategy="simple")
    differences = []
    for text, entities in zip(TEXTS, predictions(server), strict=True):
        for entity, expected in zip(entities, tag(text), strict=True):
            assert all(entity[key] == expected[key] for key in ("entity_group", "start", "end"))
            assert entity["word"] == text[expected["start"] : expected["end"]]
            differences.append(entity["score"] - expected["score"])
    return score_outcome(f"{len(differences)} entities: groups, offsets, scores", differences)


MODELS: dict[str, Callable[[Server, str], Outcome]] = {
    "sentence-transformers/all-MiniLM-L6-v2": compare_embeddings,
    "sentence-transformers/all-mpnet-base-v2": compare_embeddings,
    "intfloat/e5-small-v2": compare_embeddings,
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": compare_embeddings,
    "nomic-ai/modernbert-embed-base": compare_embeddings,
    "cross-encoder/ms-marco-MiniLM-L6-v2": compare_ranks,
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": compare_labels,
    "dslim/bert-base-NER": compare_entities,
}


def main() -> int:
    program, names = select("--text", __doc__, MODELS)

    print("| Model | Compared | Worst |\n|---|---|---|")
    failures = []
    for name in names:
        patterns = ["*.json", "*.txt", "*.model", "model.safetensors"]
        folder = snapshot_download(name, allow_patterns=patterns, ignore_patterns="onnx/*")
        with serve(program, f"model={folder}") as server:
            what, worst, is_good = MODELS[name](server, folder)
        print(f"| {name} | {what} | {worst} |", flush=True)
        if not is_good:
            failures.append(name)
    if failures:
        print(f"Outside the tolerance: {', '.join(failures)}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
