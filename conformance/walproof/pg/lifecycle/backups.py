"""Base backups of a life cycle's servers: full, incremental, or stalled beside some work."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from walproof.cluster.node import PORT, USER, Node
from walproof.crash import journal
from walproof.pg.lifecycle.world import Broken, Server, World

# After a failover, the new primary may not descend from a backup, or have summarized all since.
_UNRELATED = re.compile("not in this server's history|manifest requires WAL|summaries are required")
_STALLS_AT = ("base/", "base/5/1", "base/5/26", "global/", "pg_xact")


class Backups:
    def __init__(self, world: World) -> None:
        self._world = world
        # A full backup of the primary, on its present timeline.
        self.full: Path | None = None
        # The last full one and its increments, and whether they have seen a failover.
        self._chain, self._is_doubtful = list[Path](), False

    def take_full(self) -> None:
        self.full = self._world.folder() / "full"
        self._run(self._world.primary, self.full, None, "--no-sync")
        self._chain, self._is_doubtful = [self.full], False

    def after_failover(self) -> None:
        self.full, self._is_doubtful = None, True

    def copy(self, source: Server, node: Node, meanwhile: Callable[[], None] | None = None) -> None:
        """Into the node's empty data directory."""
        if not meanwhile:
            self._run(source, node.data, node)
            return
        prefix = self._world.random.choice(_STALLS_AT)
        with ThreadPoolExecutor(1) as pool:
            with journal.holding(node.lives[-1].journal, "writes", prefix) as held:
                backup = pool.submit(self._run, source, node.data, node)
                self._world.wait(source, lambda: held() or backup.done())
                meanwhile()
            backup.result()

    def combine(self, node: Node) -> bool:
        """The same from a new increment of the primary's. False if there can be none."""
        if not self._chain:
            return False
        increment = self._world.folder() / "increment"
        manifest = f"--incremental={self._chain[-1]}/backup_manifest"
        try:
            self._run(self._world.primary, increment, None, manifest, "--no-sync")
        except Broken as broken:
            if self._is_doubtful and _UNRELATED.search(str(broken)):
                return False
            raise
        self._chain.append(increment)
        self._world.facts.add("incremental backup")
        self._world.run_tool("pg_combinebackup", node, *self._chain, "--output", node.data)
        return True

    def _run(self, source: Server, target: Path, recorded: Node | None, *options: str) -> None:
        server = f"--host={source.node.folder}", f"--port={PORT}", f"--username={USER}"
        given = *server, "--checkpoint=fast", f"--pgdata={target}", *options
        self._world.stall_archivers(False)
        self._world.run_tool("pg_basebackup", recorded, *given)
