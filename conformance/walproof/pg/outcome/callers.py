"""Names the process that took a step of a recording, and the C functions that it was in."""

import bisect
import functools
import itertools
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path, PurePath

_MOST_FUNCTIONS = 12
# As init_ps_display and set_ps_display leave it, after any cluster_name.
_TITLE = re.compile(r"postgres: (?:\S+: )?(.*)")
_SYSTEM_LIBRARY = re.compile(r"/(libc|libasan|agent|tracer)\.so")
_BACKGROUND = re.compile(
    "checkpointer|background writer|walwriter|startup|walreceiver|walsender|walsummarizer|archiver"
    "|autovacuum worker|parallel worker|io worker|logical replication \\w+ worker"
)


def role(description: str) -> str | None:
    """`description` is what History.callers gives."""
    title = description.partition("\n")[0]
    if not (of_a_child := _TITLE.match(title)):
        name = PurePath(title).name
        return "postmaster" if name == "postgres" else name or None
    found = _BACKGROUND.match(of_a_child[1])
    return found[0] if found else "backend" if "[local]" in title else of_a_child[1].strip()


def functions(description: str, programs: Path) -> list[str]:
    """The innermost first, as far as the build has symbols. `programs` is its bin folder."""
    title, *frames = description.splitlines() or [""]
    program = programs / ("postgres" if _TITLE.match(title) else PurePath(title).name)
    # A return address may already belong to the next line.
    places = [
        (Path(library or program), int(address, 16) - 1)
        for address, _, library in (frame.partition(" ") for frame in frames)
        if not _SYSTEM_LIBRARY.search(library)
    ]
    found: list[str] = []
    for binary, own in itertools.groupby(places, lambda place: place[0]):
        found += _at(binary, [address for _, address in own])
    return found[:_MOST_FUNCTIONS]


def _at(binary: Path, addresses: list[int]) -> Iterator[str]:
    """With those that were inlined."""
    options = "--addresses", "--functions", "--inlines", "--basenames", "-e", binary
    answers = re.split(r"(?m)^0x\w+\n", _output("addr2line", *options, *map(hex, addresses)))[1:]
    for address, answer in zip(addresses, answers, strict=False):
        if lines := re.findall(r"(?m)^(\w+).*\n([^?\s]+:[0-9]+)", answer):
            yield from (f"{function} ({line})" for function, line in lines)
        else:
            # Without lines, addr2line gives a static function the name of the one before it.
            symbols = _symbols(binary)
            before = symbols[: bisect.bisect(symbols, (address + 1,))][-1:]
            yield from (name for _, end, name in before if address < end)


@functools.cache
def _symbols(binary: Path) -> list[tuple[int, int, str]]:
    said = _output("nm", "--print-size", binary) or _output("nm", "--print-size", "-D", binary)
    found = re.findall(r"^([0-9a-f]+) ([0-9a-f]+) [Tt] (\w+)", said, re.MULTILINE)
    return sorted((int(at, 16), int(at, 16) + int(size, 16), name) for at, size, name in found)


def _output(*command: str | Path) -> str:
    """These programs come with the C compiler."""
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
