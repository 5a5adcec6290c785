"""Looks at what each statement of random SQL has left, for a recovered server to be held against.

It reads no WAL, so it also serves under wal_level = minimal, and where redo is wrong.
"""

import contextlib
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import psycopg

from walproof.cluster.node import Connection
from walproof.pg.finding import Finding

NOTHING, UNKNOWN = "absent", "locked"

_NAME = re.compile(r"random_(table|view|slot|database|tablespace|prepared)_\d\b")
_RELATION = "SELECT relpersistence FROM pg_class WHERE relname = %s"
_OTHERS = {
    "slot": "SELECT FROM pg_replication_slots WHERE slot_name = %s",
    "database": "SELECT FROM pg_database WHERE datname = %s AND datconnlimit <> -2",
    "tablespace": "SELECT FROM pg_tablespace WHERE spcname = %s",
    "prepared": "SELECT FROM pg_prepared_xacts WHERE gid = %s",
}
_KEEPS_ROWS = re.compile(r"VACUUM|CLUSTER|REINDEX|CREATE \w* ?INDEX|ALTER TABLE \w+ SET TABLESPACE")
# Stands for all prepared transactions, among the sessions.
_PREPARED = -1


class Sighting(NamedTuple):
    state: str
    # Places in the journal or, in a recording, points: before the change, and once it is durable.
    sent: int
    acknowledged: int


Sightings = Mapping[str, Sequence[Sighting]]


def state_of(connection: Connection, name: str, unlogged: bool = False) -> str:
    """The rows of an unlogged table count only on request."""
    if name.split("_")[1] in (*_OTHERS, "origin"):
        [(state,)] = connection.execute(query(name))
        return str(state)
    match connection.execute(_RELATION, [name]).fetchone():
        case None:
            return NOTHING
        case ("u",) if not unlogged:
            return "unlogged"
    try:
        with connection.transaction():
            connection.execute("SET LOCAL lock_timeout = 1; SET LOCAL enable_seqscan = on")
            [(state,)] = connection.execute(query(name), prepare=False)
    except psycopg.errors.LockNotAvailable:
        return UNKNOWN
    return str(state)


def query(name: str) -> str:
    """For the state of anything but a relation that is absent."""
    if "origin" in name:
        progress = "SELECT max(remote_lsn) FROM pg_replication_origin_status WHERE external_id"
        return f"SELECT 'at ' || coalesce(({progress} = '{name}'), '0/0')"
    if exists := _OTHERS.get(name.split("_")[1]):
        exists %= f"'{name}'"
        return f"SELECT CASE WHEN EXISTS ({exists}) THEN 'there' ELSE '{NOTHING}' END"
    hashed = "lpad(to_hex(coalesce(sum(hashtext(t::text)), 0) & 4294967295), 8, '0')"
    return f"SELECT count(*) || ' rows (hash ' || {hashed} || ')' FROM {name} t"


def allowed(sightings: Sightings, point: int) -> dict[str, list[str]]:
    """By name, what a power loss at that point may leave. The acknowledged state comes first."""
    states = {}
    for name, seen in sightings.items():
        states[name] = [NOTHING]
        for each in seen:
            if each.acknowledged <= point:
                states[name] = [each.state]
            elif each.sent < point:
                states[name].append(each.state)
    return {name: each for name, each in states.items() if UNKNOWN not in each}


class Witness:
    """`strikes` counts the statements that were made to fail."""

    def __init__(
        self, connect: Callable[[], Connection], now: Callable[[], int], strikes: Callable[[], int]
    ) -> None:
        self._connect, self._now, self._strikes = connect, now, strikes
        self._sightings: defaultdict[str, list[Sighting]] = defaultdict(list)
        # By session: what its open transaction has named, and whether it has waived durability.
        self._named: defaultdict[int, set[str]] = defaultdict(set)
        self._asynchronous: set[int] = set()
        self._last_sent = 0
        self.findings: list[Finding] = []

    def sightings(self, point_of: Callable[[int], int]) -> Sightings:
        def at(each: Sighting) -> Sighting:
            durable = each.acknowledged != sys.maxsize
            acknowledged = point_of(each.acknowledged) if durable else sys.maxsize
            return Sighting(each.state, point_of(each.sent), acknowledged)

        return {name: list(map(at, seen)) for name, seen in self._sightings.items()}

    @contextlib.contextmanager
    def around(self, session: int, statement: str, is_open: Callable[[], bool]) -> Iterator[None]:
        named = self._named[session]
        named |= {found[0] for found in _NAME.finditer(statement)}
        if "synchronous_commit" in statement:
            self._asynchronous.add(session)
        if "PREPARE" in statement:
            named |= self._named[_PREPARED]
            self._named[_PREPARED] |= named
        keeps = _KEEPS_ROWS.match(statement) and not is_open()
        before = {name: state_of(self._connect(), name) for name in named if keeps}
        sent = self._last_sent = self._now()
        strikes = self._strikes()
        yield
        acknowledged = sys.maxsize if session in self._asynchronous else self._now()
        # No transaction governs a slot, and a failed call may leave one that is only in memory.
        slots = {name for name in named if "slot" in name}
        self._look(slots, sent, acknowledged if strikes == self._strikes() else sys.maxsize)
        if is_open():
            return
        self._look(named - slots, sent, acknowledged)
        for name, then in before.items():
            if (now := self._last(name)) != then and UNKNOWN not in (now, then):
                cause = f"{statement.split()[0]} has changed a table's rows"
                where = f"{name}: {now}, not {then}, after {statement}"
                self.findings.append(Finding("RecoveredIsPrefix", f"{cause}\n{where}"))
        named.clear()
        self._asynchronous.discard(session)

    def after_crash(self) -> None:
        """The last statement may have taken effect, though its client never heard."""
        named = {name for names in self._named.values() for name in names}
        self._look(named, self._last_sent, self._now())

    def _look(self, names: Iterable[str], sent: int, acknowledged: int) -> None:
        for name in sorted(names):
            if (state := state_of(self._connect(), name)) != self._last(name):
                self._sightings[name].append(Sighting(state, sent, acknowledged))

    def _last(self, name: str) -> str:
        return seen[-1].state if (seen := self._sightings[name]) else NOTHING
