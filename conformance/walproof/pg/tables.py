"""The tables that every scenario works on: how they are made, changed and read back."""

from collections.abc import Collection, Iterable

import psycopg

from walproof.errors import NoVerdict
from walproof.pg import promises
from walproof.pg.ledger import LOADED, Contents, SideTable
from walproof.pg.server import Connection

# A third of the keys start out unused, for inserts.
KEYS = range(3000)
LOADED_KEYS = range(2000)

# A row's content follows from its key and stamp. The tag is indexed and changes in about half of
# the updates, so the others can be HOT. Rows are wide enough to straddle sectors.
_TAG = "CASE WHEN stamp % 3 = 1 THEN stamp ELSE -key END"
_PAYLOAD = "rpad('', 200 + (key + stamp) % 400, key || ':' || stamp || ' ')"
_INTACT = f"(tag = {_TAG} AND payload = {_PAYLOAD}) IS TRUE"

SIDE_PREFIX = "side_"

# Each index, with its table and column.
_INDEXES = {
    "commits_pkey": ("commits", "stamp"),
    "items_pkey": ("items", "key"),
    "items_tag": ("items", "tag"),
}


class Damaged(Exception):
    """The server answered without an error, but its answers cannot be right."""


def create(connection: Connection) -> None:
    connection.execute(
        """
        CREATE TABLE commits (stamp int PRIMARY KEY);
        CREATE TABLE items (key int PRIMARY KEY, stamp int, tag int, payload text);
        CREATE INDEX items_tag ON items (tag);
        CREATE UNLOGGED TABLE scratch (payload text);
        """
    )
    connection.execute(f"INSERT INTO items {_rows(LOADED_KEYS, LOADED)}")
    if connection.execute("SELECT FROM pg_available_extensions WHERE name = 'amcheck'").rowcount:
        connection.execute("CREATE EXTENSION amcheck")


def filling(table: SideTable, exists: bool) -> str:
    """The statements that give a side table a new file, and fill it. The index comes last."""
    rows = _rows(range(table.rows), table.stamp)
    if exists:
        return f"TRUNCATE {table.name}; INSERT INTO {table.name} {rows}"
    return f"CREATE TABLE {table.name} AS {rows}; ALTER TABLE {table.name} ADD PRIMARY KEY (key)"


def changes(stamp: int, written: Collection[int], deleted: Collection[int]) -> str:
    """The statements of one transaction."""
    return f"""
        INSERT INTO items {_rows(written, stamp)} ON CONFLICT (key) DO UPDATE
            SET stamp = excluded.stamp, tag = excluded.tag, payload = excluded.payload;
        DELETE FROM items WHERE key = ANY ({_array(deleted)});
        INSERT INTO commits VALUES ({stamp});
        """


def read(connection: Connection) -> Contents:
    """Reads the tables without their indexes, and checks each row's content."""
    _allow_only(connection, "seqscan")
    commits = connection.execute("SELECT stamp FROM commits").fetchall()
    items = connection.execute(f"SELECT key, stamp, {_INTACT} FROM items").fetchall()
    if garbled := [key for key, _, is_intact in items if not is_intact]:
        raise Damaged(f"row {garbled[0]} holds bytes that no transaction wrote")
    side = set()
    for name in _side_tables(connection):
        sound = f"bool_and({_INTACT}) AND count(DISTINCT key) = count(*) AND max(key) < count(*)"
        groups = connection.execute(f"SELECT stamp, count(*), {sound} FROM {name} GROUP BY stamp")
        for stamp, rows, is_sound in groups.fetchall() or [(LOADED, 0, True)]:
            if not is_sound:
                raise Damaged(f"{name} has {rows} rows, and some are missing, doubled or garbled")
            side.add(SideTable(name, stamp, rows))
    stamps = [stamp for (stamp,) in commits]
    rows_of_items = [(key, stamp) for key, stamp, _ in items]
    _read_copied_databases(connection)
    return Contents(stamps, rows_of_items, frozenset(side), promises.broken(connection))


def _read_copied_databases(connection: Connection) -> None:
    """Any other database is a copy of the tables as loaded."""
    copies = connection.execute(
        "SELECT datname FROM pg_database WHERE datname <> current_database() AND NOT datistemplate"
    )
    for (name,) in copies.fetchall():
        with psycopg.connect(connection.info.dsn, dbname=name, autocommit=True) as copy:
            [(rows, keys)] = copy.execute(
                f"SELECT count(*), count(DISTINCT key) FILTER (WHERE {_INTACT}) FROM items"
            )
        if not rows == keys == len(LOADED_KEYS):
            raise Damaged(f"items has {rows} rows in the database {name}, and {keys} are right")


def _side_tables(connection: Connection) -> list[str]:
    found = connection.execute(
        "SELECT relname FROM pg_class WHERE relkind = 'r' AND starts_with(relname, %s)",
        [SIDE_PREFIX],
    )
    return [name for (name,) in found]


def check_indexes(connection: Connection) -> None:
    """Each index must lead to its table's rows, along its leaves and down from its root."""
    indexes = _INDEXES | {f"{name}_pkey": (name, "key") for name in _side_tables(connection)}
    for index, (table, column) in indexes.items():
        _allow_only(connection, "seqscan")
        rows = connection.execute(f"SELECT {column}, ctid::text FROM {table}").fetchall()
        rows.sort()
        values = [(value,) for value, _ in rows]
        # OFFSET keeps the planner from turning the look-ups into one scan.
        look_ups = f"""
            SELECT found.* FROM unnest({_array(sorted({value for value, _ in rows}))}) wanted,
                LATERAL (SELECT {column}, ctid::text FROM {table}
                         WHERE {column} = wanted OFFSET 0) found
            """
        # An index-only scan also trusts the visibility map.
        _allow_only(connection, "indexscan", "indexonlyscan")
        for how, query, expected in (
            ("a scan of", f"SELECT {column} FROM {table} ORDER BY {column}", values),
            ("looking up each row in", look_ups, rows),
        ):
            if index not in str(connection.execute(f"EXPLAIN {query}").fetchall()):
                raise NoVerdict(f"the planner will not use {index}, so it cannot be checked")
            found = connection.execute(query).fetchall()
            if (found if expected is values else sorted(found)) != expected:
                raise Damaged(
                    f"{how} the index {index} finds {len(found)} rows, "
                    f"which are not the {len(expected)} rows of its table"
                )
    _check_unlogged(connection)
    if connection.execute("SELECT FROM pg_extension WHERE extname = 'amcheck'").rowcount:
        try:
            connection.execute(
                "SELECT bt_index_parent_check(name) FROM unnest(%s::regclass[]) name", [[*indexes]]
            )
        except psycopg.errors.IndexCorrupted as error:
            raise Damaged(f"amcheck finds damage: {error}") from error


def _check_unlogged(connection: Connection) -> None:
    """Recovery makes the table `unlogged` and its index anew, from their init forks."""
    if connection.execute("SELECT to_regclass('unlogged')").fetchall() == [(None,)]:
        return
    for method in ("seqscan", "indexscan"):
        _allow_only(connection, method)
        if rows := connection.execute("SELECT FROM unlogged WHERE key >= 0").rowcount:
            raise Damaged(f"an unlogged table still has {rows} rows after recovery")


def _allow_only(connection: Connection, *methods: str) -> None:
    known = ("seqscan", "indexscan", "indexonlyscan", "bitmapscan", "sort")
    connection.execute(";".join(f"SET enable_{name} = {name in methods}" for name in known))


def _rows(keys: Iterable[int], stamp: int) -> str:
    return (
        f"SELECT key, stamp, {_TAG} AS tag, {_PAYLOAD} AS payload "
        f"FROM unnest({_array(keys)}) key, int4({stamp}) stamp"
    )


def _array(numbers: Iterable[int]) -> str:
    return f"'{{{','.join(map(str, numbers))}}}'::int[]"
