"""The verbs that life cycles are written in. Each does something sensible in any state.

A server goes by a number: 0 is the primary of the moment, 1 and 2 are its standbys, and 3 is
its subscriber.
`crash_at` makes power fail at that change to the server's files, if the verb makes so many.
With `mishap`, something else strikes there. With `times`, a verb that was struck is done again, and
struck at the next change.
"""

import functools
import re
from collections.abc import Callable
from typing import Any, Literal

from walproof.pg.io.layout import lsn_text
from walproof.pg.lifecycle import faults, quorum, readers, target
from walproof.pg.lifecycle.administrator import ask
from walproof.pg.lifecycle.daily import TURNS, Daily
from walproof.pg.lifecycle.server import Broken, Server
from walproof.pg.lifecycle.takeover import Action, Takeover
from walproof.pg.lifecycle.work import STATEMENTS
from walproof.pg.lifecycle.world import STANDBY, Stop, World
from walproof.pg.workloads.programs import Verb
from walproof.pg.workloads.sql_topics import TOPICS

_MOST_SERVERS = 3
# In the other failovers, the stream breaks off wherever it happens to be.
_SHARE_COMPARED = 0.7
# From version 19 on, so does the first logical slot under wal_level = replica.
_WAITS_FOR_A_BACKUP = re.compile("(DROP|ALTER) DATABASE|DROP TABLESPACE|create_logical")
# It changes every page, and no row that the ledger knows.
_DIVERGING = """UPDATE items SET stamp = stamp
                WHERE key IN (SELECT key FROM items FOR UPDATE SKIP LOCKED)"""


class Life(Daily):
    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._takeover = Takeover(world, self._admin)
        self._mark: target.Target | None = None

    def do(self, verb: Verb) -> None:
        world, options = self._world, dict[str, Any](verb.options)
        world.mishap = options.pop("mishap", "power")
        for _ in range(options.pop("times", 1)):
            world.has_struck = False
            getattr(self, verb.name)(*verb.arguments, **options)
            if not world.has_struck:
                break
            options["crash_at"] += 1

    def back_up(self) -> None:
        self._admin.bring_up(self._world.primary)
        self._admin.backups.take_full()

    def increment(self) -> None:
        """One more on top of the last full backup, if there can be one."""
        self._admin.bring_up(self._world.primary)
        if self._admin.backups.take_increment():
            self._admin.backups.check_chain()

    def flip(self, name: str) -> None:
        """Turns it on or off for each server's next start, unless the user has set it."""
        world = self._world
        if name not in world.harness.settings and name in world.harness.known_settings:
            self._admin.bring_up(world.primary)
            [is_on] = ask(world.primary.node, "SELECT current_setting(%s)::bool", name)
            world.changed[name] = "off" if is_on else "on"
            if name == "summarize_wal":
                self._admin.backups.doubt_the_summaries()

    def commit_synchronously(self, method: quorum.Method, count: int, stalled: int) -> None:
        """Unless that standby cascades."""
        self.catch_up()
        if (standby := self._server(stalled or 1)).upstream is self._world.primary:
            quorum.check(self._world, method, count, standby)

    def follow_the_archive(self, number: int) -> None:
        """Unless it may have gone past a fork."""
        self._admin.bring_up(self._world.primary)
        if self._world.archive and (standby := self._server(number or 1)).fork == "none":
            self._admin.follow_the_archive(standby)

    def rewind(self, meanwhile: str) -> None:
        """Of each server that must be. It stalls for random SQL on that topic, and a checkpoint."""
        self._admin.bring_up(self._world.primary)
        for server in self._world.standbys:
            if server.fork == "certain":
                self._admin.rewind(server, self._working(meanwhile, self._world.primary))

    def _working(self, topic: str, source: Server) -> Callable[[], None]:
        world = self._world

        def work() -> None:
            avoided, world.sql.avoids = world.sql.avoids, _WAITS_FOR_A_BACKUP
            world.sql.run(world.primary.node, topic, world.random.getrandbits(16), TURNS)
            world.sql.avoids = avoided
            for each in dict.fromkeys([world.primary, source]):
                if each.is_open():
                    with each.node.connect() as connection:
                        connection.execute("CHECKPOINT")

        return work

    def mark(self, by: target.Kind) -> None:
        """Notes a recovery target after the last backup, and what clients see there."""
        if not self._admin.backups.full:
            self.back_up()
        world, backup = self._world, self._admin.backups.full
        assert backup
        self._admin.bring_up(world.primary)
        self._flush()
        reading = self._readers.read(world.primary, readers.REPLICATED)
        with self._client() as connection:
            self._mark = target.mark(connection, by, backup, reading, world.random)
        self._flush()

    def go_back(self, number: int, old: Stop, action: Action = "promote") -> None:
        """The primary stops, and that standby's place is taken by a recovery to the last mark."""
        world, new = self._world, self._server(number or 1)
        # Slots alone keep no WAL for a backup.
        mark = self._mark
        if not mark or mark.backup != self._admin.backups.full or world.keeping == "slots":
            return
        world.stop(world.primary, old)
        self._takeover.restore_to(new, mark.backup, mark.settings, action)
        self.work.lose_server(self._takeover.take_over(new))
        mark.check(self._readers, new)

    def clone(
        self,
        source: int,
        incremental: bool = False,
        meanwhile: str | None = None,
        crash_at: int | None = None,
        alone: Stop | None = None,
    ) -> None:
        """Adds a standby of that server, or makes the last one anew.

        With `meanwhile`, the backup stalls for random SQL on that topic, and a checkpoint. With
        `alone`, its first start has no upstream, and ends in that way or at `crash_at`.
        """
        world, upstream = self._world, self._server(source)
        if len(world.servers) < _MOST_SERVERS:
            server = world.add(upstream)
        else:
            leaves = [s for s in world.standbys if all(t.upstream is not s for t in world.servers)]
            server = next((s for s in leaves if s is not upstream), leaves[0])
            upstream = world.primary if server is upstream else upstream
        work = self._working(meanwhile, upstream) if meanwhile else None
        self._admin.clone(server, upstream, incremental, work)
        if alone:
            world.disconnect(server)
            with faults.crashing(world, server, crash_at):
                world.start(server)
                world.wait(server, lambda: False, rest=3)
            world.stop(server, alone)
        self._admin.launch(server)

    def abandon_promotion(self, number: int, crash_at: int) -> None:
        """The primary lives on. If the standby is still one after its crash, it must follow."""
        world, server = self._world, self._server(number or 1)
        # Others would hear of its timeline.
        if world.archive or any(each.upstream is server for each in world.servers):
            return
        self._admin.bring_up(server)
        with faults.crashing(world, server, crash_at):
            self._takeover.promote(server)
        if (server.node.data / "standby.signal").exists():
            self._admin.bring_up(server)
        self._admin.clone(server, world.primary)

    def fail_over(
        self,
        number: int,
        old: Stop,
        by: Literal["promotion", "recovery", "early recovery", "backup"] = "promotion",
        crash_at: int | None = None,
        restartpoint_at: int | None = None,
        split: str | None = None,
    ) -> None:
        """The primary stops, and that server takes over. It may be the primary itself.

        `restartpoint_at` holds a restartpoint at that change to the files during the promotion.
        With `split`, the old primary stops only after it, and after one more of STATEMENTS.
        """
        world, admin, new = self._world, self._admin, self._server(number)
        if number and restartpoint_at:
            self.checkpoint(0)
        if not number or restartpoint_at or not new.caught_up_to:
            admin.bring_up(new)
        backup = admin.backups.full if by == "backup" and number else None
        had = 0 if backup or by == "early recovery" else new.caught_up_to
        keeps_all = by in ("promotion", "recovery") and not (split or restartpoint_at)
        before = self._as_replayed(new) if keeps_all else readers.Reading()
        if split and number:
            admin.bring_up(world.primary)
        else:
            world.stop(world.primary, old)
        if not number:
            self._takeover.complete_archive()
            world.reinstall(new, changes=STANDBY)
        if by != "promotion":
            self._takeover.restore(new, backup, by == "early recovery")
        elif restartpoint_at:
            with faults.slow_checkpoint(world, new, restartpoint_at):
                self._takeover.promote(new)
        else:
            with faults.crashing(world, new, crash_at) as fired:
                self._takeover.promote(new)
            if fired:
                # Nobody was told that it is a primary, so it is asked again.
                world.reinstall(new, changes=STANDBY)
                self._takeover.promote(new)
        if split and number:
            self._diverge(new, split)
            world.stop(world.primary, old)
        fork = self._takeover.take_over(new)
        # A primary that takes over from itself has lost nothing.
        self.work.lose_server(fork if number else None)
        if number and fork < had:
            cause = f"{new.name} had replayed to {lsn_text(had)}, but forks at {lsn_text(fork)}"
            raise Broken(cause, "AckedCommitsSurvive")
        if before:
            cause = "the new primary differs from the old, though it had all of the WAL"
            got = self._readers.read(new, self._kinds(readers.PROMOTED))
            readers.compare(before, got, cause, "AckedCommitsSurvive")

    def _as_replayed(self, heir: Server) -> readers.Reading:
        """What clients see on the primary, once that server has it too. Not of one that lags."""
        world = self._world
        is_up = world.primary.node.is_ready() and heir.is_open()
        if not is_up or world.random.random() > _SHARE_COMPARED:
            return readers.Reading()
        replayed = functools.partial(self.has_replayed, heir, self._flush())
        if heir.upstream and not world.wait(heir, replayed, rest=10):
            return readers.Reading()
        return self._readers.read(world.primary, self._kinds(readers.PROMOTED))

    def _diverge(self, new: Server, last: str) -> None:
        """The old primary's other standbys and its archive get changes that must all be undone."""
        world = self._world
        topic = world.random.choice([each for each in TOPICS if each != "databases"])
        world.sql.run(world.primary.node, topic, world.random.getrandbits(16), TURNS)
        with self._client() as connection:
            for statement in (_DIVERGING, *STATEMENTS[last]):
                connection.execute(statement)
        for server in world.standbys:
            if server is not new and server.node.is_ready():
                world.wait(server, lambda: False, rest=3)
