"""A standby with a small pool writes pages and makes restartpoints, and its power fails."""

from walproof.pg.streaming.pair import Pair

STANDBY_SETTINGS = {"shared_buffers": "512kB"}
IMAGES = 8
EXPECTS = ("checkpoint", "eviction")


def drive(pair: Pair) -> None:
    pair.start("standby")
    for _ in range(2):
        pair.commit(6, "on", rows=12)
        pair.run("CHECKPOINT")
        pair.commit(2, "remote_apply")
        pair.run("CHECKPOINT", on="standby")
    pair.commit(6, "on", rows=12)
    pair.compare()
