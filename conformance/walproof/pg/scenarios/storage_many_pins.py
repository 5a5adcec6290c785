"""Few connections leave each backend the pins to read, extend and evict in batches."""

from walproof.pg.workload import Workload

SETTINGS = {
    "shared_buffers": "8MB",
    "max_connections": "12",
    "max_worker_processes": "0",
    "max_wal_senders": "1",
    "autovacuum": "off",
}
EXPECTS = ("eviction",)
IMAGES = 6


def drive(work: Workload) -> None:
    # One row on each page, so that it outgrows the pool with little WAL.
    work.run("CREATE TABLE sparse (n int, filler text) WITH (fillfactor = 10)")
    work.run("INSERT INTO sparse SELECT n, repeat('x', 700) FROM generate_series(1, 1400) n")
    work.transact(8, meanwhile="CHECKPOINT")
    work.transact(8, meanwhile="UPDATE sparse SET n = -n WHERE n % 16 <> 0")
    work.transact(8, meanwhile="VACUUM sparse")
