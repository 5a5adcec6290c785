"""A transaction outgrows the WAL buffers before its flush, while the standby is away."""

from walproof.pg.streaming.pair import Pair

SETTINGS = {"wal_buffers": "64kB", "wal_writer_delay": "10s", "wal_writer_flush_after": "1GB"}


def drive(pair: Pair) -> None:
    pair.start("standby")
    pair.next_segment()
    pair.commit(1, "on")
    pair.disconnect()
    with pair.holding("primary", "syncs"):
        pair.begin_commit(filler=400_000)
        pair.reconnect()
    pair.finish_commits()
    pair.compare()
