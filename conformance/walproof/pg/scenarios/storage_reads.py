"""Nothing but reads has touched the pages that are written: they differ only in hint bits."""

from collections.abc import Callable

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "512kB"}
IMAGES = 5


def prelude(run: Callable[[str], object]) -> None:
    # A read would prune these, which is more than a hint.
    run("VACUUM pg_attribute, pg_class, pg_database, pg_proc")
    run("CHECKPOINT")


def drive(work: Workload) -> None:
    work.run("SELECT count(payload) FROM items")
    work.evict()
    work.transact(8, rows=0)
