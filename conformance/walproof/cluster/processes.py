"""A server's processes, and clearing up after one that could not do so itself."""

import contextlib
import ctypes
import re
import signal
import time
from collections.abc import Collection
from pathlib import Path

import psutil

_IPC_RMID = 0
_ROLE = re.compile(r"postgres: .*?(checkpointer|background writer|walwriter|startup|walreceiver)")
_SECONDS_FOR_A_TITLE = 2
_SAMPLE_SECONDS, _SAMPLES_OF_A_STANDSTILL = 0.1, 100
# For log_startup_progress_interval.
_TIMERS_IN_A_STANDSTILL = 3
_BUSY = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)


class Watch:
    """For many looks in a row. It asks each of the machine's processes for its parent only once."""

    def __init__(self) -> None:
        self._parents: dict[int, int] = {}

    def all_asleep(self, ancestors: Collection[int], but: Collection[int] = ()) -> bool:
        """Whether these processes and their descendants all wait for something other than I/O."""
        self._parents = {pid: self._parents.get(pid) or _parent(pid) for pid in psutil.pids()}
        generation = set(ancestors)
        while generation:
            if any(is_busy(pid) for pid in generation if pid not in but):
                return False
            generation = {pid for pid, parent in self._parents.items() if parent in generation}
        return True


class Standstill:
    """Tells a recovery that is stuck from one that is slow, however loaded the machine is."""

    def __init__(self, postmaster: int) -> None:
        self._postmaster, self._watch = postmaster, Watch()
        self._resting = self._woken_before = 0

    def has_lasted(self) -> bool:
        """Takes one sample. The startup process has hardly woken, while all others slept too."""
        time.sleep(_SAMPLE_SECONDS)
        woken = 0
        for process in _family(self._postmaster):
            with contextlib.suppress(psutil.Error):
                if "startup" in _ROLE.findall(" ".join(process.cmdline())):
                    woken = process.num_ctx_switches().voluntary
        if not 0 < self._woken_before <= woken <= self._woken_before + _TIMERS_IN_A_STANDSTILL:
            self._resting, self._woken_before = 0, woken
        self._resting += self._watch.all_asleep([self._postmaster])
        return self._resting > _SAMPLES_OF_A_STANDSTILL


def is_busy(pid: int) -> bool:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).status() in _BUSY
    return False


def _parent(pid: int) -> int:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).ppid()
    return 0


def roles(postmaster: int) -> dict[int, str]:
    """What its children's titles call them, once the checkpointer has set its own."""
    found: dict[int, str] = {}
    deadline = time.monotonic() + _SECONDS_FOR_A_TITLE
    while "checkpointer" not in found.values() and time.monotonic() < deadline:
        for process in _family(postmaster):
            with contextlib.suppress(psutil.Error):
                if role := _ROLE.match(" ".join(process.cmdline())):
                    found[process.pid] = role[1]
        time.sleep(0.002)
    return found


def terminate(postmaster: int, role: str, by: signal.Signals = signal.SIGTERM) -> None:
    """As pg_terminate_backend does, for a server that may not take connections."""
    for process in _family(postmaster):
        with contextlib.suppress(psutil.Error):
            if (found := _ROLE.match(" ".join(process.cmdline()))) and found[1] == role:
                process.send_signal(by)


def exists(pid: int) -> bool:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def kill_family(pid: int) -> None:
    """Kills a process and its descendants. A postmaster's children each leave its process group."""
    with contextlib.suppress(psutil.Error):
        psutil.Process(pid).suspend()
    for process in reversed(_family(pid)):
        # Backends make segments that the postmaster never maps.
        for file in shared_files(process.pid):
            file.unlink(missing_ok=True)
        with contextlib.suppress(psutil.Error):
            process.kill()


def _family(pid: int) -> list[psutil.Process]:
    try:
        head = psutil.Process(pid)
        return [head, *head.children(recursive=True)]
    except psutil.Error:
        return []


def shared_files(pid: int) -> list[Path]:
    """The POSIX shared memory that a server process has mapped."""
    # psutil reads smaps, which takes too long for every start of a server.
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
