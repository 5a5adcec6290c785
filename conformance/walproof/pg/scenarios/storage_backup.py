"""An online backup reads pages while they are being written, and is restored."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "512kB", "wal_keep_size": "1GB"}
IMAGES = 8


def drive(work: Workload) -> None:
    work.transact(40)
    with work.backing_up():
        work.transact(60)
        work.transact(60, meanwhile="CHECKPOINT")
