"""An asyncio HTTP/1.1 client that is cheap enough to load a server on the cores they share."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import client
import numpy as np
from client import Array

TOLERANCE = 1e-4
REPLY_LIMIT_S = 120
JSON_LENGTH = "inference-header-content-length"


@dataclass
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes

    def document(self) -> Any:
        return json.loads(self.body[: int(self.headers.get(JSON_LENGTH, len(self.body)))])

    def first_output(self, document: Any) -> Array:
        output = document["outputs"][0]
        if "data" in output:
            return np.array(output["data"], np.float32).reshape(output["shape"])
        count = output["parameters"]["binary_data_size"] // 4
        values = np.frombuffer(self.body, np.float32, count, int(self.headers[JSON_LENGTH]))
        return values.reshape(output["shape"])


def read_head(head: bytes) -> tuple[int, dict[str, str]]:
    """The status and headers of a reply. http.client takes a tenth of a small model's time."""
    status_line, *lines = head.decode().splitlines()
    pairs = (line.split(":", 1) for line in lines if line)
    return int(status_line.split()[1]), {name.lower(): value.strip() for name, value in pairs}


def is_close(actual: Array, expected: Array) -> bool:
    return actual.shape == expected.shape and bool(
        np.square(actual - expected).sum() <= TOLERANCE**2 * np.square(expected).sum()
    )


def post(path: str, body: bytes, headers: dict[str, str]) -> bytes:
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {len(body)}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode() + body


def infer_path(model: str = "model") -> str:
    return f"/v2/models/{model}/infer"


def binary_message(inputs: Mapping[str, Array], model: str = "model") -> bytes:
    request = client.encode(inputs)
    headers = {client.JSON_LENGTH_HEADER: str(request.json_bytes)}
    return post(infer_path(model), request.body, headers)


class Connection:
    """Connects to the loopback address when first used, and again after it is closed."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def send(self, message: bytes) -> asyncio.StreamReader:
        if not self.streams:
            self.streams = await asyncio.open_connection("127.0.0.1", self.port)
        reader, writer = self.streams
        writer.write(message)
        return reader

    async def ask(self, message: bytes) -> Reply:
        async with asyncio.timeout(REPLY_LIMIT_S):
            reader = await self.send(message)
            status, headers = read_head(await reader.readuntil(b"\r\n\r\n"))
            body = await reader.readexactly(int(headers["content-length"]))
        if headers.get("connection") == "close":
            self.close()
        return Reply(status, headers, body)

    def abort(self) -> None:
        """Hangs up without sending what is left."""
        if self.streams:
            self.streams[1].transport.abort()
        self.streams = None

    def close(self) -> None:
        if self.streams:
            self.streams[1].close()
        self.streams = None
