"""Moves a server's counters to just before the end of a page, where rarely run code takes over."""

import itertools

from walproof.cluster.node import SEGMENT_SIZE, Connection

# Each row takes a page, and the first goes into the table's last block.
_INSERT_SEGMENTS = """
    INSERT INTO segments SELECT key, repeat('x', current_setting('block_size')::int / 8)
    FROM generate_series(%s::int, %s::int) key
"""
_ROWS_IN_THE_FIRST_FILE = 4


def inserted(connection: Connection) -> int:
    [(lsn,)] = connection.execute("SELECT pg_current_wal_insert_lsn() - '0/0'")
    return int(lsn)


def flush(connection: Connection) -> int:
    """By a commit. Gives the LSN at which that begins."""
    [(lsn,)] = connection.execute("SELECT pg_logical_emit_message(true, 'walproof', '') - '0/0'")
    return int(lsn)


def of_wal(connection: Connection, unit: str, short_by: int) -> None:
    """One more `flush` ends that many bytes before the end of a WAL page or segment."""
    [(page,)] = connection.execute("SELECT current_setting('wal_block_size')::int")
    size = page if unit == "page" else SEGMENT_SIZE
    short_by += min(b - a for a, b in itertools.pairwise(flush(connection) for _ in range(3)))
    for _ in range(8):
        if not 64 <= (room := -(inserted(connection) + short_by) % size) <= size - 64:
            return
        # A page's header takes 24 bytes, and the headers of a message 55, or 52 if it is short.
        payload = room - room // page * 24 - 200 if room > 280 else room - 52
        connection.execute("SELECT pg_logical_emit_message(false, 'x', repeat('x', %s))", [payload])


def of_xids(connection: Connection, short_by: int) -> None:
    """The next xid is that many before the first of a new page of pg_xact and pg_subtrans."""
    connection.execute(
        f"""DO $$ DECLARE per_page int := current_setting('block_size')::int * 4; BEGIN
            WHILE (txid_current() + 1 + {short_by}) % per_page <> 0 LOOP COMMIT; END LOOP;
            PERFORM pg_logical_emit_message(true, 'walproof', '');
        END $$"""
    )


def of_multixacts(connection: Connection, unit: str, short_by: int) -> None:
    """The next multixact is that many before a new page of `offsets`, or of `members`.

    The latter is exact only while every multixact so far has had two members.
    """
    [(size,)] = connection.execute("SELECT current_setting('block_size')::int")
    # An offset has 4 bytes, or 8 from version 19. Four members take 20, and the first is unused.
    per_page = size // 4 if unit == "offsets" else size // 20 * 2
    connection.execute(
        f"""DO $$ BEGIN
            CREATE TEMPORARY TABLE locked AS SELECT;
            WHILE (mxid_age('1') + 1 + {short_by}) % {per_page} <> 0 LOOP
                PERFORM FROM locked FOR KEY SHARE;
                BEGIN PERFORM FROM locked FOR UPDATE; EXCEPTION WHEN lock_not_available THEN END;
                COMMIT;
                SET LOCAL synchronous_commit = off;
            END LOOP;
            DROP TABLE locked;
            RESET synchronous_commit;
        END $$"""
    )


def table_of_a_segment(connection: Connection) -> tuple[str, int]:
    """Creates `segments`. Gives its path, and a size that is three blocks short of a full file.

    A hole of that size makes a valid table, since a crash can leave new pages all zeros too.
    """
    connection.execute(
        "CREATE TABLE segments (key int PRIMARY KEY, payload text) WITH (fillfactor = 10)"
    )
    [(path, size)] = connection.execute(
        """SELECT pg_relation_filepath('segments'),
                  (setting::bigint - 3) * current_setting('block_size')::int
           FROM pg_settings WHERE name = 'segment_size'"""
    )
    return path, size


def resize_segments(connection: Connection, blocks: int) -> None:
    """That table then has so many blocks past its first file. It can grow only before any cut."""
    rows = blocks + _ROWS_IN_THE_FIRST_FILE
    [(last,)] = connection.execute("SELECT coalesce(max(key), 0) FROM segments")
    connection.execute(_INSERT_SEGMENTS, [last + 1, rows])
    if connection.execute("DELETE FROM segments WHERE key > %s", [rows]).rowcount:
        # So few dead rows would else stay in the index, and so in their pages.
        connection.execute("VACUUM (INDEX_CLEANUP on) segments")
