"""Without checksums a torn page gives no error, only wrong rows. A server may refuse to run."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "512kB"}
CHECKSUMS = False


def drive(work: Workload) -> None:
    work.transact(60)
    work.run("CHECKPOINT")
    work.transact(60)
