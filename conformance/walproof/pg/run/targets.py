"""What a scenario may say has to happen, and how a recording shows that it did."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from walproof.crash.history import Move, Resize, Step, Write
from walproof.pg.io.layout import Page
from walproof.pg.run.recording import Recording


class Target(NamedTuple):
    happened: Callable[[Recording], bool]
    # With the setting that is most likely to blame.
    otherwise: str


def missed(recording: Recording, names: Collection[str]) -> list[str]:
    return [
        f"on the {recording.node}, {TARGETS[name].otherwise}"
        for name in sorted(names)
        if not TARGETS[name].happened(recording)
    ]


def _steps(recording: Recording) -> Sequence[Step]:
    return recording.history.steps[recording.span.start : recording.span.stop]


def _page_writes(recording: Recording) -> Iterator[tuple[Write, Page]]:
    """Of main forks, and without those that only extend a file with zeros."""
    for step in _steps(recording):
        first = recording.layout.first_page(step.path)
        if isinstance(step, Write) and step.head and first and first.fork == 0:
            block = first.block + step.offset // recording.layout.block_size
            yield step, first._replace(block=block)


def _evicts(recording: Recording) -> bool:
    """A bulk load writes pages too, but new ones that no record has changed."""
    log, old_files = recording.log, recording.history.start.contents
    return any(
        recording.glossary.processes.get(write.pid) != "checkpointer"
        and (write.file in old_files or log.change_after(page, 0) is not None)
        for write, page in _page_writes(recording)
    )


def _skips_wal(recording: Recording) -> bool:
    return any(
        page.locator not in recording.log.first_mention for _, page in _page_writes(recording)
    )


def _checkpoints(recording: Recording) -> bool:
    return any(point in recording.span for point, _ in recording.log.redo_points)


def _recycles(recording: Recording) -> bool:
    moves = (step for step in _steps(recording) if isinstance(step, Move) and step.old)
    return any(m.old and recording.layout.segment_start(f"pg_wal/{m.old[1]}") for m in moves)


def _truncates(recording: Recording) -> bool:
    sizes: dict[int, int] = {}
    for step in _steps(recording):
        if isinstance(step, Write):
            sizes[step.file] = max(sizes.get(step.file, 0), step.offset + step.size)
        elif isinstance(step, Resize) and 0 < step.size < sizes.get(step.file, 0):
            return True
    return False


def _writes_a_second_file(recording: Recording) -> bool:
    return any(
        page.block >= recording.layout.blocks_per_file for _, page in _page_writes(recording)
    )


TARGETS = {
    "eviction": Target(_evicts, "no dirty page was evicted; shared_buffers may be too large"),
    "checkpoint": Target(_checkpoints, "no checkpoint or restartpoint was completed"),
    "recycling": Target(
        _recycles, "no WAL was recycled or removed; see max_wal_size, wal_keep_size, summarize_wal"
    ),
    "truncation": Target(_truncates, "VACUUM cut no relation; see vacuum_truncate"),
    "second-segment": Target(_writes_a_second_file, "no relation grew into a second file"),
    "skipped-wal": Target(
        _skips_wal, "no relation was filled without WAL; see wal_level and wal_skip_threshold"
    ),
}
