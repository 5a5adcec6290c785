"""Keeps a failure: an account fit for a mailing list, the server's log, and the crash image."""

import itertools
import shlex
import textwrap
from pathlib import Path

from walproof.pg.installation import Installation
from walproof.pg.recording import Recording
from walproof.pg.recovery import Failure
from walproof.pg.server import LOCK_FILE
from walproof.pg.settings import as_arguments
from walproof.results import Result

VERSION = 1


def new_folder(out: Path, name: str) -> Path:
    """An earlier failure is never overwritten, since no run can be repeated exactly."""
    for number in itertools.count(1):
        folder = out / "failures" / f"{name}-{number}"
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            if not folder.is_dir():
                raise
        else:
            break
    return folder


def save(
    folder: Path, result: Result, installation: Installation, recording: Recording, failure: Failure
) -> None:
    events = [
        f"{event.step:6}  {event.actor} {event.does}" + (f" ({event.note})" if event.note else "")
        for event in result.timeline
    ]
    lines = [
        f"walproof failure, format {VERSION}",
        "",
        f"{result.property} is violated in the scenario {result.name}.",
        "",
        f"Server:    PostgreSQL {installation.version}",
        f"Settings:  {shlex.join(as_arguments(recording.settings))}",
        "",
        "The server's I/O was recorded, and a power loss was simulated in which only unsynced",
        "writes were lost or torn. These steps bear on the outcome:",
        "",
        *events,
        "",
        textwrap.indent(failure.violation.cause, "    "),
        "",
        "image.tar.gz is the data folder as the power loss left it; remove its",
        f"{LOCK_FILE} before starting a server on it. server.log is the log of its recovery.",
        "",
        f"Repeat with: {result.repeat}",
    ]
    (folder / "account.txt").write_text("\n".join(lines) + "\n", "utf-8")
    (folder / "server.log").write_text(failure.log, "utf-8")
    failure.image.pack(folder / "image.tar.gz", "data")
