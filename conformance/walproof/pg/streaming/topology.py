"""The nodes of one scenario and the lines between them: starting, watching and ending them."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from walproof.errors import NoVerdict
from walproof.pg import processes
from walproof.pg.io import layout
from walproof.pg.server import SEGMENT_SIZE
from walproof.pg.setup import Setup
from walproof.pg.streaming import nodes
from walproof.pg.streaming.nodes import Postgres
from walproof.pg.streaming.observer import Observer
from walproof.pg.streaming.scenario import Scenario
from walproof.pg.streaming.tap import Tap

UPSTREAM = {"standby": "primary", "cascade": "standby", "receivewal": "primary"}

# Rest is counted in samples that find every process asleep, so a loaded machine cannot fake it.
SAMPLE_SECONDS = 0.01
BRIEF_REST, LONG_REST = 12, 200
_RESTING_SAMPLES_PER_WAKE = 6
_MOST_SECONDS_AWAKE = 60


class Topology(contextlib.ExitStack):
    """Leaving it stops every node. Their folders and journals go with `folders`."""

    def __init__(
        self, setup: Setup, scenario: Scenario, observer: Observer, folders: contextlib.ExitStack
    ) -> None:
        super().__init__()
        self.servers: dict[str, Postgres] = {}
        self.taps: dict[str, Tap] = {}
        self.applied: dict[str, int] = {}
        self.archived: dict[str, bytes] = {}
        self._setup, self._scenario, self._observer = setup, scenario, observer
        self._folders = folders
        self._other_pids: list[int] = []
        self._archive = self._folder() if scenario.archives else None
        control = setup.cluster.files[layout.CONTROL_FILE]
        self.layout = layout.read(control, SEGMENT_SIZE)

    def add_server(self, name: str) -> Postgres:
        """A standby is a copy of the cluster from before the primary's start."""
        image, wiring = self._setup.cluster, self._scenario.wiring(name)
        if name != "primary":
            image = replace(image, files=image.files | {"standby.signal": b""})
            wiring["primary_conninfo"] = self._add_tap(name).conninfo
        if archive := self._archive:
            draft, final = f"{archive}/.{name}", f"{archive}/%f"
            wiring["archive_mode"] = "always"
            wiring["archive_command"] = (
                f"test -f {final} || (cat %p > {draft} && mv {draft} {final})"
            )
            wiring["restore_command"] = f"test -f {final} && cat {final} > %p"
        settings = {**self._scenario.chosen(self._setup, name), **wiring}
        node = Postgres(self._setup, self._observer, self._folders, name, image, settings)
        self.servers[name] = node
        self.callback(node.halt)
        return node

    def add_receivewal(self) -> None:
        conninfo = self._add_tap("receivewal").conninfo
        running = nodes.receivewal(self._setup, self._observer, self._folder(), conninfo)
        self._other_pids.append(self.enter_context(running))

    def lines_of(self, name: str) -> list[Tap]:
        return [tap for node, tap in self.taps.items() if name in (node, UPSTREAM[node])]

    def look(self) -> None:
        """Notes what the servers say of themselves, and what the archive holds."""
        with self._observer.lock:
            for name, node in self.servers.items():
                if node.session and node.recovering:
                    self.applied[name] = node.lsn("pg_last_wal_replay_lsn()")
                    self._observer.note("Apply", name, self.applied[name])
            if self._scenario.slot and (primary := self.servers["primary"]).session:
                # In this order, since both move on.
                oldest = self.oldest_segment(primary)
                slot = primary.lsn("SELECT restart_lsn FROM pg_replication_slots")
                self._observer.note("Slot", self._scenario.slot, slot, oldest)
            if self._archive:
                self._look_at_archive(self._archive)

    def oldest_segment(self, node: Postgres) -> int:
        names = (f"pg_wal/{file.name}" for file in (node.server.data / "pg_wal").iterdir())
        return min(filter(None, map(self.layout.segment_start, names)))

    def wait(self, done: Callable[[], object], rest: int, progress: Callable[[], object]) -> bool:
        """False if everything has come to rest for that many samples, and `done` is still false."""
        deadline = time.monotonic() + _MOST_SECONDS_AWAKE
        resting, last = 0, None
        while not done():
            if resting >= rest:
                return False
            if time.monotonic() > deadline:
                raise NoVerdict(f"the servers neither finish nor rest in {_MOST_SECONDS_AWAKE} s")
            time.sleep(SAMPLE_SECONDS)
            pids = [pid for node in self.servers.values() if (pid := node.server.pid)]
            echoing = [pid for tap in self.taps.values() for pid in tap.echoing]
            asleep = processes.all_asleep([*pids, *self._other_pids], but=echoing)
            self.look()
            lines = [tuple(tap.furthest) for tap in self.taps.values()]
            now = progress(), lines, dict(self.applied), len(self.archived)
            resting, last = resting + asleep if now == last else 0, now
            if asleep and resting % _RESTING_SAMPLES_PER_WAKE == 1:
                for node in self.servers.values():
                    node.server.wake_postmaster()
        return True

    def _look_at_archive(self, archive: Path) -> None:
        new = [file for file in archive.glob("0*") if file.name not in self.archived]
        if new:
            self.archived |= {file.name: file.read_bytes() for file in new}
            self._observer.note("Archive", "primary", files=dict(self.archived))

    def _add_tap(self, name: str) -> Tap:
        upstream = self.servers[UPSTREAM[name]]
        tap = self.taps[name] = Tap(self._observer, name, self._folder(), lambda: upstream.folder)
        self.callback(tap.close)
        return tap

    def _folder(self) -> Path:
        return self._folders.enter_context(self._setup.box.folder())
