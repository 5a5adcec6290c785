"""Lets the processes of a running server on, one cue at a time."""

import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from walproof.cluster import processes
from walproof.cluster.node import Connection, Node
from walproof.errors import NoVerdict
from walproof.pg.aimed.schedule import Cue, Schedule, Turn
from walproof.pg.holds import places
from walproof.pg.holds.gate import Gate, Point
from walproof.pg.holds.hold import Hold
from walproof.pg.run import standby
from walproof.pg.workloads import disturber

_SAMPLE_SECONDS = 0.005
# After a statement, for its signals to arrive; and until an operation counts as waiting, which is
# longer than the server's own polls.
_SAMPLES_OF_A_PAUSE, _SAMPLES_OF_A_WAIT = 5, 60
_LONGEST_CUE_SECONDS = 120


@dataclass
class _Progress:
    stage: int
    # Of the backend, if that is who is held.
    pid: int | None
    ending: Future[None] | None = None
    is_held: bool = False

    @property
    def is_over(self) -> bool:
        return bool(self.ending and self.ending.done())


class Director:
    """`node` is the server that is held and crashed: the primary, or else its standby."""

    def __init__(self, primary: Node, node: Node, kinds: places.Kinds) -> None:
        self.holds: list[Hold] = []
        # The operations that waited for a held process, which is the server being right.
        self.waited: set[str] = set()
        self._primary, self._node, self._kinds = primary, node, kinds
        self._now, self._processes = node.lives[-1].now, processes.Watch()
        self._turns: dict[Turn, _Progress] = {}
        self._changed, self._latest = threading.Condition(), ""

    def session_for(self, turn: Turn) -> Connection:
        return (self._primary if turn.operation.then == "replay" else self._node).keep_connection()

    def act(self, gate: Gate, schedule: Schedule, sessions: Mapping[str, Connection]) -> range:
        """Gives the places in the journal from the last cue to the crash."""
        with ThreadPoolExecutor(len(schedule.cues)) as pool, gate.kept_by(self._keep):
            try:
                for cue in schedule.cues:
                    last = self._now()
                    for each in self._by_stages(cue):
                        self._give(each, sessions[cue.turn.session], pool)
                        self.settle()
                    self._confirm(cue.turn)
                return range(last, self._now() + 1)
            finally:
                with self._changed:
                    for turn, progress in self._turns.items():
                        progress.stage = len(turn.operation.stages)
                    self._changed.notify_all()

    def settle(self) -> None:
        """Until each operation is over, is held, or waits for one that is held."""
        deadline, resting, place = time.monotonic() + _LONGEST_CUE_SECONDS, 0, self._now()
        servers = [pid for node in (self._primary, self._node) if (pid := node.pid)]
        while time.monotonic() < deadline:
            time.sleep(_SAMPLE_SECONDS)
            # A process that polls is seen awake now and then, so only I/O begins the count anew.
            resting = 0 if place != (place := self._now()) else resting
            resting += self._processes.all_asleep(servers)
            busy = self._busy()
            if not busy and resting >= _SAMPLES_OF_A_PAUSE:
                return
            if resting >= _SAMPLES_OF_A_WAIT and any(p.is_held for p in self._turns.values()):
                self.waited.update(turn.operation.name for turn in busy)
                return
        raise NoVerdict(f"the server does not come to rest after {self._latest or 'the setup'}")

    def _by_stages(self, cue: Cue) -> Iterator[Cue]:
        """An operation that waits gets another chance at each place that this one passes."""
        progress = self._turns.get(cue.turn)
        while progress and progress.is_held and progress.stage + 1 < cue.stage and self._busy():
            yield Cue(cue.turn, progress.stage + 1)
        yield cue

    def _busy(self) -> list[Turn]:
        return [turn for turn, each in self._turns.items() if not (each.is_over or each.is_held)]

    def _give(self, cue: Cue, session: Connection, pool: ThreadPoolExecutor) -> None:
        turn = cue.turn
        with self._changed:
            self._latest = turn.operation.name
            if progress := self._turns.get(turn):
                progress.stage, progress.is_held = cue.stage, False
                self._changed.notify_all()
            else:
                pid = session.info.backend_pid if turn.operation.process == "backend" else None
                progress = self._turns[turn] = _Progress(cue.stage, pid)
                progress.ending = pool.submit(self._run, turn, session)

    def _run(self, turn: Turn, session: Connection) -> None:
        for statement in turn.operation.sql:
            session.execute(statement)
        if turn.operation.then == "evict":
            session.execute("SET enable_seqscan = off; SET jit = off")
            disturber.evict(session, disturber.LARGE_CATALOGS)
        elif turn.operation.then == "replay":
            standby.catch_up(self._primary, self._node)

    def _confirm(self, turn: Turn) -> None:
        for progress in self._turns.values():
            if progress.ending and progress.is_over:
                progress.ending.result()
        progress = self._turns[turn]
        if progress.is_over and (later := turn.operation.stages[progress.stage + 1 :]):
            raise NoVerdict(f"{turn.operation.name} never came to a hold {later[0].place}")

    def _keep(self, point: Point) -> bool:
        where = places.described(point, self._kinds)
        with self._changed:
            for turn, progress in list(self._turns.items()):
                operation = turn.operation
                is_its = point.pid == progress.pid or point.role == operation.process
                later = range(progress.stage + 1, len(operation.stages))
                stage = next((n for n in later if operation.stages[n].is_at(where)), None)
                if is_its and stage is not None and not progress.is_over:
                    self._hold(progress, stage, point, where)
                    break
        return False

    def _hold(self, progress: _Progress, stage: int, point: Point, where: str) -> None:
        began, racer = self._now(), ""
        while progress.stage < stage:
            progress.is_held = True
            self._changed.wait(_SAMPLE_SECONDS)
            racer = self._latest if progress.stage < stage else racer
        progress.is_held = False
        keys, now = [places.key(racer, point, self._kinds)], self._now()
        place = point.is_of_a_page, places.functions(point.callers)
        self.holds.append(Hold(keys, point.role, where, racer, began, now, now, *place))
