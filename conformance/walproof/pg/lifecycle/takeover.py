"""Makes a server the primary, by promotion or archive recovery, and the others its followers."""

import contextlib
import shutil
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import psycopg

from walproof.cluster.node import Node
from walproof.cluster.settings import Settings
from walproof.crash import image
from walproof.pg.io import layout
from walproof.pg.lifecycle import archive as archives
from walproof.pg.lifecycle import timelines
from walproof.pg.lifecycle.administrator import Administrator, ask
from walproof.pg.lifecycle.server import Broken, Server
from walproof.pg.lifecycle.world import STANDBY, World
from walproof.pg.run.recording import PROMOTING
from walproof.pg.search.recovery import NO_RECORD_FOLLOWS

Action = Literal["promote", "pause", "shutdown"]


class Takeover:
    def __init__(self, world: World, admin: Administrator) -> None:
        self._world, self._admin = world, admin

    def promote(self, server: Server) -> None:
        world, node = self._world, server.node
        if not server.is_up:
            world.start(server)
        world.facts.add("promotion")

        def asked_and_done() -> bool:
            # A request that comes before the startup process does is dropped.
            if not (done := self._is_in_production(node)) and not (node.data / "promote").exists():
                node.touch("promote")
            node.signal(signal.SIGUSR1)
            return done

        world.await_consistent(server)
        self._await_production(server, asked_and_done)

    def restore(self, server: Server, backup: Path | None, stops_early: bool) -> None:
        """Archive recovery, of a backup or of its own data directory."""
        world = self._world
        world.stop(server, "immediate")
        if backup:
            world.replace(server, image.read(backup).with_files(PROMOTING))
            self._admin.note_rebuilt(server)
        else:
            world.reinstall(server, changes=PROMOTING)
        world.facts |= server.ahead if stops_early and not backup else set()
        settings = {} if world.archive else {"restore_command": "false"}
        target = {"recovery_target": "immediate", "recovery_target_action": "promote"}
        world.start(server, settings | (target if stops_early else {}))
        try:
            self._await_production(server, lambda: self._is_in_production(server.node))
        except Broken as broken:
            if not stops_early or NO_RECORD_FOLLOWS not in str(broken):
                raise
            world.start(server, settings)
            self._await_production(server, lambda: self._is_in_production(server.node))

    def restore_to(self, server: Server, backup: Path, target: Settings, action: Action) -> None:
        """With the WAL that the old primary has not archived, as the manual says."""
        world = self._world
        files = (world.primary.node.data / "pg_wal").glob(f"{self._admin.timeline:08X}*")
        first = min(
            file.name for file in (backup / "pg_wal").glob(f"{self._admin.timeline:08X}{'?' * 16}")
        )
        wal = {f"pg_wal/{file.name}": file.read_bytes() for file in files if file.name >= first}
        world.stop(server, "immediate")
        world.replace(server, image.read(backup).with_files(wal | PROMOTING))
        self._admin.note_rebuilt(server)
        settings = {**target, "recovery_target_timeline": "current"}
        settings |= {} if world.archive else {"restore_command": "false"}
        world.start(server, settings | {"recovery_target_action": action})
        if action == "pause":
            self._end_the_pause(server)
        elif action == "shutdown":
            self._await_shutdown(server)
            world.start(server, settings | {"recovery_target_action": "promote"})
        self._await_production(server, lambda: self._is_in_production(server.node))

    def _end_the_pause(self, server: Server) -> None:
        """It goes by the log, as redo may have paused with a catalog locked."""
        world, node = self._world, server.node

        def has_said(words: str) -> bool:
            return any(words in line for line in node.since_start())

        def is_past() -> bool:
            return has_said("ready to accept connections")

        if not world.wait(server, lambda: has_said("pausing at the end of recovery") or is_past()):
            cause = f"{server.name} does not reach its recovery target"
            raise Broken(f"{cause}:\n{world.words(server)}")
        # A server that takes no sessions does not pause.
        if world.wait(server, is_past, rest=10) and has_said(
            "ready to accept read-only connections"
        ):
            raise Broken(f"{server.name} does not pause at its recovery target")
        node.touch("promote")
        node.signal(signal.SIGUSR1)

    def _await_shutdown(self, server: Server) -> None:
        world, node = self._world, server.node
        with contextlib.suppress(Broken):
            world.wait(server, lambda: False)
        if node.pid:
            cause = f"{server.name} does not shut down at its recovery target"
            raise Broken(f"{cause}:\n{world.words(server)}")
        if node.crashed() or not any("shutdown at recovery" in line for line in node.since_start()):
            raise Broken(f"{server.name} fails: {node.last_words()}")

    def _await_production(self, server: Server, done: Callable[[], bool]) -> None:
        if not self._world.wait(server, done):
            cause = f"{server.name} is not promoted:\n{self._world.words(server)}"
            raise Broken(cause, "PromotionFinishes")

    @staticmethod
    def _is_in_production(node: Node) -> bool:
        with contextlib.suppress(psycopg.OperationalError):
            return node.is_ready() and not ask(node, "SELECT pg_is_in_recovery()")[0]
        return False

    def take_over(self, new: Server) -> int:
        """Makes the others its followers. Gives the LSN at which it has left the old timeline."""
        world, old = self._world, self._world.primary
        world.facts.add("promotion")
        history = max((new.node.data / "pg_wal").glob("*.history"))
        ends = timelines.ends(history)
        fork, follows_on = (
            ends.get(self._admin.timeline, ends[max(ends)]),
            self._admin.timeline in ends,
        )
        if world.archive:
            archives.check_due(world.archive, new, history.name)
        self.complete_archive(history, fork=fork)
        self._admin.timeline = int(history.stem, 16)
        self._admin.backups.after_failover()
        world.note_consistent(new)
        world.disconnect(new)
        old.upstream, new.upstream, new.fork = new, None, "none"
        new.promoted_at, new.archives_from = ends[max(ends)], None
        control = (old.node.data / layout.CONTROL_FILE).read_bytes()
        is_clean = layout.state(control) == layout.SHUT_DOWN
        # Then no server can have WAL beyond the fork, whatever it says.
        took_all = old is not new and is_clean and layout.checkpoint_and_redo(control)[0] < fork
        for server in world.standbys:
            is_behind = took_all or 0 < server.stopped_below <= fork
            if server.fork == "none" and not (is_behind and follows_on):
                server.fork = "possible"
            server.caught_up_to = 0
            if server.upstream is old or server is old:
                server.upstream, server.is_provided_for = new, False
                world.disconnect(server)
            server.is_provided_for &= server.upstream is not new
        if took_all:
            world.reinstall(old, changes=STANDBY)
        elif old is not new:
            old.fork = "certain"
        return fork

    def complete_archive(self, *more: Path, fork: int = 0) -> None:
        """With the full segments that the primary has not archived, as its recovery drops them."""
        if not (archive := self._world.archive):
            return
        sizes, written = self._world.base.layout, {}
        for file in (self._world.primary.node.data / "pg_wal").glob(f"{self._admin.timeline:08X}*"):
            with contextlib.suppress(FileNotFoundError):
                if archives.is_written(file, sizes):
                    start = sizes.segment_start(f"pg_wal/{file.name}") or 0
                    written[file] = start + sizes.segment_size
        last = max(written.values(), default=0)
        for file in [*more, *(f for f, end in written.items() if end < last or end <= fork)]:
            if not (archive / file.name).exists():
                draft = Path(shutil.copyfile(file, archive / ".by-hand"))
                self._world.harness.box.give(draft)
                draft.rename(archive / file.name)
