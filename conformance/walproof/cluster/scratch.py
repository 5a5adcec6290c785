"""Scratch folders that a later run clears if their owner was killed."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "walproof-"
# Locked for as long as the folder's owner lives.
_MARK = "in-use"


@contextlib.contextmanager
def folder_in(parent: Path) -> Iterator[Path]:
    _clear_abandoned(parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    try:
        folder.chmod(0o711)
        draft = folder / f"{_MARK}.draft"
        with draft.open("wb") as mark:
            fcntl.flock(mark, fcntl.LOCK_EX)
            draft.rename(folder / _MARK)
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _clear_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            if folder.is_symlink() or folder.lstat().st_uid != os.geteuid():
                continue
            with (folder / _MARK).open("rb") as mark:
                fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder, ignore_errors=True)
