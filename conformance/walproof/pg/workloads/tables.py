"""The tables that every scenario works on: how they are made, changed and read back."""

from collections.abc import Collection, Iterable

from walproof.cluster.node import Connection
from walproof.pg.finding import Probe
from walproof.pg.workloads import other_state
from walproof.pg.workloads.ledger import LOADED, Contents, SideTable

# A third of the keys start out unused, for inserts.
KEYS = range(3000)
LOADED_KEYS = range(2000)

# A row's content follows from its key and stamp. The tag is indexed and changes in about half of
# the updates, so the others can be HOT. Rows are wide enough to straddle sectors.
_TAG = "CASE WHEN stamp % 3 = 1 THEN stamp ELSE -key END"
_PAYLOAD = "rpad('', 200 + (key + stamp) % 400, key || ':' || stamp || ' ')"
_INTACT = f"(tag = {_TAG} AND payload = {_PAYLOAD}) IS TRUE"

SIDE_PREFIX = "side_"

DEFINITIONS = f"""\
CREATE TABLE commits (stamp int PRIMARY KEY);
CREATE TABLE items (key int PRIMARY KEY, stamp int, tag int, payload text);
CREATE INDEX items_tag ON items (tag);
CREATE UNLOGGED TABLE scratch (payload text);
INSERT INTO items SELECT key, stamp, {_TAG}, {_PAYLOAD}
FROM generate_series({LOADED_KEYS[0]}, {LOADED_KEYS[-1]}) key, int4({LOADED}) stamp;
"""


class Damaged(Exception):
    """The server answered without an error, but its answers cannot be right."""

    def __init__(self, message: str, query: str) -> None:
        super().__init__(message)
        self.probe = Probe(sql=query, expected=("t",))


def create(connection: Connection) -> None:
    connection.execute(DEFINITIONS)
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
        INSERT INTO commits VALUES ({stamp})
        """


def read(connection: Connection, side_tables: Collection[str] = ()) -> Contents:
    """Reads the tables without their indexes, and checks each row's content."""
    connection.execute("SET enable_seqscan = on; SET enable_indexscan = off")
    commits = connection.execute("SELECT stamp FROM commits").fetchall()
    items = connection.execute(f"SELECT key, stamp, {_INTACT} FROM items").fetchall()
    if garbled := [key for key, _, is_intact in items if not is_intact]:
        raise Damaged(
            f"row {garbled[0]} holds bytes that no transaction wrote",
            f"SELECT bool_and({_INTACT}) FROM items",
        )
    side = set()
    existing = "SELECT name FROM unnest(%s::text[]) name WHERE to_regclass(name) IS NOT NULL"
    for (name,) in connection.execute(existing, [sorted(side_tables)]).fetchall():
        sound = f"bool_and({_INTACT}) AND count(DISTINCT key) = count(*) AND max(key) < count(*)"
        groups = connection.execute(f"SELECT stamp, count(*), {sound} FROM {name} GROUP BY stamp")
        for stamp, rows, is_sound in groups.fetchall() or [(LOADED, 0, True)]:
            if not is_sound:
                raise Damaged(
                    f"{name} has {rows} rows, and some are missing, doubled or garbled",
                    f"SELECT {sound} FROM {name} WHERE stamp = {stamp}",
                )
            side.add(SideTable(name, stamp, rows))
    stamps = [stamp for (stamp,) in commits]
    rows_of_items = [(key, stamp) for key, stamp, _ in items]
    return Contents(stamps, rows_of_items, frozenset(side), other_state.broken(connection))


def _rows(keys: Iterable[int], stamp: int) -> str:
    return (
        f"SELECT key, stamp, {_TAG} AS tag, {_PAYLOAD} AS payload "
        f"FROM unnest({_array(keys)}) key, int4({stamp}) stamp"
    )


def _array(numbers: Iterable[int]) -> str:
    return f"'{{{','.join(map(str, numbers))}}}'::int[]"
