"""A database that is copied or moved must keep its rows. Redo may repeat the same mistake."""

import contextlib
import re
from collections.abc import Iterable, Iterator

import psycopg

from walproof.cluster.node import Node
from walproof.pg.workloads import witness

_COPY = re.compile(r"CREATE DATABASE (?P<new>\w+) TEMPLATE (?P<old>template1)")
_MOVE = re.compile(r"ALTER DATABASE (?P<old>(?P<new>\w+)) SET TABLESPACE")
_OPTIONS = "-c lock_timeout=10"


@contextlib.contextmanager
def keeping_rows(node: Node, statement: str, tables: Iterable[str]) -> Iterator[None]:
    """Around any statement. The block raises if the statement fails."""
    named = _COPY.match(statement) or _MOVE.match(statement)
    before = _states(node, named["old"], tables) if named else {}
    yield
    for name, now in _states(node, named["new"], before).items() if named else ():
        if now != before[name]:
            cause = f"{statement.split()[0]} DATABASE has changed a table's rows"
            raise psycopg.errors.DataCorrupted(f"{cause}\n{name}: {now}, not {before[name]}")


def _states(node: Node, database: str, tables: Iterable[str]) -> dict[str, str]:
    """None of one that is half dropped, or locked."""
    try:
        connection = node.connect(database, _OPTIONS)
    except psycopg.OperationalError:
        return {}
    with connection:
        states = {name: witness.state_of(connection, name, unlogged=True) for name in tables}
    return {name: state for name, state in states.items() if state != witness.UNKNOWN}
