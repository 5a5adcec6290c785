"""A recovered table or sequence must take new writes, and a VACUUM. Tests RecoverySucceeds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from psycopg import sql

from walproof.pg.checkers import indexes, rows
from walproof.pg.checkers.catalog import Database, Relation
from walproof.pg.finding import Finding, Probe


class Effort(NamedTuple):
    rows: int
    # A table with fewer rows has them written again, at most so many times.
    rounds: int
    checks_indexes: bool


# The last two let a table and its indexes use up the free space that they know of.
BRIEF, THOROUGH, HEAVY = Effort(3, 1, False), Effort(3000, 1, True), Effort(6000, 12, True)
_MOST_VACUUMS = 8
_COLUMNS = """
    SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
    WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
"""


def check(
    database: Database,
    relations: Iterable[Relation],
    samples: Mapping[str, Sequence[str]],
    effort: Callable[[Relation], Effort] = lambda _table: BRIEF,
) -> list[Finding]:
    """Each table has rows deleted and inserted, and so is left with those that it had."""
    found, vacuums = list[Finding](), iter(range(_MOST_VACUUMS))
    for relation in sorted(relations, key=lambda each: each.kind != "S"):
        with database.trying(f"a write to {database.named(relation)}", found):
            if relation.kind == "S":
                database.connection.execute("SELECT nextval(%s::oid::regclass)", [relation.oid])
            elif relation.kind == "r" and not relation.is_catalog:
                _write(
                    database, relation, samples.get(database.named(relation), ()), effort(relation)
                )
                if effort(relation).checks_indexes:
                    found += _indexes_after_writes(database, relation)
        # It visits what no query does: dead rows, old xids, and pages that are half split or free.
        if relation.kind == "r" and not relation.is_catalog and next(vacuums, None) is not None:
            with database.trying(f"VACUUM of {database.named(relation)}", found):
                found += _vacuum(database, relation)
    # A column's default may run into a broken sequence, which has been reported by its own name.
    by_error = {each.cause.split(" fails: ", 1)[-1]: each for each in reversed(found)}
    return [each for each in found if each in by_error.values()]


def _indexes_after_writes(database: Database, table: Relation) -> list[Finding]:
    """They were sound before. What a crash has left half done may have misled the writes."""
    own = [each for each in database.relations.values() if each.table == table.oid]
    return [
        replace(each, cause=f"after writes to the recovered table, {each.cause}", probe=None)
        for each in indexes.check(database, own).values()
    ]


def _vacuum(database: Database, table: Relation) -> list[Finding]:
    statement = f"VACUUM (FREEZE, INDEX_CLEANUP on) {table.name}"
    then = rows.digests(database, [table], []).get(table.oid)
    database.connection.execute(statement)
    now = rows.digests(database, [table], []).get(table.oid)
    if now == then or not isinstance(then, tuple):
        return []
    cause = f"VACUUM changes the rows of {database.named(table)}"
    shown = f"from {then[0]} to {rows.described(now, then)}"
    probe = Probe(database.name, f"{statement};\n{rows.query(table)}", (f"{then[0]}|{then[1]}",))
    return [Finding("RecoveredIsPrefix", f"{cause}\n{shown}", probe=probe)]


def _write(database: Database, table: Relation, samples: Sequence[str], effort: Effort) -> None:
    connection = database.connection
    [(columns,)] = connection.execute(_COLUMNS, [table.oid])
    insert = f"INSERT INTO {table.name} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM"
    last = f"ctid = ANY (ARRAY(SELECT ctid FROM ONLY {table.name} ORDER BY 1 DESC LIMIT"
    gone = f"DELETE FROM ONLY {table.name} WHERE {last} {effort.rows})) RETURNING *"
    locked = f"SELECT FROM ONLY {table.name} WHERE {last} 1)) FOR KEY SHARE"
    with connection.transaction():
        # The subtransaction then makes a multixact, which later reads depend on.
        count = connection.execute(f"{locked}; SAVEPOINT other_xid").rowcount
        written = 0
        for _ in range(effort.rounds if count else 0):
            written += connection.execute(f"WITH gone AS ({gone}) {insert} gone").rowcount
            if written >= effort.rows:
                break
    if count:
        return
    # An empty table gets rows that the live server had, for the sake of its indexes.
    copies = f"generate_series(1, {effort.rounds**2}) walproof_copy ON CONFLICT DO NOTHING"
    given = [f"(SELECT ({sql.quote(row)}::{table.name}).*) given" for row in samples]
    given = [f"{insert} {each}{f', {copies}' * (effort.rounds > 1)}" for each in given]
    with connection.transaction(force_rollback=True):
        for statement in given or [f"INSERT INTO {table.name} DEFAULT VALUES"]:
            connection.execute(statement)
