"""B-tree and GIN indexes grow, shrink and reuse their pages."""

from walproof.pg.scenarios import _broad
from walproof.pg.workload import Workload

SETTINGS = _broad.SETTINGS
STANDBY = True
IMAGES = 6
EXPECTS = ("eviction",)
SWEEP = True


def drive(work: Workload) -> None:
    work.script("btree")
    work.script("gin")
