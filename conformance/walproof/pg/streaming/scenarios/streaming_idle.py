"""The last commit's flush is slow, and nothing follows it. The standby must still apply it."""

from walproof.pg.streaming.pair import Pair


def drive(pair: Pair) -> None:
    pair.start("standby")
    pair.commit(2)
    pair.catch_up()
    with pair.holding("primary", "syncs"):
        pair.begin_commit()
        pair.wake_senders()
    pair.finish_commits(alone=True)
    pair.catch_up(alone=True)
    pair.compare()
