"""The rows that load Brine and the other servers with wrk."""

import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import exchanges
import wrk
from exchanges import ContenderError, Exchange
from results import Comparison, Figure, Target, compare, summarise
from run_settings import CORE_COUNT, Build, Settings
from servers import Peer, Server, Setup, StartError, peers_of, serve_brine, serve_peer
from turns import in_turns, settle
from workloads import Workload

START_ATTEMPT_COUNT = 3


@dataclass(frozen=True)
class Load:
    title: str
    model: str
    task: str  # as peers/tasks.py names it
    make_exchanges: Callable[[Workload, str], list[Exchange]]
    connection_count: int
    least_ratio: float


SENTENCES = Load("Sentences to embeddings", "all-MiniLM-L6-v2", "text", exchanges.sentences, 32, 2)
RESNET_JSON = Load("ResNet-50, JSON", "resnet50", "tensor", exchanges.json_tensors, 8, 1.25)
RESNET_JPEG = Load("ResNet-50, JPEG", "resnet50", "image", exchanges.photographs, 8, 1.25)
MLP = Load("A tiny MLP, JSON", "mlp", "tensor", exchanges.json_tensors, 16, 5)


@dataclass
class Contender:
    name: str
    setup: str
    server: Server
    exchanges: list[Exchange]
    connection_count: int
    error: float = 0
    rounds: list[wrk.Round] = field(default_factory=list)

    def check_answers(self) -> None:
        """From all the connections at once, so that requests share batches. It warms up too."""
        count = self.connection_count
        repeated = self.exchanges * max(1, 2 * count // len(self.exchanges))
        with ThreadPoolExecutor(count) as pool:
            shares = [repeated[index::count] for index in range(count)]
            self.error = max(pool.map(self.server.worst_error, shares))

    def run_round(self, duration_s: int) -> wrk.Round:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "messages")
            wrk.save_messages(path, (exchange.message for exchange in self.exchanges))
            arguments = wrk.arguments(self.server.port, path, self.connection_count, duration_s)
            run = subprocess.run(["wrk", *arguments], capture_output=True, text=True)
        try:
            return wrk.read_round(run.stdout + run.stderr)
        except wrk.LoadError as cause:
            raise wrk.LoadError(f"{self.name} ({self.setup}): {cause}") from cause

    def figure(self) -> Figure:
        figure = summarise(self.name, self.setup, [each.replies_per_s for each in self.rounds])
        figure.p50_ms = statistics.median(each.p50_ms for each in self.rounds)
        figure.p99_ms = statistics.median(each.p99_ms for each in self.rounds)
        figure.error = self.error
        return figure


def setups_of(peer: Peer, load: Load) -> list[Setup]:
    """The likeliest comes first."""
    unbatched = Setup(CORE_COUNT, 1)
    if peer.dialect == "fastapi":  # it has no batching, and a worker serves one request at a time
        return [unbatched]
    if peer.dialect == "infinity":  # it is one process, and pads a smaller batch less
        return [Setup(1, CORE_COUNT, size) for size in (4, load.connection_count)]
    batched = Setup(CORE_COUNT, 1, max(2, load.connection_count // CORE_COUNT))
    if load is MLP:  # handing a request to a worker may cost more than running it
        return [Setup(1, 1, load.connection_count), Setup(1, 1), batched]
    if load.model == "resnet50":  # one image fills a core, so a batch may only add waiting
        return [unbatched, batched]
    return [batched, Setup(1, CORE_COUNT, load.connection_count)]


class Contest:
    """One row's servers, which all stay up while they take turns."""

    def __init__(self, settings: Settings, load: Load, stack: ExitStack) -> None:
        self.settings = settings
        self.load = load
        self.stack = stack
        self.work = Workload(settings, load.model)
        self.absent: dict[str, str] = {}

    def admit(self, name: str, setup: str, dialect: str, server: Server) -> Contender:
        requests = self.load.make_exchanges(self.work, dialect)
        contender = Contender(name, setup, server, requests, self.load.connection_count)
        settle()  # until all of its workers are up
        server.require_loopback()
        contender.check_answers()
        return contender

    def start_brine(self, build: Build) -> Contender:
        starting = serve_brine(self.settings, build, f"model={self.work.served}")
        return self.admit(build.name, "its defaults", "brine", self.stack.enter_context(starting))

    def try_peer(self, peer: Peer, setup: Setup) -> Contender:
        with ExitStack() as attempt:
            starting = serve_peer(self.settings, peer, setup, self.load.task, self.work.folder)
            server = attempt.enter_context(starting)
            contender = self.admit(peer.name, str(setup), peer.dialect, server)
            self.stack.push(attempt.pop_all())
            return contender

    def start_peer(self, peer: Peer, setup: Setup) -> Contender | None:
        """PyTriton's instances wait only a second for each other, so a start may need repeating."""
        for _ in range(START_ATTEMPT_COUNT):
            try:
                return self.try_peer(peer, setup)
            except ContenderError as cause:
                reason = str(cause)
                if not isinstance(cause, StartError):
                    break
        self.absent[f"{peer.name} ({setup})"] = reason
        return None

    def start_at_its_best(self, peer: Peer) -> Contender | None:
        trial_s = self.settings.effort.trial_s
        setups = setups_of(peer, self.load)[: None if trial_s else 1]
        candidates = [each for setup in setups if (each := self.start_peer(peer, setup))]
        if len(candidates) < 2:
            return next(iter(candidates), None)
        rates = [each.run_round(trial_s).replies_per_s for each in in_turns(candidates, 1)]
        best = candidates[rates.index(max(rates))]
        for candidate, rate in zip(candidates, rates, strict=True):
            print(f"  Tried {peer.name} with {candidate.setup}: {rate:,.0f} requests/s")
            if candidate is not best:
                candidate.server.stop()
        return best


def beside_servers(load: Load, settings: Settings) -> Iterator[Comparison]:
    with ExitStack() as stack:
        contest = Contest(settings, load, stack)
        contenders = [contest.start_brine(build) for build in settings.builds]
        contenders += filter(None, map(contest.start_at_its_best, peers_of(settings, load.task)))
        for contender in in_turns(contenders, settings.effort.load_round_count):
            contender.rounds.append(contender.run_round(settings.effort.load_s))
    figures = [contender.figure() for contender in contenders]
    title = f"{load.title}, {load.connection_count} clients"
    target = Target(load.least_ratio, is_ceiling=False)
    comparison = compare(title, "requests/s", target, figures, contest.absent)
    if counts := contest.work.facts.get("token_counts"):
        comparison.note = (
            f"{load.model} on {len(counts)} sentences of {min(counts)} to {max(counts)} tokens, "
            f"{statistics.mean(counts):.0f} on average"
        )
    yield comparison
