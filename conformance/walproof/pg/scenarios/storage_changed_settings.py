"""After the power loss the server starts with other settings. It must recover, or refuse."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "512kB", "wal_compression": "pglz"}
RECOVERY_SETTINGS = {"shared_buffers": "256kB"}
EXPECTS = ("eviction",)


def drive(work: Workload) -> None:
    work.transact(40, rows=10)
    work.run("CHECKPOINT")
    work.transact(40, rows=10)
