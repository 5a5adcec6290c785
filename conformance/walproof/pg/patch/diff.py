"""Reads a unified diff, or a series of them, into what it shows of each C file at the end."""

import codecs
import itertools
import re
from dataclasses import dataclass, replace
from pathlib import Path

from unidiff.errors import UnidiffParseError
from unidiff.patch import Hunk, PatchedFile, PatchSet

from walproof.errors import BadInput
from walproof.pg.patch import layout

_MOST_BYTES = 64 << 20
_MOST_LINES = 2_000_000
_IN_POSTGRESQL = re.compile(
    r"(?:.*/)?((?:contrib|src/(?:backend|bin|common|fe_utils|include|interfaces|pl|port|test"
    r"|timezone|tools|tutorial))/.*)"
)


@dataclass(frozen=True)
class Line:
    # None where the diff does not show it.
    text: str | None = None
    # It is new, and more than a comment or spacing.
    added: bool = False
    # The code that was removed just before it.
    removed: tuple[str, ...] = ()
    # What follows @@, if a hunk starts here.
    heading: str = ""


@dataclass(frozen=True)
class Patch:
    """For each C file that is left, by its path in the tree, the lines up to the last hunk."""

    files: dict[str, list[Line]]


_HIDDEN = Line()


def read(file: Path) -> Patch:
    text = _text(file)
    try:
        entries = PatchSet(text)
    except UnidiffParseError as error:
        raise BadInput(
            f"--patch {file}: the diff is cut short or damaged, as by a mailer that wraps lines: "
            f"{str(error).strip()[:200]}"
        ) from error
    if not any(len(entry) or entry.is_rename or entry.is_binary_file for entry in entries):
        raise BadInput(f"--patch {file}: {_why_no_diff(text)}")
    files: dict[str, list[Line]] = {}
    for entry in entries:
        old, new = _paths(entry)
        lines = files.pop(old, []) if "\ncopy from " not in str(entry.patch_info) else []
        if not new.endswith((".c", ".h")):
            continue
        # From the end, so that each hunk finds its lines where the old file had them.
        for hunk in reversed(entry):
            if hunk.source_start > _MOST_LINES:
                raise BadInput(f"--patch {file}: {new} cannot have a line {hunk.source_start}")
            _apply(hunk, lines)
        files[new] = lines
    return Patch(files)


def _text(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            content = stream.read(_MOST_BYTES + 1)
    except OSError as error:
        raise BadInput(f"--patch {file}: {error.strerror}") from error
    if len(content) > _MOST_BYTES:
        raise BadInput(f"--patch {file}: it is larger than the limit of {_MOST_BYTES >> 20} MB")
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if wide else "utf-8-sig", "replace")
    text = re.sub(r"\r+\n", "\n", re.sub(r"\x1b\[[0-9;]*m", "", text))
    # A commit message may quote a diff.
    return re.sub(
        r"^From [0-9a-f]{40} (?:(?!^diff --git ).)*?^---\n", "", text, flags=re.M | re.DOTALL
    )


def _why_no_diff(text: str) -> str:
    if not text.strip():
        return "it is empty"
    if "\0" in text:
        return "it is not text; unpack it if it is compressed"
    if re.search(r"^\*{15}", text, re.M):
        return "it is a context diff; make a unified one with `git diff` or `diff -u`"
    if re.search(r"^@@@ ", text, re.M):
        return "it is the combined diff of a merge; make a plain one with `git diff BASE`"
    return "it holds no unified diff; make one with `git diff` or `diff -u`"


def _paths(entry: PatchedFile) -> tuple[str, str]:
    old, new = (name.strip('"') for name in (entry.source_file, entry.target_file))
    if new.removesuffix(Path(new).suffix) == old:  # diff -u x.c x.c.new
        new = old
    old_top, _, old_rest = old.partition("/")
    new_top, _, new_rest = new.partition("/")
    if old_top != new_top and (old_rest == new_rest != "" or new_top == "b" or old_top == "a"):
        old, new = old_rest, new_rest
    return _in_tree(old), _in_tree(new)


def _in_tree(path: str) -> str:
    found = _IN_POSTGRESQL.fullmatch(path)
    return found[1] if found else str(Path(path))


def _apply(hunk: Hunk, lines: list[Line]) -> None:
    start = hunk.source_start - 1 if hunk.source_length else hunk.source_start
    end = start + hunk.source_length
    lines += [_HIDDEN] * (end + 1 - len(lines))
    earlier = iter(lines[start:end])
    old_code, new_code = (
        iter(layout.without_comments([line.value.rstrip("\n") for line in side]))
        for side in (hunk.source_lines(), hunk.target_lines())
    )
    result: list[Line] = []
    removed: tuple[str, ...] = ()
    shown = (line for line in hunk if line.is_context or line.is_added or line.is_removed)
    for is_context, group in itertools.groupby(shown, lambda line: line.is_context):
        block = list(group)
        before = [(next(earlier), next(old_code)) for line in block if not line.is_added]
        after = [(line.value.rstrip("\n"), next(new_code)) for line in block if not line.is_removed]
        if is_context:
            # A comment may have been opened or closed around them.
            fresh = [
                replace(line, text=text, added=line.added or _differs([old], [new]))
                for (line, old), (text, new) in zip(before, after, strict=True)
            ]
        else:
            differs = _differs([code for _, code in before], [code for _, code in after])
            changed = differs or any(line.added for line, _ in before)
            fresh = [Line(text, changed and bool(code)) for text, code in after]
            for line, code in before:
                removed += (*line.removed, code) if differs and code else line.removed
        if fresh:
            fresh[0] = replace(fresh[0], removed=removed + fresh[0].removed)
            removed = ()
        result += fresh
    result.append(replace(lines[end], removed=removed + lines[end].removed))
    result[0] = replace(result[0], heading=hunk.section_header)
    lines[start : end + 1] = result


def _differs(old: list[str], new: list[str]) -> bool:
    tokens = re.compile(r'"(?:\\.|[^"\\])*"|\w+|\S')
    return tokens.findall(" ".join(old)) != tokens.findall(" ".join(new))
