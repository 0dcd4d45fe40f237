"""The clients of TEI, OpenAI and Cohere, against the answers in tests/data/tasks/peer_cases.json.

Each check starts its own server, and gives its client that address alone.
"""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from client import HOST, serve

# The libraries read these as they are imported, so each check imports its own.
os.environ |= {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "NO_PROXY": HOST,
}

DATA = Path(__file__).resolve().parents[2] / "data" / "tasks"
CASES = {case["name"]: case for case in json.loads((DATA / "peer_cases.json").read_bytes())}
TEXTS: list[str] = CASES["unit"]["json"]["inputs"]
QUERY: str = CASES["ranks"]["json"]["query"]
KEY = "secret"
TOLERANCE = 1e-4


def expect_close(actual: Any, expected: Any) -> None:
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, actual.shape
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    assert error <= TOLERANCE, error


def expect_reply(actual: Any, case: str) -> None:
    expect_close(actual, CASES[case]["reply"])


def expect_ranking(actual: list[tuple[int, Any]], case: str) -> None:
    results = CASES[case]["reply"]["results"]
    assert [index for index, _ in actual] == [result["index"] for result in results], actual
    expect_close([score for _, score in actual], [result["relevance_score"] for result in results])


def expect_refusal(call: Callable[[], Any], words: str) -> None:
    try:
        call()
    except Exception as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"nothing said {words}")


@contextlib.contextmanager
def serve_as_tei(program: Path, model: str) -> Iterator[str]:
    with serve(program, "--model-id", str(DATA / "models" / model), "--api-key", KEY) as server:
        yield f"http://{HOST}:{server.port}"


@contextlib.contextmanager
def serve_both(program: Path) -> Iterator[str]:
    models = (f"acme/{name}={DATA / 'models' / name}" for name in ("embedder", "ranker"))
    with serve(program, *models) as server:
        yield f"http://{HOST}:{server.port}"


def check_hugging_face(program: Path) -> str:
    from huggingface_hub import InferenceClient

    with serve_as_tei(program, "embedder") as url:
        for address in (url, f"{url}/embed"):
            embed = InferenceClient(address, token=KEY).feature_extraction
            expect_reply(embed(TEXTS), "unit")
            expect_reply(embed(TEXTS[0], truncate=True, truncation_direction="right"), "one")
            expect_reply(embed(TEXTS, truncation_direction="left"), "ends")
            expect_reply(embed(TEXTS, normalize=False), "pooled")
            expect_reply(embed(TEXTS, dimensions=3, encoding_format="float"), "short")
        client = InferenceClient(url, provider="hf-inference", token=KEY)
        expect_reply(client.sentence_similarity(TEXTS[0], TEXTS), "cosines")
        tokens = client.feature_extraction(TEXTS[0], model=f"{url}/embed_all")
        expect_close(tokens, CASES["token_vectors"]["reply"][:1])
        expect_refusal(lambda: client.feature_extraction(TEXTS, truncate=False), "over 12 tokens")
        assert client.health_check()
        assert client.get_endpoint_info()["max_input_length"] == 12
    with serve_as_tei(program, "moods") as url:
        # The client takes the reply's first item, which in TEI's format is the best class.
        best = InferenceClient(url, token=KEY).text_classification(TEXTS[0])
        expected = CASES["moods"]["reply"][0]
        assert best.label == expected["label"], best
        expect_close(best.score, expected["score"])
    return version("huggingface_hub")


def check_openai(program: Path) -> str:
    import openai

    with serve_both(program) as url:
        client = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY)
        assert [model.id for model in client.models.list()] == ["acme/embedder", "acme/ranker"]
        assert client.models.retrieve("acme/embedder").id == "acme/embedder"
        reply = client.embeddings.create(model="acme/embedder", input=TEXTS)
        expect_reply([item.embedding for item in reply.data], "unit")
        # These are what LangChain sends by default: ids from OpenAI's own tokenizer.
        expect_refusal(
            lambda: client.embeddings.create(model="acme/embedder", input=[[9906, 1917]]),
            "check_embedding_ctx_length=False",
        )
    return version("openai")


def check_cohere(program: Path) -> str:
    import cohere

    def ranking(reply: Any) -> list[tuple[int, Any]]:
        return [(result.index, result.relevance_score) for result in reply.results]

    request = {"model": "acme/ranker", "query": QUERY, "documents": TEXTS}
    with serve_both(program) as url:
        first, second = cohere.Client(KEY, base_url=url), cohere.ClientV2(KEY, base_url=url)
        reply = first.rerank(**request, top_n=2, return_documents=True)
        expect_ranking(ranking(reply), "best")
        assert all(result.document.text == TEXTS[result.index] for result in reply.results)
        expect_ranking(ranking(second.rerank(**request)), "ranks")
        expect_ranking(ranking(second.rerank(**request, max_tokens_per_doc=2)), "cut")
        expect_refusal(lambda: first.rerank(**request, rank_fields=["title"]), "rank_fields")
    return version("cohere")


def check_langchain(program: Path) -> str:
    from huggingface_hub import InferenceClient
    from langchain_huggingface import HuggingFaceEndpointEmbeddings
    from langchain_openai import OpenAIEmbeddings

    with serve_as_tei(program, "embedder") as url:
        endpoint = HuggingFaceEndpointEmbeddings()  # it refuses a URL as its model
        endpoint.client = InferenceClient(url, token=KEY)
        like_openai = OpenAIEmbeddings(
            base_url=f"{url}/v1", api_key=KEY, check_embedding_ctx_length=False
        )
        for embeddings in (endpoint, like_openai):
            expect_reply(embeddings.embed_documents(TEXTS), "unit")
            expect_reply([embeddings.embed_query(TEXTS[0])], "one")
    return version("langchain-core")


def check_llama_index(program: Path) -> str:
    from llama_index.core.schema import NodeWithScore, TextNode
    from llama_index.embeddings.openai import OpenAIEmbedding
    from llama_index.embeddings.text_embeddings_inference import TextEmbeddingsInference
    from llama_index.postprocessor.tei_rerank import TextEmbeddingInference as Reranker

    with serve_both(program) as url:
        settings = {"api_base": f"{url}/v1", "api_key": KEY, "max_retries": 0}
        for embedding in (
            TextEmbeddingsInference("acme/embedder", base_url=url),
            OpenAIEmbedding(model_name="acme/embedder", **settings),
        ):
            expect_reply(embedding.get_text_embedding_batch(TEXTS), "unit")
            expect_reply([embedding.get_query_embedding(TEXTS[0])], "one")
        expect_refusal(lambda: OpenAIEmbedding(**settings).get_text_embedding("a"), "model_name=")
        nodes = [NodeWithScore(node=TextNode(text=text)) for text in TEXTS]
        best = Reranker(top_n=2, base_url=url).postprocess_nodes(nodes, query_str=QUERY)
        expect_ranking([(TEXTS.index(node.text), node.score) for node in best], "best")
    return version("llama-index-core")


TEXT_CHECKS = {
    "huggingface_hub": check_hugging_face,
    "OpenAI": check_openai,
    "Cohere": check_cohere,
    "LangChain": check_langchain,
    "LlamaIndex": check_llama_index,
}
