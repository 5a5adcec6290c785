"""Before WAL of an unknown version is believed, the build's own pg_waldump must read it alike."""

import re
from dataclasses import replace

from walproof.cluster.node import Node
from walproof.errors import NoVerdict
from walproof.pg.harness import Harness
from walproof.pg.io import wal
from walproof.pg.io.layout import FORKS, Page, lsn_text, tablespace
from walproof.pg.run.recording import Recording

_RECORDS = 5000
_BLOCK = re.compile(r"blkref #\d+: rel (\d+)/(\d+)/(\d+)(?: fork (\w+))? blk (\d+)( FPW(?! for))?")


def confirm_format(harness: Harness, recording: Recording) -> None:
    segment = next(iter(recording.wal.values()))
    if (magic := int.from_bytes(segment.read(0, 2), "little")) not in wal.KNOWN_MAGICS:
        compare(harness, recording, f"the WAL's version, {magic:04X}, is not known")


def compare(harness: Harness, recording: Recording, why: str) -> int:
    """Gives how many records were compared."""
    log, sizes = recording.log, recording.layout
    segments = {sizes.segment_start(path) or 0: data for path, data in recording.wal.items()}
    reader = wal.Reader(sizes, {}, log.start)
    ours: list[list[tuple[Page, bool]]] = []
    for at in sorted(segments):
        if len(ours) < _RECORDS:
            records = reader.write(at, 0, bytes(segments[at]))
            ours += [[(block.page, block.image) for block in each.blocks] for each in records]
    del ours[_RECORDS:]
    with Node(harness.box, harness.installed) as node:
        node.install(replace(recording.base.image, folders=["pg_wal"], files=recording.wal))
        options = ["-p", str(node.data), "-s", lsn_text(log.start), "-n", str(len(ours))]
        command = [str(harness.installed.program("pg_waldump")), *options]
        _, said = harness.box.run(command, harness.installed.environment)
    theirs = [
        [
            (
                Page(int(db), int(rel), FORKS.index(fork or "main"), int(n), tablespace(int(at))),
                bool(fpw),
            )
            for at, db, rel, fork, n, fpw in _BLOCK.findall(record)
        ]
        for record in re.split(r"^rmgr: ", said, flags=re.MULTILINE)[1:]
    ]
    if not ours or ours != theirs:
        raise NoVerdict(f"{why}, and pg_waldump reads it otherwise")
    return len(ours)
