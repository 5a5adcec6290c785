"""Timeline history files, and whether a server has kept to its target's."""

import itertools
import re
from pathlib import Path

from walproof.pg.io import layout
from walproof.pg.io.layout import Layout

_STEP = re.compile(
    r'restored log file "(?P<history>\w{8})\.history"|new target timeline is (?P<target>\d+)'
    r'|restored log file "(?P<segment>\w{24})"|starting PostgreSQL|forked off current'
)


def ends(history: Path) -> dict[int, int]:
    """By earlier timeline, the LSN at which it was left."""
    entries = [line.split() for line in history.read_text("utf-8").splitlines() if line.strip()]
    return {int(timeline): layout.parse_lsn(lsn) for timeline, lsn, *_ in entries}


def segments(history: Path, lsns: range, sizes: Layout) -> list[str]:
    """Those that a recovery to that timeline reads. The first timeline has no such file."""
    left, size = ends(history) if history.exists() else {}, sizes.segment_size
    return [
        sizes.segment_name(
            min([int(history.stem, 16), *(t for t in left if left[t] >= end)]), end - 1
        )
        for end in range(lsns.start - lsns.start % size + size, lsns.stop + size, size)
    ]


def holds_its_whole_timeline(segment: str, history: Path, sizes: Layout) -> bool:
    left = ends(history).items() if history.exists() else ()
    return any(
        sizes.segment_name(timeline, began) == sizes.segment_name(timeline, ended) == segment
        for (_, began), (timeline, ended) in itertools.pairwise(left)
    )


def stray_segment(log: str, archive: Path, sizes: Layout) -> tuple[str, str] | None:
    """The first that it restored from a timeline which its target had left, and the right one."""
    target = 0
    for step in _STEP.finditer(log):
        if step["history"] or step["target"]:
            target = max(target, int(step["history"] or "0", 16), int(step["target"] or 0))
        elif not (name := step["segment"]):
            target = 0
        elif (history := archive / f"{target:08X}.history").exists() and (
            right := _in_its_place(name, history, sizes)
        ):
            return name, right
    return None


def stray_file(data: Path, sizes: Layout) -> tuple[str, str] | None:
    """The same for one that pg_rewind has left, if the source no longer had the right one."""
    pg_wal, label = data / "pg_wal", data / "backup_label"
    # There is no label if there was nothing to rewind.
    if not label.exists():
        return None
    first, history = label.read_text("utf-8").split()[5][8:24], max(pg_wal.glob("*.history"))
    for file in sorted(each for each in pg_wal.glob("?" * 24) if each.name[8:] >= first):
        if (right := _in_its_place(file.name, history, sizes)) and not (pg_wal / right).exists():
            return file.name, right
    return None


def _in_its_place(name: str, history: Path, sizes: Layout) -> str | None:
    """The segment that the history asks for, if it leaves this one's timeline before its end."""
    end, left = (sizes.segment_start(f"pg_wal/{name}") or 0) + sizes.segment_size, ends(history)
    if left.get(int(name[:8], 16), end) >= end:
        return None
    right = min([int(history.stem, 16), *(each for each, lsn in left.items() if lsn >= end)])
    return f"{right:08X}{name[8:]}"
