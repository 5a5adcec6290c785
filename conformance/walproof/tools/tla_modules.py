"""Which TLA+ modules use which."""

import re
from collections.abc import Iterable
from pathlib import Path


def used_by(text: str) -> list[str]:
    code = re.sub(r'\(\*.*?\*\)|\\\*[^\n]*|"[^"\n]*"', " ", text, flags=re.S)
    lists = re.findall(r"\b(?:EXTENDS|INSTANCE)\s+(\w+(?:\s*,\s*\w+)*)", code)
    return re.findall(r"\w+", " ".join(lists))


def closure(roots: Iterable[str], among: Iterable[Path]) -> list[Path]:
    """The files of those modules and of all that they use. Of two with a name, the later counts."""
    by_name = {file.stem: file for file in among}
    reached = [name for name in roots if name in by_name]
    for name in reached:
        used = dict.fromkeys(used_by(by_name[name].read_text("utf-8")))
        reached += [each for each in used if each in by_name and each not in reached]
    return [by_name[name] for name in reached]
