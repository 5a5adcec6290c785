"""The server crashes while a checkpoint waits for WAL, whose positions are then used again."""

from walproof.pg.workload import Workload

# Nothing but the checkpoint is to write the open transaction's WAL.
SETTINGS = {
    "shared_buffers": "512kB",
    "wal_buffers": "1MB",
    "wal_writer_delay": "10s",
    "bgwriter_lru_maxpages": "0",
}
IMAGES = 5


def drive(work: Workload) -> None:
    work.transact(12, keys=range(1000, 3000))
    work.evict()
    work.run("CHECKPOINT")
    work.run("SELECT count(payload) FROM items")
    work.evict()
    work.crash_in_checkpoint(uncommitted="UPDATE items SET tag = tag WHERE key < 100")
    work.transact(4, rows=2, deleting=1, keys=range(100))
    work.evict()
