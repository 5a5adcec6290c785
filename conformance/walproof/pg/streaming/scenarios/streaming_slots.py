"""A slot keeps WAL for a standby that is away, which comes back during a slow flush."""

from walproof.pg.streaming.pair import Pair

SLOT = "standby"


def drive(pair: Pair) -> None:
    pair.start("standby")
    pair.commit(2, "on")
    pair.next_segment()
    pair.commit(1, "on")
    with pair.holding("standby", "syncs"):
        pair.begin_commit(1, "on")
    pair.finish_commits()
    pair.disconnect()
    for _ in range(2):
        pair.commit()
        pair.next_segment()
    pair.recycle()
    pair.commit()
    with pair.unflushed():
        pair.reconnect()
        pair.lose_power("primary")
    pair.start("primary")
    pair.commit()
    pair.compare()
