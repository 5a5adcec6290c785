"""Checkpoints, requested and forced by WAL volume, run beside the clients and recycle WAL."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "8MB", "min_wal_size": "2MB", "max_wal_size": "4MB"}
IMAGES = 48
EXPECTS = ("checkpoint", "recycling")


def drive(work: Workload) -> None:
    for _ in range(4):
        work.run("SELECT pg_switch_wal()")
        work.transact(80, meanwhile="CHECKPOINT")
    # Enough WAL for the checkpointer to start spread checkpoints of its own, even without images.
    for _ in range(4):
        work.transact(40, rows=30, meanwhile="SELECT pg_switch_wal()")
