"""Power fails again during recovery, whose small pool makes redo write pages."""

from collections.abc import Callable

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "256kB"}
RECOVERIES = 2
EXPECTS = ("eviction",)


def prelude(run: Callable[[str], object]) -> None:
    # Otherwise many of the pages written have only new hints, and give redo nothing to do.
    run("VACUUM")
    run("CHECKPOINT")


def drive(work: Workload) -> None:
    work.transact(120, rows=8)
