"""A client that was not built with the server reads the stream."""

from walproof.pg.streaming.pair import Pair


def drive(pair: Pair) -> None:
    pair.next_segment()
    pair.commit(2)
    pair.read_as_plain_client()
