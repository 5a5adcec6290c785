"""With wal_level = minimal, a new table's pages are in no WAL, and its commit must sync them."""

from walproof.pg.workload import Workload

SETTINGS = {"wal_level": "minimal", "max_wal_senders": "0", "wal_skip_threshold": "0"}
EXPECTS = ("skipped-wal",)
SWEEP = True


def drive(work: Workload) -> None:
    for _ in range(3):
        work.load("table", 600)
        work.transact(8)
