"""What /proc says of the machine's processes."""

import contextlib
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple


class Process(NamedTuple):
    pid: int
    parent: int
    # Running, waiting for a core, or in I/O.
    busy: bool


def every() -> list[Process]:
    found = []
    for folder in Path("/proc").iterdir():
        if folder.name.isdigit():
            with contextlib.suppress(OSError, ValueError):
                state, parent = (folder / "stat").read_bytes().rpartition(b")")[2].split()[:2]
                found.append(Process(int(folder.name), int(parent), state in (b"R", b"D")))
    return found


def all_asleep(ancestors: Collection[int], but: Collection[int] = ()) -> bool:
    """Whether these processes and their descendants all wait for something other than I/O."""
    processes, family = every(), set(ancestors)
    while more := {process.pid for process in processes if process.parent in family} - family:
        family |= more
    family -= set(but)
    return not any(process.busy for process in processes if process.pid in family)
