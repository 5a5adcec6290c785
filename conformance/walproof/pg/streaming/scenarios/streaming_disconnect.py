"""The stream breaks while the primary has WAL that it has not flushed, then mid-write."""

from walproof.pg.streaming.pair import Pair


def drive(pair: Pair) -> None:
    # With the standby connected, a fault at the segment's end could hide those that follow.
    pair.next_segment()
    pair.start("standby")
    pair.commit(3, "on")
    with pair.unflushed():
        pair.disconnect()
    pair.commit(2)
    pair.reconnect()
    pair.catch_up()
    # The receiver finds the line dead before it has synced what it wrote.
    with pair.holding("standby", "writes"):
        pair.commit()
        pair.wake_senders()
        pair.disconnect()
    pair.wake_senders()
    pair.reconnect()
    pair.compare()
