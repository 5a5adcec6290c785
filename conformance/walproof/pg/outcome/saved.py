"""A saved failure: an account fit for a mail, the servers' logs, and all that repeats it."""

import contextlib
import itertools
import shutil
import tarfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from walproof.cluster import settings
from walproof.cluster.settings import Settings
from walproof.crash import image
from walproof.crash.image import Image
from walproof.errors import BadInput, NoVerdict
from walproof.pg.case import Case
from walproof.pg.finding import Crash, Examination, Finding
from walproof.pg.harness import Harness
from walproof.pg.outcome import account, reproducer
from walproof.pg.scenario import Scenario
from walproof.traces import file

VERSION = 1
CASE_FILE, RUN_FILE = "case.json", "run.json"
IMAGE_FILE, _REFERENCE_FILE = "image.tar.gz", "reference.tar.gz"
_TOP = "data"

# By name, for the way from a worker to --out.
Files = Mapping[str, bytes]


class _Versioned(msgspec.Struct):
    version: int


class SavedCase(_Versioned):
    scenario: str
    bin: str
    point: int
    case: Case
    # For the list of known faults.
    facts: frozenset[str] = frozenset()


class SavedRun(_Versioned):
    scenario: str
    bin: str
    settings: Settings
    standby_settings: Settings
    seed: Annotated[int, msgspec.Meta(ge=0)]
    # Further options, for a scenario that needs files of the user's.
    options: Sequence[str] = ()
    # What a search had tried of this scenario. With the seed, it decides which programs are run.
    tried: frozenset[str] = frozenset()


_Saved = TypeVar("_Saved", bound=_Versioned)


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
    folder: Path,
    harness: Harness,
    scenario: Scenario,
    findings: list[Finding],
    found: Examination,
    notes: Sequence[str],
) -> None:
    """The findings are of one cause."""
    first = findings[0]
    rules = [each.cause for each in found.findings if each.cause.startswith("I/O rule")]
    traces = found.traces if scenario.streaming or rules else {}
    texts = {**(first.logs or found.logs)} | {
        "io-rules.txt": "\n".join([*rules, ""]),
        "workload.sql": first.workload,
    }
    build = str(harness.installed.source)
    given = harness.settings, harness.standby_settings, harness.seed
    options = [*harness.file_options, *scenario.options]
    with _whole_or_not_at_all(folder):
        for name, text in texts.items():
            if text:
                (folder / name).write_text(text, "utf-8", "backslashreplace")
        for name, trace in traces.items():
            file.write(folder / name, trace)
        if first.crash:
            _save_crash(folder, first.crash, first.facts, scenario.name, build)
        tried = frozenset(each for each in harness.tried if each.startswith(f"{scenario.name}: "))
        run = SavedRun(VERSION, scenario.name, build, *given, options, tried)
        (folder / RUN_FILE).write_bytes(msgspec.json.encode(run))
        commands = _commands(first, reproducer.write(folder, harness, first), traces)
        commands["This searches again:"] = harness.repeat(scenario)
        told = _account(harness, scenario, findings, found, notes, commands)
        (folder / "account.txt").write_text(told, "utf-8", "backslashreplace")


def files_of(folder: Path) -> Files:
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def receive(out: Path, scenario: str, files: Files) -> Path:
    with _whole_or_not_at_all(folder := new_folder(out, scenario)):
        for name, content in files.items():
            (folder / Path(name).name).write_bytes(content)
        (folder / reproducer.SCRIPT).chmod(0o755)
    return folder


@contextlib.contextmanager
def _whole_or_not_at_all(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # Half a failure cannot be replayed, and would keep a full disk full.
        shutil.rmtree(folder, ignore_errors=True)
        cause = error.strerror or error
        raise NoVerdict(f"a failure was found, but cannot be saved in {folder}: {cause}") from error


def _save_crash(
    folder: Path, crash: Crash, facts: frozenset[str], scenario: str, build: str
) -> None:
    (folder / "server.log").write_text(crash.log, "utf-8")
    crash.image.pack(folder / IMAGE_FILE, _TOP)
    if crash.reference:
        crash.reference.pack(folder / _REFERENCE_FILE, _TOP)
    record = SavedCase(VERSION, scenario, build, crash.image.point, crash.case, facts)
    (folder / CASE_FILE).write_bytes(msgspec.json.encode(record, enc_hook=list))


def _commands(finding: Finding, script: str | None, traces: Iterable[str]) -> dict[str, str]:
    """Each after the words that lead to it."""
    commands = {}
    if script:
        exits = "This needs only PostgreSQL's own programs, and exits 1 on damage."
        commands[f"{exits} {script}"] = f"bash {reproducer.SCRIPT} BIN_DIR"
    again = "puts the image through every check" if finding.crash else "runs the scenario"
    commands[f"This {again} again:"] = "walproof replay FOLDER"
    for name in traces:
        commands[f"This checks {name} again:"] = f"walproof trace check FOLDER/{name}"
    return commands


def _account(
    harness: Harness,
    scenario: Scenario,
    findings: list[Finding],
    found: Examination,
    notes: Sequence[str],
    commands: Mapping[str, str],
) -> str:
    first = findings[0]
    heading = (
        f"walproof failure, format {VERSION}",
        f"{first.property} is violated in the scenario {scenario.name}.",
    )
    given = {
        "Settings:": first.crash.case.settings
        if first.crash
        else first.settings or {**scenario.settings, **harness.settings}
    }
    given |= {} if scenario.standby_inherits else {"Primary:": harness.settings}
    version = harness.installed.version + ", without data checksums" * (not scenario.checksums)
    given |= {"Standby:": harness.standby_settings} if harness.standby_settings else {}
    base = "" if first.known else found.on_the_base or "No other build was run."
    paragraphs = {
        "Control": [f"{first.control} {base}".strip()],
        "Notes": [
            *([f"It is a known fault, {first.known.summary}"] if first.known else []),
            *notes,
        ],
    }
    return account.text(heading, version, given, findings, paragraphs, commands)


def load_case(folder: Path) -> tuple[SavedCase, Image, Image | None]:
    """With its image, and the reference that it was compared with."""
    record = _load(folder / CASE_FILE, SavedCase)
    try:
        for given in (record.case.settings, record.case.other_settings or {}):
            settings.parse([f"{name}={value}" for name, value in given.items()])
    except BadInput as error:
        raise BadInput(f"{folder / CASE_FILE}: {error}") from error
    reference = folder / _REFERENCE_FILE
    crashed = _unpack(folder / IMAGE_FILE, record.point)
    return record, crashed, _unpack(reference, 0) if record.case.compared else None


def load_run(folder: Path) -> SavedRun:
    return _load(folder / RUN_FILE, SavedRun)


def _load(path: Path, kind: type[_Saved]) -> _Saved:
    try:
        text = path.read_text("utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Versioned).version) != VERSION:
            raise ValueError(f"the format version is {version}, and this walproof reads {VERSION}")
        return msgspec.json.decode(text, type=kind)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror or error}") from error
    except (ValueError, msgspec.DecodeError) as error:
        raise BadInput(f"{path}: {error}") from error


def _unpack(archive: Path, point: int) -> Image:
    try:
        return image.unpack(archive, _TOP, point)
    except OSError as error:
        raise BadInput(f"{archive}: {error.strerror or error}") from error
    except (ValueError, EOFError, tarfile.TarError, zlib.error) as error:
        raise BadInput(f"{archive}: {error}") from error
