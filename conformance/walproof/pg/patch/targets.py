"""Says where a build has the code of each changed function, or why it cannot be traced."""

import platform
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from walproof.pg.patch import build
from walproof.pg.patch.binary import Binary
from walproof.pg.patch.breakpoints import Site
from walproof.pg.patch.changes import Change, changes
from walproof.pg.patch.diff import Line, Patch
from walproof.pg.patch.dwarf import Compiled

_CLIENT = re.compile(
    r"src/(bin|fe_utils|interfaces|tools|include/fe_utils)/|contrib/(oid2name|vacuumlo)/"
    r"|src/common/(fe_memutils|logging|restricted_token|sprompt)\.c"
)
_CORE = re.compile(r"src/(backend|common|port|timezone)/")
_MODULE = re.compile(r"contrib/|src/(pl|test)/")


@dataclass
class Target:
    file: str
    function: str
    sites: set[Site] = field(default_factory=set)
    # Why there are no sites.
    reason: str = ""
    # The added lines, if their numbers are known to be the build's, with any sites of their own.
    lines: dict[int, set[Site]] = field(default_factory=dict)


def find(patch: Patch, server: Binary, pkglibdir: Path) -> Iterator[Target]:
    names = {PurePath(file).name for file in patch.files}
    names |= {c.function for lines in patch.files.values() for c in changes(lines) if c.function}
    binaries = [server, *build.modules(pkglibdir, names)]
    for file, lines in patch.files.items():
        yield from _in_file(file, lines, binaries, pkglibdir)


def _in_file(
    file: str, lines: Sequence[Line], binaries: Sequence[Binary], pkglibdir: Path
) -> Iterator[Target]:
    server = binaries[0]
    found = changes(lines, build.source(file, binaries, pkglibdir))
    names = {change.function for change in found if change.function}
    compiled = {
        binary: code
        for binary in (binaries if found and not _CLIENT.match(file) else ())
        if (code := binary.dwarf.compiled(file, names))
    }
    by_function: dict[str, list[Change]] = defaultdict(list)
    for change in found:
        by_lines = (code.function_at(change.line) for code in compiled.values())
        name = change.function or next(filter(None, by_lines), f"{file}:{change.line}")
        by_function[name].append(change)
    for function, its in by_function.items():
        target = Target(file, function)
        if _CLIENT.match(file):
            target.reason = "it is part of a client program or library, not of the server"
        elif not server.is_x86_64 or platform.machine() != "x86_64":
            target.reason = "tracing needs an x86-64 processor"
        elif any(change.absent for change in its):
            target.reason = "the source that the build was made from does not have this change"
        elif not function.isidentifier():
            target.reason = "the diff does not name this function; make it with `git diff -U2000`"
        else:
            _place(target, its, compiled, binaries)
        yield target


def _place(
    target: Target,
    its: Sequence[Change],
    compiled: dict[Binary, Compiled],
    binaries: Sequence[Binary],
) -> None:
    if compiled:
        # A file may define a function once for each side of an #ifdef.
        defined_at = {change.defined_at for change in its}
        addresses = {
            binary: {
                address
                for (name, line), entries in code.entries.items()
                if name == target.function and defined_at & {None, line}
                for address in entries
            }
            for binary, code in compiled.items()
        }
    else:
        addresses = _by_symbols(target, binaries)
    for binary, found in addresses.items():
        if found and (twins := binary.twins(target.function, found)):
            target.sites, target.reason = set(), f"the compiler merged it with {twins[0]}"
            return
        target.sites |= _sites(binary, found)
    if not target.sites:
        target.reason = _why_missing(target.file, binaries[0], bool(compiled))
        return
    for line in (line for change in its if change.defined_at for line in change.added):
        target.lines[line] = {
            site
            for binary, code in compiled.items()
            for site in _sites(binary, code.line_starts.get(line, set()))
        }


def _sites(binary: Binary, addresses: set[int]) -> set[Site]:
    return {
        Site(binary.status.st_dev, binary.status.st_ino, address, original)
        for address in addresses
        if (original := binary.byte_at(address)) is not None
    }


def _by_symbols(target: Target, binaries: Sequence[Binary]) -> dict[Binary, set[int]]:
    """Many modules have a function of one name, such as _PG_init, so the path must choose."""
    file, server = target.file, binaries[0]
    having = {
        binary: found
        for binary in (binaries[1:] if _MODULE.match(file) else binaries)
        if binary.mentions(target.function) and (found := binary.addresses(target.function, file))
    }
    if "win32" in file:
        return {}
    if file.endswith(".h"):
        return having
    parts = PurePath(file).with_suffix("").parts
    if named := [binary for binary in having if binary is not server and binary.path.stem in parts]:
        return {binary: having[binary] for binary in named}
    if server in having and _CORE.match(file):
        return {server: having[server]}
    return having if len(having) == 1 and not target.function.startswith("_PG_") else {}


def _why_missing(file: str, server: Binary, has_debug_information: bool) -> str:
    if has_debug_information:
        return "it is not in the build"
    if file.startswith("src/test/"):
        return "it is part of the tests, not of the server"
    if server.is_stripped:
        return "the build is stripped, and exports no function that is surely this one"
    return "it is not in the build, or is inlined and has no debug information"
