"""A finding as plain text for a mailing list."""

import re
import shlex
import textwrap
from pathlib import PurePath

from walproof.results import Result

COLUMNS = 72
_SHELL_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")


def text(result: Result) -> str:
    verdict = f"{result.property} is violated" if result.property else result.outcome
    steps = []
    for event in result.timeline:
        deed = ": ".join(filter(None, [event.actor, event.does]))
        steps.append(_wrap(f"{deed} ({event.note})" if event.note else deed, f"{event.step:4}  "))
    facts = {
        "Known fault": result.known,
        "The server refused": result.refusal,
        "Function": result.function,
        "Smallest fix": result.fix,
    }
    commands = [_portable(each) for each in (result.repeat, result.on_build) if each]
    version = result.run and result.run.version
    cause = [line for line in (result.cause or "").splitlines() if line != result.purpose]
    parts = [
        _wrap(f"{result.name}: {verdict}{f', on PostgreSQL {version}' if version else ''}"),
        _wrap(result.purpose or ""),
        "\n".join(steps),
        "\n".join(_wrap(line.lstrip(), line.removesuffix(line.lstrip())) for line in cause),
        "\n".join(_wrap(f"{name}: {fact}") for name, fact in facts.items() if fact),
        "\n".join(["To repeat it:", *map(_command, commands)]) if commands else "",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _wrap(words: str, first: str = "") -> str:
    indents = {"initial_indent": first, "subsequent_indent": " " * len(first)}
    return textwrap.fill(words, COLUMNS, break_on_hyphens=False, **indents)  # type: ignore[arg-type]


def _portable(command: str) -> str:
    """A command of `pg` keeps only the names of the sender's files and builds."""
    if not command.startswith("walproof pg "):
        return command
    words, names = shlex.split(command), {"--bin": "BIN_DIR", "--base": "BASE_DIR"}
    return shlex.join(
        names.get(before, PurePath(word).name) if word.startswith("/") else word
        for before, word in zip(["", *words], words, strict=False)
    )


def _command(command: str) -> str:
    """Broken with backslashes, so that a shell still takes it. A long word stays whole."""
    lines: list[str] = []
    for word in _SHELL_WORD.findall(command):
        if lines and len(lines[-1]) + len(word) < COLUMNS - 8:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return "    " + " \\\n      ".join(lines)
