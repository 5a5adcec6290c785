"""Clients that commit in the background, since a scenario may keep them waiting."""

import sys
from collections.abc import Callable, Collection
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from random import Random

import psycopg

from walproof.pg import tables
from walproof.pg.ledger import Commit, Ledger
from walproof.pg.server import Connection
from walproof.pg.streaming.nodes import Postgres
from walproof.pg.streaming.observer import Observer, Place
from walproof.traces.replication import Level

COUNT = 4
ON_STANDBY_DISK: tuple[Level, ...] = ("on", "remote_apply")
ON_PRIMARY_DISK: tuple[Level, ...] = ("local", "remote_write", *ON_STANDBY_DISK)

_NEVER = sys.maxsize


def filler(size: int) -> str:
    """A statement that writes that much WAL, and changes no page."""
    return f"SELECT pg_logical_emit_message(true, 'walproof', repeat('x', {size}))"


@dataclass
class _Attempt:
    commit: Commit
    level: Level
    # Each is a place in the standby's journal, if there is a standby.
    sent: Place | None = None
    acknowledged: Place | None = None
    returned: bool = False


class Clients:
    """`look` notes what the standbys have applied."""

    def __init__(
        self, observer: Observer, pool: Executor, random: Random, look: Callable[[], None]
    ) -> None:
        self._observer, self._pool, self._random, self._look = observer, pool, random, look
        self._attempts: list[_Attempt] = []
        self._working: dict[int, Future[None]] = {}
        self._stamps = 0
        self._generation = 0

    @property
    def returned(self) -> int:
        return sum(attempt.returned for attempt in self._attempts)

    def begin(self, node: Postgres, transactions: int, level: Level, rows: int, size: int) -> None:
        """An idle client commits transactions in turn, each with `size` bytes of filler."""
        self.are_done()
        idle = min(set(range(COUNT)) - self._working.keys())
        commits = []
        for _ in range(transactions):
            self._stamps += 1
            keys = frozenset(self._random.sample(tables.KEYS[idle::COUNT], rows))
            deleted = frozenset(key for key in keys if self._random.random() < 0.2)
            client = self._generation * COUNT + idle
            commits.append(Commit(client, self._stamps, keys - deleted, deleted, 0, 0))

        def work() -> None:
            with node.server.connect() as connection:
                for commit in commits:
                    self._transact(connection, _Attempt(commit, level), size, node.name)

        self._working[idle] = self._pool.submit(work)

    def are_done(self) -> bool:
        for client, work in list(self._working.items()):
            if work.done():
                self._working.pop(client).result()
        return not self._working

    def lose_server(self) -> None:
        """Those that come next count as other clients, as they may not find the last commits."""
        self._generation += 1
        for work in self._working.values():
            if (error := work.exception()) and not isinstance(error, psycopg.Error):
                raise error
        self._working.clear()

    def ledger(self, promising: Collection[Level]) -> Ledger:
        """To be judged at point 1. Commits that returned at those levels must be there."""
        commits = [
            replace(each.commit, acknowledged=0 if each.returned and each.level in promising else 2)
            for each in self._attempts
        ]
        return Ledger(tables.LOADED_KEYS, commits)

    def standby_ledger(self, point: Callable[[int], int]) -> Ledger:
        """What the standby's disk was promised to hold at each point of its first life."""

        def within(place: Place | None) -> int:
            return point(place.offset) if place and place.life == 0 else _NEVER

        commits = [
            replace(
                each.commit,
                sent=within(each.sent),
                acknowledged=within(each.acknowledged if each.level in ON_STANDBY_DISK else None),
            )
            for each in self._attempts
        ]
        return Ledger(tables.LOADED_KEYS, commits)

    def _transact(self, connection: Connection, attempt: _Attempt, size: int, node: str) -> None:
        commit, level = attempt.commit, attempt.level
        changes = tables.changes(commit.stamp, sorted(commit.written), sorted(commit.deleted))
        connection.execute(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = '{level}';"
            f"{changes} {filler(size) if size else ''}"
        )
        [(xid,)] = connection.execute("SELECT pg_current_xact_id()::text::int")
        attempt.sent = self._observer.places().get("standby", Place(0, 0))
        self._attempts.append(attempt)
        connection.execute("COMMIT")
        with self._observer.lock:
            attempt.acknowledged = self._observer.places().get("standby")
            if node == "primary" and level != "off":
                # The standby's own reply is no proof that it has applied the commit.
                if level == "remote_apply":
                    self._look()
                self._observer.note("Acknowledge", node, xid=xid, level=level)
        attempt.returned = True
