"""Power fails again during recovery, whose small pool makes redo write pages."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "256kB"}
RECOVERIES = 2


def drive(work: Workload) -> None:
    work.transact(120, rows=8)
