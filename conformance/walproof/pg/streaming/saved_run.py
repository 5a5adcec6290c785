"""A saved streaming failure: the account, the logs, the trace, and what runs it again."""

import shlex
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import msgspec

from walproof.errors import BadInput
from walproof.pg import saved
from walproof.pg.settings import Settings, as_arguments
from walproof.pg.setup import Setup
from walproof.results import Result
from walproof.traces import file
from walproof.traces.values import Trace

VERSION = 1
RUN_FILE = "run.json"
TRACE_FILE = "streaming.ndjson"


class _Versioned(msgspec.Struct):
    version: int


class Run(_Versioned):
    """run.json"""

    scenario: str
    bin: str
    settings: Settings
    standby_settings: Settings
    seed: Annotated[int, msgspec.Meta(ge=0)]


def save(folder: Path, setup: Setup, result: Result, trace: Trace, logs: Mapping[str, str]) -> None:
    """Adds to what a failed crash image may have left in the folder."""
    run = Run(
        VERSION,
        result.name,
        str(setup.installed.bin),
        setup.settings,
        setup.standby_settings,
        setup.seed,
    )
    with saved.whole_or_not_at_all(folder):
        (folder / RUN_FILE).write_bytes(msgspec.json.encode(run))
        file.write(folder / TRACE_FILE, trace)
        for node, log in logs.items():
            (folder / f"{node}.log").write_text(log, "utf-8")


def account(setup: Setup, result: Result) -> str:
    events = [
        f"{event.step:6}  {event.actor} {event.does}" + (f" ({event.note})" if event.note else "")
        for event in result.timeline
    ]
    lines = [
        f"{result.property} is violated in the scenario {result.name}.",
        "",
        f"Server:    PostgreSQL {setup.installed.version}",
        f"Settings:  {shlex.join(as_arguments(setup.settings)) or 'the defaults'}",
        *(
            [f"Standby:   {shlex.join(as_arguments(setup.standby_settings))}"]
            * bool(setup.standby_settings)
        ),
        "",
        "Each server's I/O was recorded. WAL counts as durable once it is synced,",
        "and a simulated power loss takes only what is not. These steps of",
        f"{TRACE_FILE} bear on the outcome:",
        "",
        *events,
        "",
        textwrap.indent(result.cause or "", "    "),
        "",
        f"Check the trace again with: walproof trace check FOLDER/{TRACE_FILE}",
        "Run the scenario again with: walproof replay FOLDER",
    ]
    return "\n".join(lines)


def load(folder: Path) -> Run:
    path = folder / RUN_FILE
    try:
        text = path.read_text("utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Versioned).version) != VERSION:
            raise ValueError(f"the format version is {version}, and this walproof reads {VERSION}")
        return msgspec.json.decode(text, type=Run)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror or error}") from error
    except (ValueError, msgspec.DecodeError) as error:
        raise BadInput(f"{path}: {error}") from error
