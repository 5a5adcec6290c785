"""pg_receivewal stores WAL, and the primary loses what it had not flushed."""

from walproof.pg.streaming.pair import Pair

SLOT = "receivewal"


def drive(pair: Pair) -> None:
    pair.start("receivewal")
    pair.commit(2)
    pair.next_segment()
    pair.commit(2)
    pair.await_handed_on()
    with pair.unflushed():
        pair.lose_power("primary")
