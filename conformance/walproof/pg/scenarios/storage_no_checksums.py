"""Without checksums a torn page gives no error, only wrong rows. A server may refuse to run."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "512kB"}
CHECKSUMS = False
EXPECTS = ("eviction",)


def drive(work: Workload) -> None:
    # An old snapshot keeps pages from being pruned. With no row moved, a torn one looks sound.
    work.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    work.transact(40, rows=8, deleting=1)
    work.run("COMMIT")
    work.transact(40)
    work.run("CHECKPOINT")
    work.transact(40)
