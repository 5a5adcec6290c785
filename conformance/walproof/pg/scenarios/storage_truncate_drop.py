"""Tables are cut by VACUUM, truncated, dropped and made again, with checkpoints between."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "512kB"}
EXPECTS = ("truncation",)
SWEEP = True


def drive(work: Workload) -> None:
    for _ in range(2):
        work.load("table", 800)
        work.run("CHECKPOINT")
        work.shrink("table", 100)
        work.transact(6)
        work.load("table", 400)
        work.transact(6, meanwhile="CHECKPOINT")
        work.drop("table")
