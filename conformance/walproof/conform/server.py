"""Runs the threaded server as two processes through crashes and a failover, and has TLC judge."""

import itertools
import shutil
import signal
import tempfile
import time
import typing
from collections.abc import Sequence
from pathlib import Path

from walproof.conform import server_log, server_order
from walproof.conform.server_load import Load, Put
from walproof.conform.server_log import Line
from walproof.conform.server_pieces import Translator
from walproof.errors import NoVerdict
from walproof.results import Result
from walproof.tools.engine_server import Pair, Server
from walproof.traces import file, story
from walproof.traces.checker import Checkers
from walproof.traces.server import SERVER, ServerConstants
from walproof.traces.streaming import LEVELS, Protocol
from walproof.traces.values import Step, Trace

PROTOCOLS: tuple[Protocol, ...] = typing.get_args(Protocol)

_CLIENTS = 3
_LEVELS = ("none", *LEVELS)
_STEPS_TOLD = 30
# Enough to be sent before it is written.
_LARGE_VALUE = "x" * 5000


def name_of(protocol: Protocol) -> str:
    return f"server-{protocol.replace('_', '-')}"


def check(
    protocol: Protocol, program: Path, out: Path, repeat: str, tlc_jar: Path | None = None
) -> Result:
    started, name = time.monotonic(), name_of(protocol)
    with tempfile.TemporaryDirectory(prefix="walproof-server-") as scratch:
        setback = record(protocol, program, Path(scratch))
        try:
            logs = [
                server_log.read(Path(scratch, f"{role}.trace")) for role in ("primary", "standby")
            ]
            with Checkers(tlc_jar) as checkers:
                trace, violated, cause = judge(protocol, logs[0], logs[1], checkers)
        except NoVerdict as error:
            raise setback or error from None
        steps, seconds = len(trace.steps) - 1, round(time.monotonic() - started, 2)
        if not violated:
            if setback:
                raise setback
            return Result(name=name, outcome="holds", seconds=seconds, steps=steps)
        # Threads may not interleave the same way again, so the evidence is kept.
        saved = out / "failures" / name
        saved.mkdir(parents=True, exist_ok=True)
        for log in (*Path(scratch).glob("*.trace"), *Path(scratch).glob("*.log")):
            shutil.copy(log, saved)
        file.write(saved / "merged.ndjson", trace)
    return Result(
        name=name,
        outcome="violated",
        property=violated,
        seconds=seconds,
        steps=steps,
        cause=cause,
        timeline=story.timeline(trace, mismatch=violated == story.CONFORMS)[-_STEPS_TOLD:],
        saved=str(saved),
        repeat=repeat,
    )


# ---- The run ----


def record(protocol: Protocol, program: Path, folder: Path) -> NoVerdict | None:
    """Leaves the traces in `folder`. If the run stops early, the steps so far may show why."""
    with Pair(program, folder, [f"--protocol={protocol}"], traced=True) as pair:
        pair.start()
        try:
            _Run(pair, sends_early=protocol != "flush_first").play()
        except NoVerdict as error:
            words = (f"{s.folder.name}: {s.last_words()}" for s in (pair.primary, pair.standby))
            return NoVerdict("\n".join([str(error), *words]))
        finally:
            for server in (pair.primary, pair.standby):
                server.end(signal.SIGQUIT)
    return None


class _Run:
    """Its records stay within the number that can be checked, however the threads interleave."""

    def __init__(self, pair: Pair, sends_early: bool) -> None:
        self._pair, self._sends_early = pair, sends_early
        self._blocks = itertools.count()

    def play(self) -> None:
        pair, primary, standby = self._pair, self._pair.primary, self._pair.standby
        load = self._load()
        primary.run("checkpoint")
        load.wait_for_answers(_CLIENTS)
        _crash(standby)
        standby.start()
        if not load.finish():
            raise NoVerdict("the primary left its clients when the standby crashed")

        self._crash_primary_under_load()
        primary.start()

        # A standby that keeps unconfirmed WAL meets the same again, and then other WAL.
        self._leave_unflushed_wal()
        _crash(standby)
        standby.start()
        self._wait_until_all_is_sent()
        _crash(primary)
        primary.start()

        pair.wait_until_level()
        load = self._load()
        load.wait_for_answers(_CLIENTS)
        if primary.end(signal.SIGTERM) != 0:
            raise NoVerdict("the primary did not shut down cleanly")
        load.finish()
        primary.start()

        self._leave_unflushed_wal()
        self._crash_primary_under_load()
        standby.run("promote")

    def _load(self) -> Load:
        """Each client uses each level once, and each in another order."""
        scripts = []
        for client, block in zip(range(_CLIENTS), self._blocks, strict=False):
            levels = _LEVELS[2 * client :] + _LEVELS[: 2 * client]
            scripts.append(
                [Put(level, block, row, level * (client + 1)) for row, level in enumerate(levels)]
            )
        return Load(self._pair.primary, scripts)

    def _crash_primary_under_load(self) -> None:
        load = self._load()
        load.wait_for_answers(_CLIENTS)
        _crash(self._pair.primary)
        load.finish()

    def _leave_unflushed_wal(self) -> None:
        self._pair.wait_until_level()
        self._pair.primary.run(f"put none {next(self._blocks)} 0 {_LARGE_VALUE}")
        self._wait_until_all_is_sent()

    def _wait_until_all_is_sent(self) -> None:
        end = self._pair.primary.status()["inserted" if self._sends_early else "flushed"]
        self._pair.standby.wait_for(link="streaming", received=end)


def _crash(server: Server) -> None:
    """The server answers SIGQUIT with SIGKILL between two steps, so that its trace lacks none."""
    if server.end(signal.SIGQUIT) != -signal.SIGKILL:
        raise NoVerdict(f"the {server.folder.name} ended by itself")


# ---- The verdict ----


def judge(
    protocol: Protocol, primary: Sequence[Line], standby: Sequence[Line], checkers: Checkers
) -> tuple[Trace, str | None, str | None]:
    """The trace up to the first failure, the property that fails there, and why."""
    steps: list[Step[typing.Any]] = []
    trace = Trace(SERVER, ServerConstants(protocol), steps)
    checker, translator = checkers.get(SERVER, trace.constants), Translator(primary)
    for event in server_order.merge(primary, standby):
        steps.append(translator.step(event))
        verdict = checker.judge(trace.steps[-1])
        if verdict.mismatch:
            return trace, story.CONFORMS, story.mismatch_cause(trace, verdict.mismatch)
        if verdict.violated:
            return trace, ", ".join(sorted(verdict.violated)), None
    return trace, None, None
