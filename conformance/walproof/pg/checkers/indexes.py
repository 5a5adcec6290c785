"""Each index must agree with its table, whatever its access method. Tests RecoveredIsPrefix."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import cast

import psycopg

from walproof.pg.checkers.catalog import Database, Relation
from walproof.pg.finding import Finding, is_no_evidence, shows_damage

_SAMPLED_ROWS = 8
_MOST_OPERATORS = 3
_SCANS = ("seqscan", "indexscan", "indexonlyscan", "bitmapscan")
# Its first column and predicate, and the operators by which that column can be searched.
_DEFINITION = """
    SELECT pg_get_indexdef(indexrelid, 1, false), coalesce(pg_get_expr(indpred, indrelid), 'true'),
           ARRAY(SELECT ARRAY[format('OPERATOR(%%s.%%s)', oprnamespace::regnamespace, oprname),
                              nullif(amoprighttype, opcintype)::regtype::text]
                 FROM pg_opclass c JOIN pg_amop ON amopfamily = opcfamily
                 JOIN pg_operator o ON o.oid = amopopr
                 WHERE c.oid = indclass[0] AND amoppurpose = 's' AND amoplefttype = opcintype
                 ORDER BY amoprighttype <> opcintype, oprname <> '=', amopstrategy)
    FROM pg_index WHERE indexrelid = %s AND indisvalid
"""
# BTP_HALF_DEAD, in the flags that come four bytes before a page's end.
_HALF_DEAD = """
    SELECT FROM pg_read_binary_file(%s) file, int4(current_setting('block_size')) size,
                generate_series(size - 4, length(file), size) flags
    WHERE get_byte(file, flags) & 16 <> 0
"""

_AMCHECK = "CREATE EXTENSION IF NOT EXISTS amcheck SCHEMA pg_catalog;\n"

# What is wrong with an index, and what its last statement should have given instead.
_Wrong = tuple[str, ...] | None
_Test = Callable[[], _Wrong]


def check(database: Database, relations: Iterable[Relation]) -> dict[int, Finding]:
    """By the oid of each bad one."""
    bad: dict[int, Finding] = {}
    indexes = [each for each in relations if each.kind == "i"]
    amcheck = _amcheck(database) if indexes else None
    for index in indexes:
        table = database.relations[index.table]
        definition = database.connection.execute(_DEFINITION, [index.oid]).fetchone()
        if not definition:
            continue
        tests: list[_Test] = []
        if amcheck and index.access_method == "btree":
            tests.append(functools.partial(_by_amcheck, database, amcheck, index))
        # amcheck has then found every row. Only a scan shows what the visibility map makes of them.
        if not tests or not (table.is_catalog or table.kind == "t"):
            column, predicate, operators = definition
            operators = [] if tests else operators[:_MOST_OPERATORS]
            given = database, index, table, column, predicate, operators
            tests.append(functools.partial(_by_scans, *given))
        found: list[Finding] = []
        before = f"{_AMCHECK * bool(amcheck)}BEGIN; {_only(index)}; SET enable_seqscan = off;\n"
        with database.trying(f"using {database.named(index)}", found, before):
            for test in tests:
                if not (wrong := test()):
                    continue
                probe = database.probe(before, *wrong[1:])
                if not _is_inherent(database, index, test):
                    cause = f"{database.named(index)} disagrees with its table: {wrong[0]}"
                    found.append(Finding("RecoveredIsPrefix", cause, probe=probe))
                    break
        if found:
            bad[index.oid] = found[0]
    return bad


def plain_definitions(database: Database) -> dict[int, str]:
    """By oid, of the valid indexes whose check calls no function that the workload may replace."""
    query = """SELECT indexrelid, i::text FROM pg_index i
               WHERE indisvalid AND indexprs IS NULL AND indpred IS NULL"""
    return dict(database.connection.execute(query).fetchall())


def addresses(database: Database, table: Relation) -> int | None:
    """A digest of where the visible rows are, which is what an index must point to."""
    [(digest,)] = database.connection.execute(f"SELECT sum(hashtid(ctid)) FROM ONLY {table.name}")
    return cast("int | None", digest)


def _amcheck(database: Database) -> str | None:
    """Its schema, if the build has it."""
    where = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'amcheck'"
    if not database.connection.execute(where).rowcount:
        with database.trying("", []):
            database.connection.execute(_AMCHECK)
    return next((schema for (schema,) in database.connection.execute(where)), None)


def _only(index: Relation) -> str:
    """So that the planner has no other index to choose."""
    others = f"indrelid = {index.table} AND indexrelid <> {index.oid}"
    return f"UPDATE pg_index SET indisvalid = false WHERE {others}"


def _is_inherent(database: Database, index: Relation, test: _Test) -> bool:
    """Whether a fresh index is no better, as with an operator class that is not exact."""
    with contextlib.suppress(psycopg.IntegrityError), _undone(database):
        database.connection.execute(f"REINDEX INDEX {index.name}")
        return bool(test())
    return False


def _by_amcheck(database: Database, schema: str, index: Relation) -> _Wrong:
    wrong = _amcheck_says(database, f"{schema}.bt_index_parent_check", index)
    # It takes the parents of a half-dead page for damage, though the next VACUUM removes them.
    if wrong:
        is_half_dead = database.connection.execute(_HALF_DEAD, [index.path]).rowcount
        function = "bt_index_check" if is_half_dead else "bt_index_parent_check"
        return _amcheck_says(database, f"{schema}.{function}", index)
    return None


def _amcheck_says(database: Database, function: str, index: Relation) -> _Wrong:
    try:
        with _undone(database):
            query = f"SELECT {function}(%s::oid::regclass, true)"
            database.connection.execute(query, [index.oid])
    except (psycopg.errors.IndexCorrupted, psycopg.errors.DataCorrupted) as error:
        if "invalid page" in str(error):
            raise
        return (f"amcheck says: {error}",)
    return None


def _by_scans(
    database: Database,
    index: Relation,
    table: Relation,
    column: str,
    predicate: str,
    operators: list[list[str]],
) -> _Wrong:
    connection, rows = database.connection, f"ONLY {table.name} WHERE ({predicate})"
    with _undone(database):
        if sum(each.table == table.oid for each in database.relations.values()) > 1:
            connection.execute(_only(index))
        _allow_only(database, "seqscan")
        spread = f"SELECT ctid FROM {rows} AND {column} IS NOT NULL ORDER BY hashtid(ctid)"
        [(chosen,)] = connection.execute(f"SELECT ARRAY({spread} LIMIT {_SAMPLED_ROWS})::text")
        wanted = f"(SELECT {column} AS value FROM ONLY {table.name} WHERE ctid = ANY ('{chosen}'))"
        addresses = "count(*), coalesce(sum(hashtid(ctid)), 0)"
        queries = {"reading all of it": f"SELECT count(*), 0 FROM {rows} AND {column} IS NOT NULL"}
        for operator, other_type in operators:
            # Another type, such as a tsquery for a tsvector, gets a word of the value.
            word = "substring(walproof_wanted.value::text FROM '[[:alnum:]]+')"
            argument = f"{word}::{other_type}" if other_type else "walproof_wanted.value"
            queries[f"a search by {operator.rpartition('.')[2][:-1]}"] = (
                f"SELECT coalesce(sum(n), 0), sum(hash) FROM {wanted} walproof_wanted, LATERAL "
                f"(SELECT {addresses} FROM {rows} AND {column} {operator} {argument}) "
                "walproof_found (n, hash)"
            )
        for how, query in queries.items():
            expected = _answer(database, query, "seqscan")
            got = expected and _answer(database, query, *_SCANS[1:])
            if expected and not got:
                return (f"{how} fails, though a sequential scan does not",)
            if expected and got and got != expected:
                wrong = f"{how} finds {got[0]} rows, which are not the table's {expected[0]}"
                return wrong, f"{expected[0]}|{'' if expected[1] is None else expected[1]}"
    return None


def _answer(database: Database, query: str, *scans: str) -> tuple[int, int] | None:
    """None if the operator does not take those arguments."""
    _allow_only(database, *scans)
    try:
        with database.connection.transaction():
            [(count, hashed)] = database.connection.execute(query)
    except psycopg.Error as error:
        if shows_damage(error) or is_no_evidence(error):
            raise
        return None
    return count, hashed


def _allow_only(database: Database, *scans: str) -> None:
    database.connection.execute(";".join(f"SET LOCAL enable_{s} = {s in scans}" for s in _SCANS))


@contextlib.contextmanager
def _undone(database: Database) -> Iterator[None]:
    with database.connection.transaction(force_rollback=True):
        yield
