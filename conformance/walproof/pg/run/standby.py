"""The standby that follows a workload which knows nothing of it."""

import signal
import time
from collections.abc import Callable

from walproof.cluster.node import Node, StartFailed
from walproof.errors import NoVerdict
from walproof.pg.io import layout

_SECONDS_WITHOUT_PROGRESS = 30


def catch_up(primary: Node, standby: Node) -> None:
    """Waits until it streams, and has replayed all that was written until now."""
    with primary.connect() as upstream, standby.connect() as own:
        # Its commit flushes the WAL up to the end of a record.
        upstream.execute("SET synchronous_commit = local; SET default_transaction_read_only = off")
        [(end,)] = upstream.execute("SELECT pg_logical_emit_message(true, 'walproof', '')")
        asked = "SELECT FROM pg_stat_wal_receiver WHERE pg_last_wal_replay_lsn() >= %s"

        def done() -> bool:
            if "has already been removed" in standby.log():
                raise NoVerdict("the standby fell behind the primary's WAL; raise wal_keep_size")
            return bool(own.execute(asked, [end]).rowcount)

        _wait(standby, done, "does not stream and replay the primary's WAL")


def promote(standby: Node) -> None:
    """As pg_ctl does. A session on the promoted server could prune the pages to be compared."""
    standby.touch("promote")
    standby.signal(signal.SIGUSR1)
    control = standby.data / layout.CONTROL_FILE
    _wait(
        standby,
        lambda: layout.state(control.read_bytes()) == layout.IN_PRODUCTION,
        "is not promoted",
    )
    standby.recovering, standby.promoted = False, True


def _wait(standby: Node, done: Callable[[], bool], otherwise: str) -> None:
    place, since = 0, time.monotonic()
    while not done():
        if not standby.pid:
            raise StartFailed(standby.last_words())
        if place != (place := standby.lives[-1].now()):
            since = time.monotonic()
        if time.monotonic() - since > _SECONDS_WITHOUT_PROGRESS:
            raise NoVerdict(f"the standby {otherwise}:\n{standby.last_words()}")
        standby.wake_postmaster()
        time.sleep(0.01)
