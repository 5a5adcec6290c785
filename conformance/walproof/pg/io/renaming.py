"""Finds where WAL is written to a segment that another process is still giving its name."""

from collections.abc import Iterator

from walproof.crash.history import History, Move, Step, Sync, Write


def races(history: History) -> Iterator[range]:
    """Each from a rename by durable_rename to its sync of pg_wal, or to the recording's end."""
    last: dict[int, Step] = {}
    # By process: the step and the file of its rename, and whether another has written there.
    renaming: dict[int, tuple[int, int, bool]] = {}
    for number, step in enumerate(history.steps):
        if step.pid in renaming and not _syncs(step, renaming[step.pid][1]):
            began, _, is_raced = renaming.pop(step.pid)
            if is_raced and isinstance(step, Sync) and step.path == "pg_wal":
                yield range(began, number + 1)
        if isinstance(step, Write):
            renaming = {p: (at, f, r or f == step.file) for p, (at, f, r) in renaming.items()}
        is_renamed = isinstance(step, Move) and step.old and step.new
        if is_renamed and step.path.startswith("pg_wal/") and _syncs(last.get(step.pid), step.file):
            renaming[step.pid] = number, step.file, False
        last[step.pid] = step
    yield from (range(at, len(history.steps) + 1) for at, _, raced in renaming.values() if raced)


def _syncs(step: Step | None, file: int) -> bool:
    return isinstance(step, Sync) and step.file == file
