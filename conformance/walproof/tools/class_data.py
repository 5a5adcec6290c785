"""Java's class-data sharing. Loading TLC's classes takes a third of a small model's time."""

import hashlib
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path

from walproof import paths
from walproof.errors import NoVerdict
from walproof.tools import cache, java

_building = threading.Lock()
_failed: set[Path] = set()


def options(jar: Path, run_sample: Callable[[list[str]], None]) -> list[str]:
    """For a JVM whose class path begins with the jar. It ignores an archive that does not fit.

    `run_sample` does typical work in a JVM with the options that it is given.
    """
    # Java knows the jar by its path, size and time.
    files = [(file, file.stat().st_size, file.stat().st_mtime) for file in (java.PROGRAM, jar)]
    key = hashlib.sha256(repr(files).encode()).hexdigest()[:32]
    archive = paths.cache("class-data") / f"{key}.jsa"
    with _building:
        if not archive.is_file() and archive not in _failed:
            try:
                _dump(jar, run_sample, archive)
            except (OSError, NoVerdict, subprocess.SubprocessError):
                _failed.add(archive)
    if archive in _failed:
        return []
    return [f"-XX:SharedArchiveFile={archive}", "-XX:+VerifySharedSpaces", "-Xlog:disable"]


def _dump(jar: Path, run_sample: Callable[[list[str]], None], archive: Path) -> None:
    with cache.workshop(archive.parent) as scratch:
        classes, partial = Path(scratch, "classes"), Path(scratch, archive.name)
        run_sample([f"-XX:DumpLoadedClassList={classes}"])
        files = f"-XX:SharedClassListFile={classes}", f"-XX:SharedArchiveFile={partial}"
        java.run("-Xshare:dump", "-cp", jar, *files, cwd=Path(scratch)).check_returncode()
        partial.replace(archive)
