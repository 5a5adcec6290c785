"""The stream breaks while the primary has WAL that it has not flushed."""

from walproof.pg.streaming.pair import Pair


def drive(pair: Pair) -> None:
    pair.start("standby")
    pair.commit(3, "on")
    with pair.unflushed():
        pair.disconnect()
    pair.commit(2)
    pair.reconnect()
    pair.compare()
