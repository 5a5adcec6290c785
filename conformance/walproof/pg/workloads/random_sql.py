"""A few sessions take turns at random statements, and keep transactions open across each other's.

It assumes nothing of what the server holds, so it can go on after a crash or a failover.
"""

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

import psycopg
from psycopg.pq import TransactionStatus

from walproof.cluster.node import Connection, Node
from walproof.pg.finding import shows_damage
from walproof.pg.workloads import sql_topics
from walproof.pg.workloads.copies import Copy
from walproof.pg.workloads.sql_topics import BASICS, CHOICES, COMMITS, LEFT_OPEN, TOPICS

TRANSCRIPT = "statements.txt"

SESSIONS = 3
_MOST_OF_A_KIND = {"table": 4, "prepared": 3, "slot": 2, "tablespace": 2}
_MOST_INDEXES, _MOST_TIMEOUTS = 10, 8
_STAYS_IN_ITS_SESSION, _STAYS_WITH_ITS_TABLE, _ON_ITS_TOPIC = 0.75, 0.8, 0.65
# No session ever runs while another waits, so to wait is of no use.
_OPTIONS = "-c lock_timeout=10 -c client_min_messages=error -c jit=off"
_OBJECTS = r"""
    SELECT CASE relkind WHEN 'r' THEN 'table' WHEN 'm' THEN 'view' ELSE 'sequence' END, relname, ''
    FROM pg_class WHERE relname ~ '^random_[a-z]+_\d$' AND relkind IN ('r', 'm', 'S')
    UNION ALL SELECT kind, CASE kind WHEN 'keyed' THEN t.relname ELSE i.relname END, t.relname
    FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_class t ON t.oid = indrelid
    JOIN pg_am a ON a.oid = i.relam,
    unnest(ARRAY['index', amname, CASE WHEN indisunique THEN 'keyed' END]) kind
    WHERE t.relname LIKE 'random\_%'
    UNION ALL SELECT 'tablespace', spcname, '' FROM pg_tablespace WHERE spcname LIKE 'random\_%'
    UNION ALL SELECT 'database', datname, '' FROM pg_database WHERE datname LIKE 'random\_%'
    UNION ALL SELECT 'prepared', gid, '' FROM pg_prepared_xacts WHERE gid LIKE 'random\_%'
    UNION ALL SELECT 'slot', slot_name, '' FROM pg_replication_slots
    WHERE slot_name LIKE 'random\_%'
    ORDER BY 1, 2
"""
_PREPARED_HERE = r"""
    SELECT gid FROM pg_prepared_xacts WHERE gid LIKE 'random\_%' AND database = current_database()
"""
_NAME_OF_A_FILE = """
    SELECT concat_ws(' ', path, 'is the', amname, CASE relkind WHEN 'i' THEN 'index' END, relname)
    FROM pg_class c JOIN pg_am a ON a.oid = relam, pg_relation_filepath(c.oid) path
    WHERE strpos(%s, '"' || path || '"') > 0
"""
_NEEDS_A_TRANSACTION = re.compile(r"(COMMIT|ROLLBACK)$|PREPARE|SAVEPOINT|RELEASE|ROLLBACK TO|LOCK")
_NEEDS_NONE = re.compile(
    r"BEGIN|VACUUM|\\|\w+ (PREPARED|DATABASE|TABLESPACE)|.*CONCURRENTLY|.*create_logical"
    r"|DO \$commits"
    # Their locks would keep everyone from connecting.
    r"|REINDEX TABLE pg_|.* ON login "
)
_MOVES = re.compile(r"ALTER TABLE (\w+) SET TABLESPACE")
_WRITES = re.compile(r"(?:INTO|UPDATE|COPY) (\w+)")
_OF_A_DATABASE = re.compile(r"(?:CREATE|ALTER|DROP) DATABASE (\w+)(?: TEMPLATE (\w+))?")

_OPEN = TransactionStatus.INTRANS, TransactionStatus.INERROR
# A full disk, and no memory.
_SHORTAGES = ("53100", "53200")
# Internal errors that a sound server gives when two statements change the catalogs at once.
_OF_A_RACE = re.compile("tuple concurrently|cache lookup failed|could not open relation with OID")

_Block = contextlib.AbstractContextManager[object]
# Surrounds each statement. It gets the session's number, and can ask if that is in a transaction.
Around = Callable[[int, str, Callable[[], bool]], _Block]


class Turn(NamedTuple):
    statement: str
    topic: str
    table: object


def names(kind: str) -> list[str]:
    return [f"random_{kind}_{n}" for n in range(_MOST_OF_A_KIND.get(kind, 1))]


def _name_the_file(node: Node, database: str, error: psycopg.Error) -> None:
    """Adds to the error's text which relation a file in it belongs to."""
    with contextlib.suppress(psycopg.Error), node.connect(database, _OPTIONS) as connection:
        for (named,) in connection.execute(_NAME_OF_A_FILE, [str(error)]):
            error.args = (f"{error}\n{named}",)


class Holes(dict[str, object]):
    """Chooses each on first use. Raises LookupError if there is nothing to choose from."""

    def __init__(self, random: Random, session: Connection, last_table: object) -> None:
        self._random, self._last_table = random, last_table
        self._objects: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for kind, name, table in session.execute(_OBJECTS):
            self._objects[kind][name] = table

    def has_room_for_an_index(self) -> bool:
        return len(self._objects["index"]) < _MOST_INDEXES

    def __missing__(self, hole: str) -> object:
        return self.setdefault(hole, self._chosen(hole))

    def _chosen(self, hole: str) -> object:
        match hole:
            case _ if hole in CHOICES:
                return str(self._random.choice(CHOICES[hole])).format_map(self)
            case "columns":
                return sql_topics.COLUMNS
            case "rows":
                return sql_topics.ROWS.format_map(self)
            case "low":
                return self._random.randrange(1, 500)
            case "high":
                return int(str(self["low"])) + int(str(self["count"])) - 1
            case "word" | "toasted":
                return sql_topics.NOISE.format(self["width"] if hole == "word" else 6000)
        kind = hole.removeprefix("new_")
        there = self._objects[kind]
        if kind != hole:
            return self._random.choice([name for name in names(kind) if name not in there])
        if self._last_table in there and self._random.random() < _STAYS_WITH_ITS_TABLE:
            return self._last_table
        return self._random.choice([n for n, of in there.items() if self._fits(of)])

    def _fits(self, table: str) -> bool:
        return not table or table == self.get("table", table)


class RandomSql:
    def __init__(self, around: Around = lambda *_: contextlib.nullcontext()) -> None:
        # Surrounds each statement, and notes it if it makes the statement fail.
        self.sabotage: Callable[[Callable[[str], None]], _Block] = contextlib.nullcontext
        # The same, for another session to cut in. It gets the backend's pid.
        self.rival: Callable[[Turn, int], _Block] = lambda *_: contextlib.nullcontext()
        self.races = False
        # Statements that match are not drawn.
        self.avoids: re.Pattern[str] | None = None
        self._around, self._sessions = around, dict[int, Connection]()
        # For the reader of a failure.
        self.transcript: list[str] = []
        self.tell: Callable[[str], None] = lambda _statement: None
        # For the list of known faults. By session, the tables that its transaction has moved.
        self.facts, self._moved = set[str](), defaultdict[int, set[str]](set)
        # Each lock timeout counts two, and each statement that succeeds takes one off.
        self._turn = self._timeouts = 0
        # The last that a statement has named, and the same by topic.
        self._table: object = None
        self._tables: dict[str, object] = {}

    def close(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1].close()

    def end_transactions(self, node: Node) -> None:
        """The open ones abort, and the prepared ones commit."""
        self.close()
        with node.connect() as connection:
            asked = "SELECT gid, database FROM pg_prepared_xacts WHERE gid LIKE 'random%'"
            for gid, database in connection.execute(asked).fetchall():
                with node.connect(database) as own:
                    own.execute(f"COMMIT PREPARED '{gid}'")
        self.transcript.append("-- every transaction ends\n")

    def may_have_overflowed(self) -> bool:
        """Whether a transaction may have had more subtransactions than a snapshot can list."""
        return any("DO $$" in line for line in self.transcript)

    def _is_in_a_transaction(self) -> bool:
        session = self._sessions.get(self._turn)
        return bool(session and session.info.transaction_status in _OPEN)

    def run(
        self, node: Node, topic: str, seed: int, turns: int, then: Callable[[], None] = lambda: None
    ) -> None:
        """`then` follows each statement."""
        random = Random(seed)
        self.transcript.append(f"-- {topic}, on {node.name}\n")
        fixed = {LEFT_OPEN: self._left_open(node, random), COMMITS: self._unblocking(node)}
        for statement in fixed.get(topic) or self._statements(node, topic, random, turns):
            turn, pid = (
                Turn(statement, topic, self._table),
                self._sessions[self._turn].info.backend_pid,
            )
            with (
                self._around(self._turn, statement, self._is_in_a_transaction),
                self.rival(turn, pid),
            ):
                self._execute(node, statement)
            self._note_facts(statement)
            then()

    def _note_facts(self, statement: str) -> None:
        if "wal_log OID" in statement and sum(" OID " in line for line in self.transcript) > 1:
            self.facts.add("a database has the OID of an earlier one")
        moved = self._moved[self._turn]
        moved.update(_MOVES.findall(statement))
        if "ALL IN TABLESPACE" in statement:
            moved.update(names("table"))
        self.facts |= {
            f"moved and written {each}" for each in moved & {*_WRITES.findall(statement)}
        }
        if not self._is_in_a_transaction():
            moved.clear()

    def _statements(self, node: Node, topic: str, random: Random, turns: int) -> Iterator[str]:
        # A topic begins with a table and its own first statement, or goes on where it was.
        goes_on = topic in self._tables and random.random() < _STAYS_WITH_ITS_TABLE
        first = [] if goes_on else [BASICS[0], TOPICS[topic][0]]
        table = self._tables[topic] if goes_on else self._table
        while turns:
            if random.random() > _STAYS_IN_ITS_SESSION:
                self._turn = random.randrange(SESSIONS)
            if self._timeouts >= _MOST_TIMEOUTS:
                yield from self._unblocking(node)
            holes = Holes(random, self._session(node), table)
            statement = self._drawn(first, topic, holes, random)
            table = holes.get("new_table") or holes.get("table") or table
            self._table = self._tables[topic] = table
            turns -= 1
            yield statement

    def _left_open(self, node: Node, random: Random) -> Iterator[str]:
        for number in range(SESSIONS):
            self._turn = number
            for template in sql_topics.left_open(random):
                holes = Holes(random, self._session(node), None)
                if statement := self._filled([template], "rows", holes, random):
                    yield statement

    def _unblocking(self, node: Node) -> Iterator[str]:
        """Ends the transactions whose locks keep all else from getting on."""
        self._timeouts = 0
        for number in list(self._sessions):
            self._turn = number
            if self._session(node) and self._is_in_a_transaction():
                yield "COMMIT"
        for (gid,) in self._session(node).execute(_PREPARED_HERE).fetchall():
            yield f"COMMIT PREPARED '{gid}'"

    def _drawn(self, first: list[str], topic: str, holes: Holes, random: Random) -> str:
        while not (statement := self._filled(first, topic, holes, random)):
            holes.clear()
        return statement

    def _filled(self, first: list[str], topic: str, holes: Holes, random: Random) -> str | None:
        """None if the template that was drawn does not fit the moment."""
        own = TOPICS[topic] if random.random() < _ON_ITS_TOPIC else BASICS
        try:
            statement = (first.pop(0) if first else random.choice(own)).format_map(holes)
        except LookupError:
            return None
        misfit = _NEEDS_NONE if self._is_in_a_transaction() else _NEEDS_A_TRANSACTION
        too_many = re.match(r"CREATE \w* ?INDEX", statement) and not holes.has_room_for_an_index()
        is_avoided = self.avoids and self.avoids.search(statement)
        return (
            None
            if misfit.match(statement) or too_many or is_avoided
            else " ".join(statement.split())
        )

    def _session(self, node: Node, database: str = "postgres") -> Connection:
        if session := self._sessions.get(self._turn):
            # Its server may have gone since its last turn.
            with contextlib.suppress(psycopg.OperationalError):
                session.execute("")
            if not session.closed and session.info.host == str(node.folder):
                return session
            session.close()
        session = self._sessions[self._turn] = node.connect(database, _OPTIONS)
        session.prepare_threshold = None
        return session

    def _execute(self, node: Node, statement: str) -> None:
        session = self._sessions[self._turn]
        self.transcript.append(f"/* session {self._turn + 1} */ {statement};\n")
        self.tell(self.transcript[-1])
        if named := _OF_A_DATABASE.match(statement):
            # The server would wait five seconds for them to leave.
            for number, each in list(self._sessions.items()):
                if not each.closed and each.info.dbname in named.groups():
                    self._sessions.pop(number).close()
            session = self._session(node)
        faults, copy = list[str](), Copy(node, statement, names("table"))
        try:
            if statement.startswith("\\connect"):
                self._sessions.pop(self._turn).close()
                self._connect_to(node, statement.split()[1])
            else:
                with self.sabotage(faults.append):
                    session.execute(statement)
            self._timeouts = max(0, self._timeouts - 1)
        except psycopg.Error as error:
            self._timeouts += 2 * isinstance(error, psycopg.errors.LockNotAvailable)
            self.transcript.append(f"-- ERROR: {str(error).splitlines()[0]}\n")
            if (session.closed or self._is_grave(error)) and (not faults or node.failed()):
                if not session.closed:
                    _name_the_file(node, session.info.dbname, error)
                raise
            if session.info.transaction_status == TransactionStatus.INERROR:
                self._recover(session)
        else:
            copy.check()
        finally:
            self.transcript += [f"-- {fault}\n" for fault in faults]

    def _is_grave(self, error: psycopg.Error) -> bool:
        if self.races and _OF_A_RACE.search(str(error)):
            return False
        return shows_damage(error) or (error.sqlstate or "").startswith(_SHORTAGES)

    def _connect_to(self, node: Node, database: str) -> None:
        """A crash may have left it half dropped."""
        with node.connect() as connection:
            valid = "SELECT FROM pg_database WHERE datname = %s AND datconnlimit <> -2"
            is_valid = connection.execute(valid, [database]).rowcount
        self._session(node, database if is_valid else "postgres")

    @staticmethod
    def _recover(session: Connection) -> None:
        try:
            session.execute("ROLLBACK TO here")
        except psycopg.errors.InvalidSavepointSpecification:
            session.execute("ROLLBACK")
