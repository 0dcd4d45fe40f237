"""Serves a full-size model as a Python service would: an event loop, and PyTorch on one thread.

It takes Brine's binary tensors, and batches the requests that arrive during a run. FastAPI handles
HTTP where it is installed, and the standard library elsewhere.
"""

import argparse
import asyncio
import importlib.util
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from client import HOST, JSON_LENGTH_HEADER, NUMPY_TYPES, Array
from full_size import NETWORKS, draw_inputs
from networks import Tensors
from pytorch_timing import DTYPES, place

READ_BUFFER_BYTES = 1024 * 1024  # an image fits, so reading it never pauses

Arrays = dict[str, Array]


def has_fastapi() -> bool:
    return all(importlib.util.find_spec(name) for name in ("fastapi", "uvicorn"))


def decode_request(body: bytes, json_bytes: int) -> Arrays:
    arrays = {}
    offset = json_bytes
    for tensor in json.loads(body[:json_bytes])["inputs"]:
        count = np.prod(tensor["shape"])
        values = np.frombuffer(body, NUMPY_TYPES[tensor["datatype"]], count, offset)
        arrays[tensor["name"]] = values.reshape(tensor["shape"])
        offset += values.nbytes
    return arrays


def encode_reply(arrays: Arrays) -> tuple[bytes, int]:
    described = [
        {
            "name": name,
            "shape": array.shape,
            "datatype": "FP32",
            "parameters": {"binary_data_size": array.nbytes},
        }
        for name, array in arrays.items()
    ]
    head = json.dumps({"outputs": described}).encode()
    return b"".join([head, *(array.tobytes() for array in arrays.values())]), len(head)


class Service:
    """Every request has one row, and the same shapes."""

    def __init__(self, folder: Path, device: str, precision: str, max_batch_size: int) -> None:
        self.name = folder.name
        self.max_batch_size = max_batch_size
        self.pads_batches = False
        self.device = device
        self.dtype = DTYPES[precision]
        with torch.device("meta"):
            network: torch.nn.Module = NETWORKS[folder.name]()
        network.load_state_dict(torch.load(folder / "pytorch_model.bin"), assign=True)
        self.network: Callable[..., Tensors] = network.eval().to(
            device, self.dtype, memory_format=torch.channels_last
        )
        self.worker = ThreadPoolExecutor(1)
        self.waiting: list[tuple[Arrays, asyncio.Future[Arrays]]] = []
        self.draining: asyncio.Task[None] | None = None

    def compile(self) -> None:
        """Its CUDA graphs are of one batch size each, so batches are padded to powers of two."""
        self.network = torch.compile(self.network, mode="reduce-overhead")
        self.pads_batches = True

    def warm_up(self) -> None:
        request = {name: x.numpy() for name, x in draw_inputs(self.name, 1, seed=0).items()}
        for exponent in range(self.max_batch_size.bit_length()):
            for _ in range(3):
                self.worker.submit(self.run, [request] * 2**exponent).result()

    def run(self, requests: list[Arrays]) -> Arrays:
        if self.pads_batches:
            padded_count = 1 << (len(requests) - 1).bit_length()
            requests = requests + requests[:1] * (padded_count - len(requests))
        inputs = {}
        for name in requests[0]:
            rows = np.concatenate([request[name] for request in requests])
            inputs[name] = place(torch.from_numpy(rows).to(self.device), self.device, self.dtype)
        with torch.inference_mode():
            return {name: x.float().cpu().numpy() for name, x in self.network(**inputs).items()}

    async def drain(self) -> None:
        while self.waiting:
            batch = self.waiting[: self.max_batch_size]
            del self.waiting[: self.max_batch_size]
            running = self.worker.submit(self.run, [request for request, _ in batch])
            outputs = await asyncio.wrap_future(running)
            for row, (_, answer) in enumerate(batch):
                if not answer.cancelled():
                    answer.set_result({name: x[row : row + 1] for name, x in outputs.items()})

    async def infer(self, body: bytes, json_bytes: int) -> tuple[bytes, int]:
        answer: asyncio.Future[Arrays] = asyncio.Future()
        self.waiting.append((decode_request(body, json_bytes), answer))
        if not self.draining or self.draining.done():
            self.draining = asyncio.create_task(self.drain())
        return encode_reply(await answer)


def serve_with_fastapi(service: Service, port: int) -> None:
    import uvicorn
    from fastapi import FastAPI, Request, Response

    async def ready() -> Response:
        return Response()

    async def infer(request: Request) -> Response:
        json_bytes = int(request.headers[JSON_LENGTH_HEADER])
        body, json_bytes = await service.infer(await request.body(), json_bytes)
        return Response(body, headers={JSON_LENGTH_HEADER: str(json_bytes)})

    app = FastAPI()
    app.get("/v2/health/ready")(ready)
    app.post("/v2/models/{name}/infer")(infer)
    uvicorn.run(app, host=HOST, port=port, access_log=False)


async def serve_with_asyncio(service: Service, port: int) -> None:
    async def answer_one(reader: asyncio.StreamReader) -> bytes:
        first_line, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().splitlines()
        headers = dict(line.split(": ", 1) for line in lines if line)
        body, json_bytes = b"", 0
        if first_line.startswith("POST"):
            request = await reader.readexactly(int(headers["Content-Length"]))
            body, json_bytes = await service.infer(request, int(headers[JSON_LENGTH_HEADER]))
        head = f"Content-Length: {len(body)}\r\n{JSON_LENGTH_HEADER}: {json_bytes}"
        return f"HTTP/1.1 200 OK\r\n{head}\r\n\r\n".encode() + body

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while not writer.is_closing():
                reply = await answer_one(reader)
                if not writer.is_closing():
                    writer.write(reply)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    server = await asyncio.start_server(converse, HOST, port, limit=READ_BUFFER_BYTES)
    await server.serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--device", required=True)
    parser.add_argument("--precision", choices=DTYPES, required=True)
    parser.add_argument("--max-batch-size", type=int, required=True)
    parser.add_argument("--compile", action="store_true")
    options = parser.parse_args()
    service = Service(options.folder, options.device, options.precision, options.max_batch_size)
    if options.compile:
        service.compile()
    service.warm_up()
    if has_fastapi():
        serve_with_fastapi(service, options.port)
        return
    if importlib.util.find_spec("uvloop"):  # as uvicorn would
        asyncio.set_event_loop_policy(importlib.import_module("uvloop").EventLoopPolicy())
    asyncio.run(serve_with_asyncio(service, options.port))


if __name__ == "__main__":
    main()
