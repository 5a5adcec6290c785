"""Base backups of a life cycle's servers: full, incremental, or stalled beside some work."""

import re
import tarfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from walproof.cluster.node import PORT, USER, Node
from walproof.crash import journal
from walproof.crash.content import Content
from walproof.crash.disk import nothing_survives
from walproof.crash.image import Image
from walproof.pg.lifecycle import increments, tools
from walproof.pg.lifecycle.server import Broken, Server
from walproof.pg.lifecycle.world import World

INCREMENTAL = "incremental backup"

# After a failover, the new primary may not descend from a backup, or have summarized all since.
_UNRELATED = re.compile("not in this server's history|manifest requires WAL|summaries are required")
_LARGEST_IN_MEMORY = 200 << 20
_COPYING = ("--copy", "--copy-file-range")
_WAL_METHODS = ("stream", "fetch", "none")
_SHARE_ON_A_FULL_DISK = 0.5
_GZIP = "--compress=1"
_FORMATS: list[list[str]] = [[], ["--format=tar"], ["--format=tar", _GZIP]]
_FILES = ("base/", "global/pg_control", "pg_wal/", "pg_xact/", "backup_label", "backup_manifest")
_PACKED_FILES = ("base.tar", "base.tar", "pg_wal.tar")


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
        self._is_small = world.base.image.size < _LARGEST_IN_MEMORY

    def take_full(self) -> None:
        self.full = self._folder() / "full"
        self._run(self._world.primary, self.full, None, "--no-sync")
        tools.run(self._world, "pg_verifybackup", None, self.full)
        is_to_stop = self._world.changed.get("summarize_wal") == "off"
        self._chain, self._is_doubtful = [self.full], is_to_stop or not self._summarizes()

    def after_failover(self) -> None:
        self.full, self._is_doubtful = None, True

    def doubt_the_summaries(self) -> None:
        self._is_doubtful = True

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
        tools.stalled(
            world, server, lambda: self._run(source, node.data, node, *options), meanwhile
        )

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

    def take_increment(self) -> bool:
        """Of the primary. False if there can be none."""
        primary = self._world.primary
        if not self._chain or not self._summarizes():
            return False
        increment = self._folder() / "increment"
        manifest = f"--incremental={self._chain[-1]}/backup_manifest"
        try:
            self._run(primary, increment, None, manifest, "--no-sync")
        except Broken as broken:
            if self._is_doubtful and _UNRELATED.search(str(broken)):
                return False
            raise
        self._chain.append(increment)
        return True

    def check_chain(self) -> None:
        """The primary has been idle since the last increment."""
        world = self._world
        with world.harness.box.folder(self._is_small) as folder:
            combined, copying = folder / "combined", world.random.choice(_COPYING)
            try:
                self._combine(combined, None, "--no-sync", copying)
            except Broken as broken:
                if "not supported on this platform" not in str(broken):
                    raise
                self._combine(combined, None, "--no-sync")
            world.aside += self._wrong_blocks(combined)
            world.aside += increments.of_maps(combined, world.primary.node, world.base.layout)

    def combine(self, server: Server) -> bool:
        """As `copy`, from a new increment of the primary's. False if there can be none."""
        node = server.node
        if not self.take_increment():
            return False
        self._world.facts.add(INCREMENTAL)
        self._on_a_full_disk("pg_combinebackup", server, lambda: self._combine(node.data, node))
        self._combine(node.data, node)
        for broken in self._wrong_blocks(node.data):
            raise broken
        return True

    def _wrong_blocks(self, combined: Path) -> Iterator[Broken]:
        world = self._world
        tools.run(world, "pg_verifybackup", None, combined)
        return increments.of_blocks(combined, self._chain, world.primary.node, world.base.layout)

    def _combine(self, output: Path, recorded: Node | None, *options: str) -> None:
        given = *map(str, self._chain), f"--output={output}", *options
        tools.run(self._world, "pg_combinebackup", recorded, *given)

    def _summarizes(self) -> bool:
        with self._world.primary.node.connect() as connection:
            asked = "SELECT WHERE current_setting('summarize_wal', true) = 'on'"
            return bool(connection.execute(asked).rowcount)

    def _folder(self) -> Path:
        return self._world.folder(self._is_small)

    def _run(self, source: Server, target: Path, recorded: Node | None, *options: str) -> None:
        server = f"--host={source.node.folder}", f"--port={PORT}", f"--username={USER}"
        given = *server, "--checkpoint=fast", f"--pgdata={target}", *options
        self._world.stall_archivers(False)
        try:
            tools.run(self._world, "pg_basebackup", recorded, *given)
        except Broken as broken:
            # It was built without zlib.
            if _GZIP not in options or "does not support compression" not in str(broken):
                raise
            self._run(source, target, recorded, *(each for each in options if each != _GZIP))
