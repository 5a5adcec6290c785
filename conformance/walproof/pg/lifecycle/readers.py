"""What clients read of the objects of random SQL, to be compared between servers or lives."""

import contextlib
from collections.abc import Collection

import psycopg

from walproof.cluster.node import Connection
from walproof.pg.lifecycle.world import Broken, Server
from walproof.pg.workloads import random_sql, witness
from walproof.pg.workloads.sql_topics import PROBES

# A standby shows neither the primary's slots nor its prepared transactions.
REPLICATED = ("table", "view", "database", "tablespace")
EVERYTHING = (*REPLICATED, "slot", "prepared")

Reading = dict[str, str]


class Readers(contextlib.ExitStack):
    """Each server's session lasts as long as it can, so that its caches must be invalidated."""

    def __init__(self) -> None:
        super().__init__()
        self._sessions: dict[tuple[Server, int], Connection] = {}

    def read(self, server: Server, kinds: Collection[str], unlogged: bool = False) -> Reading:
        """A standby reads through the indexes. What a lock or a conflict hides is left out."""
        life = server, server.node.starts
        if life not in self._sessions:
            self._sessions[life] = server.node.connect(options="-c lock_timeout=1 -c jit=off")
            self.callback(self._sessions[life].close)
        session, reading = self._sessions[life], Reading()
        try:
            session.execute(f"SET enable_seqscan = {not server.upstream}")
            for name in (name for kind in kinds for name in random_sql.names(kind)):
                if (state := witness.state_of(session, name, unlogged)) != witness.UNKNOWN:
                    reading[name] = state
                for probe in PROBES if " rows " in state else ():
                    asked = f"SELECT count(*) FROM {name} WHERE {probe}"
                    [(count,)] = session.execute(asked, prepare=False)
                    reading[f"{name} WHERE {probe}"] = f"{count} rows"
        except psycopg.OperationalError as error:
            if not session.closed and (error.sqlstate or "")[:2] not in ("40", "55"):
                raise
            self._sessions.pop(life).close()
        return reading


def exclusive_locks(server: Server) -> set[tuple[int, int]]:
    """By database and relation. A standby must hold the primary's, or it shows what is undone."""
    with server.node.connect() as connection:
        return set(
            connection.execute(
                "SELECT database, relation FROM pg_locks "
                "WHERE locktype = 'relation' AND mode = 'AccessExclusiveLock' AND granted"
            )
        )


def compare(wanted: Reading, got: Reading, cause: str, property: str) -> None:
    for name, state in wanted.items():
        if got.get(name, state) != state:
            raise Broken(f"{cause}\n{name}: {got[name]}, not {state}", property)
