"""Requests in each server's format, with the means to read and check their answers."""

import base64
import json
import socket
import struct
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import client
import numpy as np
from client import Array
from http_load import REPLY_LIMIT_S, TOLERANCE, Reply, binary_message, infer_path, post, read_head
from workloads import Workload

JSON_TYPE = {"Content-Type": "application/json"}
TOP_COUNT = 5
LLAMA_TOLERANCE = 1e-2  # its GELU and attention round to 16 bits


class ContenderError(Exception):
    """Brine or a peer would not start, refused a request or answered wrongly."""


@dataclass
class Exchange:
    message: bytes  # the whole HTTP request
    read: Callable[[Reply], Array]
    expected: Array
    tolerance: float = TOLERANCE


class Connection:
    """Sends ready-made requests, so that little of a timing is the client's."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection((client.HOST, port), REPLY_LIMIT_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.replies = self.socket.makefile("rb")

    def ask(self, message: bytes) -> Reply:
        try:
            self.socket.sendall(message)
            lines = takewhile(lambda line: line != b"\r\n", self.replies)
            status, headers = read_head(b"".join(lines))
            body = self.replies.read(int(headers["content-length"]))
        except (OSError, ValueError, LookupError) as cause:
            raise ContenderError(f"no answer: {cause!r}") from cause
        if len(body) < int(headers["content-length"]):
            raise ContenderError("the answer was cut short")
        if status != 200:
            raise ContenderError(f"status {status}: {body[:200].decode(errors='replace')}")
        return Reply(status, headers, body)

    def answer(self, exchange: Exchange) -> Array:
        return exchange.read(self.ask(exchange.message))

    def close(self) -> None:
        self.replies.close()
        self.socket.close()


def checked_error(actual: Array, expected: Array, tolerance: float = TOLERANCE) -> float:
    if actual.shape != expected.shape:
        raise ContenderError(f"a wrong answer: shape {actual.shape}, not {expected.shape}")
    error = float(np.sqrt(np.square(actual - expected).sum() / np.square(expected).sum()))
    if not error <= tolerance:
        raise ContenderError(f"a wrong answer: relative L2 error {error:.1e} from PyTorch")
    return error


def first_output(reply: Reply) -> Array:
    return reply.first_output(reply.document())


def json_message(path: str, document: Any) -> bytes:
    return post(path, json.dumps(document, separators=(",", ":")).encode(), JSON_TYPE)


def bytes_input(**fields: Any) -> dict[str, Any]:
    return {"inputs": [{"name": "input", "datatype": "BYTES", "shape": [1, 1], **fields}]}


def binary_tensors(work: Workload, model: str = "model") -> Exchange:
    return Exchange(binary_message(work.inputs, model), first_output, work.expected)


def json_tensors(work: Workload, dialect: str) -> list[Exchange]:
    """Every dialect takes the same request."""
    array = work.inputs["input"]
    tensor = {"name": "input", "datatype": "FP32", "shape": array.shape}
    document = {"inputs": [tensor | {"data": array.ravel().tolist()}]}
    return [Exchange(json_message(infer_path(), document), first_output, work.expected)]


def sentences(work: Workload, dialect: str) -> list[Exchange]:
    def read_embedding(reply: Reply) -> Array:
        return np.array([reply.document()["data"][0]["embedding"]], np.float32)

    def exchange(sentence: str, expected: Array) -> Exchange:
        if dialect in ("mlserver", "triton"):
            message = json_message(infer_path(), bytes_input(data=[sentence]))
            return Exchange(message, first_output, expected)
        message = json_message("/v1/embeddings", {"input": sentence})
        tolerance = LLAMA_TOLERANCE if dialect == "llama" else TOLERANCE
        return Exchange(message, read_embedding, expected, tolerance)

    return list(map(exchange, work.facts["sentences"], work.expected[:, None]))


def photograph_message(file: bytes, dialect: str) -> bytes:
    if dialect == "mlserver":  # its HTTP API takes JSON only
        return json_message(infer_path(), bytes_input(data=[base64.b64encode(file).decode()]))
    if dialect == "triton":
        data = struct.pack("<I", len(file)) + file
        head = json.dumps(bytes_input(parameters={"binary_data_size": len(data)})).encode()
        return post(infer_path(), head + data, {client.JSON_LENGTH_HEADER: str(len(head))})
    return post("/predictions/model", file, {"Content-Type": "image/jpeg"})


def photographs(work: Workload, dialect: str) -> list[Exchange]:
    """An answer is every class's probability, with zero for all but the top five."""

    def scatter(classes: Array, probabilities: Array) -> Array:
        scores = np.zeros(work.expected.size)
        scores[np.array(classes).astype(int)] = probabilities
        return scores

    def read(reply: Reply) -> Array:
        if dialect in ("brine", "fastapi"):
            return scatter(*zip(*reply.document().items(), strict=True))
        return scatter(*first_output(reply)[0])

    exchanges = []
    for path in sorted(work.folder.glob("*.jpg")):
        probabilities = np.load(f"{path}.npy")
        top = probabilities.argsort()[-TOP_COUNT:]
        message = photograph_message(path.read_bytes(), dialect)
        exchanges.append(Exchange(message, read, scatter(top, probabilities[top])))
    return exchanges
