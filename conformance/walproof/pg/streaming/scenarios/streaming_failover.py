"""The primary loses WAL, comes back for a synchronous commit, and is then lost for good."""

from walproof.pg.streaming.pair import Pair


def drive(pair: Pair) -> None:
    pair.start("standby")
    pair.commit(3, "on")
    with pair.unflushed():
        pair.lose_power("primary")
    pair.start("primary")
    pair.commit(1, "remote_apply")
    pair.lose_power("primary")
    pair.fail_over()
