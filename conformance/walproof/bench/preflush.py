"""Synchronous commits of large transactions under each streaming protocol."""

import contextlib
import itertools
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from walproof import measuring
from walproof.bench.link import Link, Relay
from walproof.device import BARE, LIMITED, Device, Limiter
from walproof.errors import NoVerdict
from walproof.measuring import Benchmark, Context, Finding, Sample
from walproof.results import Table
from walproof.tools import engine_server
from walproof.tools.engine_server import Pair, Server

_TODAY, _RECOMMENDED, _OTHER = _PROTOCOLS = ("flush_first", "staged", "overlapped")
_COMMITS = "commits/s"
_ROWS, _VALUE = 32, "x" * 8000
_MILLISECONDS = 1500
_NEAR, _FAR = Link(125, 2), Link(125, 40)


@dataclass(frozen=True)
class _Setting:
    link: Link
    device: Device
    clients: int

    def __str__(self) -> str:
        device = "bare" if self.device == BARE else "limited"
        return f"{self.clients} at a time, {self.link}, {device} device"


_MAIN = _Setting(_NEAR, LIMITED, 1)
_SETTINGS = (
    _MAIN,
    _Setting(_NEAR, LIMITED, 4),
    _Setting(_FAR, LIMITED, 1),
    _Setting(_NEAR, BARE, 1),
)


def _commit_for(server: Server, number: int, seconds: float) -> list[float]:
    """The latencies of one client, which has its own pages."""
    levels = ["none"] * (_ROWS - 1) + ["on"]
    script = "\n".join(
        f"put {level} {number * _ROWS + row} 0 {_VALUE}" for row, level in enumerate(levels)
    )
    ends: list[float] = []
    with server.connect() as client:
        # The first transaction makes the pages, and is not counted.
        while len(ends) < 2 or ends[-1] - ends[0] < seconds:
            client.send(script)
            for answer in [client.answer() for _ in levels]:
                if not answer.startswith("ok"):
                    raise NoVerdict(f"the server answered {answer!r}")
            ends.append(time.monotonic())
    return [end - start for start, end in itertools.pairwise(ends)]


def _run(context: Context, setting: _Setting, protocol: str) -> Sample:
    seconds = context.scaled(_MILLISECONDS) / 1e3
    # No checkpoint falls into the run.
    options = [f"--protocol={protocol}", f"--checkpoint-after={1 << 30}"]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=context.scratch)))

        def relay_to(port: int) -> int:
            return stack.enter_context(Relay(setting.link, port)).port

        pair = stack.enter_context(Pair(engine_server.build(), folder, options, via=relay_to))
        for server in (pair.primary, pair.standby) if setting.device != BARE else ():
            (own := server.folder.with_suffix(".device")).mkdir()
            server.environment = Limiter(own, setting.device).environment
        pair.start()
        if (agreed := pair.primary.status()["protocol"]) != protocol:
            raise NoVerdict(f"the two sides agreed on {agreed}, and not {protocol}")
        with ThreadPoolExecutor(setting.clients) as pool:
            primary, numbers = pair.primary, range(setting.clients)
            clients = list(pool.map(lambda n: _commit_for(primary, n, seconds), numbers))
    return {
        _COMMITS: sum(len(latencies) / sum(latencies) for latencies in clients),
        "median ms": 1e3 * statistics.median(itertools.chain(*clients)),
    }


def _measure(context: Context) -> Finding:
    cases = list(itertools.product(_SETTINGS, _PROTOCOLS))
    samples = context.interleave("preflush", cases, lambda case: _run(context, *case), 3)
    rows = tuple(measuring.row(name, str(at), each) for (at, name), each in samples.items())
    recommended, other = (
        measuring.ratio(samples[_MAIN, protocol], samples[_MAIN, _TODAY], _COMMITS)
        for protocol in (_RECOMMENDED, _OTHER)
    )
    title = f"Commits of {_ROWS * len(_VALUE) // 1000} kB with synchronous_commit = on"
    remark = f"For {_OTHER} the ratio is {other.median:.2f} ({other.low:.2f} to {other.high:.2f})."
    return Finding(recommended, [Table(title, "setting", rows, (_COMMITS,))], remark=remark)


BENCHMARKS = (
    Benchmark(
        "preflush",
        f"Synchronous commits of large transactions, staged ÷ today's protocol: {_MAIN}.",
        1.13,
        _measure,
    ),
)
