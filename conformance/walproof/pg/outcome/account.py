"""account.txt: one cause, told so that it can be mailed as it is."""

import re
import shlex
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath

from walproof.cluster.settings import Settings
from walproof.pg.finding import Finding
from walproof.pg.outcome import causes
from walproof.results import Event

WIDTH = 72

_MOST_LINES_OF_SQL = 30
_FOLDERS = re.compile(r"(?<![\w.)\]*-])/(?:[^\s/'\"]+/)+")
_PROMISES = {
    "AckedCommitsSurvive": "All that a client was told had committed is still there.",
    "NoTornPageServed": "Every page that is read is whole.",
    "RecoverySucceeds": "The server starts, and its relations can be used.",
    "RecoveredIsPrefix": "The server holds exactly what its WAL says.",
}


def text(
    heading: Sequence[str],
    version: str,
    settings: Mapping[str, Settings],
    findings: list[Finding],
    paragraphs: Mapping[str, Sequence[str]],
    commands: Mapping[str, str],
) -> str:
    """`findings` are of one cause. `paragraphs` go under their headings, before the commands."""
    first = findings[0]
    promise = _PROMISES.get(first.property, f"The servers keep the rule {first.property}.")
    fields = {
        "Expected:": promise,
        "Got:": re.sub(r"\n  confirmed damage.*", "", "\n".join(each.cause for each in findings)),
        "Server:": f"PostgreSQL {version}",
        **{
            label: " ".join(f"{name}={value}" for name, value in given.items()) or "the defaults"
            for label, given in settings.items()
        },
    }
    model = causes.model(findings)
    sections = {
        "What happens": [
            *_wrapped(
                first.how or "Each server's I/O was recorded. A write is durable once synced."
            ),
            *_steps(first),
        ],
        "The rule that was broken": [
            line
            for each in [f for f in findings if f.rule and f is not first][:1]
            for line in (*_wrapped(each.summary()), *_steps(each))
        ],
        "SQL": [*_sql(first.workload)],
        **{name: [*_wrapped("\n".join(texts))] for name, texts in paragraphs.items()},
        "To see it": [
            line
            for said, command in (
                *commands.items(),
                *(
                    [("This model has the same symptom:", f"walproof check {model}")]
                    if model
                    else []
                ),
            )
            for line in (*_wrapped(said), *_command(command))
        ],
    }
    lines = [line for each in heading for line in (*_wrapped(each), "")]
    lines += [line for label, said in fields.items() for line in _wrapped(said, f"{label:10}")]
    for name, section in sections.items():
        lines += ["", name, "-" * len(name), *section] if section else []
    return "\n".join(lines) + "\n"


def _wrapped(text: str, label: str = "", hanging: str = "") -> Iterator[str]:
    """Each line on its own, and without the folders of this machine."""
    for number, line in enumerate(_FOLDERS.sub("", text).expandtabs(4).splitlines()):
        margin = " " * (len(label) + min(len(line) - len(line.lstrip()), WIDTH // 3))
        yield from textwrap.wrap(
            line.strip(),
            WIDTH,
            initial_indent=margin if number or not label else label,
            subsequent_indent=margin + hanging,
            break_on_hyphens=False,
        ) or [""]


def _timeline(events: Sequence[Event]) -> Iterator[str]:
    for event in events:
        note = f" ({event.note})" if event.note else ""
        yield from _wrapped(f"{event.actor} {event.does}{note}", f"{event.step:6}  ")


def _steps(finding: Finding) -> Iterator[str]:
    for lines in (_timeline(finding.timeline), _wrapped("\n    ".join(finding.stack))):
        if told := list(lines):
            yield from ("", *told)


def _sql(workload: str) -> Iterator[str]:
    lines = [line for line in workload.splitlines() if line.strip(" ;")]
    if len(lines) > _MOST_LINES_OF_SQL:
        lines = ["-- These are the last lines of workload.sql.", *lines[-_MOST_LINES_OF_SQL:]]
    for line in lines:
        yield from _wrapped(line, hanging="-- " if line.lstrip().startswith("--") else "  ")


def _command(command: str) -> Iterator[str]:
    """Continued with backslashes. Only the names of the user's files and builds are kept."""
    words, names = shlex.split(command), {"--bin": "BIN_DIR", "--base": "BASE_DIR"}
    words = [
        names.get(before) or (PurePath(word).name if word.startswith("/") else word)
        for before, word in zip(["", *words], words, strict=False)
    ]
    lines = textwrap.wrap(
        _FOLDERS.sub("", shlex.join(words)),
        WIDTH - 2,
        initial_indent="    ",
        subsequent_indent="      ",
        break_on_hyphens=False,
    )
    yield from (f"{line} \\" for line in lines[:-1])
    yield from lines[-1:]
