"""A checkpoint runs inside each operation that no buffer's lock keeps it out of."""

from walproof.pg.scenarios import _broad
from walproof.pg.workload import Workload

SETTINGS = _broad.SETTINGS
TEMPLATES = True
RACES = True
IMAGES = 1


def drive(work: Workload) -> None:
    # A checkpoint that waits for an operation's end can be raced with it only once in each round.
    for _ in range(4):
        work.load("table", 800)
        work.run("CHECKPOINT")
        work.shrink("table", 100)
        work.drop("table")
    work.script("transactions")
    work.script("databases")
