"""The standby is promoted after the primary has lost WAL, and a cascading standby follows it."""

from walproof.pg.streaming.pair import Pair


def drive(pair: Pair) -> None:
    pair.start("standby")
    pair.start("cascade")
    pair.commit(2, "remote_write")
    pair.commit(2, "on")
    with pair.unflushed():
        pair.lose_power("primary")
    pair.fail_over()
    pair.commit(2)
    pair.compare()
