"""Databases and tablespaces are made, moved and dropped."""

from walproof.pg.scenarios import _broad
from walproof.pg.workload import Workload

SETTINGS = _broad.SETTINGS
STANDBY = True
IMAGES = 6
EXPECTS = ("eviction",)
TEMPLATES = True
SWEEP = True


def drive(work: Workload) -> None:
    work.script("databases")
