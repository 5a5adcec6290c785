"""A table grows into its second file, is cut back to about the end of its first, and goes."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "512kB", "autovacuum": "off"}
SEGMENT_EDGE = True
EXPECTS = ("second-segment",)
# Each check reads all of a gigabyte.
IMAGES = 2
LONG = True

# Each row takes a page, and the first goes into the table's last block.
_INSERT = """INSERT INTO segments SELECT key, repeat('x', current_setting('block_size')::int / 8)
             FROM generate_series({}, {}) key"""
_ROWS_IN_THE_FIRST_FILE = 4
# VACUUM cuts a large relation only if that frees 1000 blocks.
_ROWS = 1010
_IS_CUT = """DO $$ BEGIN ASSERT pg_relation_size('segments') - 65536 <
             pg_size_bytes(current_setting('segment_size')), 'VACUUM cut nothing'; END $$"""


def drive(work: Workload) -> None:
    kept = _ROWS_IN_THE_FIRST_FILE + work.random.choice((-1, 0, 1))
    for statement in (
        _INSERT.format(1, _ROWS_IN_THE_FIRST_FILE),
        _INSERT.format(_ROWS_IN_THE_FIRST_FILE + 1, _ROWS),
        f"DELETE FROM segments WHERE key > {kept}",
        # So few dead rows would else stay in the index, and so in their pages.
        "VACUUM (INDEX_CLEANUP on) segments",
        _IS_CUT,
        work.random.choice(("TRUNCATE segments", "DROP TABLE segments", "VACUUM FULL segments")),
    ):
        work.run(statement)
        if work.random.random() < 0.5:
            work.checkpoint()
        work.transact(2)
