"""Sets a young cluster's counters to just before they wrap around."""

from walproof.cluster.node import SEGMENT_SIZE, Node
from walproof.cluster.sandbox import Sandbox
from walproof.errors import NoVerdict

_END = 2**32
_XID, _MULTIXACT, _OFFSET, _OID = _END - 120, _END - 2, _END - 3, _END - 12
_PAGES_IN_A_SEGMENT = 32


def age(box: Sandbox, node: Node) -> None:
    """The server is running, and has one database. It is running afterwards too."""
    with node.connect() as connection:
        connection.execute("VACUUM (FREEZE, DISABLE_PAGE_SKIPPING)")
        [(size,)] = connection.execute("SELECT current_setting('block_size')::int")
    node.shut_down()
    # From version 19 an offset has 8 bytes, and the members' files have long names.
    is_wide = node.installation.major >= 19
    pages = {
        "pg_xact": (_XID // (size * 4), 4),
        "pg_multixact/offsets": (_MULTIXACT // (size // (8 if is_wide else 4)), 4),
        "pg_multixact/members": (_OFFSET // (size // 20 * 4), 15 if is_wide else 4),
    }
    for folder, (page, digits) in pages.items():
        for old in (node.data / folder).iterdir():
            old.unlink()
        file = node.data / folder / f"{page // _PAGES_IN_A_SEGMENT:0{digits}X}"
        file.write_bytes(bytes(size * (page % _PAGES_IN_A_SEGMENT + 1)))
        box.give(file)
    status, said = node.tool(
        "pg_resetwal",
        *(f"--next-transaction-id={_XID}", f"--oldest-transaction-id={_XID}"),
        *(f"--multixact-ids={_MULTIXACT},{_MULTIXACT}", f"--multixact-offset={_OFFSET}"),
        f"--next-oid={_OID}",
        f"--next-wal-file={1:08X}{0:08X}{_END // SEGMENT_SIZE - 2:08X}",
    )
    if status:
        raise NoVerdict(f"pg_resetwal could not move the counters:\n{said}")
    node.start(node.settings)
    with node.connect() as connection:
        connection.execute(
            f"""UPDATE pg_class SET relfrozenxid = '{_XID}', relminmxid = '{_MULTIXACT}'
                WHERE relfrozenxid <> '0';
                UPDATE pg_database SET datfrozenxid = '{_XID}', datminmxid = '{_MULTIXACT}'"""
        )
