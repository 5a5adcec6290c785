"""The primary loses WAL to a power loss and to a crash, and writes other WAL in its place."""

from walproof.pg.streaming.pair import Pair


def drive(pair: Pair) -> None:
    pair.start("standby")
    pair.commit(3, "on")
    with pair.unflushed():
        pair.lose_power("primary")
    pair.start("primary")
    pair.commit(2)
    pair.compare()
    with pair.holding("primary", "writes"):
        pair.begin_commit()
        pair.wake_senders()
        pair.crash("primary")
    pair.start("primary")
    pair.commit(2)
    pair.compare()
