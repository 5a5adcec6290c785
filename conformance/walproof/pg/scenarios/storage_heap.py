"""Tables are written, locked, pruned, frozen and rewritten in every way, and decoded."""

from walproof.pg.scenarios import _broad
from walproof.pg.workload import Workload

SETTINGS = _broad.SETTINGS
STANDBY = True
IMAGES = 6
EXPECTS = ("eviction",)
SWEEP = True


def drive(work: Workload) -> None:
    work.script("heap")
    work.script("logical")
