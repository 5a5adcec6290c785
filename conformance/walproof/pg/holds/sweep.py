"""Holds a process at each new place that the workload reaches, while a racer runs."""

import contextlib
import threading
from collections import Counter
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from random import Random
from typing import Literal, NamedTuple

import psycopg

from walproof.cluster.node import Node
from walproof.pg.finding import Finding
from walproof.pg.holds import places, rest
from walproof.pg.holds.gate import Gate, Point
from walproof.pg.holds.hold import Hold
from walproof.pg.workloads import disturber

_COMMITS_MEANWHILE = range(2, 7)
# With more, the workload would be far ahead by the time of a checkpoint's last steps.
_HOLDS_IN_A_CHECKPOINT = 2
# What the checkpointer meets depends on what the workload happens to do next.
_HOLDS_AT_A_PLACE_OF_CHECKPOINTS = 2
# SQLSTATEs: corrupted data or index, and files that cannot be read.
_DAMAGE = ("XX001", "XX002", "58")


Racer = Literal["a checkpoint", "a restartpoint", "an eviction", "another session", "the workload"]


class Plan(NamedTuple):
    # With `the workload`, it is the checkpointer that is held. With `a restartpoint`, it is a
    # standby's other processes.
    racer: Racer
    # Whether a place that comes again is raced inside each of its callers, and by other racers.
    goes_deeper: bool = False
    # A checkpoint waits for a buffer's lock, so it seldom races with a change to a page.
    at_pages: bool = True
    # So many commits are followed by a checkpoint. Replay of the image that an earlier transaction
    # has logged would undo whatever the next one does to that page without WAL.
    checkpointed_commits: int = 0


BRIEF, FIRST = Plan("a checkpoint", at_pages=False), Plan("a checkpoint", checkpointed_commits=300)
_DEEPER = Plan("a checkpoint", goes_deeper=True)
OF_CHECKPOINTS = Plan("the workload")
FURTHER = (_DEEPER, _DEEPER, OF_CHECKPOINTS, _DEEPER, Plan("a restartpoint"), _DEEPER)

_OWN_TABLE = "CREATE SCHEMA walproof; CREATE TABLE walproof.racer AS SELECT 0 AS n"
# It takes two xids and a multixact, and flushes the WAL.
_TRANSACTION = """
    BEGIN; SELECT FROM walproof.racer FOR SHARE; SAVEPOINT other_xid;
    UPDATE walproof.racer SET n = n + 1; COMMIT
"""
_NEWEST_TABLES = """
    SELECT string_agg(oid::regclass::text, ', ') FROM (
        SELECT oid FROM pg_class WHERE relkind = 'r' AND relpersistence <> 't' AND oid >= 16384
        ORDER BY oid DESC LIMIT 4
    ) newest
"""


@dataclass(frozen=True)
class _Race:
    hold: Hold
    # Gives the place in the journal at which the racer ended.
    racer: Future[int]


class Sweep:
    """Leaves out the places whose keys are `tried`, and any after the first `most`."""

    def __init__(
        self,
        node: Node,
        plan: Plan,
        kinds: places.Kinds,
        tried: Collection[str],
        most: int | None,
        random: Random,
    ) -> None:
        self.was_reached = False
        self.findings: list[Finding] = []
        self._node, self._plan, self._kinds, self._random = node, plan, kinds, random
        self._tried = places.but_a_few(tried, random)
        self._most, self._now = most, node.lives[-1].now
        self._races: list[_Race] = []
        self._racer: Future[int] | None = None
        self._commits, self._is_holding = 0, False
        # Places of the checkpointer: how often held, those just passed, and those to be held next.
        self._times, self._passed, self._targets = Counter[str](), set[str](), set[str]()
        # The keys of places that came while a process was held, or the last racer still waited.
        self._untimely: set[str] = set()
        self._one_at_a_time, self._rest = threading.Lock(), rest.Rest(node)

    @contextlib.contextmanager
    def running(self, gate: Gate) -> Iterator[None]:
        self._connect()
        if self._plan.goes_deeper:
            self._session.execute(_OWN_TABLE)
        with ThreadPoolExecutor(1) as self._pool:
            with gate.kept_by(self._keep):
                yield
            # No hold may start a racer after the pool has closed.
            self._one_at_a_time.acquire()

    def _connect(self) -> None:
        self._starts, self._session = self._node.starts, self._node.keep_connection()
        self._own_pid = self._session.info.backend_pid
        self._session.execute("SET enable_seqscan = off; SET jit = off; SET lock_timeout = 1000")

    def holds(self) -> list[Hold]:
        return [replace(race.hold, racer_ended=race.racer.result()) for race in self._races]

    def passed_over(self) -> int:
        """How many places never came at a time when they could be held."""
        return len(self._untimely - self._tried - self._times.keys())

    def after_commit(self) -> None:
        self._commits += 1
        if self._commits <= self._plan.checkpointed_commits:
            self._checkpoint()
        if self._plan.racer != "the workload":
            return
        if not self._racer or self._racer.done():
            # Some places come only now and then, so only the last checkpoint's are aimed at.
            untried, self._passed = sorted(self._passed - self._tried), set()
            untried.sort(key=lambda key: self._times[key] + self._random.random())
            self._targets = set(untried[:_HOLDS_IN_A_CHECKPOINT])
            self._racer = self._pool.submit(self._race, "the workload")
        # So that the workload is spent on holds alone.
        racer = self._racer
        self._rest.wait(lambda: self._is_holding or racer.done(), 5 * rest.SAMPLES)

    def _checkpoint(self) -> None:
        if self._one_at_a_time.acquire(blocking=False):
            try:
                self._let_run("a checkpoint")
            finally:
                self._one_at_a_time.release()

    def _keep(self, point: Point) -> bool:
        of_checkpointer = point.role == "checkpointer"
        if of_checkpointer != (self._plan.racer == "the workload") or not self._matters(point):
            return True
        if self._starts != self._node.starts and not self._node.is_ready():
            return False
        self.was_reached = True
        untried = (
            (r, keys) for r, keys in self._choices(point) if not self._tried.issuperset(keys)
        )
        racer, keys = next(untried, (None, []))
        if not racer or len(self._races) == self._most:
            return True
        self._passed.add(keys[0])
        if of_checkpointer and keys[0] not in self._targets:
            return False
        self._targets.discard(keys[0])
        self._untimely.add(keys[0])
        if not self._one_at_a_time.acquire(blocking=False):
            return False
        try:
            began = self._now()
            if not (self._let_the_workload_run() if of_checkpointer else self._let_run(racer)):
                return False
            assert self._racer
            where = places.described(point, self._kinds)
            times = began, self._now(), 0
            place = point.is_of_a_page, places.functions(point.callers)
            hold = Hold(keys, point.role, where, racer, *times, *place)
            self._times[keys[0]] += 1
            if not of_checkpointer or self._times[keys[0]] == _HOLDS_AT_A_PLACE_OF_CHECKPOINTS:
                self._tried.update(keys)
            self._races.append(_Race(hold, self._racer))
            return False
        finally:
            self._one_at_a_time.release()

    def _choices(self, point: Point) -> Iterator[tuple[Racer, list[str]]]:
        """The most telling first, each with the keys that it would have tried."""
        racer, kinds = self._plan.racer, self._kinds
        # Whatever surrounds a change to a page is the same before its record and after it.
        deeper = self._plan.goes_deeper and not (point.is_of_a_page and point.call != "after")
        is_at_a_lock = point.call == "acquiring"
        inside = places.within(racer, point, kinds) if deeper and not is_at_a_lock else []
        yield racer, [places.key(racer, point, kinds), *inside]
        others: list[Racer] = (
            ["another session"] if is_at_a_lock else ["another session", "an eviction"]
        )
        for racer in others if deeper else ():
            yield racer, [places.key(racer, point, kinds)]

    def _matters(self, point: Point) -> bool:
        if point.is_of_a_page and not self._plan.at_pages:
            return False
        return point.pid != self._own_pid and places.matters(point)

    def _let_run(self, racer: Racer) -> bool:
        """False if the last one still waits for this process."""
        # A checkpoint that a commit has delayed sleeps for 10 ms before it looks again.
        if self._racer and not self._rest.wait(self._racer.done, 3 * rest.SAMPLES):
            return False
        self._racer = self._pool.submit(self._race, racer)
        self._rest.wait(self._racer.done)
        return True

    def _let_the_workload_run(self) -> bool:
        if not self._racer or self._racer.done():
            return False
        goal = self._commits + self._random.choice(_COMMITS_MEANWHILE)
        self._is_holding = True
        self._rest.wait(lambda: self._commits >= goal, 5 * rest.SAMPLES)
        self._is_holding = False
        return True

    def _race(self, racer: Racer) -> int:
        try:
            # The workload may have ended our session, or restarted the server.
            with contextlib.suppress(psycopg.OperationalError):
                self._session.execute("")
            if self._session.closed:
                self._connect()
            if racer == "an eviction":
                disturber.evict(self._session, disturber.LARGE_CATALOGS)
            elif racer == "another session":
                self._session.execute(_TRANSACTION)
                [(tables,)] = self._session.execute(_NEWEST_TABLES)
                self._session.execute(f"VACUUM (SKIP_LOCKED) {tables}")
            else:
                self._session.execute("CHECKPOINT")
        except psycopg.Error as error:
            # Others come of the workload's locks, or of its changes to the catalogs.
            if (error.sqlstate or "").startswith(_DAMAGE) or "checkpoint request" in str(error):
                self.findings.append(Finding.of_error(f"{racer} fails in a race: {error}"))
        return self._now()
