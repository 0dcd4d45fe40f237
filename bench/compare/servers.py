"""Starts and stops Brine and the servers that it is compared with."""

import contextlib
import functools
import http.client
import ipaddress
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil
from client import HOST, free_port
from exchanges import Connection, ContenderError, Exchange, checked_error
from run_settings import ROOT, Build, Settings, counted

START_LIMIT_S = 180
STOP_LIMIT_S = 10
STRAGGLER_LIMIT_S = 0.5
POLL_S = 0.005


class StartError(ContenderError):
    """It exited, or was not ready in time."""


@dataclass(frozen=True)
class Peer:
    name: str
    dialect: str  # of its requests; it names its script in peers/ too
    environment: str  # for scripts/python-env
    runtime: str
    ready_path: str = "/v2/models/model/ready"


FASTAPI_PYTORCH = Peer("FastAPI + PyTorch", "fastapi", "bench", "pytorch")
PEERS = [
    FASTAPI_PYTORCH,
    Peer("FastAPI + ONNX Runtime", "fastapi", "bench", "onnxruntime"),
    Peer("MLServer", "mlserver", "mlserver", "onnxruntime"),
    Peer("Triton (Python back end)", "triton", "triton", "onnxruntime"),
]
TEXT_PEERS = [
    Peer("Infinity", "infinity", "infinity", "onnxruntime", "/health"),
    Peer("llama.cpp", "llama", "bench", "ggml", "/health"),
]


@dataclass(frozen=True)
class Setup:
    worker_count: int
    thread_count: int  # of each worker
    max_batch_size: int = 1

    def __str__(self) -> str:
        text = f"{counted(self.worker_count, 'worker')} of {counted(self.thread_count, 'thread')}"
        return text + (f", batches of {self.max_batch_size}" if self.max_batch_size > 1 else "")


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int
    start_s: float  # on the performance counter
    is_stopped: bool = False

    def connect(self) -> contextlib.closing[Connection]:
        return contextlib.closing(Connection(self.port))

    def worst_error(self, exchanges: Sequence[Exchange]) -> float:
        with self.connect() as connection:
            return max(
                checked_error(connection.answer(each), each.expected, each.tolerance)
                for each in exchanges
            )

    def is_ready(self, path: str) -> bool:
        with contextlib.closing(http.client.HTTPConnection(HOST, self.port)) as connection:
            try:
                connection.request("GET", path)
                return connection.getresponse().status == 200
            except OSError:
                return False

    def require_loopback(self) -> None:
        parent = psutil.Process(self.process.pid)
        for process in [parent, *parent.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                for each in process.net_connections("tcp"):
                    address = ipaddress.ip_address(each.laddr.ip.removeprefix("::ffff:"))
                    if each.status == psutil.CONN_LISTEN and not address.is_loopback:
                        raise ContenderError(f"it listens on {address}, which is not loopback")

    def stop(self) -> None:
        if self.is_stopped:
            return
        self.is_stopped = True
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(STOP_LIMIT_S)
        # Any workers that it left get a moment to free their shared memory.
        deadline_s = time.monotonic() + STRAGGLER_LIMIT_S
        with contextlib.suppress(ProcessLookupError):
            while time.monotonic() < deadline_s:
                os.killpg(self.process.pid, signal.SIGTERM)
                time.sleep(POLL_S)
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def complaint(log: str) -> str:
    """The last line that speaks of an error, or else the last."""
    lines = log.strip().splitlines() or ["it printed nothing"]
    errors = [line for line in lines if "error" in line.lower()]
    return (errors or lines)[-1].strip()[:300]


@contextlib.contextmanager
def launch(
    command: Sequence[str | Path], port: int, ready_path: str, log: Path
) -> Iterator[Server]:
    log.parent.mkdir(parents=True, exist_ok=True)
    variables = {name: value for name, value in os.environ.items() if not name.startswith("BRINE_")}
    with log.open("wb") as output, tempfile.TemporaryDirectory() as scratch:
        start_s = time.perf_counter()
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env=variables, cwd=scratch, process_group=0
        )
        server = Server(process, port, start_s)
        try:
            while not server.is_ready(ready_path):
                if process.poll() is not None or time.perf_counter() > start_s + START_LIMIT_S:
                    raise StartError(f"it did not start: {complaint(log.read_text())}")
                time.sleep(POLL_S)
            yield server
        finally:
            server.stop()


def serve_brine(
    settings: Settings, build: Build, *arguments: str | Path
) -> contextlib.AbstractContextManager[Server]:
    port = free_port()
    command = [build.program, "serve", f"--host={HOST}", f"--port={port}", "--device=cpu"]
    log = settings.cache / f"logs/{build.name.lower()}.log"
    return launch([*map(str, command), *arguments], port, "/v2/health/ready", log)


@functools.cache
def install(environment: str) -> subprocess.CompletedProcess[str]:
    command = [str(ROOT / "scripts/python-env"), environment]
    return subprocess.run(command, capture_output=True, text=True)


def python_of(environment: str) -> str:
    installation = install(environment)
    if installation.returncode != 0:
        raise ContenderError(f"it could not be installed: {complaint(installation.stderr)}")
    return installation.stdout.strip()


def peers_of(settings: Settings, task: str) -> list[Peer]:
    if not settings.has_peers:
        return []
    return PEERS + TEXT_PEERS if task == "text" else PEERS


def serve_peer(
    settings: Settings, peer: Peer, setup: Setup, task: str, folder: Path
) -> contextlib.AbstractContextManager[Server]:
    port = free_port()
    job = asdict(setup) | {"port": port, "runtime": peer.runtime, "task": task, "folder": folder}
    script = ROOT / f"bench/peers/serve_{peer.dialect}.py"
    command = [python_of(peer.environment), str(script), json.dumps(job, default=str)]
    log = settings.cache / f"logs/{peer.dialect}-{peer.runtime}.log"
    return launch(command, port, peer.ready_path, log)
