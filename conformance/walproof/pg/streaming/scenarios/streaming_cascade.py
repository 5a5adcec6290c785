"""A standby passes WAL on to another, and loses its own stream during a slow flush."""

from walproof.pg.streaming.pair import Pair


def drive(pair: Pair) -> None:
    pair.start("standby")
    pair.start("cascade")
    pair.commit(3)
    with pair.unflushed():
        pair.disconnect()
        pair.wake_senders()
    pair.reconnect()
    pair.commit(2)
    pair.compare()
