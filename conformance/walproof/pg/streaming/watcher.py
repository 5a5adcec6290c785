"""Asks the servers of a streaming scenario how far they are, and waits for them."""

import time
from collections.abc import Callable
from pathlib import Path

from walproof.cluster import processes
from walproof.cluster.node import Node
from walproof.errors import NoVerdict
from walproof.pg.run.topology import Topology

# Rest is counted in samples that find every process asleep, so a loaded machine cannot fake it.
SAMPLE_SECONDS = 0.01
BRIEF_REST, LONG_REST = 12, 200
_RESTING_SAMPLES_PER_WAKE = 6
_MOST_SECONDS_AWAKE = 60


class Watcher:
    def __init__(self, nodes: Topology) -> None:
        self.applied: dict[str, int] = {}
        self.archived: dict[str, bytes] = {}
        self._nodes, self._observer = nodes, nodes.observer
        self._processes = processes.Watch()

    def look(self) -> None:
        """Notes what the servers say of themselves, and what the archive holds."""
        servers, slot = self._nodes.servers, self._nodes.scenario.slot
        with self._observer.lock:
            for name, node in servers.items():
                if node.session and node.recovering:
                    self.applied[name] = node.lsn("pg_last_wal_replay_lsn()")
                    self._observer.note("Apply", name, self.applied[name])
            if slot and (primary := servers["primary"]).session:
                # In this order, since both move on.
                oldest = self.oldest_segment(primary)
                restart = primary.lsn("SELECT restart_lsn FROM pg_replication_slots")
                self._observer.note("Slot", slot, restart, oldest)
            if self._nodes.archive:
                self._look_at_archive(self._nodes.archive)

    def oldest_segment(self, node: Node) -> int:
        names = (f"pg_wal/{file.name}" for file in (node.data / "pg_wal").iterdir())
        return min(filter(None, map(self._nodes.base.layout.segment_start, names)))

    def wait(self, done: Callable[[], object], rest: int, progress: Callable[[], object]) -> bool:
        """False if everything has come to rest for that many samples, and `done` is still false."""
        servers, proxies = self._nodes.servers.values(), self._nodes.proxies.values()
        deadline = time.monotonic() + _MOST_SECONDS_AWAKE
        resting, last = 0, None
        while not done():
            if resting >= rest:
                return False
            if time.monotonic() > deadline:
                raise NoVerdict(f"the servers neither finish nor rest in {_MOST_SECONDS_AWAKE} s")
            time.sleep(SAMPLE_SECONDS)
            pids = [pid for node in servers if (pid := node.pid)]
            echoing = [pid for proxy in proxies for pid in proxy.echoing]
            asleep = self._processes.all_asleep([*pids, *self._nodes.other_pids], but=echoing)
            self.look()
            lines = [tuple(proxy.furthest) for proxy in proxies]
            now = progress(), lines, dict(self.applied), len(self.archived)
            resting, last = resting + asleep if now == last else 0, now
            if asleep and resting % _RESTING_SAMPLES_PER_WAKE == 1:
                for node in servers:
                    node.wake_postmaster()
        return True

    def _look_at_archive(self, archive: Path) -> None:
        new = [file for file in archive.glob("0*") if file.name not in self.archived]
        if new:
            self.archived |= {file.name: file.read_bytes() for file in new}
            self._observer.note("Archive", "primary", files=dict(self.archived))
