"""Pages are written between a checkpoint's syncs and its end, and stay unsynced beyond it.

They were written in each of the two cycles before, too, so older versions of them may be about.
"""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "512kB"}
IMAGES = 5


def drive(work: Workload) -> None:
    elsewhere = range(1000, 3000)
    work.transact(24, keys=elsewhere)
    work.run("SELECT count(payload) FROM items")
    work.evict()
    work.run("CHECKPOINT")
    # Redo of a deletion succeeds on any version of a page, so only the rows show a wrong one.
    work.transact(6, clients=1, rows=12, deleting=1, keys=range(0, 240, 8))
    work.evict()
    with work.slow_checkpoint():
        work.transact(1, clients=1, rows=30, deleting=1, keys=range(4, 240, 8))
        work.evict()
    for _ in range(2):
        work.transact(4, keys=elsewhere)
        work.evict()
