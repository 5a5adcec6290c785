"""The servers of a life cycle, the lines between them, and their archive."""

import contextlib
import re
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Literal

import psycopg

from walproof.cluster import node as nodes
from walproof.cluster import processes
from walproof.cluster.node import Node
from walproof.cluster.recorded import RecordedFolder
from walproof.cluster.sandbox import joined
from walproof.cluster.settings import Settings, as_lines
from walproof.crash import sampling
from walproof.crash.disk import Disk, Survival, everything_survives, nothing_survives
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg.finding import Finding
from walproof.pg.harness import Harness
from walproof.pg.holds.gate import Gate, Point
from walproof.pg.io import layout
from walproof.pg.outcome import story
from walproof.pg.run.base_cluster import BaseCluster
from walproof.pg.workloads.random_sql import RandomSql

Stop = Literal["fast", "fast, then power", "immediate", "power", "power, by file"]
# What keeps WAL for a standby: wal_keep_size, a slot, or an archive with that archive_mode.
Keeping = Literal["wal_keep_size", "slots", "on", "always"]

STANDBY: Mapping[str, bytes | None] = {"standby.signal": b"", "recovery.signal": None}

_CONF = "postgresql.conf"
_MOST_SECONDS = 900
_SAMPLE_SECONDS = 0.02
# Rest is counted in samples that find every process asleep, so a loaded machine cannot fake it.
_STUCK_SAMPLES = 500


class Broken(Exception):
    """`seen` is as in Case. With `promised`, the server lacks what the clients' books promise."""

    def __init__(
        self,
        cause: str,
        property: str = "RecoverySucceeds",
        seen: Mapping[str, list[str]] | None = None,
        promised: bool = False,
    ) -> None:
        super().__init__(cause)
        self.finding, self.seen, self.promised = Finding(property, cause), seen or {}, promised


@dataclass(eq=False)
class Server:
    node: Node
    gate: Gate
    # None for the primary.
    upstream: "Server | None" = None
    # Whether it follows by logical replication, and so is no standby.
    subscribes: bool = False
    # Whether it was started, and has not been stopped by us.
    is_up: bool = False
    # Whether it has been consistent since a tool last wrote its data directory.
    is_consistent: bool = False
    # The timeline on which a tool last wrote its data directory, and its log's length then.
    rebuilt_on: int = 1
    earlier_log: int = 0
    # It has been seen to replay this far on the primary's present timeline.
    caught_up_to: int = 0
    # Whether its upstream has had a reason to keep WAL for it.
    is_provided_for: bool = False
    fork: Literal["none", "possible", "certain"] = "none"
    # An old timeline's segment that pg_rewind has left it, and the missing one that it needs.
    stray: tuple[str, str] | None = None
    # Where its own timeline began, if it has been promoted.
    promoted_at: int = 0
    # Whether its redo began at a shutdown checkpoint, other than the base cluster's.
    began_at_a_shutdown: bool = False
    # Facts that would hold if its recovery ended at the first consistent point.
    ahead: set[str] = field(default_factory=set)
    # By life: from where in its journal, and until where, a power loss must do it no harm.
    spans: dict[RecordedFolder, list[int]] = field(default_factory=dict)
    # By life: places in its journal, each with a flush position that a client has been told of.
    told: dict[RecordedFolder, list[tuple[int, int]]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        role = "subscriber" if self.subscribes else "standby" if self.upstream else "primary"
        return f"the {role} {self.node.name}"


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
        # Of every power loss so far, for the list of known faults.
        self.facts: set[str] = set()
        self.archive = self.folder() if keeping in ("on", "always") else None
        self.sql, self.relations = RandomSql(), dict(base.relations)
        self.callback(self.sql.close)
        self._links, self._processes = self.folder(), processes.Watch()

    def folder(self) -> Path:
        return self.enter_context(self.harness.box.folder(fast=True))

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
            "primary_conninfo": nodes.conninfo(self.link(server)),
            "primary_slot_name": node.name if self.keeping == "slots" else "",
        }
        if archive := self.archive:
            draft, final = f"{archive}/.{node.name}", f"{archive}/%f"
            own["archive_command"] = (
                f"test -e {archive}/stalled && exit 1; "
                f"test -f {final} || (cat %p > {draft} && mv {draft} {final})"
            )
        environment = joined(self.harness.environment, server.gate.environment)
        control = (node.data / layout.CONTROL_FILE).read_bytes()
        checkpoint, _ = layout.checkpoint_and_redo(control)
        server.is_up, server.began_at_a_shutdown = True, self._begins_at_a_shutdown(node)
        is_new_primary = (
            layout.state(control) == layout.IN_PRODUCTION and checkpoint < server.promoted_at
        )
        if is_new_primary and any(node.data.glob("*.signal")):
            self.facts.add("stale minimum recovery point")
        node.start(
            {**own, **self.changed, **(settings or {})}, environment, _MOST_SECONDS, waits=False
        )
        if server.is_consistent:
            self.note_consistent(server)

    def _begins_at_a_shutdown(self, node: Node) -> bool:
        first, _ = layout.checkpoint_and_redo(bytes(self.base.image.files[layout.CONTROL_FILE]))
        checkpoint, redo = layout.checkpoint_and_redo(
            (node.data / layout.CONTROL_FILE).read_bytes()
        )
        return checkpoint == redo != first

    def crash_a_process(self, server: Server) -> None:
        """The postmaster lives on, with all that it remembers, and starts the others anew."""
        node = server.node
        with node.connect() as connection:
            connection.execute("ALTER SYSTEM SET restart_after_crash = on")
            connection.execute("SELECT pg_reload_conf()")
        heard = len(node.since_start())
        processes.terminate(node.pid or 0, "checkpointer", signal.SIGQUIT)

        def is_back() -> bool:
            """Its lock file says all along that it is ready."""
            if not any("reinitializing" in line for line in node.since_start()[heard:]):
                return False
            with contextlib.suppress(psycopg.OperationalError), node.connect():
                return True
            return False

        if not self.wait(server, is_back):
            raise Broken(f"{server.name} does not come to accept connections: {self.words(server)}")
        node.starts += 1
        node.roles |= processes.roles(node.pid or 0)
        server.began_at_a_shutdown = self._begins_at_a_shutdown(node)

    def note_consistent(self, server: Server) -> None:
        server.is_consistent, life = True, server.node.lives[-1]
        server.spans.setdefault(life, [life.now()])

    def await_ready(self, server: Server) -> None:
        if not self.wait(server, server.node.is_ready):
            raise Broken(f"{server.name} does not come to accept connections: {self.words(server)}")
        server.node.roles |= processes.roles(server.node.pid or 0)
        self.note_consistent(server)

    def await_consistent(self, server: Server) -> bool:
        """False if it takes no connections, for want of a snapshot of the primary's."""

        def is_consistent() -> bool:
            said = server.node.since_start() if self.sql.may_have_overflowed() else []
            return server.node.is_ready() or any("consistent recovery state" in s for s in said)

        if self.wait(server, is_consistent) and not self.wait(
            server, server.node.is_ready, rest=10
        ):
            return False
        self.await_ready(server)
        return True

    def stop(self, server: Server, how: Stop) -> None:
        node, was_up = server.node, server.is_up
        server.is_up = False
        if was_up and node.crashed():
            raise Broken(f"{server.name} fails: {node.last_words()}")
        if how.startswith("fast") and node.pid:
            self.stall_archivers(False)
            node.shut_down()
        node.halt()
        if how.endswith("power"):
            self.reinstall(server, nothing_survives)
        elif how == "power, by file":
            self.reinstall(server, sampling.whole_files(self.random))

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

    def run_tool(self, name: str, recorded: Node | None, *arguments: str | Path) -> None:
        box, installed = self.harness.box, self.harness.installed
        variables = joined(
            installed.environment, recorded.lives[-1].environment if recorded else {}
        )
        status, said = box.run([installed.program(name), *arguments], variables)
        if status:
            last_lines = "\n".join(said.replace(f"{box.fast_root}/", "").splitlines()[-4:])
            # In single-user mode it is a server's recovery that fails.
            if name == "postgres" and (fatal := re.search(r"(FATAL|PANIC): .*", said, re.DOTALL)):
                raise Broken(f"a server fails in single-user mode: {fatal[0]}")
            raise Broken(f"{name} fails:\n{last_lines}")

    def dry_run(self, name: str, target: Node, *arguments: str | Path) -> None:
        def is_scratch(path: str) -> bool:
            """It may fetch WAL from the archive."""
            return path.startswith("pg_wal/")

        before = target.digests(is_scratch)
        self.run_tool(name, target, "--dry-run", *arguments)
        if changed := {path for path, _ in before.items() ^ target.digests(is_scratch).items()}:
            raise Broken(f"{name} --dry-run changes a file\n{min(changed)}")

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
        rest: int = _STUCK_SAMPLES,
    ) -> bool:
        """False if every server has rested that long without progress. It must stay up."""
        resting, last, deadline = 0, None, time.monotonic() + _MOST_SECONDS / 5
        while not done():
            if not server.node.pid:
                raise Broken(f"{server.name} fails: {server.node.last_words()}")
            if resting >= rest:
                return False
            if time.monotonic() > deadline:
                raise NoVerdict(f"{server.name} neither gets on nor rests")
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

    # ---- Faults in mid-operation ----

    @contextlib.contextmanager
    def crashing(self, server: Server, after: int | None) -> Iterator[list[bool]]:
        """Its power fails at that change to its files. The list then says that it did."""
        fired: list[bool] = []
        changes = _Changes(after)

        def keep(point: Point) -> bool:
            if fired or changes.is_the_one(point):
                fired.append(True)
                server.node.signal(signal.SIGQUIT)
                while processes.exists(point.pid):
                    time.sleep(0.005)
            return not point.is_io

        try:
            with server.gate.kept_by(keep) if after else contextlib.nullcontext():
                yield fired
        except Exception:
            if not fired or self.harness.box.cancelled.is_set():
                raise
        if fired:
            self.stop(server, self.random.choice(["immediate", "power", "power, by file"]))

    @contextlib.contextmanager
    def slow_checkpoint(self, server: Server, after: int | None) -> Iterator[None]:
        """One begins, and waits at that change until the block ends, or for a second."""
        if not after or not server.node.is_ready():
            yield
            return
        changes, until = _Changes(after), list[float]()

        def keep(point: Point) -> bool:
            if point.role == "checkpointer" and changes.is_the_one(point):
                until.append(time.monotonic() + 1)
                while time.monotonic() < until[0]:
                    time.sleep(0.005)
            return not point.is_io

        with server.gate.kept_by(keep), contextlib.closing(server.node.connect()) as session:
            session.pgconn.send_query(b"CHECKPOINT")
            self.wait(server, lambda: until, rest=5)
            try:
                yield
            finally:
                until[:1] = [0]


class _Changes:
    """Counts the changes to files that matter, and a run of writes as one."""

    def __init__(self, wanted: int | None) -> None:
        self._left, self._last = wanted or 0, ""

    def is_the_one(self, point: Point) -> bool:
        if not point.is_io or layout.is_dispensable(point.subject):
            return False
        change = f"{point.call} {sampling.kind_of(point.subject)}"
        if change == self._last:
            return False
        self._left, self._last = self._left - 1, change
        return self._left == 0
