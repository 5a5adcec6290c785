"""The engine's pglz reads the page images that a real server writes to its WAL."""

import ctypes
import struct

from walproof import paths
from walproof.cluster import installation, sandbox
from walproof.cluster.node import Node
from walproof.tools import cc

PAGE = 8192
SEGMENT = 1 << 20
HAS_IMAGE, SAME_RELATION, HAS_HOLE, PGLZ = 0x10, 0x80, 0x01, 0x04
MAIN_FORK_BITS = 0x0F


def delete_one_row_a_page(box):
    """Each deletion logs an image of its page as the closing checkpoint then writes it."""
    installed = installation.identify(box, installation.locate(None))
    with Node(box, installed) as server:
        server.initdb()
        settings = {"wal_compression": "pglz", "autovacuum": "off", "wal_keep_size": "64MB"}
        with server.running({**settings, "fsync": "off"}), server.connect() as session:

            def ask(query):
                return session.execute(query).fetchone()[0]

            session.execute("""
                CREATE TABLE t WITH (fillfactor = 80) AS
                SELECT i, repeat(md5((i / 7)::text), i % 9) AS a, repeat('x', i * 37 % 700) AS b
                FROM generate_series(1, 600) i""")
            session.execute("VACUUM FREEZE t")
            session.execute("CHECKPOINT")
            table = server.data / ask("SELECT pg_relation_filepath('t')")
            position = "SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint"
            start = ask(position)
            session.execute("DELETE FROM t WHERE ctid::text LIKE '%,1)'")
            end = ask(position)
            session.execute("CHECKPOINT")
            return int(table.name), table.read_bytes(), read_wal(server.data / "pg_wal", start, end)


def read_wal(folder, start, end):
    """The bytes between two positions, without the headers of WAL pages."""
    stream = b""
    for page in range(start - start % PAGE, end, PAGE):
        number, offset = divmod(page, SEGMENT)
        segment = (folder / f"00000001{number >> 12:08X}{number & 0xFFF:08X}").read_bytes()
        header = 40 if offset == 0 else 24
        stream += segment[offset + max(header, start - page) : offset + min(PAGE, end - page)]
    return stream


def compressed_images(stream, relation):
    """(block, hole offset, hole size, bytes) of each record that starts with such an image."""
    at = 0
    while at < len(stream):
        (size,) = struct.unpack_from("<I", stream, at)
        record, at = stream[at : at + size], at + (size + 7) // 8 * 8
        block_id, flags, _, length, hole_at, info = struct.unpack_from(
            "<BBHHHB", record + bytes(9), 24
        )
        if block_id != 0 or not flags & HAS_IMAGE or flags & MAIN_FORK_BITS or not info & PGLZ:
            continue
        assert info & HAS_HOLE and not flags & SAME_RELATION
        hole_size, _, _, file, block, main_data_id = struct.unpack_from("<HIIIIB", record, 33)
        if file == relation and main_data_id == 255:
            yield block, hole_at, hole_size, record[53 : 53 + length]


def test_images_from_a_real_wal_decompress_to_the_real_pages():
    library = cc.build(
        "pglz.so",
        [paths.IMPL / "src/common/pglz.c"],
        flags=["-fPIC"],
        includes=[paths.IMPL / "src"],
        link=["-shared"],
    )
    decompress = ctypes.CDLL(library).wp_pglz_decompress
    decompress.argtypes = [ctypes.c_char_p, ctypes.c_size_t] * 2
    decompress.restype = ctypes.c_bool

    relation, table, stream = sandbox.within(delete_one_row_a_page)
    images = list(compressed_images(stream, relation))

    assert len(images) == len(table) // PAGE > 30
    for block, hole_at, hole_size, compressed in images:
        output = ctypes.create_string_buffer(PAGE - hole_size)
        assert decompress(compressed, len(compressed), output, len(output))
        page = table[block * PAGE : (block + 1) * PAGE]
        # The LSN and the checksum are set after the image is taken.
        assert output.raw[10:] == page[10:hole_at] + page[hole_at + hole_size :]
