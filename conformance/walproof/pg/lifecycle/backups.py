"""Base backups of a life cycle's servers: full, incremental, or stalled beside some work."""

import re
import struct
import tarfile
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from walproof.cluster.node import PORT, USER, Node
from walproof.crash import journal
from walproof.crash.content import Content
from walproof.crash.disk import nothing_survives
from walproof.crash.image import Image
from walproof.pg.io import layout
from walproof.pg.lifecycle import tools
from walproof.pg.lifecycle.server import Broken, Server
from walproof.pg.lifecycle.world import World

# After a failover, the new primary may not descend from a backup, or have summarized all since.
_UNRELATED = re.compile("not in this server's history|manifest requires WAL|summaries are required")
_STALLS_AT = ("base/", "base/5/1", "base/5/26", "global/", "pg_xact")
_WAL_METHODS = ("stream", "fetch", "none")
_SHARE_ON_A_FULL_DISK = 0.5
_FORMATS: list[list[str]] = [[], ["--format=tar"], ["--format=tar", "--compress=1"]]
_FILES = ("base/", "global/pg_control", "pg_wal/", "pg_xact/", "backup_label", "backup_manifest")
_PACKED_FILES = ("base.tar", "base.tar", "pg_wal.tar")
_TRUNCATIONS = """
    SELECT FROM pg_available_wal_summaries(), pg_wal_summary_contents(tli, start_lsn, end_lsn)
    WHERE (relfilenode::bigint, reldatabase::bigint, relforknumber) = (%s, %s, 0)
      AND is_limit_block AND relblocknumber BETWEEN 1 AND %s
"""


def _lsns(file: Path, block_size: int) -> list[int]:
    content = file.read_bytes()
    halves = (struct.unpack_from("<II", content, at) for at in range(0, len(content), block_size))
    return [high << 32 | low for high, low in halves]


def _add(unpacked: Image, archive: Path, prefix: str) -> None:
    with tarfile.open(archive) as tar:
        for member in tar:
            path = prefix + member.name.removeprefix("./")
            if file := tar.extractfile(member):
                unpacked.files[path] = Content(file.read())
            elif path not in unpacked.folders:
                unpacked.folders.append(path)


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

    def copy(
        self, source: Server, server: Server, meanwhile: Callable[[], None] | None = None
    ) -> None:
        """Into the server's empty data directory."""
        world, node = self._world, server.node
        # Unless it is streamed along, the source must keep the WAL.
        method = world.random.choice(_WAL_METHODS) if world.keeping == "wal_keep_size" else "stream"
        options = [f"--wal-method={method}"]
        if not meanwhile:
            # A tablespace would have an archive of its own.
            formats = [[]] if any(source.node.data.glob("pg_tblspc/*")) else _FORMATS
            doomed, packing = world.random.choice(formats), world.random.choice([[], *formats])

            def run(*more: str) -> None:
                self._run(source, node.data, node, *options, *more)

            self._on_a_full_disk("pg_basebackup", server, lambda: run(*doomed), bool(doomed))
            run(*packing)
            if packing:
                self._unpack(server)
            return
        prefix = self._world.random.choice(_STALLS_AT)
        with ThreadPoolExecutor(1) as pool:
            with journal.holding(node.lives[-1].journal, "writes", prefix) as held:
                backup = pool.submit(self._run, source, node.data, node, *options)
                self._world.wait(source, lambda: held() or backup.done())
                meanwhile()
            backup.result()

    def _on_a_full_disk(
        self, tool: str, server: Server, run: Callable[[], None], is_packed: bool = False
    ) -> None:
        """A first attempt, if any, finds no room for some files. It must then say so."""
        world = self._world
        if world.random.random() > _SHARE_ON_A_FULL_DISK:
            return
        prefix = world.random.choice(_PACKED_FILES if is_packed else _FILES)
        with journal.out_of_space(server.node.lives[-1].journal, prefix) as failures:
            try:
                run()
            except Broken:
                if not failures():
                    raise
            else:
                if failures():
                    raise Broken(f"{tool} reports success after a write has failed\n{prefix}")
        world.replace(server, Image(0, [], {}, []))

    def _unpack(self, server: Server) -> None:
        """What a power loss has left of the archives."""
        self._world.reinstall(server, nothing_survives)
        unpacked, data = Image(0, [], {}, []), server.node.data
        try:
            _add(unpacked, next(data.glob("base.tar*"), data / "base.tar"), "")
            for streamed in data.glob("pg_wal.tar*"):
                _add(unpacked, streamed, "pg_wal/")
        except (tarfile.TarError, FileNotFoundError, EOFError, zlib.error) as error:
            raise Broken(f"a backup in tar format cannot be unpacked\n{error}") from error
        self._world.replace(server, unpacked)

    def combine(self, server: Server) -> bool:
        """The same from a new increment of the primary's. False if there can be none."""
        node = server.node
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

        def run() -> None:
            tools.run(self._world, "pg_combinebackup", node, *self._chain, "--output", node.data)

        self._on_a_full_disk("pg_combinebackup", server, run)
        run()
        self._check_blocks(node.data)
        return True

    def _check_blocks(self, combined: Path) -> None:
        """Redo will not mend a block that changed between the starts of two backups."""
        primary, size = self._world.primary.node, self._world.base.layout.block_size
        labels = ((each / "backup_label").read_text("utf-8") for each in self._chain[-2:])
        # An older LSN may differ, as redo sets it for a hint's image where a primary need not.
        since, began = (layout.parse_lsn(label.split()[3]) for label in labels)
        for file in (*combined.glob("base/*/*"), *combined.glob("pg_tblspc/*/*/*/*")):
            original = primary.data / (path := file.relative_to(combined))
            if not file.name.isdigit() or not original.exists():
                continue
            pairs = zip(_lsns(file, size), _lsns(original, size), strict=False)
            for block, (ours, theirs) in enumerate(pairs):
                if ours != theirs and (since < theirs < began or not theirs):
                    with primary.connect() as connection:
                        given = [int(file.name), int(file.parent.name), block]
                        was_cut = connection.execute(_TRUNCATIONS, given).rowcount
                    cause = "an incremental backup restores an old version of a block"
                    where = f"block {block} of {path}{', which VACUUM had cut off' * bool(was_cut)}"
                    raise Broken(f"{cause}\n{where}", "RecoveredIsPrefix")

    def _run(self, source: Server, target: Path, recorded: Node | None, *options: str) -> None:
        server = f"--host={source.node.folder}", f"--port={PORT}", f"--username={USER}"
        given = *server, "--checkpoint=fast", f"--pgdata={target}", *options
        self._world.stall_archivers(False)
        tools.run(self._world, "pg_basebackup", recorded, *given)
