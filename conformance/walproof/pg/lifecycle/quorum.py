"""A commit must wait for its synchronous standbys, while one of them cannot write its WAL."""

import contextlib
from typing import Literal

from walproof.cluster.node import Connection
from walproof.crash import journal
from walproof.pg.lifecycle.administrator import reconfigure
from walproof.pg.lifecycle.server import Broken, Server
from walproof.pg.lifecycle.world import STUCK_SAMPLES, World

Method = Literal["FIRST", "ANY"]

_SAMPLES_OF_WAITING = 4
_CANDIDATES = "SELECT FROM pg_stat_replication WHERE sync_priority > 0 AND state = 'streaming'"
_COMMIT = b"""SET synchronous_commit = on; SELECT pg_logical_emit_message(true, 'walproof', '')"""


def check(world: World, method: Method, count: int, stalled: Server) -> None:
    """The primary's standbys have caught up. `stalled` is one of them."""
    primary = world.primary
    listed = [each for each in world.standbys if each.upstream is primary]
    count = min(count, len(listed))
    names = f"{method} {count} ({', '.join(each.node.name for each in listed)})"
    must_wait = stalled in listed[:count] if method == "FIRST" else count == len(listed)
    with primary.node.connect() as admin, contextlib.closing(primary.node.connect()) as client:
        reconfigure(admin, f"SET synchronous_standby_names = '{names}'")
        if not world.wait(primary, lambda: admin.execute(_CANDIDATES).rowcount == len(listed)):
            cause = "a standby that has caught up does not become a synchronous one"
            raise Broken(f"{cause}\n{names}", "FlushedWalIsApplied")
        # It is the checkpointer that tells the backends of the setting.
        admin.execute("CHECKPOINT")
        with journal.holding(stalled.node.lives[-1].journal, "writes", "pg_wal/"):
            client.pgconn.send_query(_COMMIT)
            rest = _SAMPLES_OF_WAITING if must_wait else STUCK_SAMPLES
            has_waited = not world.wait(primary, lambda: _has_answer(client), rest=rest)
        told = f"synchronous_standby_names = '{names}', and {stalled.name} was stalled"
        if must_wait and not has_waited:
            cause = "a commit is acknowledged before enough standbys have its WAL"
            raise Broken(f"{cause}\n{told}", "AckedCommitsSurvive")
        if has_waited != must_wait or not world.wait(primary, lambda: _has_answer(client)):
            cause = "a commit waits though enough standbys have its WAL"
            raise Broken(f"{cause}\n{told}", "FlushedWalIsApplied")
        reconfigure(admin, "RESET synchronous_standby_names")
        admin.execute("CHECKPOINT")


def _has_answer(client: Connection) -> bool:
    """The commit's comes after those of its statements."""
    connection = client.pgconn
    connection.consume_input()
    while not connection.is_busy():
        if not connection.get_result():
            return True
    return False
