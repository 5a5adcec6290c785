"""What clients read of the objects of random SQL, to be compared between servers or lives."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

import psycopg

from walproof.cluster.node import Connection
from walproof.pg.lifecycle.server import Broken, Server
from walproof.pg.workloads import random_sql, witness
from walproof.pg.workloads.sql_topics import PROBES

# A standby shows neither the primary's slots nor its prepared transactions.
REPLICATED = ("table", "view", "database", "tablespace", "origin")
PROMOTED = (*REPLICATED, "prepared")
EVERYTHING = (*PROMOTED, "slot")
COMMIT_TIME = "commit time"

Reading = dict[str, str]

_OPTIONS = "-c lock_timeout=1 -c jit=off"
_SLOT_POSITIONS = r"""
    SELECT 'the position of ' || slot_name, (restart_lsn, confirmed_flush_lsn, catalog_xmin)::text
    FROM pg_replication_slots WHERE slot_name LIKE 'random\_%'
"""
_PREPARED_LOCKS = """
    SELECT 'the locks of prepared transactions',
           count(*) || ' (hash ' || coalesce(sum(hashtext((relation, mode)::text)), 0) || ')'
    FROM pg_locks WHERE pid IS NULL AND locktype IN ('relation', 'object') AND mode <> 'SIReadLock'
"""
# That of an older commit may have been truncated away, and a standby hears of that late.
_COMMIT_TIME = """
    SELECT 'the time of commit ' || stamp, coalesce(pg_xact_commit_timestamp(xmin)::text, '')
    FROM commits WHERE age(xmin) <= (SELECT max(age(datfrozenxid)) FROM pg_database)
    ORDER BY stamp DESC LIMIT 1
"""
# An old snapshot is promised nothing of a table that is rewritten, or of an index that is newer.
SCHEMA = """
    SELECT oid, relname, relfilenode, indisvalid,
           (SELECT count(*) FROM pg_attribute WHERE attrelid = oid AND NOT attisdropped)
    FROM pg_class LEFT JOIN pg_index ON indexrelid = oid WHERE oid >= 16384
"""
# A standby must hold the primary's, or it shows what is undone.
EXCLUSIVE_LOCKS = """
    SELECT relation, database FROM pg_locks
    WHERE locktype = 'relation' AND mode = 'AccessExclusiveLock' AND granted
"""
PREPARED_LOCKS = f"{EXCLUSIVE_LOCKS} AND pid IS NULL"
RUNNING = "SELECT FROM pg_locks WHERE locktype = 'transactionid'"


class Readers(contextlib.ExitStack):
    """Each server's session lasts as long as it can, so that its caches must be invalidated."""

    def __init__(self) -> None:
        super().__init__()
        self._sessions: dict[tuple[Server, int], Connection] = {}

    def read(self, server: Server, kinds: Collection[str], unsynced: bool = False) -> Reading:
        """With `unsynced`, also what only a clean shutdown keeps."""
        reading = Reading()
        with _until_a_conflict(session := self._session(server)):
            reading.update(_read(session, server, kinds, unsynced))
            reading.update(session.execute(_SLOT_POSITIONS) if unsynced else ())
            reading.update(session.execute(_PREPARED_LOCKS) if "prepared" in kinds else ())
            reading.update(session.execute(_COMMIT_TIME) if COMMIT_TIME in kinds else ())
        return reading

    def ask(self, server: Server, query: str) -> set[tuple[Any, ...]] | None:
        """None if a lock or a conflict is in the way."""
        with _until_a_conflict(session := self._session(server)):
            return set(session.execute(query))
        return None

    def _session(self, server: Server) -> Connection:
        life = server, server.node.starts
        if life not in self._sessions or self._sessions[life].closed:
            self._sessions[life] = server.node.connect(options=_OPTIONS)
            self.callback(self._sessions[life].close)
        return self._sessions[life]


class OldSnapshot(contextlib.AbstractContextManager["OldSnapshot"]):
    """A standby's transaction must go on seeing the same rows, unless recovery cancels it."""

    def __init__(self, standby: Server) -> None:
        self._standby, self._first = standby, Reading()
        self._session: Connection | None = None
        self._schema: object = None

    def __exit__(self, *_: object) -> None:
        if self._session:
            self._session.close()

    def check(self, schema: object) -> None:
        """The standby must have caught up. One that is cancelled is followed by another."""
        if self._session and (schema is None or schema != self._schema):
            self._session.close()
        if self._session and not self._session.closed:
            cause = "rows have changed under a standby's snapshot, which no conflict cancelled"
            cause += f"\non {self._standby.name}"
            now = self._reading(self._session)
            compare(self._first, now, cause, "RecoveredIsPrefix", lasts=False)
        if not self._session or self._session.closed:
            self._session, self._schema = self._standby.node.connect(options=_OPTIONS), schema
            self._session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
            self._first = self._reading(self._session)

    def _reading(self, session: Connection) -> Reading:
        reading = Reading()
        with _until_a_conflict(session):
            reading.update(_read(session, self._standby, ["table"], unlogged=False))
        return reading


@contextlib.contextmanager
def _until_a_conflict(session: Connection) -> Iterator[None]:
    """A lock or a conflict with recovery ends the block, and closes the session."""
    try:
        yield
    except psycopg.OperationalError as error:
        if not session.closed and (error.sqlstate or "")[:2] not in ("40", "55"):
            raise
        session.close()


def _read(
    session: Connection, server: Server, kinds: Collection[str], unlogged: bool
) -> Iterator[tuple[str, str]]:
    """A standby reads through the indexes. A table that is locked is left out."""
    for name in (name for kind in kinds if kind != COMMIT_TIME for name in random_sql.names(kind)):
        if (state := witness.state_of(session, name, unlogged)) != witness.UNKNOWN:
            yield name, state
        if " rows " in state:
            session.execute(f"SET enable_seqscan = {not server.upstream}")
            counts = ", ".join(f"(SELECT count(*) FROM {name} WHERE {each})" for each in PROBES)
            # Within an old snapshot, every other table is read in a subtransaction.
            with session.transaction() if int(name[-1]) % 2 else contextlib.nullcontext():
                [row] = session.execute(f"SELECT {counts}", prepare=False)
            for probe, count in zip(PROBES, row, strict=True):
                yield f"{name} WHERE {probe}", f"{count} rows"


def compare(wanted: Reading, got: Reading, cause: str, property: str, lasts: bool = True) -> None:
    """`lasts` says that the wanted states must outlast a crash."""
    for name, state in wanted.items():
        if state and got.get(name, state) != state:
            seen = {name: [state]} if lasts and name.isidentifier() else {}
            raise Broken(f"{cause}\n{name}: {got[name] or 'none'}, not {state}", property, seen)
