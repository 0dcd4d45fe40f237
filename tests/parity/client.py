"""Starts a Brine server and exchanges binary tensors with it."""

import contextlib
import http.client
import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

HOST = "127.0.0.1"
JSON_LENGTH_HEADER = "Inference-Header-Content-Length"
DATATYPES = {"float32": "FP32"} | {
    name: name.upper() for name in ("int64", "int32", "int16", "int8", "uint8", "bool")
}
NUMPY_TYPES = {datatype: name for name, datatype in DATATYPES.items()}

Array = Any  # a NumPy array


@dataclass
class Request:
    """An encoded inference request, which can be posted many times."""

    body: bytes
    json_bytes: int


def encode(inputs: Mapping[str, Array]) -> Request:
    described = [
        {
            "name": name,
            "shape": array.shape,
            "datatype": DATATYPES[array.dtype.name],
            "parameters": {"binary_data_size": array.nbytes},
        }
        for name, array in inputs.items()
    ]
    head = json.dumps({"inputs": described, "parameters": {"binary_data_output": True}}).encode()
    return Request(head + b"".join(array.tobytes() for array in inputs.values()), len(head))


def decode(body: bytes, json_bytes: int) -> dict[str, Array]:
    outputs = {}
    offset = json_bytes
    for output in json.loads(body[:json_bytes])["outputs"]:
        end = offset + output["parameters"]["binary_data_size"]
        values = np.frombuffer(memoryview(body)[offset:end], NUMPY_TYPES[output["datatype"]])
        outputs[output["name"]] = values.reshape(output["shape"])
        offset = end
    return outputs


class Server:
    """A running `brine serve`, and one kept-alive connection to it."""

    def __init__(self, process: subprocess.Popen[bytes], port: int) -> None:
        self.process = process
        self.port = port
        self.connection = http.client.HTTPConnection(HOST, port, timeout=600)

    def is_ready(self) -> bool:
        try:
            self.connection.request("GET", "/v2/health/ready")
            response = self.connection.getresponse()
            response.read()
        except OSError:
            self.connection.close()
            return False
        return response.status == 200

    def input_names(self, model: str) -> list[str]:
        self.connection.request("GET", f"/v2/models/{model}")
        return [each["name"] for each in json.load(self.connection.getresponse())["inputs"]]

    def post(self, model: str, request: Request) -> dict[str, Array]:
        headers = {JSON_LENGTH_HEADER: str(request.json_bytes)}
        self.connection.request("POST", f"/v2/models/{model}/infer", request.body, headers)
        response = self.connection.getresponse()
        body = response.read()
        if response.status != 200:
            raise RuntimeError(f"{model} answered {response.status}: {body.decode()}")
        return decode(body, int(response.headers[JSON_LENGTH_HEADER]))

    def infer(self, model: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return self.post(model, encode(inputs))


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def serve(program: Path, *arguments: str, timeout_s: float = 300) -> Iterator[Server]:
    """Run `program serve ARGUMENTS` on a free port, and yield as soon as it is ready."""
    port = free_port()
    command = [str(program), "serve", "--host", HOST, "--port", str(port), *arguments]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdout=log, stderr=log) as process,
    ):
        server = Server(process, port)
        try:
            deadline = time.monotonic() + timeout_s
            while not server.is_ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"the server did not become ready:\n{log.read().decode()}")
                time.sleep(0.005)
            yield server
        finally:
            server.connection.close()
            process.terminate()
