"""Writes a file under --out that other commands may be reading."""

import contextlib
import errno
import os
from pathlib import Path

from walproof.errors import BadInput, NoVerdict


def write_whole(out: Path, file: Path, content: str) -> None:
    """A reader finds the old file or the new."""
    partial = file.with_suffix(f".{os.getpid()}.partial")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        partial.write_text(content, "utf-8")
        partial.replace(file)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        blame = NoVerdict if error.errno in (errno.ENOSPC, errno.EDQUOT) else BadInput
        raise blame(f"cannot write to {out}: {error.strerror}") from error
