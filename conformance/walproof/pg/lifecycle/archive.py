"""What a life cycle has left in its archive, whether or not a recovery came to need it."""

from pathlib import Path

from walproof.pg.io.layout import Layout
from walproof.pg.lifecycle.server import Broken, Server
from walproof.pg.lifecycle.timelines import ends


def is_written(segment: Path, sizes: Layout) -> bool:
    """A recycled one has the address of its earlier life, and a new one has none."""
    with segment.open("rb") as opened:
        address = int.from_bytes(opened.read(16)[8:], "little")
    return address == sizes.segment_start(f"pg_wal/{segment.name}")


def check(archive: Path, sizes: Layout) -> None:
    for segment in sorted(archive.glob("[0-9A-F]" * 24), key=lambda s: (_is_last(s, sizes), s)):
        if not is_written(segment, sizes):
            cause = "a server has archived a segment that holds no WAL of its own"
            last = ", in which its timeline ends" * _is_last(segment, sizes)
            raise Broken(f"{cause}\n{segment.name}{last}", "RecoveredIsPrefix")


def _is_last(segment: Path, sizes: Layout) -> bool:
    left = (each for history in segment.parent.glob("*.history") for each in ends(history).items())
    return any(sizes.segment_name(timeline, lsn) == segment.name for timeline, lsn in left)


def check_due(archive: Path, server: Server, name: str) -> None:
    """That file is complete, and the server has not crashed since."""
    is_marked = (server.node.data / "pg_wal/archive_status" / f"{name}.ready").exists()
    if not is_marked and not (archive / name).exists():
        cause = f"a complete file of WAL is neither archived nor marked for it\n{name}"
        raise Broken(f"{cause} of {server.name}", "RecoveredIsPrefix")


def check_primary(
    archive: Path, primary: Server, timeline: int, lsns: range, sizes: Layout
) -> None:
    """It has written and flushed that WAL on its own timeline."""
    size = sizes.segment_size
    for start in range(lsns.start - lsns.start % size, lsns.stop - size + 1, size):
        name = sizes.segment_name(timeline, start)
        if not (primary.node.data / "pg_wal" / name).exists() and not (archive / name).exists():
            cause = f"a primary has removed WAL that was not archived\n{name} of {primary.name}"
            raise Broken(cause, "RecoveredIsPrefix")
        if primary.archives_from is not None and start + size > primary.archives_from:
            check_due(archive, primary, name)
