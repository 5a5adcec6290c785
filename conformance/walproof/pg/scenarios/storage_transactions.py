"""Subtransactions, multixacts, sequences and two-phase commit. Some stay prepared."""

from walproof.pg.scenarios import _broad
from walproof.pg.workload import Workload

SETTINGS = _broad.SETTINGS
STANDBY = True
IMAGES = 6
EXPECTS = ("eviction",)
SWEEP = True


def drive(work: Workload) -> None:
    work.script("transactions")
    work.script("counters")
    work.script("left_open")
