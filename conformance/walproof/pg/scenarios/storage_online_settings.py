"""Settings that bear on the WAL are changed online, under sessions that began before."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "512kB"}
STANDBY = True
IMAGES = 6
EXPECTS = ("eviction",)

_CHANGES = {
    "full_page_writes": ("off", "on"),
    "wal_compression": ("pglz", "off"),
    "wal_sync_method": ("fsync", "fdatasync"),
    "synchronous_commit": ("off", "on"),
}


def drive(work: Workload) -> None:
    changed = [name for name, (first, _) in _CHANGES.items() if work.reload(name, first)]
    if not changed:
        work.doubts.append(f"no setting was changed online, as -c fixes {', '.join(_CHANGES)}")
    work.run("CHECKPOINT")
    work.reconnect()
    work.transact(12)
    for name, (_, then) in _CHANGES.items():
        work.reload(name, then)
    # The first may begin before the checkpointer has heard of the change.
    work.run("CHECKPOINT")
    work.run("CHECKPOINT")
    work.power_may_fail()
    work.transact(40)
    work.evict()
    for name in ("wal_compression", "wal_sync_method"):
        work.reload(name, _CHANGES[name][0])
    work.transact(20)
