"""An online backup reads pages while they are being written, and is restored."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "512kB", "wal_keep_size": "1GB"}
IMAGES = 8


def drive(work: Workload) -> None:
    # The checkpoints find nothing to write, so that a fault of theirs cannot hide the backup's.
    work.transact(40)
    work.evict()
    with work.backing_up():
        work.transact(60)
        work.evict()
        work.run("CHECKPOINT")
        work.transact(60)
