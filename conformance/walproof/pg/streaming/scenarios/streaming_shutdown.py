"""The primary shuts down cleanly for a switchover, and the standby takes over with all its WAL."""

from walproof.pg.streaming.pair import Pair


def drive(pair: Pair) -> None:
    pair.start("standby")
    pair.commit(2)
    pair.catch_up()
    pair.shut_down_primary()
    pair.fail_over()
