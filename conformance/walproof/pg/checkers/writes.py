"""A recovered table or sequence must take new writes, and a VACUUM. Tests RecoverySucceeds."""

from collections.abc import Iterable, Mapping, Sequence

from psycopg import sql

from walproof.pg.checkers import rows
from walproof.pg.checkers.catalog import Database, Relation
from walproof.pg.finding import Finding, Probe

# Enough for a table and its indexes to use up the free space that they know of, or only a few.
MANY_ROWS, FEW_ROWS = 3000, 3
_MOST_VACUUMS = 8
_COLUMNS = """
    SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
    WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
"""


def check(
    database: Database,
    relations: Iterable[Relation],
    samples: Mapping[str, Sequence[str]],
    count: int = FEW_ROWS,
) -> list[Finding]:
    """Each table has `count` rows deleted and inserted, and so is left with those that it had."""
    found, vacuums = list[Finding](), iter(range(_MOST_VACUUMS))
    for relation in sorted(relations, key=lambda each: each.kind != "S"):
        with database.trying(f"a write to {database.named(relation)}", found):
            if relation.kind == "S":
                database.connection.execute("SELECT nextval(%s::oid::regclass)", [relation.oid])
            elif relation.kind == "r" and not relation.is_catalog:
                _write(database, relation, samples.get(database.named(relation), ()), count)
        # It visits what no query does: dead rows, old xids, and pages that are half split or free.
        if relation.kind == "r" and not relation.is_catalog and next(vacuums, None) is not None:
            with database.trying(f"VACUUM of {database.named(relation)}", found):
                found += _vacuum(database, relation)
    # A column's default may run into a broken sequence, which has been reported by its own name.
    by_error = {each.cause.split(" fails: ", 1)[-1]: each for each in reversed(found)}
    return [each for each in found if each in by_error.values()]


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


def _write(database: Database, table: Relation, samples: Sequence[str], count: int) -> None:
    connection = database.connection
    [(columns,)] = connection.execute(_COLUMNS, [table.oid])
    insert = f"INSERT INTO {table.name} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM"
    last = f"ARRAY(SELECT ctid FROM ONLY {table.name} ORDER BY ctid DESC LIMIT {count})"
    gone = f"DELETE FROM ONLY {table.name} WHERE ctid = ANY ({last}) RETURNING *"
    if connection.execute(f"WITH gone AS ({gone}) {insert} gone").rowcount:
        return
    # An empty table gets rows that the live server had, for the sake of its indexes.
    given = [f"{insert} (SELECT ({sql.quote(row)}::{table.name}).*) given" for row in samples]
    with connection.transaction(force_rollback=True):
        for statement in given or [f"INSERT INTO {table.name} DEFAULT VALUES"]:
            connection.execute(statement)
