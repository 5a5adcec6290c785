"""A fourth session of random SQL, which runs while a statement of the others is held."""

import contextlib
import functools
from collections.abc import Iterator
from random import Random

import psycopg

from walproof.cluster.node import Connection, Node
from walproof.pg.holds.rivalry import Rivalry
from walproof.pg.workloads import sql_topics
from walproof.pg.workloads.random_sql import SESSIONS, Holes, RandomSql, Turn

_STATEMENTS, _SEARCHES = 2, 4
_SHARE_OF_TWINS, _SHARE_READ_ON_THE_STANDBY, _SHARE_HELD_IN_REDO = 0.35, 0.3, 0.25
_FLUSH = "SELECT pg_logical_emit_message(true, '', '')"
_OPTIONS = "-c lock_timeout=10 -c jit=off"


class Rival(RandomSql):
    def __init__(
        self, of: RandomSql, rivalry: Rivalry, random: Random, primary: Node, follower: Node | None
    ) -> None:
        super().__init__()
        self.transcript, self.tell, self._turn = of.transcript, of.tell, SESSIONS
        self._rivalry, self._random, self.facts = rivalry, random, of.facts
        self._primary, self._standby = primary, follower
        self._reader: Connection | None = None
        self.races = of.races = True

    @contextlib.contextmanager
    def against(self, turn: Turn, pid: int) -> Iterator[None]:
        """Or else its redo is held for searches on the standby. Or a search is held afterwards."""
        follower = self._standby if turn.table else None
        if follower and self._random.random() < _SHARE_HELD_IN_REDO:
            [startup] = (pid for pid, role in follower.roles.items() if role == "startup")
            searches = functools.partial(self._search_meanwhile, follower, turn)
            with self._rivalry.during(startup, searches):
                yield
                with contextlib.suppress(psycopg.errors.LockNotAvailable):
                    self._session(self._primary).execute(_FLUSH)
                self._rivalry.settle()
            return
        with self._rivalry.during(pid, functools.partial(self._cut_in, turn)):
            yield
        if follower and self._random.random() < _SHARE_READ_ON_THE_STANDBY:
            reader, other = self._reader_of(follower), turn._replace(statement="")
            cut_in = functools.partial(self._cut_in, other)
            with self._rivalry.during(reader.info.backend_pid, cut_in, settles=True):
                self._search(follower, turn)

    def _reader_of(self, follower: Node) -> Connection:
        if not self._reader or self._reader.closed:
            self._reader = follower.keep_connection(options=_OPTIONS)
        return self._reader

    def _search_meanwhile(self, follower: Node, turn: Turn, where: str) -> None:
        self.transcript.append(f"-- while its redo is held {where}:\n")
        for _ in range(_SEARCHES):
            self._search(follower, turn)

    def _search(self, follower: Node, turn: Turn) -> None:
        probe, order = map(self._random.choice, (sql_topics.PROBES, sql_topics.CHOICES["order"]))
        search = sql_topics.SEARCH.format(table=turn.table, probe=probe, order=order)
        self.transcript.append(f"-- on the standby: {' '.join(search.split())}\n")
        try:
            self._reader_of(follower).execute(search)
        except psycopg.Error as error:
            # A conflict with recovery may end the session, and its message may be lost.
            if follower.failed() or (error.sqlstate and self._is_grave(error)):
                raise

    def _cut_in(self, turn: Turn, where: str) -> None:
        """It leaves no transaction open, and flushes the WAL."""
        self.transcript.append(f"-- while that is held {where}:\n")
        is_twin = turn.statement and self._random.random() < _SHARE_OF_TWINS
        first = [turn.statement.replace("{", "{{").replace("}", "}}")] if is_twin else []
        # The held statement may have locked a catalog.
        with contextlib.suppress(psycopg.errors.LockNotAvailable):
            for _ in range(_STATEMENTS):
                holes = Holes(self._random, self._session(self._primary), turn.table)
                statement = self._drawn(first, turn.topic, holes, self._random)
                if statement.startswith("VACUUM"):
                    self.facts.add("a rival has vacuumed")
                self._execute(self._primary, statement)
        if self._is_in_a_transaction():
            self._execute(self._primary, "COMMIT")
        with contextlib.suppress(psycopg.errors.LockNotAvailable):
            self._session(self._primary).execute(_FLUSH)
        self.transcript.append("-- session 4 is done\n")
