"""A database that is copied or moved must keep its rows. Redo may repeat the same mistake."""

import contextlib
import re
from collections.abc import Iterable

import psycopg

from walproof.cluster.node import Node
from walproof.pg.workloads import witness

_COPY = re.compile(r"CREATE DATABASE (?P<new>\w+) TEMPLATE (?P<old>template1)")
_MOVE = re.compile(r"ALTER DATABASE (?P<old>(?P<new>\w+)) SET TABLESPACE")
# As against the end of the server, or a signal that was meant for the statement.
_REFUSAL = re.compile("FATAL: +(?!terminating|the database system|cancel)")
_OPTIONS = "-c lock_timeout=10"


class Copy:
    """Make it before any statement, and check it if that succeeds."""

    def __init__(self, node: Node, statement: str, tables: Iterable[str]) -> None:
        self._node, self._verb, self._before = node, statement.split()[0], dict[str, str]()
        if named := _COPY.match(statement) or _MOVE.match(statement):
            self._new = named["new"]
            # It may be half dropped.
            with contextlib.suppress(psycopg.OperationalError):
                self._before = self._states(named["old"], tables)

    def check(self) -> None:
        try:
            after = self._states(self._new, self._before) if self._before else {}
        except psycopg.OperationalError as error:
            if self._node.failed() or error.sqlstate or not _REFUSAL.search(str(error)):
                raise
            cause = f"a database is unusable after {self._verb} DATABASE"
            raise psycopg.errors.DataCorrupted(f"{cause}\n{error}") from error
        for name, now in after.items():
            if now != (then := self._before[name]):
                cause = f"{self._verb} DATABASE has changed a table's rows"
                raise psycopg.errors.DataCorrupted(f"{cause}\n{name}: {now}, not {then}")

    def _states(self, database: str, tables: Iterable[str]) -> dict[str, str]:
        with self._node.connect(database, _OPTIONS) as connection:
            states = {name: witness.state_of(connection, name, unlogged=True) for name in tables}
        return {name: state for name, state in states.items() if state != witness.UNKNOWN}
