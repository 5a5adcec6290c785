"""An index is built up row by row in a small pool, so its pages split and are evicted."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "256kB"}
EXPECTS = ("eviction",)


def drive(work: Workload) -> None:
    work.load("table", 1)
    work.run("CHECKPOINT")
    work.load("table", 2000)
    work.transact(24, rows=120, deleting=0)
