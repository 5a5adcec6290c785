"""A standby compares its redo with the primary's pages, for a sample of each kind of record."""

from walproof.pg.scenarios import _broad
from walproof.pg.workload import Workload

SETTINGS = {**_broad.SETTINGS, "shared_buffers": "16MB", "wal_keep_size": "1GB"}
STANDBY = True
CHECKS_REDO = True


def drive(work: Workload) -> None:
    # Several releases stop at GiST's deletions, so those come last.
    for name in ("heap", "btree", "gin", "brin_hash", "gist"):
        work.script(name)
