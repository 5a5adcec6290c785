"""The servers of a life cycle, the lines between them, and their archive."""

import contextlib
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from random import Random
from typing import Literal

from walproof.cluster import node as nodes
from walproof.cluster import processes
from walproof.cluster.node import Node
from walproof.cluster.sandbox import joined
from walproof.cluster.settings import Settings, as_lines
from walproof.crash import sampling
from walproof.crash.disk import Disk, Survival, everything_survives, nothing_survives
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg.harness import Harness
from walproof.pg.holds.gate import Gate
from walproof.pg.io import layout
from walproof.pg.lifecycle.server import Broken, Server
from walproof.pg.outcome import story
from walproof.pg.run.base_cluster import BaseCluster
from walproof.pg.workloads.random_sql import RandomSql

Stop = Literal["fast", "fast, then power", "immediate", "power", "power, by file"]
# What strikes in mid-operation: a power loss, an I/O error, or a request for a fast shutdown.
Mishap = Literal["power", "error", "shutdown"]
# What keeps WAL for a standby: wal_keep_size, a slot, or an archive with that archive_mode.
Keeping = Literal["wal_keep_size", "slots", "on", "always"]

STANDBY: Mapping[str, bytes | None] = {"standby.signal": b"", "recovery.signal": None}

_CONF = "postgresql.conf"
_MOST_SECONDS = 900
_SAMPLE_SECONDS = 0.02
# Rest is counted in samples that find every process asleep, so a loaded machine cannot fake it.
STUCK_SAMPLES = 500
# A shutdown may wait out wal_sender_timeout.
_STUCK_SAMPLES_OF_A_SHUTDOWN = 3500


class World(contextlib.ExitStack):
    def __init__(
        self,
        harness: Harness,
        base: BaseCluster,
        settings: Settings,
        keeping: Keeping,
        random: Random,
    ) -> None:
        super().__init__()
        self.harness, self.base, self.keeping, self.random = harness, base, keeping, random
        self.settings, self.servers = settings, list[Server]()
        # The settings that each server gets at its next start.
        self.changed: dict[str, str] = {}
        # That of the present step, and whether it has struck.
        self.mishap: Mishap = "power"
        self.has_struck = False
        # Whether a primary may have files that are ahead of the WAL, or that redo has removed.
        self.has_crashed = False
        # Of every power loss so far, for the list of known faults.
        self.facts: set[str] = set()
        # What is wrong with a combined backup that no server runs on.
        # The life cycle goes on past these.
        self.aside: list[Broken] = []
        self.archive = self.folder() if keeping in ("on", "always") else None
        self.sql, self.relations = RandomSql(), dict(base.relations)
        self.callback(self.sql.close)
        self._links, self._processes = self.folder(), processes.Watch()

    def folder(self, fast: bool = True) -> Path:
        return self.enter_context(self.harness.box.folder(fast))

    @property
    def primary(self) -> Server:
        return next(server for server in self.servers if not server.upstream)

    @property
    def standbys(self) -> list[Server]:
        return [server for server in self.servers if server.upstream and not server.subscribes]

    def add(self, upstream: Server | None, subscribes: bool = False) -> Server:
        """On a copy of the base cluster. Its settings are in a file, as pg_rewind needs them."""
        box, name = self.harness.box, "abc"[len(self.servers)]
        gate = self.enter_context(Gate(box))
        node = self.enter_context(Node(box, self.harness.installed, name, fast=True))
        server = Server(node, gate, upstream, subscribes)
        settings = dict(self.settings)
        if self.archive and not subscribes:
            settings["archive_mode"] = self.keeping
            settings["restore_command"] = f"test -f {self.archive}/%f && cat {self.archive}/%f > %p"
        lines = as_lines(settings)
        conf = {_CONF: bytes(self.base.image.files[_CONF]) + lines.encode()}
        image = self.base.image.with_files(conf).with_files(
            STANDBY if upstream and not subscribes else {}
        )
        node.install(image, recorded=True)
        self.servers.append(server)
        return server

    # ---- Starting and stopping ----

    def start(self, server: Server, settings: Settings | None = None) -> None:
        """It may not be ready yet."""
        node = server.node
        own = {
            "primary_conninfo": f"{nodes.conninfo(self.link(server))} application_name={node.name}",
            "primary_slot_name": node.name if self.keeping == "slots" else "",
        }
        if (node.data / "standby.signal").exists():
            # Even a session's start may wait for a lock whose transaction's end has yet to come.
            own["lock_timeout"] = "1s"
        if archive := self.archive:
            draft, final = f"{archive}/.{node.name}", f"{archive}/%f"
            own["archive_command"] = (
                f"test -e {archive}/stalled && exit 1; "
                f"test -f {final} || (cat %p > {draft} && mv {draft} {final})"
            )
        environment = joined(self.harness.environment, server.gate.environment)
        control = (node.data / layout.CONTROL_FILE).read_bytes()
        checkpoint, _ = layout.checkpoint_and_redo(control)
        server.is_up, server.began_at_a_shutdown = True, self.begins_at_a_shutdown(node)
        server.stopped_below, server.archives_from = 0, None
        is_new_primary = (
            layout.state(control) == layout.IN_PRODUCTION and checkpoint < server.promoted_at
        )
        if any(node.data.glob("*.signal")):
            server.old_target = {n: v for n, v in (settings or {}).items() if "_target" in n}
            self.facts.update(["stale minimum recovery point"] * is_new_primary)
        else:
            own |= server.old_target
        node.start(
            {**own, **self.changed, **(settings or {})}, environment, _MOST_SECONDS, waits=False
        )
        if server.is_consistent:
            self.note_consistent(server)

    def begins_at_a_shutdown(self, node: Node) -> bool:
        first, _ = layout.checkpoint_and_redo(bytes(self.base.image.files[layout.CONTROL_FILE]))
        checkpoint, redo = layout.checkpoint_and_redo(
            (node.data / layout.CONTROL_FILE).read_bytes()
        )
        return checkpoint == redo != first

    def note_consistent(self, server: Server) -> None:
        server.is_consistent, life = True, server.node.lives[-1]
        server.spans.setdefault(life, [life.now()])

    def await_ready(self, server: Server) -> None:
        if not self.wait(server, server.node.is_ready):
            raise Broken(f"{server.name} does not come to accept connections: {self.words(server)}")
        server.node.roles |= processes.roles(server.node.pid or 0)
        self.note_consistent(server)

    def await_consistent(self, server: Server) -> bool:
        """False if it takes no sessions, as for want of a snapshot of the primary's."""

        def is_consistent() -> bool:
            said = server.node.since_start() if self.sql.may_have_overflowed() else []
            return server.node.is_ready() or any("consistent recovery state" in s for s in said)

        if self.wait(server, is_consistent) and not self.wait(
            server, server.node.is_ready, rest=10
        ):
            return False
        self.await_ready(server)
        return server.is_open()

    def stop(self, server: Server, how: Stop) -> None:
        node, was_up = server.node, server.is_up
        server.is_up, self.has_crashed = False, self.has_crashed or how != "fast"
        if was_up and node.crashed():
            raise Broken(f"{server.name} fails: {node.last_words()}")
        if how.startswith("fast") and node.pid:
            self.stall_archivers(False)
            self._shut_down(server)
        node.halt()
        if how.endswith("power"):
            self.reinstall(server, nothing_survives)
        elif how == "power, by file":
            self.reinstall(server, sampling.whole_files(self.random))

    def _shut_down(self, server: Server) -> None:
        node = server.node
        node.begin_shutdown()
        if not self._comes_about(lambda: not node.pid, _STUCK_SAMPLES_OF_A_SHUTDOWN, server):
            raise Broken(f"{server.name} does not shut down:\n{self.words(server)}")
        node.shut_down()

    def reinstall(
        self,
        server: Server,
        survival: Survival = everything_survives,
        changes: Mapping[str, bytes | None] | None = None,
    ) -> None:
        """The halted server begins a new life, on what a power loss now leaves."""
        life = server.node.lives[-1]
        image = life.image
        assert image
        if life.has_steps():
            disk = Disk(history := life.end())
            disk.advance(len(history.steps))
            image = disk.crash(survival)
            if life.image and life.image.files:
                self.facts.update(story.facts(history, image))
                server.ahead |= story.stopped_early(history, image) if server.upstream else set()
        self.replace(server, image.with_files(changes or {}))

    def replace(self, server: Server, image: Image) -> None:
        self.end_span(server)
        server.node.install(image, recorded=True)
        for follower in self.servers:
            if follower.upstream is server and self.link(follower).is_symlink():
                self.connect(follower)

    def end_span(self, server: Server) -> None:
        life = server.node.lives[-1]
        if len(span := server.spans.get(life, [])) == 1:
            span.append(life.now())

    # ---- Lines ----

    def link(self, server: Server) -> Path:
        """It leads to its upstream's socket."""
        return self._links / server.node.name

    def connect(self, server: Server) -> None:
        assert server.upstream
        link, folder = self.link(server), server.upstream.node.folder
        if not link.is_symlink() or link.readlink() != folder:
            self.disconnect(server)
            link.symlink_to(folder)

    def disconnect(self, server: Server) -> None:
        self.link(server).unlink(missing_ok=True)
        if server.node.pid:
            processes.terminate(server.node.pid, "walreceiver")

    def stall_archivers(self, stalled: bool) -> None:
        if self.archive and stalled:
            (self.archive / "stalled").touch()
        elif self.archive:
            (self.archive / "stalled").unlink(missing_ok=True)

    # ---- Waiting ----

    def wait(
        self,
        server: Server,
        done: Callable[[], object],
        progress: Callable[[], object] = lambda: None,
        rest: int = STUCK_SAMPLES,
    ) -> bool:
        """False if every server has rested that long without progress. It must stay up."""

        def is_done() -> bool:
            if not (finished := bool(done())) and not server.node.pid:
                raise Broken(f"{server.name} fails: {server.node.last_words()}")
            return finished

        return self._comes_about(is_done, rest, server, progress)

    def _comes_about(
        self,
        done: Callable[[], bool],
        rest: int,
        server: Server,
        progress: Callable[[], object] = lambda: None,
    ) -> bool:
        resting, last, deadline = 0, None, time.monotonic() + _MOST_SECONDS / 5
        while not done():
            if resting >= rest:
                return False
            if time.monotonic() > deadline:
                raise NoVerdict(f"{server.name} neither gets on nor rests:\n{self.words(server)}")
            time.sleep(_SAMPLE_SECONDS)
            for each in self.servers:
                each.node.wake_postmaster()
            asleep = self._processes.all_asleep([p for s in self.servers if (p := s.node.pid)])
            resting, last = (resting + asleep if (now := progress()) == last else 0), now
        return True

    def words(self, server: Server) -> str:
        """What it last said, each thing once."""
        lines = (line.partition("] ")[2] for line in reversed(server.node.since_start()[-40:]))
        return "\n".join(reversed(list(dict.fromkeys(filter(None, lines)))[:4]))
