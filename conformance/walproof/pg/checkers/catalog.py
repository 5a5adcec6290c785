"""What a running server says that it holds."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import psycopg
from psycopg import sql

from walproof.cluster.node import Connection, Node
from walproof.errors import NoVerdict
from walproof.pg import case
from walproof.pg.finding import Finding, Probe, is_no_evidence, shows_damage
from walproof.pg.io import layout

# Against whatever the workload has set for a role or a database. No trigger or rule fires.
_SESSION = """
    SET SESSION AUTHORIZATION DEFAULT; SET ROLE NONE; SET session_replication_role = replica;
    SET statement_timeout = 0; SET lock_timeout = '10s'; SET default_transaction_read_only = off;
    SET default_transaction_isolation = 'read committed'; SET jit = off; SET row_security = off;
    SET max_parallel_workers_per_gather = 0; SET max_parallel_maintenance_workers = 0;
    SET client_min_messages = error
"""
# An index that a concurrent build has left unready is never read, and need not have been synced.
_RELATIONS = """
    SELECT c.oid, c.oid::regclass::text, relkind, relpersistence, pg_relation_filepath(c.oid),
           coalesce(i.indrelid, 0), reltoastrelid, amname
    FROM pg_catalog.pg_class c
    LEFT JOIN pg_catalog.pg_index i ON i.indexrelid = c.oid
    LEFT JOIN pg_catalog.pg_am a ON a.oid = relam
    WHERE relkind IN ('r', 'm', 't', 'i', 'S') AND relpersistence <> 't' AND indisready IS NOT false
"""


@dataclass(frozen=True)
class Relation:
    oid: int
    # Quoted for SQL.
    name: str
    kind: str
    persistence: str
    # Of its main fork.
    path: str
    # For an index, its table.
    table: int
    toast: int
    access_method: str | None

    @property
    def is_catalog(self) -> bool:
        return self.oid < layout.FIRST_USER_OID

    @property
    def has_rows(self) -> bool:
        return self.kind in "rmt"

    @functools.cached_property
    def key(self) -> str:
        page = layout.first_page(self.path)
        if not page:
            raise NoVerdict(f"{self.name} is at {self.path}, a path that walproof does not know")
        return case.key(page)


def databases(connection: Connection) -> dict[int, str]:
    """Without those that a crash has left half dropped."""
    found = connection.execute("SELECT oid, datname FROM pg_database WHERE datconnlimit <> -2")
    return dict(found.fetchall())


def of_cluster(connection: Connection) -> tuple[set[str], list[str]]:
    """The names of its prepared transactions, and of its databases."""
    prepared = connection.execute("SELECT gid FROM pg_prepared_xacts")
    return {gid for (gid,) in prepared}, sorted(databases(connection).values())


def commit_prepared(opened: "Databases") -> int:
    """Gives how many there were."""
    asked = "SELECT database, gid FROM pg_prepared_xacts"
    prepared = opened["postgres"].connection.execute(asked).fetchall()
    for name, gid in prepared:
        opened[name].connection.execute(sql.SQL("COMMIT PREPARED {}").format(gid))
    return len(prepared)


def allow_connections(node: Node, database: str) -> None:
    with node.connect() as connection:
        name = sql.Identifier(database)
        connection.execute(sql.SQL("ALTER DATABASE {} ALLOW_CONNECTIONS true").format(name))


class Databases(dict[str, "Database"]):
    """By name. Each is connected to on first use, for as long as the server runs."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def __missing__(self, name: str) -> "Database":
        return self.setdefault(name, Database(self._node, name))


class Database:
    def __init__(self, node: Node, name: str) -> None:
        self.name = name
        self.connection = node.keep_connection(name)
        self.connection.execute(_SESSION)

    @functools.cached_property
    def relations(self) -> dict[int, Relation]:
        return {row[0]: Relation(*row) for row in self.connection.execute(_RELATIONS)}

    def forget_relations(self) -> None:
        vars(self).pop("relations", None)

    def logged_paths(self) -> set[str]:
        return {each.path for each in self.relations.values() if each.persistence == "p"}

    def with_their_parts(self, chosen: Iterable[Relation]) -> list[Relation]:
        """Also the tables that they belong to, and all TOAST tables and indexes of those."""
        owners = {each.oid: each.table for each in self.relations.values() if each.table}
        owners |= {each.toast: each.oid for each in self.relations.values() if each.toast}

        def top(oid: int) -> int:
            return top(owners[oid]) if oid in owners else oid

        tops = {top(each.oid) for each in chosen}
        return [each for each in self.relations.values() if top(each.oid) in tops]

    def locked(self) -> set[int]:
        """The relations that a prepared transaction keeps from being read."""
        found = self.connection.execute(
            "SELECT relation FROM pg_locks WHERE pid IS NULL AND mode = 'AccessExclusiveLock'"
        )
        return {oid for (oid,) in found}

    def named(self, relation: Relation) -> str:
        kind = {"i": f"{relation.access_method} index", "S": "sequence"}.get(relation.kind, "table")
        unlogged = "unlogged " if relation.persistence == "u" else ""
        where = "" if self.name == "postgres" else f" of the database {self.name}"
        return f"the {unlogged}{kind} {relation.name}{where}"

    def probe(self, before: str = "", *expected: str) -> Probe:
        """The last statement, after those others."""
        return Probe(self.name, f"{before}{self.connection.last_statement()}", expected)

    @contextlib.contextmanager
    def trying(self, doing: str, found: list[Finding], before: str = "") -> Iterator[None]:
        """An error that the schema itself may explain, such as a constraint's, is no finding."""
        try:
            yield
        except psycopg.Error as error:
            if self.connection.broken or is_no_evidence(error):
                raise
            if shows_damage(error):
                probe, said = self.probe(before), str(error)
                files = (each for each in self.relations.values() if f'"{each.path}"' in said)
                names = "".join(f"\n{each.path} is {self.named(each)}" for each in files)
                found.append(Finding.of_error(f"{doing} fails: {said}{names}", probe))
