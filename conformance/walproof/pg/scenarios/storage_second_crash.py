"""Power fails again during recovery, whose small pool makes redo write pages."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "256kB"}
RECOVERIES = 2
# Otherwise many of the pages written have only new hints, and give redo nothing to do.
PRELUDE = ("VACUUM", "CHECKPOINT")


def drive(work: Workload) -> None:
    work.transact(120, rows=8)
