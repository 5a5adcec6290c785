"""The build's pg_checksums on every page that PostgreSQL protects. Tests NoTornPageServed."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from walproof.cluster.node import Node
from walproof.errors import NoVerdict
from walproof.pg.finding import Finding, Probe
from walproof.pg.io import layout

_BAD_PAGE = re.compile(r'checksum verification failed in file "([^"]+)", block ([0-9]+)')


def check(
    node: Node, in_use: Mapping[int, Collection[str] | int], block_size: int
) -> list[Finding]:
    """The server must be shut down cleanly.

    `in_use` has every database: with the paths of its logged relations, or else its tablespace,
    in which all its files count. A move that did not commit leaves orphans in another.
    """
    data = node.data
    shared = {path for paths in in_use.values() if not isinstance(paths, int) for path in paths}

    def is_protected(path: str) -> bool:
        """A torn free space or visibility map is read as zeros, and an orphan is never read."""
        page = layout.first_page(path)
        if not page or page.fork or (page.database and page.database not in in_use):
            return False
        paths = in_use[page.database] if page.database else shared
        if isinstance(paths, int):
            return page.tablespace == layout.tablespace(paths)
        return path.partition(".")[0] in paths

    _tidy(data, block_size)
    status, said = node.tool("pg_checksums", "--check")
    bad = [(os.path.relpath(file, data), block) for file, block in _BAD_PAGE.findall(said)]
    if found := [(path, block) for path, block in bad if is_protected(path)]:
        cause = (
            f"pg_checksums finds an invalid page in block {found[0][1]} of relation {found[0][0]}"
        )
        return [Finding("NoTornPageServed", cause, probe=Probe(filenode=Path(found[0][0]).stem))]
    if status and "Checksum operation completed" not in said:
        raise NoVerdict(f"pg_checksums could not check the recovered cluster:\n{said}")
    return []


def _tidy(data: Path, block_size: int) -> None:
    """Removes what a crash can leave, and the server ignores, but pg_checksums gives up at."""
    for tablespace in data.glob("pg_tblspc/*"):
        if not any(tablespace.iterdir()):
            tablespace.rmdir()
    for folder in (
        data / "global",
        *data.glob("base/[0-9]*"),
        *data.glob("pg_tblspc/*/PG_*/[0-9]*"),
    ):
        for file in list(os.scandir(folder)):
            if not file.name[0].isdigit():
                if file.name not in ("pg_control", "pg_filenode.map", "PG_VERSION"):
                    Path(file).unlink()
            elif (size := file.stat().st_size) % block_size:
                os.truncate(file, size - size % block_size)
