"""Loads Brine with what people send: texts of mixed lengths to embed, and JPEG files to classify.

The right answers come from Brine on the CPU, which the parity checks hold to the Python libraries.
"""

import contextlib
import http.client
import io
import json
import math
import random
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import client
import networks
import torch
import wrk
from accuracy import await_ready
from full_size import TOLERANCES, Model
from host import PROGRAMS, Host, Process
from load import MOST_WRK_THREADS, ROUND_COUNT, START_TIMEOUT_S, TROUBLES
from report import Stage, Verdict, format_table

CHECKED_COUNT = 16
SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
MINILM_SIDES = {networks.WIDTH: 384, 4 * networks.WIDTH: 1536}
MINILM_DEPTH = 6


@dataclass
class Traffic:
    title: str
    folder: Path
    path: str
    content_type: str
    bodies: list[bytes]
    read_numbers: Callable[[Any], list[float]]
    target_per_s: int | None  # on an H100 in fp16

    def message(self, body: bytes) -> bytes:
        head = f"POST {self.path} HTTP/1.1\r\nHost: {client.HOST}\r\n"
        head += f"Content-Type: {self.content_type}\r\nContent-Length: {len(body)}\r\n\r\n"
        return head.encode() + body

    def ask(self, port: int, body: bytes) -> torch.Tensor:
        with contextlib.closing(http.client.HTTPConnection(client.HOST, port, timeout=60)) as link:
            link.request("POST", self.path, body, {"Content-Type": self.content_type})
            response = link.getresponse()
            reply = response.read()
        if response.status != 200:
            raise RuntimeError(f"{self.path} answered {response.status}: {reply.decode()}")
        return torch.tensor(self.read_numbers(json.loads(reply)))

    def answers(self, port: int) -> torch.Tensor:
        """They are asked for at once, so that they share batches."""
        with ThreadPoolExecutor(CHECKED_COUNT) as pool:
            bodies = self.bodies[:CHECKED_COUNT]
            return torch.stack(list(pool.map(lambda body: self.ask(port, body), bodies)))


def make_minilm(folder: Path) -> None:
    """The layout of all-MiniLM-L6-v2, with random weights and made-up words."""
    with torch.device("meta"):
        layout = networks.BertBase().state_dict()
    generator = torch.Generator().manual_seed(0)
    weights = {}
    for name, like in layout.items():
        if not name.startswith("encoder.layer.") or int(name.split(".")[2]) < MINILM_DEPTH:
            weights[name] = torch.empty([MINILM_SIDES.get(side, side) for side in like.shape])
            networks.randomise(name, weights[name], generator)
    (folder / "1_Pooling").mkdir(parents=True, exist_ok=True)
    torch.save(weights, folder / "pytorch_model.bin")
    words = [f"w{number}" for number in range(len(SPECIAL_TOKENS), networks.VOCABULARY_SIZE)]
    (folder / "vocab.txt").write_text("\n".join([*SPECIAL_TOKENS, *words]) + "\n")
    modules = {"": "Transformer", "1_Pooling": "Pooling", "2_Normalize": "Normalize"}
    files = {
        "config.json": {"model_type": "bert", "num_attention_heads": networks.HEAD_COUNT},
        "1_Pooling/config.json": {"pooling_mode_mean_tokens": True},
        "modules.json": [
            {"path": path, "type": f"sentence_transformers.models.{kind}"}
            for path, kind in modules.items()
        ],
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))


def text_traffic(folder: Path, most_tokens: int, target_per_s: int | None) -> Traffic:
    draw = random.Random(most_tokens)
    bodies = []
    for _ in range(1024):
        words = draw.choices(
            range(100, networks.VOCABULARY_SIZE), k=draw.randint(3, most_tokens - 2)
        )
        text = " ".join(f"w{word}" for word in words)
        bodies.append(json.dumps({"model": folder.name, "input": text}).encode())
    return Traffic(
        f"MiniLM, 5 to {most_tokens} tokens",
        folder,
        "/v1/embeddings",
        "application/json",
        bodies,
        lambda reply: list(reply["data"][0]["embedding"]),
        target_per_s,
    )


def jpeg_traffic(model: Model) -> Traffic:
    from PIL import Image

    bodies = []
    for seed in range(CHECKED_COUNT):
        shades = Image.frombytes("RGB", (100, 75), random.Random(seed).randbytes(100 * 75 * 3))
        file = io.BytesIO()
        shades.resize((500, 375)).save(file, "JPEG", quality=90)
        bodies.append(file.getvalue())
    return Traffic(
        f"{model.title}, 500x375 JPEG",
        model.folder,
        f"/predictions/{model.name}",
        "image/jpeg",
        bodies,
        lambda reply: [math.log(probability) for probability in reply.values()],
        4_000,
    )


@contextlib.contextmanager
def serve(host: Host, folder: Path, device: str, precision: str) -> Iterator[int]:
    port = client.free_port()
    flags = [f"--host={client.HOST}", f"--port={port}"]
    flags += [f"--device={device}", f"--precision={precision}"]
    with host.start([PROGRAMS / "brine", "serve", *flags, folder], Process(), {}) as child:
        await_ready(client.Server(child, port), min(START_TIMEOUT_S, host.remaining_s))
        yield port


def measure(host: Host, stage: Stage, traffic: Traffic, precision: str) -> list[str]:
    is_rehearsal = host.device == "cpu"
    messages = host.scratch / "messages"
    wrk.save_messages(messages, map(traffic.message, traffic.bodies))
    with serve(host, traffic.folder, "cpu", "fp32") as port:
        expected = traffic.answers(port)
    with serve(host, traffic.folder, host.device, precision) as port:
        arguments = wrk.arguments(port, messages, 4 if is_rehearsal else 64, 2, MOST_WRK_THREADS)
        outputs = [host.run([PROGRAMS / "wrk", *arguments], 15).output for _ in range(ROUND_COUNT)]
        rounds = [wrk.read_round(output) for output in outputs]
        difference = traffic.answers(port) - expected
    error = float((difference.norm(dim=1) / expected.norm(dim=1)).max())
    is_right = error <= TOLERANCES[precision]
    stage.add(Verdict.PASSED if is_right else Verdict.FAILED, traffic.title, f"error {error:.1e}")
    if not is_right:
        return [traffic.title, "-", "-", ""]
    rate = statistics.median(each.replies_per_s for each in rounds)
    p99_ms = statistics.median(each.p99_ms for each in rounds)
    target = ""
    if traffic.target_per_s and not is_rehearsal:
        target = (
            f">= {traffic.target_per_s:,} {'met' if rate >= traffic.target_per_s else 'MISSED'}"
        )
    return [traffic.title, f"{rate:,.1f}", f"{p99_ms:.2f}", target]


def check_traffic(host: Host, stage: Stage, image_model: Model, precision: str) -> None:
    minilm = host.scratch / "minilm"
    make_minilm(minilm)
    traffics = [text_traffic(minilm, 40, 15_000), text_traffic(minilm, 512, None)]
    try:
        traffics.append(jpeg_traffic(image_model))
    except ImportError:
        stage.add(Verdict.SKIPPED, "JPEG files", "Pillow is not installed")
    rows = [["traffic", "requests/s", "p99 ms", "H100 target"]]
    for traffic in traffics:
        try:
            rows.append(measure(host, stage, traffic, precision))
        except TROUBLES as cause:
            verdict = Verdict.FAILED if host.remaining_s > 0 else Verdict.UNFINISHED
            stage.add(verdict, traffic.title, str(cause))
    if host.device == "cpu":
        stage.notes.append("A REHEARSAL: these are not GPU figures.")
    stage.notes += format_table(rows).splitlines()
