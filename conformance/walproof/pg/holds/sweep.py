"""Holds a process at each new place that the workload reaches, while a racer runs."""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from random import Random
from typing import Literal, NamedTuple

import psycopg

from walproof.cluster import processes
from walproof.cluster.node import Node
from walproof.crash.sampling import kind_of
from walproof.pg.holds.gate import Gate, Point
from walproof.pg.holds.hold import Hold
from walproof.pg.io import layout
from walproof.pg.workloads import disturber

_SAMPLE_SECONDS = 0.002
_RESTING_SAMPLES = 4
_LONGEST_HOLD_SECONDS = 10
_MOST_COMMITS_MEANWHILE = 3
# Between a call and the function that has a reason for it lie these of fd.c, md.c and smgr.c.
_PLUMBING_FRAMES = 4
_ALL_FRAMES = 12
# The share of the places that a further run tries again, as a race also depends on the data.
_TRIED_AGAIN = 0.05


class Plan(NamedTuple):
    # With `the workload`, it is the checkpointer that is held.
    racer: Literal["a checkpoint", "an eviction", "another session", "the workload"]
    # How many of its callers tell one place from another.
    depth: int


# The seed chooses.
PLANS = (
    Plan("a checkpoint", 0),
    Plan("a checkpoint", _ALL_FRAMES),
    Plan("the workload", 0),
    Plan("an eviction", 0),
    Plan("another session", 2),
    Plan("a checkpoint", 3),
)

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
        kinds: Mapping[tuple[int, int], str],
        tried: Collection[str],
        most: int | None,
        random: Random,
    ) -> None:
        self.reached: set[str] = set()
        self._node, self._plan, self._kinds, self._random = node, plan, kinds, random
        self._tried = {key for key in sorted(tried) if random.random() > _TRIED_AGAIN}
        self._most, self._now = most, node.lives[-1].now
        self._races: list[_Race] = []
        self._racer: Future[int] | None = None
        self._commits = 0
        self._one_at_a_time, self._processes = threading.Lock(), processes.Watch()

    @contextlib.contextmanager
    def running(self, gate: Gate) -> Iterator[None]:
        with self._node.connect() as self._session, ThreadPoolExecutor(1) as self._pool:
            self._session.execute(
                "SET enable_seqscan = off; SET jit = off; SET lock_timeout = 1000"
            )
            if self._plan.racer == "another session":
                self._session.execute(_OWN_TABLE)
            self._own_pid = self._session.info.backend_pid
            with gate.kept_by(self._keep):
                yield
            # No hold may start a racer after the pool has closed.
            self._one_at_a_time.acquire()

    def holds(self) -> list[Hold]:
        return [replace(race.hold, racer_ended=race.racer.result()) for race in self._races]

    def after_commit(self) -> None:
        self._commits += 1
        if self._plan.racer == "the workload" and (not self._racer or self._racer.done()):
            self._racer = self._pool.submit(self._race)
            self._wait(self._racer.done)

    def _keep(self, point: Point) -> bool:
        of_checkpointer = point.role == "checkpointer"
        if of_checkpointer != (self._plan.racer == "the workload") or not self._matters(point):
            return True
        where = self._where(point)
        depth = self._plan.depth and self._plan.depth + _PLUMBING_FRAMES * point.is_io
        key = "|".join([self._plan.racer, point.role, where, *point.callers[:depth]])
        self.reached.add(key)
        if key in self._tried or len(self._races) == self._most:
            return True
        if not self._one_at_a_time.acquire(blocking=False):
            return False
        try:
            began = self._now()
            if not (self._let_the_workload_run() if of_checkpointer else self._let_a_racer_run()):
                return False
            assert self._racer
            functions = (each.partition("+")[0] for each in point.callers)
            named = [each for each in functions if not re.search(r"^postgres$|\.so", each)]
            where += f" in {named[min(1, len(named) - 1)]}" if named and not point.is_io else ""
            hold = Hold(key, point.role, where, self._plan.racer, began, self._now(), 0)
            self._tried.add(key)
            self._races.append(_Race(hold, self._racer))
            return True
        finally:
            self._one_at_a_time.release()

    def _matters(self, point: Point) -> bool:
        if point.pid == self._own_pid:
            return False
        return not point.is_io or not (
            layout.is_dispensable(point.subject) or "pgsql_tmp" in point.subject
        )

    def _where(self, point: Point) -> str:
        if point.call == "at":
            return f"at the injection point {point.subject}"
        if point.is_io:
            return f"before a {point.call} of {kind_of(point.subject, 'N')}"
        manager, info = map(int, point.subject.split("/"))
        return f"{point.call} XLogInsert of {self._kinds.get((manager, info), point.subject)}"

    def _let_a_racer_run(self) -> bool:
        """False if the last one still waits for this process."""
        if self._racer and not self._wait(self._racer.done):
            return False
        self._racer = self._pool.submit(self._race)
        self._wait(self._racer.done)
        return True

    def _let_the_workload_run(self) -> bool:
        """Half of the time, so that a place meets other statements than the first."""
        if not self._racer or self._racer.done() or self._random.random() < 0.5:
            return False
        goal = self._commits + self._random.randint(1, _MOST_COMMITS_MEANWHILE)
        # The commit that asked for the checkpoint goes on only after a rest of its own.
        self._wait(lambda: self._commits >= goal, 5 * _RESTING_SAMPLES)
        return True

    def _race(self) -> int:
        # The workload may hold a lock on a catalog.
        with contextlib.suppress(psycopg.Error):
            if self._plan.racer == "an eviction":
                disturber.evict(self._session, disturber.LARGE_CATALOGS)
            elif self._plan.racer == "another session":
                self._session.execute(_TRANSACTION)
                [(tables,)] = self._session.execute(_NEWEST_TABLES)
                self._session.execute(f"VACUUM (SKIP_LOCKED) {tables}")
            else:
                self._session.execute("CHECKPOINT")
        return self._now()

    def _wait(self, done: Callable[[], bool], rest: int = _RESTING_SAMPLES) -> bool:
        """False once the whole server rests. A racer that waits is the server being right."""
        deadline, resting, place = time.monotonic() + _LONGEST_HOLD_SECONDS, 0, self._now()
        while not done():
            if resting >= rest or time.monotonic() > deadline or not (pid := self._node.pid):
                return False
            time.sleep(_SAMPLE_SECONDS)
            quiet = place == (place := self._now()) and self._processes.all_asleep([pid])
            resting = resting + 1 if quiet else 0
        return True
