"""Times gRPC and binary HTTP in turns, on one server, with h2load as the client of both.

The models do almost nothing, so that the protocols are all that differs.
"""

import argparse
import json
import os
import re
import statistics
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import client
import numpy as np
import torch
from client import HOST, Array
from torch import nn

GRPC_PATH = "/inference.GRPCInferenceService/ModelInfer"
CLIENT_COUNTS = (1, 16)
TOLERANCE = 1e-4


@dataclass
class Workload:
    title: str
    name: str
    module: nn.Module
    shape: tuple[int, ...]


WORKLOADS = [
    Workload("256 B in, 40 B out", "tiny", nn.Sequential(nn.Linear(64, 10)), (1, 64)),
    Workload(
        "588 KiB in, 4 KB out",
        "image",
        nn.Sequential(nn.Conv2d(3, 5, 1, stride=16), nn.Flatten()),
        (1, 3, 224, 224),
    ),
    Workload("1 KiB in, 384 KiB out", "states", nn.Sequential(nn.Linear(2, 768)), (1, 128, 2)),
]


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value // 128)


def field(number: int, value: bytes) -> bytes:
    return bytes([number * 8 + 2]) + varint(len(value)) + value


def grpc_body(model: str, values: Array) -> bytes:
    shape = b"".join(varint(size) for size in values.shape)
    tensor = field(1, b"input") + field(2, b"FP32") + field(3, shape)
    message = field(1, model.encode()) + field(5, tensor) + field(7, values.tobytes())
    return struct.pack(">BI", 0, len(message)) + message


@dataclass
class Way:
    """How to send one request. Both curl and h2load take these headers."""

    url: str
    body: Path
    header: str
    is_grpc: bool

    def check(self, expected: Array) -> None:
        """Either reply ends with its one tensor."""
        version = "--http2-prior-knowledge" if self.is_grpc else "--http1.1"
        command = ["curl", "-sS", "--noproxy", "*", version, "-H", self.header]
        reply = subprocess.check_output([*command, "--data-binary", f"@{self.body}", self.url])
        actual = np.frombuffer(reply[-expected.nbytes :], np.float32).reshape(expected.shape)
        assert np.linalg.norm(actual - expected) <= TOLERANCE * np.linalg.norm(expected), self.url


def prepare(workload: Workload, folder: Path, port: int, grpc_port: int) -> dict[str, Way]:
    values = torch.randn(workload.shape)
    request = client.encode({"input": values.numpy()})
    ways = {
        "HTTP": Way(
            f"http://{HOST}:{port}/v2/models/{workload.name}/infer",
            folder / "http.bin",
            f"{client.JSON_LENGTH_HEADER}: {request.json_bytes}",
            is_grpc=False,
        ),
        "gRPC": Way(
            f"http://{HOST}:{grpc_port}{GRPC_PATH}",
            folder / "grpc.bin",
            "content-type: application/grpc",
            is_grpc=True,
        ),
    }
    ways["HTTP"].body.write_bytes(request.body)
    ways["gRPC"].body.write_bytes(grpc_body(workload.name, values.numpy()))
    for way in ways.values():
        way.check(workload.module(values).detach().numpy())
    return ways


def processor_seconds(process_id: int) -> float:
    fields = Path(f"/proc/{process_id}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def success_count(server: client.Server, model: str) -> int:
    server.connection.request("GET", f"/v2/models/{model}/stats")
    totals = json.load(server.connection.getresponse())["model_stats"][0]["inference_stats"]
    return int(totals["success"]["count"])


def measure(
    server: client.Server, model: str, way: Way, client_count: int, seconds: int
) -> tuple[float, float]:
    """Requests a second, and the server's processor time for each in microseconds."""
    count = str(client_count)
    # gRPC's clients share one connection and take large frames. HTTP's each have a connection.
    sharing = ["-c1", "-m", count, "--max-frame-size=4M"] if way.is_grpc else ["--h1", "-c", count]
    command = ["h2load", *sharing, "-D", str(seconds), "-d", str(way.body), "-H", way.header]
    count_before = success_count(server, model)
    seconds_before = processor_seconds(server.process.pid)
    output = subprocess.check_output([*command, way.url], text=True)
    spent_seconds = processor_seconds(server.process.pid) - seconds_before
    done = re.search(r"(\d+) succeeded, 0 failed, 0 errored", output)
    # h2load does not read gRPC's status, so the server must have counted as many.
    assert done and success_count(server, model) - count_before >= int(done[1]) > 0, output
    return int(done[1]) / seconds, spent_seconds / int(done[1]) * 1e6


def compare(
    server: client.Server,
    model: str,
    ways: dict[str, Way],
    client_count: int,
    seconds: int,
    rounds: int,
) -> str:
    turns = [
        {name: measure(server, model, way, client_count, seconds) for name, way in ways.items()}
        for _ in range(rounds)
    ]
    rate, cost = (
        {name: statistics.median(turn[name][figure] for turn in turns) for name in ways}
        for figure in (0, 1)
    )
    return (
        f"{rate['HTTP']:,.0f} | {rate['gRPC']:,.0f} | {rate['gRPC'] / rate['HTTP']:.2f}× | "
        f"{cost['HTTP']:.0f} | {cost['gRPC']:.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/protocols", description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--seconds", type=int, default=2, help="of each turn")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    print("| Tensors | Clients | HTTP per s | gRPC per s | Ratio | HTTP CPU µs | gRPC CPU µs |")
    print("|---|---|---|---|---|---|---|")
    for workload in WORKLOADS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, workload.name)
            folder.mkdir()
            torch.save(workload.module.eval(), folder / "model.pt")
            (folder / "brine.json").write_text(
                json.dumps({"input_shape": [-1, *workload.shape[1:]]})
            )
            grpc_port = client.free_port()
            flags = ("--device", "cpu", "--grpc-port", str(grpc_port))
            with client.serve(arguments.program, *flags, str(folder)) as server:
                ways = prepare(workload, Path(scratch), server.port, grpc_port)
                for count in CLIENT_COUNTS:
                    row = compare(
                        server, workload.name, ways, count, arguments.seconds, arguments.rounds
                    )
                    print(f"| {workload.title} | {count} | {row} |", flush=True)


if __name__ == "__main__":
    main()
