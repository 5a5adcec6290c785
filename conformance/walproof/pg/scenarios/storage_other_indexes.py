"""GiST, SP-GiST, BRIN, hash and bloom indexes."""

from walproof.pg.scenarios import _broad
from walproof.pg.workload import Workload

SETTINGS = _broad.SETTINGS
STANDBY = True
IMAGES = 6
EXPECTS = ("eviction",)
SWEEP = True


def drive(work: Workload) -> None:
    work.script("gist")
    work.script("brin_hash")
