"""Reads set hint bits after a checkpoint, so pages are written that no row change has touched."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "512kB"}
EXPECTS = ("eviction",)


def drive(work: Workload) -> None:
    for _ in range(3):
        work.transact(12, rows=60)
        work.run("CHECKPOINT")
        work.run("SELECT count(payload) FROM items")
        work.transact(4, rows=1)
