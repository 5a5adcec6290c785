"""What a life cycle has left in its archive, whether or not a recovery came to need it."""

from pathlib import Path

from walproof.pg.io.layout import Layout
from walproof.pg.lifecycle.server import Broken


def is_written(segment: Path, sizes: Layout) -> bool:
    """A recycled one has the address of its earlier life, and a new one has none."""
    with segment.open("rb") as opened:
        address = int.from_bytes(opened.read(16)[8:], "little")
    return address == sizes.segment_start(f"pg_wal/{segment.name}")


def check(archive: Path, sizes: Layout) -> None:
    for segment in sorted(archive.glob("[0-9A-F]" * 24)):
        if not is_written(segment, sizes):
            cause = "a server has archived a segment that holds no WAL of its own"
            raise Broken(f"{cause}\n{segment.name}", "RecoveredIsPrefix")
