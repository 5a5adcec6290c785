"""VACUUM writes each page right after its last change, so redo has nothing to add to it."""

from walproof.pg.workload import Workload

# The table fits the pool, but not VACUUM's ring of buffers.
SETTINGS = {"shared_buffers": "4MB"}
IMAGES = 5
EXPECTS = ("eviction",)


def drive(work: Workload) -> None:
    work.run("VACUUM (FREEZE) items")
    work.load("table", 1)
