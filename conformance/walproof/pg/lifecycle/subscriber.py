"""A logical subscriber of the primary's random tables. It must get each change exactly once."""

import contextlib
import itertools
import re
from collections.abc import Iterator

import psycopg

from walproof.cluster.node import conninfo
from walproof.pg.lifecycle.administrator import Administrator, ask
from walproof.pg.lifecycle.readers import EXCLUSIVE_LOCKS
from walproof.pg.lifecycle.server import Broken
from walproof.pg.lifecycle.world import World
from walproof.pg.workloads import random_sql
from walproof.pg.workloads.sql_topics import COLUMNS

_TABLES = random_sql.names("table")
_LATECOMER = _TABLES[-1]
# Logical replication does not carry what these do, or needs what they drop.
_UNREPLICATED = re.compile(
    r"DROP (TABLE|INDEX)|USING n|SET UNLOGGED|DATABASE|connect|REINDEX INDEX CONCURRENTLY"
)
# One key in sixteen is so wide that it is stored out of line.
_TABLE = """
    CREATE TABLE {table} ({columns}, extra int, serial bigserial,
        wide text DEFAULT repeat('w', 2200 * (lastval() % 16 = 0)::int),
        PRIMARY KEY (serial, id, wide));
    ALTER TABLE {table} ALTER wide SET STORAGE EXTERNAL
"""
_ROWS = """
    SELECT count(*), sum(hashtext((serial, id, wide, n, tags, p, word, body)::text)) FROM {}
"""
_HAS_ALL = """
    SELECT EXISTS (SELECT FROM marks WHERE n = %s)
       AND NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srsubstate <> 'r')
"""
_ERROR = re.compile(r"logical replication[^\[]*\[[0-9]+\] (ERROR: .*)")
_MOST_ERRORS = 100
_WORKER_STARTS = re.compile(r"logical replication (.*) has started")
_CRASHED, _AFTER_A_RESTART = "a subscriber crashed", "a subscriber crashed after a worker's restart"


def ended_lives(log: str) -> list[str]:
    return re.split("starting PostgreSQL|reinitializing", log)[1:-1]


def facts(lives: list[str], options: str) -> Iterator[str]:
    """Of its crashes, for the list of known faults."""
    for life in (each for each in lives if "received fast shutdown" not in each):
        yield _CRASHED
        starts = _WORKER_STARTS.findall(life)
        if len(starts) > len(set(starts)) and "synchronous_commit" not in options:
            yield _AFTER_A_RESTART


class Subscriber:
    """It must be made before any random SQL has run."""

    def __init__(self, world: World, admin: Administrator, options: str) -> None:
        self._world, self._admin, self._marks = world, admin, itertools.count()
        self._tables, self._options = _TABLES[:-1], options
        # How many of its lives are known to have lost nothing.
        self._harmless = 0
        self.server = world.add(world.primary, subscribes=True)
        world.sql.avoids = _UNREPLICATED
        admin.bring_up(world.primary)
        admin.bring_up(self.server)
        for server in (world.primary, self.server):
            with server.node.connect() as connection:
                connection.execute("CREATE TABLE marks (n int)")
                for table in _TABLES:
                    connection.execute(_TABLE.format(table=table, columns=COLUMNS))
        with world.primary.node.connect() as connection:
            connection.execute(f"ALTER TABLE {_TABLES[0]} REPLICA IDENTITY FULL")
            connection.execute(f"CREATE PUBLICATION p FOR TABLE marks, {', '.join(self._tables)}")
        with self.server.node.connect() as connection:
            source = f"{conninfo(world.link(self.server))} dbname=postgres"
            subscribe = f"CREATE SUBSCRIPTION s CONNECTION '{source}' PUBLICATION p"
            connection.execute(f"{subscribe} WITH ({options})")

    def add_table(self) -> None:
        """It is copied while transactions that write to it may be open."""
        if _LATECOMER in self._tables or "two_phase" in self._options:
            return
        self._admin.bring_up(self.server)
        with self._world.primary.node.connect(options="-c lock_timeout=10") as connection:
            # The refresh would wait for any of them.
            if connection.execute(EXCLUSIVE_LOCKS).rowcount:
                return
            try:
                connection.execute(f"ALTER PUBLICATION p ADD TABLE {_LATECOMER}")
            except psycopg.errors.LockNotAvailable:
                return
        with self.server.node.connect() as connection:
            connection.execute("ALTER SUBSCRIPTION s REFRESH PUBLICATION")
        self._tables = _TABLES

    def compare(self) -> None:
        """A table's copy waits for the primary's transactions, so these end first."""
        world, node, mark = self._world, self.server.node, next(self._marks)
        self._admin.bring_up(self.server)
        lives = ended_lives(node.log())
        world.facts.update(facts(lives[self._harmless :], self._options))
        world.sql.end_transactions(world.primary.node)
        with world.primary.node.connect() as connection:
            connection.execute("INSERT INTO marks VALUES (%s)", [mark])
        before = len(node.since_start())

        def errors() -> list[str]:
            return _ERROR.findall("\n".join(node.since_start()[before:]))

        with contextlib.closing(node.connect()) as session:

            def has_all() -> bool:
                return session.execute(_HAS_ALL, [mark]).fetchone() == (True,)

            # Its retries would keep the servers from ever resting.
            world.wait(self.server, lambda: has_all() or len(errors()) > _MOST_ERRORS)
            if not has_all():
                why = "".join(errors()[-1:]) or world.words(self.server)
                cause = f"the subscriber does not follow the primary:\n{why}"
                raise Broken(cause, "FlushedWalIsApplied")
            for (gid,) in session.execute("SELECT gid FROM pg_prepared_xacts"):
                cause = "a subscriber keeps a prepared transaction that the primary has ended"
                raise Broken(f"{cause}\n{gid}", "RecoveredIsPrefix")
        for table in self._tables:
            wanted, got = (ask(each, _ROWS.format(table)) for each in (world.primary.node, node))
            if got != wanted:
                other = "other " * (got[0] == wanted[0])
                cause = "a subscriber that has caught up differs from the primary"
                rows = f"{table}: {got[0]} {other}rows, not {wanted[0]}"
                raise Broken(f"{cause}\n{rows}", "RecoveredIsPrefix")
        self._harmless = len(lives)
        world.facts -= {_CRASHED, _AFTER_A_RESTART}
