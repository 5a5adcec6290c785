"""Entries of the cache, which are made again if they are missing or damaged."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from walproof import paths

_SEAL = "sha256"


def entry(kind: str, key: str, make: Callable[[Path], object]) -> Path:
    """A folder with the files that `make` puts in the one that it is given."""
    folder = paths.cache(kind) / key
    if not _is_intact(folder):
        # Made aside and renamed, so that a second maker never sees half a file.
        with workshop(folder.parent) as name:
            scratch = Path(name)
            make(scratch)
            made = sorted(scratch.iterdir())
            (scratch / _SEAL).write_bytes(b"\n".join(map(_line_of_seal, made)))
            folder.mkdir(exist_ok=True)
            for file in (*made, scratch / _SEAL):
                file.replace(folder / file.name)
    return folder


def workshop(folder: Path) -> tempfile.TemporaryDirectory[str]:
    """From which a file can be renamed into that folder of the cache."""
    with paths.blaming_the_cache(folder):
        return tempfile.TemporaryDirectory(dir=folder)


def _is_intact(folder: Path) -> bool:
    try:
        lines = (folder / _SEAL).read_bytes().split(b"\n")
        names = [os.fsdecode(line.partition(b" ")[2]) for line in lines]
        return lines == [_line_of_seal(folder / name) for name in names]
    except (OSError, ValueError):
        return False


def _line_of_seal(file: Path) -> bytes:
    content = hashlib.sha256(file.read_bytes()).hexdigest()
    return os.fsencode(f"{content}{'*' * os.access(file, os.X_OK)} {file.name}")
