"""What clients do in a life cycle. None of it depends on what an earlier primary had."""

import contextlib
import sys
from collections.abc import Callable
from dataclasses import replace
from random import Random

import psycopg

from walproof.cluster.node import SEGMENT_SIZE, Connection
from walproof.pg.finding import shows_damage
from walproof.pg.workloads import random_sql, tables
from walproof.pg.workloads.ledger import Commit, Ledger, SideTable

# The last keys are for prepared transactions, one each.
_KEYS, _KEYS_TO_PREPARE = tables.KEYS[:-100], tables.KEYS[-100:]
_SIDE = f"{tables.SIDE_PREFIX}table"
_PREPARED = "SELECT gid FROM pg_prepared_xacts WHERE gid ~ '^[0-9]+$'"

STATEMENTS = {
    "vacuum": ["VACUUM (FREEZE) commits", "VACUUM (SKIP_LOCKED) items"],
    # In a cluster that has wrapped around, it truncates pg_xact and pg_multixact.
    "freeze": ["VACUUM (FREEZE, SKIP_LOCKED)"],
    "switch": ["SELECT pg_switch_wal()"],
    "long record": [
        f"SELECT pg_logical_emit_message(true, 'walproof', repeat('x', {SEGMENT_SIZE * 5 // 2}))"
    ],
    "multixact": [
        "BEGIN; SELECT FROM items WHERE key < 9 FOR SHARE; SAVEPOINT other_xid;"
        "UPDATE items SET key = key WHERE key < 9; COMMIT"
    ],
    "rewrite": ["VACUUM (FULL, SKIP_LOCKED) items, pg_class"],
}


class Work:
    def __init__(self, random: Random, told: Callable[[int], None]) -> None:
        """`told` hears of each commit's flush position."""
        self._random, self._told = random, told
        self._commits: list[Commit] = []
        # By stamp: an LSN by which the commit was flushed, if its client was told of it.
        self._promised: dict[int, int] = {}
        self._client = 0

    def lose_server(self, fork: int | None = None) -> None:
        """Later commits may not find the last ones. A new timeline keeps those before its fork."""
        self._client += 1
        if fork is not None:
            self._promised = {stamp: lsn for stamp, lsn in self._promised.items() if lsn <= fork}

    def ledger(self, promising: bool) -> Ledger:
        """For any point. Without `promising`, any commit may be missing with all that follow it."""
        commits = [
            replace(each, acknowledged=0) if promising and each.stamp in self._promised else each
            for each in self._commits
        ]
        return Ledger(tables.LOADED_KEYS, commits)

    def transact(self, connection: Connection) -> None:
        keys = frozenset(self._random.sample(_KEYS, 12))
        deleted = frozenset(key for key in keys if self._random.random() < 0.2)
        self._commit(connection, keys - deleted, deleted)

    def load(self, connection: Connection) -> None:
        table = SideTable(_SIDE, len(self._commits) + 1, 600)
        self._commit(
            connection, side=table, statements=tables.filling(table, self._has(connection))
        )

    def shrink(self, connection: Connection) -> None:
        """Its last pages are changed, and then cut off."""
        if not self._has(connection):
            self.load(connection)
        [(stamp, rows)] = connection.execute(f"SELECT max(stamp), count(*) FROM {_SIDE}")
        table = SideTable(_SIDE, stamp, rows // 4 + 1)
        self._commit(
            connection, side=table, statements=f"DELETE FROM {_SIDE} WHERE key > {rows // 4}"
        )
        connection.execute(f"VACUUM {_SIDE}")

    def drop(self, connection: Connection) -> None:
        statement = f"DROP TABLE IF EXISTS {_SIDE}"
        self._commit(connection, side=SideTable(_SIDE, 0, 0), statements=statement)

    def prepare(self, connection: Connection) -> None:
        """Its row is written by a subtransaction."""
        stamp = len(self._commits) + 1
        prepared = connection.execute(_PREPARED).rowcount
        keys = frozenset(_KEYS_TO_PREPARE) - {k for each in self._commits for k in each.written}
        if prepared < 3 and keys:
            commit = Commit(-stamp, stamp, frozenset([min(keys)]), frozenset(), -1, sys.maxsize)
            self._commits.append(commit)
            row, mark = tables.changes(stamp, commit.written, ()).rsplit(";", 1)
            connection.execute(f"BEGIN; {mark}; SAVEPOINT other_xid; {row}")
            connection.execute(f"PREPARE TRANSACTION '{stamp}'")

    def finish_prepared(self, connection: Connection) -> None:
        for (gid,) in connection.execute(_PREPARED).fetchall():
            commits = self._random.random() < 0.7
            connection.execute(f"{'COMMIT' if commits else 'ROLLBACK'} PREPARED '{gid}'")
            if commits:
                self._promise(connection, int(gid))

    def drop_all(self, connection: Connection) -> None:
        """Redo of what random SQL has done since the last checkpoint will find no file."""
        self._to_each(connection, "database", "DROP DATABASE {} WITH (FORCE)")
        self._to_each(connection, "view", "DROP MATERIALIZED VIEW {}")
        self._to_each(connection, "sequence", "DROP SEQUENCE {}")
        self._to_each(connection, "table", "DROP TABLE {}")
        self._to_each(connection, "tablespace", "DROP TABLESPACE {}")

    def empty_all(self, connection: Connection) -> None:
        """The same with files that are too short."""
        self._to_each(connection, "table", "DELETE FROM {} WHERE ctid >= '(1,0)'", "VACUUM {}")

    @staticmethod
    def _to_each(connection: Connection, kind: str, *statements: str) -> None:
        """It may be missing, locked or in use."""
        connection.execute("SET lock_timeout = 10")
        for name in random_sql.names(kind):
            try:
                for statement in statements:
                    connection.execute(statement.format(name))
            except psycopg.Error as error:
                if shows_damage(error):
                    raise

    def read(self, connection: Connection) -> None:
        """It sets hints. On a standby it may well meet a conflict with recovery."""
        connection.execute("SET lock_timeout = 100")
        with contextlib.suppress(
            psycopg.errors.TransactionRollback, psycopg.errors.LockNotAvailable
        ):
            connection.execute(
                "SELECT count(payload) FROM items UNION SELECT max(stamp) FROM commits"
            )

    def _has(self, connection: Connection) -> bool:
        return connection.execute("SELECT to_regclass(%s)", [_SIDE]).fetchone() != (None,)

    def _commit(
        self,
        connection: Connection,
        written: frozenset[int] = frozenset(),
        deleted: frozenset[int] = frozenset(),
        side: SideTable | None = None,
        statements: str = "",
    ) -> None:
        stamp = len(self._commits) + 1
        self._commits.append(Commit(self._client, stamp, written, deleted, -1, sys.maxsize, side))
        changes = tables.changes(stamp, sorted(written), sorted(deleted))
        connection.execute(f"BEGIN; {changes}; {statements}; COMMIT")
        self._promise(connection, stamp)

    def _promise(self, connection: Connection, stamp: int) -> None:
        [(flushed,)] = connection.execute("SELECT pg_current_wal_flush_lsn() - '0/0'")
        self._promised[stamp] = int(flushed)
        self._told(int(flushed))
