"""The standby restarts while the primary has WAL that it has not flushed."""

from walproof.pg.streaming.pair import Pair


def drive(pair: Pair) -> None:
    pair.start("standby")
    pair.commit(3, "on")
    with pair.unflushed():
        pair.crash("standby")
        pair.start("standby")
    pair.commit(2, "on")
    pair.compare()
