"""Clears up after a server that could not do so itself."""

import contextlib
import ctypes
import os
import re
import signal
from pathlib import Path

from walproof.pg import processes

_IPC_RMID = 0


def kill_family(pid: int) -> None:
    """Kills a process and its descendants. A postmaster's children each leave its process group."""
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGSTOP)
        for process in processes.every():
            if process.parent == pid:
                kill_family(process.pid)
        # Backends make segments that the postmaster never maps.
        for file in shared_files(pid):
            file.unlink(missing_ok=True)
        os.kill(pid, signal.SIGKILL)


def shared_files(pid: int) -> list[Path]:
    """The POSIX shared memory that a server process has mapped."""
    try:
        maps = Path(f"/proc/{pid}/maps").read_text("utf-8", "replace")
    except OSError:
        return []
    return [Path(name) for name in re.findall(r"/dev/shm/PostgreSQL\.[0-9]+$", maps, re.MULTILINE)]


def remove_system_v_memory(creator: int, shmid: int) -> None:
    """Removes the segment, unless its id has passed to another process's."""
    with contextlib.suppress(OSError):
        header, *rows = map(str.split, Path("/proc/sysvipc/shm").read_text("ascii").splitlines())
        for row in rows:
            segment = dict(zip(header, row, strict=False))
            if (int(segment["cpid"]), int(segment["shmid"])) == (creator, shmid):
                ctypes.CDLL(None).shmctl(shmid, _IPC_RMID, None)
