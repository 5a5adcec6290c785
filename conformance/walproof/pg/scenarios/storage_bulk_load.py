"""Tables and their indexes are built in bulk, with the WAL that wal_level = replica asks for."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "1MB"}
EXPECTS = ("checkpoint",)
SWEEP = True


def drive(work: Workload) -> None:
    work.load("first", 1500)
    work.run("INSERT INTO scratch SELECT payload FROM items")
    work.transact(8, meanwhile="CHECKPOINT")
    work.load("second", 1500)
    work.run("CLUSTER side_first USING side_first_pkey")
    work.transact(8, meanwhile="CHECKPOINT")
