"""Primary and standby fill one archive during a slow flush. The standby then restores from it."""

from walproof.pg.streaming.pair import Pair

ARCHIVES = True


def drive(pair: Pair) -> None:
    pair.start("standby")
    pair.commit(2)
    with pair.unflushed(across_segments=True):
        pass
    pair.await_handed_on()
    pair.disconnect()
    pair.commit(2)
    pair.next_segment()
    pair.commit()
    pair.await_handed_on()
    pair.reconnect()
    pair.compare()
