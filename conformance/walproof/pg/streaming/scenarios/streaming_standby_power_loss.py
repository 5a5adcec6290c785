"""The standby loses power after a slow flush at a segment's end, and must then take over."""

from walproof.pg.streaming.pair import Pair


def drive(pair: Pair) -> None:
    pair.start("standby")
    pair.commit(2, "on")
    with pair.unflushed(across_segments=True):
        pass
    pair.commit(2, "on")
    pair.lose_power("standby")
    pair.lose_power("primary")
    pair.start("standby")
    pair.fail_over()
