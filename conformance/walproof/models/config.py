"""What a TLC config asks to have checked."""

import re
from pathlib import Path

_KEYWORD = re.compile(
    r"SPECIFICATION|INIT|NEXT|VIEW|SYMMETRY|ALIAS|POSTCONDITION|CHECK_DEADLOCK"
    r"|CONSTANTS?|INVARIANTS?|PROPERTY|PROPERTIES|(ACTION_)?CONSTRAINTS?"
)


def section(config: Path, *keywords: str) -> list[str]:
    """The words that follow any of the keywords."""
    text = re.sub(r"\(\*.*?\*\)|\\\*[^\n]*", " ", config.read_text("utf-8-sig"), flags=re.S)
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


def replacements(config: Path) -> dict[str, str]:
    """Each operator that it replaces, with its replacement."""
    constants = " ".join(section(config, "CONSTANT", "CONSTANTS"))
    return dict(re.findall(r"(\w+) ?<- ?(?:\[\w+\] ?)?(\w+)", constants))


def properties(config: Path) -> list[str]:
    return section(config, "PROPERTY", "PROPERTIES")


def invariants(config: Path) -> list[str]:
    return section(config, "INVARIANT", "INVARIANTS")
