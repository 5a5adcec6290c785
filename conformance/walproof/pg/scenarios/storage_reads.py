"""Nothing but reads has touched the pages that are written: they differ only in hint bits."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "512kB"}
IMAGES = 5


def drive(work: Workload) -> None:
    work.run("SELECT count(payload) FROM items")
    work.evict()
    work.load("table", 1)
