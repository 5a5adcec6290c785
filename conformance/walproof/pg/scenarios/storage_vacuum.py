"""VACUUM frees heap and index pages beside the clients, which then fill them again."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "1MB"}
EXPECTS = ("eviction",)


def drive(work: Workload) -> None:
    for _ in range(2):
        work.transact(60, rows=100, deleting=0.95)
        work.transact(40, meanwhile="VACUUM items, commits")
        work.run("CHECKPOINT")
        work.run("VACUUM (FREEZE) items")
        work.transact(60, rows=40, deleting=0)
