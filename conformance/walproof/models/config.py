"""What a TLC config asks to have checked."""

import re
from pathlib import Path

from walproof.errors import BadInput

MAX_BYTES = 1 << 20

_KEYWORD = re.compile(
    r"SPECIFICATION|INIT|NEXT|VIEW|SYMMETRY|ALIAS|POSTCONDITION|CHECK_DEADLOCK"
    r"|CONSTANTS?|INVARIANTS?|PROPERTY|PROPERTIES|(ACTION_)?CONSTRAINTS?"
)


def read_text(file: Path) -> str:
    """A config or manifest, however an editor has saved it."""
    try:
        with file.open("rb") as opened:
            content = opened.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise BadInput(f"{file}: it is larger than the limit of {MAX_BYTES:,} bytes")
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{file}:{line}: it is not UTF-8") from error
    return re.sub(r"\r\n?", "\n", text)


def section(config: Path, *keywords: str) -> list[str]:
    """The words that follow any of the keywords."""
    text = re.sub(r"\(\*.*?\*\)|\\\*[^\n]*", " ", read_text(config), flags=re.S)
    words, inside = [], False
    for word in text.split():
        if _KEYWORD.fullmatch(word):
            inside = word in keywords
        elif inside:
            words.append(word)
    return words


def values(config: Path) -> dict[str, str]:
    """Each constant that it sets, with its value."""
    constants = " ".join(section(config, "CONSTANT", "CONSTANTS"))
    return dict(re.findall(r"(\w+) ?= ?(\{.*?\}|\S+)", constants))


def bounds(config: Path) -> str:
    return ", ".join(map(" = ".join, values(config).items()))


def replacements(config: Path) -> dict[str, str]:
    """Each operator that it replaces, with its replacement."""
    constants = " ".join(section(config, "CONSTANT", "CONSTANTS"))
    return dict(re.findall(r"(\w+) ?<- ?(?:\[\w+\] ?)?(\w+)", constants))


def properties(config: Path) -> list[str]:
    return section(config, "PROPERTY", "PROPERTIES")


def invariants(config: Path) -> list[str]:
    return section(config, "INVARIANT", "INVARIANTS")
