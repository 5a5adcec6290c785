"""A saved failure: an account fit for a mailing list, the server's log, and all that repeats it."""

import contextlib
import itertools
import shlex
import shutil
import tarfile
import textwrap
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from walproof.crash import image
from walproof.crash.image import Image
from walproof.errors import BadInput, NoVerdict
from walproof.pg import recovery, settings
from walproof.pg.installation import Installation
from walproof.pg.recording import Recording
from walproof.pg.recovery import Case, Failure
from walproof.pg.server import LOCK_FILE
from walproof.results import Result

VERSION = 1
_FIRST_LINE = f"walproof failure, format {VERSION}"
_TOP = "data"


class _Versioned(msgspec.Struct):
    version: int


class Saved(_Versioned):
    """case.json"""

    scenario: str
    bin: str
    point: int
    case: Case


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


@contextlib.contextmanager
def whole_or_not_at_all(folder: Path) -> Iterator[None]:
    """Half a failure cannot be replayed, and would keep a full disk full."""
    try:
        yield
    except OSError as error:
        shutil.rmtree(folder, ignore_errors=True)
        cause = error.strerror or error
        raise NoVerdict(f"a failure was found, but cannot be saved in {folder}: {cause}") from error


def save(
    folder: Path, result: Result, installation: Installation, recording: Recording, failure: Failure
) -> None:
    events = [
        f"{event.step:6}  {event.actor} {event.does}" + (f" ({event.note})" if event.note else "")
        for event in result.timeline
    ]
    lines = [
        _FIRST_LINE,
        "",
        f"{result.property} is violated in the scenario {result.name}.",
        "",
        f"Server:    PostgreSQL {installation.version}",
        f"Settings:  {shlex.join(settings.as_arguments(recording.settings))}",
        "",
        _how(recording),
        "These steps bear on the outcome:",
        "",
        *events,
        "",
        textwrap.indent(failure.violation.cause, "    "),
        "",
        "image.tar.gz is the data folder as the power loss left it; remove its",
        f"{LOCK_FILE} before starting a server on it. server.log is the log of its recovery.",
        "",
        "Recover this image again with: walproof replay FOLDER",
        f"Search again with: {result.repeat}",
    ]
    case = recovery.case_of(recording, failure.image)
    record = Saved(VERSION, result.name, str(installation.bin), failure.image.point, case)
    with whole_or_not_at_all(folder):
        (folder / "account.txt").write_text("\n".join(lines) + "\n", "utf-8")
        (folder / "server.log").write_text(failure.log, "utf-8")
        failure.image.pack(folder / "image.tar.gz", _TOP)
        (folder / "case.json").write_bytes(msgspec.json.encode(record, enc_hook=list))


def add_to_account(folder: Path, text: str) -> None:
    """Begins an account if there is none, as for a broken rule that did no damage."""
    file = folder / "account.txt"
    with whole_or_not_at_all(folder):
        earlier = file.read_text("utf-8") if file.exists() else f"{_FIRST_LINE}\n"
        file.write_text(f"{earlier}\n{text}\n", "utf-8")


def load(folder: Path) -> tuple[Saved, Image]:
    file = folder / "case.json"
    try:
        text = file.read_text("utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Versioned).version) != VERSION:
            raise ValueError(f"the format version is {version}, and this walproof reads {VERSION}")
        record = msgspec.json.decode(text, type=Saved)
        for given in (record.case.settings, record.case.other_settings or {}):
            settings.parse([f"{name}={value}" for name, value in given.items()])
        file = folder / "image.tar.gz"
        return record, image.unpack(file, _TOP, record.point)
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror or error}") from error
    except (ValueError, EOFError, BadInput, msgspec.DecodeError, tarfile.TarError, zlib.error) as e:
        raise BadInput(f"{file}: {e}") from e


def _how(recording: Recording) -> str:
    if recording.backup:
        return "The server's I/O was recorded, and an online backup simulated, with torn reads."
    how = (
        "The server's I/O was recorded, and a power loss simulated that harms only unsynced writes."
    )
    if recording.recovers:
        how += "\nIt struck during the recovery from an earlier one, or the shutdown after that."
    if other := recording.scenario.recovery_settings:
        how += f"\nRecovery was first tried with only: {shlex.join(settings.as_arguments(other))}"
    return how
