"""Tells a full disk from a broken server. The server's log cannot: it is on the same disk."""

import errno
import os
import tempfile
from pathlib import Path

from walproof.errors import NoVerdict

# initdb takes half of this. On a full disk it can abort, and then leaves shared memory behind.
_MB_TO_BEGIN = 64
# More than a server gives back as it fails, and than two recoveries of the largest image take.
_MB_TO_TRUST_A_FAILURE = 128


def require(scratch: Path) -> None:
    if shortage := _shortage(scratch, _MB_TO_BEGIN):
        raise NoVerdict(f"{shortage}; make room, or set TMPDIR")


def blame_if_short(scratch: Path, failure: str) -> None:
    """Raises NoVerdict if the disk or quota is so full that it may explain the failure."""
    if shortage := _shortage(scratch, _MB_TO_TRUST_A_FAILURE):
        raise NoVerdict(f"{shortage}, which may be why {failure}")


def _shortage(scratch: Path, megabytes: int) -> str | None:
    try:
        with tempfile.TemporaryFile(dir=scratch) as file:
            os.posix_fallocate(file.fileno(), 0, megabytes << 20)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return f"{scratch.parent} has less than {megabytes} MB free ({error.strerror})"
    return None
