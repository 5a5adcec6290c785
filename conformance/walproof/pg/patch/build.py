"""Finds a build's binaries, and the sources that it was made from."""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from elftools.common.exceptions import ELFError

from walproof.errors import BadInput
from walproof.pg.patch.binary import Binary

_SECONDS = 60
_UNPRIVILEGED = "nobody"


def server(bin_dir: Path) -> Binary:
    program = bin_dir / "postgres"
    try:
        with contextlib.suppress(ELFError):
            return Binary(program)
        return Binary(_behind(program))
    except (OSError, ELFError, subprocess.TimeoutExpired) as error:
        raise BadInput(f"--patch: cannot find the server's code in {program}: {error}") from error


def modules(pkglibdir: Path, names: Collection[str]) -> list[Binary]:
    """Those that may have something to do with any of these files and functions."""
    found = []
    for path in sorted({file.resolve() for file in pkglibdir.glob("*.so")}):
        # No server can load what is unreadable, or no library.
        with contextlib.suppress(OSError, ELFError):
            module = Binary(path)
            if any(map(module.mentions, names)):
                found.append(module)
    return found


def source(file: str, binaries: Sequence[Binary], pkglibdir: Path) -> list[str] | None:
    """The file's lines, unless it is gone or has been touched since the build."""
    paths = {path for binary in binaries for path in binary.dwarf.paths(file)}
    with contextlib.suppress(OSError):
        settings = (pkglibdir / "pgxs/src/Makefile.global").read_text("utf-8", "replace")
        if not paths and (top := re.search(r"^abs_top_srcdir = (.+)", settings, re.M)):
            paths = {Path(top[1], file)}
    built = max(binary.status.st_mtime for binary in binaries)
    with contextlib.suppress(OSError):
        if len(paths) == 1 and (path := paths.pop()).stat().st_mtime <= built:
            return path.read_text("utf-8", "replace").split("\n")
    return None


def _behind(wrapper: Path) -> Path:
    """The program that a script starts. With LD_SHOW_AUXV, each one that starts prints its name."""
    with tempfile.TemporaryDirectory() as counts:
        done = subprocess.run(
            [wrapper.absolute(), "--version"],
            cwd="/",
            env={**os.environ, "LD_SHOW_AUXV": "1", "GCOV_PREFIX": counts},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            user=_UNPRIVILEGED if os.geteuid() == 0 else None,
        )
    started = re.findall(rb"AT_EXECFN: +(.+)", done.stdout.rpartition(b"(PostgreSQL)")[0])
    if not started:
        raise BadInput(f"--patch: {wrapper} is no program, and starts no server that can be traced")
    return Path("/", os.fsdecode(started[-1]))
