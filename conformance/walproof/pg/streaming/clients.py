"""Clients that commit in the background, since a scenario may keep them waiting."""

import functools
from collections.abc import Callable
from concurrent.futures import Executor, Future
from random import Random

import psycopg

from walproof.cluster.node import Node
from walproof.pg.run.observer import Observer
from walproof.pg.workloads import tables
from walproof.pg.workloads.bookkeeper import CLIENTS, Bookkeeper
from walproof.pg.workloads.ledger import Commit
from walproof.traces.replication import Level


def filler(size: int) -> str:
    """A statement that writes that much WAL, and changes no page."""
    return f"SELECT pg_logical_emit_message(true, 'walproof', repeat('x', {size}))"


class Clients:
    """`look` notes what the standbys have applied."""

    def __init__(
        self,
        observer: Observer,
        books: Bookkeeper,
        pool: Executor,
        random: Random,
        look: Callable[[], None],
    ) -> None:
        self._observer, self._books, self._pool = observer, books, pool
        self._random, self._look = random, look
        self._working: dict[int, Future[None]] = {}

    def begin(self, node: Node, transactions: int, level: Level, rows: int, size: int) -> None:
        """An idle client commits transactions in turn, each with `size` bytes of filler."""
        self.are_done()
        idle = min(set(range(CLIENTS)) - self._working.keys())
        commits = []
        for stamp in self._books.stamps(transactions):
            keys = frozenset(self._random.sample(tables.KEYS[idle::CLIENTS], rows))
            deleted = frozenset(key for key in keys if self._random.random() < 0.2)
            commits.append(Commit(idle, stamp, keys - deleted, deleted, 0, 0))
        told = functools.partial(self._acknowledged, node.name, level)
        more = filler(size) if size else ""

        def work() -> None:
            with node.connect() as connection:
                for commit in commits:
                    self._books.transact(connection, commit, more, level=level, acknowledged=told)

        self._working[idle] = self._pool.submit(work)

    def are_done(self) -> bool:
        for client, work in list(self._working.items()):
            if work.done():
                self._working.pop(client).result()
        return not self._working

    def lose_server(self) -> None:
        for work in self._working.values():
            if (error := work.exception()) and not isinstance(error, psycopg.Error):
                raise error
        self._working.clear()
        self._books.lose_server()

    def _acknowledged(self, node: str, level: Level, xid: int) -> None:
        if node == "primary" and level != "off":
            # The standby's own reply is no proof that it has applied the commit.
            if level == "remote_apply":
                self._look()
            self._observer.note("Acknowledge", node, xid=xid, level=level)
