"""Does what PostgreSQL's manual asks of an administrator, so that a server has no excuse."""

import functools
import itertools
import re
import time
from collections import Counter
from collections.abc import Callable
from typing import Literal, TypeVar

import psycopg

from walproof.cluster.node import Connection, Node, conninfo, despite_conflicts
from walproof.crash.disk import nothing_survives
from walproof.crash.image import Image
from walproof.pg.io import layout
from walproof.pg.lifecycle import timelines, tools
from walproof.pg.lifecycle.archive import is_written
from walproof.pg.lifecycle.backups import Backups
from walproof.pg.lifecycle.server import Broken, Server
from walproof.pg.lifecycle.world import STANDBY, World

# What a standby says if it has gone past the point at which a newer timeline forked.
_FORKED = re.compile(
    "forked off current database system timeline|is not a child of|is not in this server's history"
    "|does not contain minimum recovery point"
)
_REMOVED = re.compile(r"(\w{24}) has already been removed")
_AHEAD = re.compile(r"requested starting point (\S+) is ahead of the WAL flush position")
_LACKS_WAL = re.compile(r'could not (open file "[^"]*pg_wal/|find previous WAL record)')
_LACKS_HISTORY = re.compile(r'could not open file "pg_wal/(\w{8})\.history"')
_REFUSED = re.compile("could not (receive data from WAL stream|start WAL streaming): ERROR")
_MOST_REFUSALS = 150
# Each takes a second.
_MOST_LOCKOUTS = 15
_NUDGE_SECONDS = 0.3
# Of the runs of pg_rewind: with a stopped source, and after a dry run.
_SHARE_FROM_FILES, _SHARE_REHEARSED = 0.25, 0.3
_STREAMS = """
    SELECT coalesce(pg_last_wal_replay_lsn() - '0/0', 0),
           (SELECT received_tli FROM pg_stat_wal_receiver WHERE status = 'streaming')
"""

_Answer = TypeVar("_Answer")


def ask(node: Node, query: str, *values: object) -> tuple[int, ...]:
    """One row of numbers, on a connection of its own."""
    [row] = read_from(node, lambda session: [*session.execute(query, values or None)])
    return tuple(int(value or 0) for value in row)


def read_from(node: Node, read: Callable[[Connection], _Answer]) -> _Answer:
    def attempt() -> _Answer:
        with node.connect() as connection:
            return read(connection)

    return despite_conflicts(attempt)


def reconfigure(admin: Connection, change: str) -> None:
    """Once this session has reloaded, the postmaster has signalled all that were there before."""
    [(before,)] = admin.execute("SELECT pg_conf_load_time()")
    admin.execute(f"ALTER SYSTEM {change}")
    admin.execute("SELECT pg_reload_conf()")
    while admin.execute("SELECT pg_conf_load_time()").fetchone() == (before,):
        admin.execute("SELECT pg_sleep(0.005)")


def _once(condition: Callable[[], bool]) -> Callable[[], bool]:
    """True the first time that it is, and never again."""
    answers = itertools.chain(iter(condition, True), [True], itertools.repeat(False))
    return lambda: next(answers)


class Administrator:
    def __init__(self, world: World) -> None:
        self._world = world
        self.timeline = 1
        self.backups = Backups(world)

    @property
    def _has_page_images(self) -> bool:
        wanted = self._world.settings.get("full_page_writes", "on") == "on"
        return wanted and self._world.base.logs_images()

    # ---- Following ----

    def bring_up(self, server: Server) -> None:
        """The primary is ready afterwards, and a standby has caught up with it."""
        world = self._world
        if server.subscribes:
            self.bring_up(world.primary)
            world.connect(server)
        if not server.upstream or server.subscribes:
            if not server.is_up:
                world.start(server)
            world.await_ready(server)
            return
        while True:
            self.bring_up(server.upstream)
            if server.fork == "certain" or (trouble := self._follow(server)) == "forked":
                self.rewind(server)
            elif trouble:
                self.clone(server, world.primary)
            else:
                return

    def launch(self, server: Server) -> None:
        """Starts a standby, and waits for nothing."""
        self._provide_for(server)
        self._world.connect(server)
        if not server.is_up:
            self._world.start(server)

    def _provide_for(self, server: Server) -> None:
        assert server.upstream
        if (
            self._world.keeping == "slots"
            and server.upstream.node.is_ready()
            and not server.subscribes
        ):
            ask(
                server.upstream.node,
                "SELECT count(pg_create_physical_replication_slot(%s, true)) WHERE NOT EXISTS "
                "(SELECT FROM pg_replication_slots WHERE slot_name = %s)",
                *[server.node.name] * 2,
            )

    def _follow(self, server: Server) -> Literal["forked", "lacks WAL"] | None:
        world, node, primary = self._world, server.node, self._world.primary.node
        heard = len(node.since_start()) if server.is_up and node.pid else 0
        world.stall_archivers(False)
        self.launch(server)
        [goal] = ask(primary, "SELECT pg_current_wal_flush_lsn() - '0/0'")
        began, nudged, replayed = time.monotonic(), False, 0
        # By replay position: how often the upstream had refused when it got there, and how many
        # sessions have waited there in vain.
        refusals, lockouts = dict[int, int](), Counter[int]()

        def trouble() -> Literal["forked", "lacks WAL"] | None:
            said = "\n".join(node.since_start()[heard:])
            if server.fork == "possible" and _FORKED.search(said):
                return "forked"
            # pg_basebackup brings the history file of its own timeline alone.
            lacks = _LACKS_HISTORY.search(said)
            if lacks and server.upstream and int(lacks[1], 16) < server.upstream.rebuilt_on:
                return "lacks WAL"
            excused = not world.archive and not server.is_provided_for
            removed = _REMOVED.search(said) if excused else None
            return "lacks WAL" if removed and not self._must_have(server, removed[1]) else None

        @_once
        def is_withheld() -> bool:
            """It has no snapshot while a transaction has more subtransactions than one can list."""
            said = "".join(node.since_start()) if world.sql.may_have_overflowed() else ""
            return "consistent recovery state" in said and not node.is_ready()

        def has_caught_up() -> bool:
            nonlocal goal, nudged, replayed
            if not nudged and time.monotonic() - began > _NUDGE_SECONDS:
                # The flushed WAL may end inside a record.
                emit = "SELECT pg_logical_emit_message(true, 'walproof', '') - '0/0'"
                [goal], nudged = ask(primary, emit), True
            if nudged and is_withheld():
                world.sql.end_transactions(primary)
                with primary.connect() as connection:
                    connection.execute("CHECKPOINT")
            try:
                if node.is_ready():
                    ask(node, "SELECT count(pg_wal_replay_resume())")
                    replayed, timeline = ask(node, _STREAMS)
                    return replayed >= goal and timeline == self.timeline
            except psycopg.OperationalError as error:
                lockouts[replayed] += "lock timeout" in str(error)
                if lockouts[replayed] > _MOST_LOCKOUTS:
                    raise self._locked_out(server) from error
            return False

        def is_refused() -> bool:
            """Its retries would keep the servers from ever resting."""
            now = sum(bool(_REFUSED.search(line)) for line in node.since_start())
            return now - refusals.setdefault(replayed, now) > _MOST_REFUSALS

        def is_settled() -> bool:
            return bool(trouble() or has_caught_up() or is_refused())

        try:
            settled = world.wait(server, is_settled, lambda: replayed) and not is_refused()
        except Broken:
            if not (settled := bool(trouble())):
                raise
        if not settled:
            cause = f"{server.name} does not follow {server.upstream and server.upstream.name}"
            cause += f":\n{world.words(server)}"
            if self._asks_for_wal_that_it_has(node, replayed):
                cause += "\nIt has that segment, in which its redo stands, and part of the next."
            history = primary.data / "pg_wal" / f"{self.timeline:08X}.history"
            asked = _REMOVED.findall("\n".join(node.since_start()))
            if asked and timelines.holds_its_whole_timeline(asked[-1], history, world.base.layout):
                cause += "\nThat timeline began and ended in that segment."
            ahead = _AHEAD.findall("\n".join(node.since_start()))
            if ahead and 0 < replayed <= world.primary.promoted_at < layout.parse_lsn(ahead[-1]):
                cause += "\nIts redo stands at the fork, in a record that was never finished."
            raise Broken(cause, "FlushedWalIsApplied")
        if not (found := trouble()):
            world.await_ready(server)
            server.caught_up_to, server.is_provided_for, server.fork = goal, True, "none"
            server.ahead.clear()
        return found

    def _locked_out(self, server: Server) -> Broken:
        [prepared] = ask(self._world.primary.node, "SELECT count(*) FROM pg_prepared_xacts")
        cause = f"a standby keeps a catalog locked, and takes no sessions\non {server.name}"
        if prepared and self._world.has_crashed:
            cause += "\nThere has been a crash, and a transaction is prepared."
        return Broken(cause, "FlushedWalIsApplied")

    def _must_have(self, follower: Server, segment: str) -> bool:
        """An upstream that removes no WAL has all from its oldest segment on."""
        assert follower.upstream
        sizes = self._world.base.layout
        if self._world.keeping != "wal_keep_size":
            return False
        own = (follower.upstream.node.data / "pg_wal").glob("[0-9A-F]" * 24)
        return any(each.name[8:] <= segment[8:] and is_written(each, sizes) for each in own)

    def follow_the_archive(self, server: Server) -> None:
        """It gets no stream. If the archive has all that it needs, that must do."""
        world, node, primary = self._world, server.node, self._world.primary.node
        assert world.archive
        world.disconnect(server)
        world.stall_archivers(False)
        [goal] = ask(primary, "SELECT pg_logical_emit_message(true, 'walproof', '') - '0/0'")
        ask(primary, "SELECT count(pg_switch_wal())")
        redo = layout.checkpoint_and_redo((node.data / layout.CONTROL_FILE).read_bytes())[1]
        history = primary.data / "pg_wal" / f"{self.timeline:08X}.history"
        needed = timelines.segments(history, range(redo, goal), world.base.layout)
        status = primary.data / "pg_wal/archive_status"
        world.wait(world.primary, lambda: not any(status.glob("*.ready")), rest=100)
        if not all((world.archive / name).exists() for name in needed):
            return
        if not server.is_up:
            world.start(server)
        if not world.await_consistent(server):
            return
        ask(node, "SELECT count(pg_wal_replay_resume())")

        def replayed() -> int:
            return ask(node, _STREAMS)[0]

        if not world.wait(server, lambda: replayed() >= goal, replayed):
            cause = f"{server.name} does not follow the archive:\n{world.words(server)}"
            raise Broken(cause, "FlushedWalIsApplied")

    def _asks_for_wal_that_it_has(self, node: Node, replayed: int) -> bool:
        sizes, asked = self._world.base.layout, _REMOVED.findall("\n".join(node.since_start()))
        own = (node.data / "pg_wal").glob("[0-9A-F]" * 24)
        starts = {sizes.segment_start(f"pg_wal/{f.name}") for f in own if is_written(f, sizes)}
        start = sizes.segment_start(f"pg_wal/{asked[-1]}") if asked else None
        if start is None or not start <= replayed < start + sizes.segment_size:
            return False
        return {start, start + sizes.segment_size} <= starts

    # ---- Tools ----

    def clone(
        self,
        server: Server,
        source: Server,
        incremental: bool = False,
        meanwhile: Callable[[], None] | None = None,
    ) -> None:
        """Power fails as soon as the tools are done, since they promise to have synced."""
        world = self._world
        source = source if self._has_page_images else world.primary
        self.bring_up(source)
        world.stop(server, "immediate")
        world.replace(server, Image(0, [], {}, []))
        server.upstream = source
        self._provide_for(server)
        if not (incremental and source is world.primary and self.backups.combine(server)):
            self.backups.copy(source, server, meanwhile)
        self._rebuilt(server)

    def _rebuilt(self, server: Server) -> None:
        self._world.reinstall(server, nothing_survives, STANDBY)
        self.note_rebuilt(server)
        server.caught_up_to, server.fork = 0, "none"
        for each in self._world.standbys:
            each.is_provided_for &= server not in (each, each.upstream)

    def note_rebuilt(self, server: Server) -> None:
        server.is_consistent, server.rebuilt_on, server.stopped_below = False, self.timeline, 0
        server.earlier_log, server.promoted_at, server.stray = len(server.node.log()), 0, None

    def rewind(self, server: Server, meanwhile: Callable[[], None] | None = None) -> None:
        """pg_rewind stalls for `meanwhile`, once it has listed the source's files."""
        world, node, primary = self._world, server.node, self._world.primary
        # Before version 17, pg_rewind takes a tablespace inside the data directory for a link.
        in_place = [*node.data.glob("pg_tblspc/*"), *primary.node.data.glob("pg_tblspc/*")]
        is_beyond_it = in_place and node.installation.major < 17
        if not self._has_page_images or not server.is_consistent or is_beyond_it:
            self.clone(server, primary)
            return
        world.stop(server, "immediate")
        if (node.data / "standby.signal").exists():
            if not self._finish_own_wal(server):
                self.clone(server, primary)
                return
        elif layout.state((node.data / layout.CONTROL_FILE).read_bytes()) != layout.SHUT_DOWN:
            # As pg_rewind would, but for its use of template1. The old WAL is to stay.
            single = "--single", "-F", "-D", node.data, "--wal_keep_size=1GB", "postgres"
            tools.run(world, "postgres", node, *single)
        world.end_span(server)
        if node.installation.major < 16:
            # It goes by the timeline of the source's last checkpoint.
            with primary.node.connect() as connection:
                connection.execute("CHECKPOINT")
        options = [f"--target-pgdata={node.data}", *["--restore-target-wal"] * bool(world.archive)]
        source = f"--source-server={conninfo(primary.node.folder)} dbname=postgres"
        if not meanwhile and world.random.random() < _SHARE_FROM_FILES:
            world.stop(primary, "fast")
            source = f"--source-pgdata={primary.node.data}"
        try:
            if world.random.random() < _SHARE_REHEARSED:
                more = ["--write-recovery-conf"] * source.startswith("--source-server")
                tools.dry_run(world, "pg_rewind", node, source, *options, *more)
            run = functools.partial(tools.run, world, "pg_rewind", node, source, *options)
            tools.stalled(world, server, run, meanwhile)
        except Broken as broken:
            if world.archive or not _LACKS_WAL.search(str(broken)):
                raise
            self.clone(server, primary)
            return
        self.bring_up(primary)
        server.upstream = primary
        self._rebuilt(server)
        if not world.archive:
            server.stray = timelines.stray_file(node.data, world.base.layout)

    def _finish_own_wal(self, server: Server) -> bool:
        """pg_rewind needs a clean shutdown, and goes by what the standby has replayed."""
        world = self._world
        world.disconnect(server)
        # pg_control may not know yet of the timeline that it has been following.
        segments = (server.node.data / "pg_wal").glob("[0-9A-F]" * 24)
        written = (each for each in segments if is_written(each, world.base.layout))
        newest = max((int(each.name[:8], 16) for each in written), default=self.timeline)
        own = str(newest) if newest < self.timeline else "current"
        world.start(server, {"recovery_target_timeline": own, "restore_command": ""})
        if not world.await_consistent(server):
            return False
        world.wait(server, lambda: False, lambda: ask(server.node, _STREAMS), rest=10)
        with server.node.connect() as connection:
            connection.execute("CHECKPOINT")
        world.stop(server, "fast")
        return True
