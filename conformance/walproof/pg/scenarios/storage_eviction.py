"""The table is several times the buffer pool, so backends write pages long before any sync."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "512kB"}
EXPECTS = ("eviction",)


def drive(work: Workload) -> None:
    work.transact(200)
    work.run("CHECKPOINT")
    work.transact(200)
    # With one client, no other commit's flush can cover for a missing one.
    work.transact(60, clients=1)
