"""The server crashes with writes in the OS cache, recovers on top of them, and power then fails."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "512kB"}
EXPECTS = ("eviction",)


def drive(work: Workload) -> None:
    work.transact(40, rows=10)
    work.crash_and_restart()
    work.transact(20)
