"""Records a test's servers. A life lasts from a start by pg_ctl to the server's end."""

import contextlib
import os
import re
import socket
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from walproof.cluster import processes
from walproof.cluster.node import USER, lock_line
from walproof.cluster.recorded import RecordedFolder
from walproof.cluster.sandbox import joined
from walproof.cluster.settings import as_lines
from walproof.crash import image
from walproof.crash.content import Content
from walproof.crash.history import History
from walproof.errors import NoVerdict
from walproof.pg import agent
from walproof.pg.harness import Harness
from walproof.pg.io import layout
from walproof.pg.run.base_cluster import BaseCluster
from walproof.pg.workloads.commit_watch import CommitWatch

_VARIABLE = "WALPROOF_TAP"
_ADD_ROLE = f'echo "CREATE ROLE {USER} SUPERUSER LOGIN" | "$0" --single -F -D "$1" postgres'
_MINIMAL = re.compile(rb"^wal_level = minimal$", re.MULTILINE)
# What a test writes by hand while its server runs.
_THE_TESTS_OWN = re.compile(r"[^/]+$|pg_wal/archive_status/")


@dataclass
class Life:
    name: str
    base: BaseCluster
    folder: RecordedFolder
    watch: CommitWatch
    environment: Mapping[str, str]
    # Where its journal had got to when pg_ctl found it up.
    ready: int | None = None
    roles: Mapping[int, str] | None = None


class Lives(contextlib.ExitStack):
    """Answers intercept.pl. `keeps_minimal` is for a test that is about wal_level = minimal."""

    def __init__(self, harness: Harness, folder: Path, keeps_minimal: bool) -> None:
        super().__init__()
        # Those that were up for a while, and have ended.
        self.ended: list[tuple[Life, History]] = []
        self.doubts: list[str] = []
        self._harness, self._folder, self._keeps_minimal = harness, folder, keeps_minimal
        self._open: dict[Path, Life] = {}
        self._starts = Counter[Path]()
        # Most files are the same in every life.
        self._contents: dict[bytes, Content] = {}
        self._lock = threading.Lock()
        listener = self.enter_context(agent.Listener(harness.box, _VARIABLE, self._answer))
        self.environment = {_VARIABLE: listener.environment[_VARIABLE]}

    def end_all(self) -> None:
        with self._lock:
            for data in list(self._open):
                self._end(data)

    def _answer(self, line: socket.socket) -> None:
        with line.makefile("rb") as message:
            when, program, cwd, default, *words = map(os.fsdecode, message.read().split(b"\0"))
        data = Path(cwd, _option(words, "-D", "--pgdata") or default).resolve()
        with self._lock:
            try:
                self._note(when, program, data, words)
            except Exception as error:
                self.doubts.append(f"{_name(data)} was not recorded: {error}")
            variables = self._open[data].environment if data in self._open else {}
        is_done = when == "teardown" and "stop" in words and not _postmaster(data)
        real = "true" if is_done else str(self._harness.installed.program(program))
        reply = [real, *(word for pair in variables.items() for word in pair)]
        line.sendall(b"\0".join(map(os.fsencode, reply)))

    def _note(self, when: str, program: str, data: Path, words: Sequence[str]) -> None:
        box, installed = self._harness.box, self._harness.installed
        starts = program == "pg_ctl" and not {"start", "restart"}.isdisjoint(words)
        if not (data / layout.CONTROL_FILE).is_file():
            return
        if not data.is_relative_to(self._folder):
            raise NoVerdict("it lies outside the test's own folders")
        if program == "initdb" and when == "succeeded":
            command: list[str | Path] = ["sh", "-c", _ADD_ROLE, installed.bin / "postgres", data]
            box.run(command, installed.environment)
        # A restart is two steps, so that each life has one configuration. The teardown would
        # lose what only the live server knows, and leave nothing to compare a replay with.
        if _postmaster(data) and {"before": "restart", "teardown": "stop"}.get(when) in words:
            mode = (when == "before" and _option(words, "-m", "--mode")) or "fast"
            stop = [str(installed.program("pg_ctl")), "stop", "-D", str(data), "-m", mode]
            box.run(stop, installed.environment)
        pid = _postmaster(data)
        if not pid and data in self._open:
            self._end(data)
        if starts and when == "before" and not pid:
            self._begin(data)
        if starts and when == "succeeded" and pid and (life := self._open.get(data)):
            life.ready, life.roles = life.folder.now(), processes.roles(pid)

    def _begin(self, data: Path) -> None:
        harness, box = self._harness, self._harness.box
        self._starts[data] += 1
        conf = (data / "postgresql.conf").read_bytes()
        conf = conf if self._keeps_minimal else _MINIMAL.sub(b"wal_level = replica", conf)
        lines = as_lines({"fsync": "on", **harness.settings})
        (data / "postgresql.conf").write_bytes(conf + b"\n" + lines.encode())
        start = image.read(data)
        files = {p: self._contents.setdefault(c.digest(), c) for p, c in start.files.items()}
        start = replace(start, files=files)
        controldata = harness.installed.program("pg_controldata")
        _, report = box.run([controldata, "-D", data], harness.installed.environment)
        base = BaseCluster(start, layout.read(report, bytes(files[layout.CONTROL_FILE])))
        folder = RecordedFolder(box, data, start, self.enter_context(box.folder()) / "journal")
        watch = self.enter_context(CommitWatch(box, folder.now))
        environment = joined(folder.environment, watch.environment, harness.environment)
        name = f"{_name(data)}, after start {self._starts[data]},"
        self._open[data] = Life(name, base, folder, watch, environment)

    def _end(self, data: Path) -> None:
        life = self._open.pop(data)
        # A test may well expect a start to fail.
        if life.ready is not None:
            try:
                self.ended.append((life, life.folder.history(_THE_TESTS_OWN.match)))
            except (NoVerdict, OSError) as error:
                self.doubts.append(f"{life.name} was not crash-tested: {error}")


def _postmaster(data: Path) -> int | None:
    pid = int(next(iter(lock_line(data, 1)), 0))
    return pid if pid > 0 and Path(f"/proc/{pid}/cwd").exists() else None


def _option(words: Sequence[str], short: str, long: str) -> str | None:
    for word, following in zip(words, [*words[1:], None], strict=True):
        if word in (short, long):
            return following
        if word.startswith((short, f"{long}=")):
            return word.removeprefix(short).removeprefix(f"{long}=")
    return None


def _name(data: Path) -> str:
    return f"the server in {data.parent.name if data.name == 'pgdata' else data.name}"
