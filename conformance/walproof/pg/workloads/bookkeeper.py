"""Runs the bookkept clients' transactions, and notes what each was told, and when."""

import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from walproof.cluster.node import Connection
from walproof.pg.run.observer import Observer, Place
from walproof.pg.workloads import tables
from walproof.pg.workloads.ledger import Commit, Ledger
from walproof.traces.replication import Level

# None leaves synchronous_commit as the server has it.
Levels = Collection[Level | None]
ON_STANDBY_DISK: Levels = ("on", "remote_apply")
ON_PRIMARY_DISK: Levels = (None, "local", "remote_write", *ON_STANDBY_DISK)

CLIENTS = 4
_NEVER = sys.maxsize


@dataclass
class _Attempt:
    commit: Commit
    level: Level | None
    # How far each node's journal had got before COMMIT was sent, and after its reply.
    sent: Mapping[str, Place]
    acknowledged: Mapping[str, Place] | None = None


class Bookkeeper:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._attempts: list[_Attempt] = []
        self._next_stamp = 1
        self._generation = 0

    @property
    def returned(self) -> int:
        return sum(attempt.acknowledged is not None for attempt in self._attempts)

    @property
    def next_stamp(self) -> int:
        return self._next_stamp

    def stamps(self, count: int) -> range:
        self._next_stamp += count
        return range(self._next_stamp - count, self._next_stamp)

    def lose_server(self) -> None:
        """Those that come next count as other clients, as they may not find the last commits."""
        self._generation += 1

    def transact(
        self,
        connection: Connection,
        commit: Commit,
        statements: str = "",
        *,
        level: Level | None = None,
        rolls_back: bool = False,
        acknowledged: Callable[[int], None] | None = None,
    ) -> None:
        """`acknowledged` gets the transaction's id, before anything else is observed."""
        changes = tables.changes(commit.stamp, sorted(commit.written), sorted(commit.deleted))
        setting = f"SET LOCAL synchronous_commit = '{level}'" if level else ""
        # Stricter levels would fail transactions that merely share a page.
        connection.execute(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; {setting}; {changes}; {statements}"
        )
        if rolls_back:
            connection.execute("ROLLBACK")
            return
        asked = "SELECT pg_current_xact_id()::text::int"
        [(xid,)] = connection.execute(asked) if acknowledged else [(0,)]
        commit = replace(commit, client=commit.client + self._generation * (CLIENTS + 1))
        self._attempts.append(attempt := _Attempt(commit, level, self._observer.places()))
        connection.execute("COMMIT")
        with self._observer.lock:
            places = self._observer.places()
            if acknowledged:
                acknowledged(xid)
            attempt.acknowledged = places

    def ledger_now(self, promising: Levels) -> Ledger:
        """To be judged at point 1. Commits that returned at those levels must be there."""
        commits = [
            replace(a.commit, acknowledged=0 if a.acknowledged and a.level in promising else 2)
            for a in self._attempts
        ]
        return Ledger(tables.LOADED_KEYS, commits)

    def ledger(self, node: str, point: Callable[[int], int]) -> Ledger:
        """What that node's disk was promised to hold at each point of its first life."""
        promising = ON_PRIMARY_DISK if node == "primary" else ON_STANDBY_DISK

        def within(place: Place | None) -> int:
            return point(place.offset) if place and place.life == 0 else _NEVER

        commits = [
            replace(
                each.commit,
                sent=within(each.sent.get(node, Place(0, 0))),
                acknowledged=within((each.acknowledged or {}).get(node))
                if each.level in promising
                else _NEVER,
            )
            for each in self._attempts
        ]
        return Ledger(tables.LOADED_KEYS, commits)
