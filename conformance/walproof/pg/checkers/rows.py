"""Reads every row of some tables, and sums them up so that two servers can be compared."""

from collections.abc import Iterable, Mapping

import psycopg

from walproof.pg.checkers.catalog import Database, Relation
from walproof.pg.finding import Finding, is_no_evidence, shows_damage

# How many rows, and a hash of them. Or else the error that reading them gives.
Digest = tuple[int, int] | str

_SAMPLES = 2
_LARGEST_SAMPLE = 20_000


def digests(
    database: Database, relations: Iterable[Relation], found: list[Finding]
) -> dict[int, Digest]:
    """By oid. An error that shows damage is added to `found`."""
    connection, locked = database.connection, database.locked()
    connection.execute("SET enable_seqscan = on; SET enable_indexscan = off")
    sums: dict[int, Digest] = {}
    for table in relations:
        if table.has_rows and table.oid not in locked:
            try:
                [sums[table.oid]] = connection.execute(query(table))
            except psycopg.Error as error:
                if connection.broken or is_no_evidence(error):
                    raise
                sums[table.oid] = f"the error {error.sqlstate}"
                if shows_damage(error):
                    cause = f"reading {database.named(table)} fails: {error}"
                    found.append(Finding.of_error(cause, database.probe()))
    connection.execute("RESET enable_seqscan; RESET enable_indexscan")
    return sums


def own(database: Database) -> list[Relation]:
    """Those of the workload's that a standby has too."""
    return [r for r in database.relations.values() if not r.is_catalog and r.persistence == "p"]


def by_name(database: Database, sums: Mapping[int, Digest]) -> dict[str, Digest]:
    return {database.named(each): sums[each.oid] for each in own(database) if each.oid in sums}


def query(table: Relation) -> str:
    # The text of a row takes in its TOASTed values. A catalog's pages are compared anyway.
    by_address = table.is_catalog or table.kind == "t"
    hashed = "hashtid(ctid)" if by_address else 'hashtext(ROW("row".*)::text COLLATE "C")'
    return f'SELECT count(*), coalesce(sum({hashed}), 0) FROM ONLY {table.name} "row"'


def described(digest: Digest | None, other: Digest | None) -> str:
    if isinstance(digest, tuple):
        same_count = isinstance(other, tuple) and other[0] == digest[0]
        return f"{digest[0]} {'other ' if same_count else ''}rows"
    return digest or "nothing"


def samples(database: Database, table: Relation) -> list[str]:
    """A few rows, as text."""
    query = f'SELECT ROW("row".*)::text FROM ONLY {table.name} "row" LIMIT {_SAMPLES}'
    found: list[str] = []
    with database.trying("", []):
        found = [row for (row,) in database.connection.execute(query)]
    return [row for row in found if len(row) <= _LARGEST_SAMPLE]
