"""The standby has none of the user's -c settings, and its power fails while it writes pages."""

from walproof.pg.streaming.pair import Pair

STANDBY_SETTINGS = {"shared_buffers": "512kB"}
STANDBY_INHERITS = False
IMAGES = 6
EXPECTS = ("eviction",)


def drive(pair: Pair) -> None:
    pair.start("standby")
    pair.commit(12, "on", rows=12)
    pair.compare()
