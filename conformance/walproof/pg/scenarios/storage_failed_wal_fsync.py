"""A commit's fsync of the WAL fails, and the server recovers from what the OS cache still shows."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "512kB"}
IMAGES = 6


def drive(work: Workload) -> None:
    work.fail_wal_sync()
    work.transact(12)
