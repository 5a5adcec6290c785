"""One client commits at each level, while the very step that the level waits for is held up."""

from walproof.pg.streaming.pair import Pair


def drive(pair: Pair) -> None:
    pair.start("standby")
    pair.commit(1, "remote_apply")
    with pair.holding("standby", "writes"):
        pair.begin_commit(1, "remote_write")
    pair.finish_commits(alone=True)
    with pair.holding("standby", "syncs"):
        pair.begin_commit(1, "on")
    pair.finish_commits(alone=True)
    with pair.holding("standby", "replay"):
        pair.begin_commit(1, "remote_apply")
    pair.finish_commits(alone=True)
    for level in ("local", "remote_write", "on", "remote_apply"):
        pair.catch_up()
        with pair.holding("primary", "syncs"):
            pair.begin_commit(1, level)
            pair.wake_senders()
        pair.finish_commits(alone=True)
    pair.commit(1, "off")
    pair.compare()
