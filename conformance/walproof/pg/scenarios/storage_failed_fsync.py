"""A checkpoint's fsync fails and drops its writes, which the OS cache goes on showing."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "512kB", "restart_after_crash": "off"}
EXPECTS = ("eviction",)


def drive(work: Workload) -> None:
    work.transact(20, rows=10)
    work.fail_checkpoint_sync("items")
    work.transact(30, rows=1)
