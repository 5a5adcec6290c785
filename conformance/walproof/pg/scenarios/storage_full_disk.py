"""The disk is full as a table grows, as an index is built, and as the WAL needs a new segment."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "512kB", "wal_recycle": "off"}
IMAGES = 6


def drive(work: Workload) -> None:
    work.run("CREATE TABLE growing AS SELECT * FROM items WHERE key < 100")
    work.fill_disk("base", "INSERT INTO growing SELECT * FROM items")
    work.transact(8)
    work.fill_disk("base", "CREATE INDEX ON growing (key)")
    work.run("INSERT INTO growing SELECT * FROM items WHERE key < 200")
    work.fill_disk(
        "pg_wal", "INSERT INTO growing SELECT items.* FROM items, generate_series(1, 16)"
    )
    work.transact(8)
