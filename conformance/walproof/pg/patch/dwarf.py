"""What a binary's debug information says about one source file."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from elftools.dwarf.compileunit import CompileUnit
from elftools.dwarf.die import DIE
from elftools.dwarf.ranges import BaseAddressEntry
from elftools.elf.elffile import ELFFile

# pyelftools keeps all that it has parsed, and hundreds of units may include one header.
_UNITS_IN_MEMORY = 16
_SCOPES = ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine", "DW_TAG_lexical_block")


@dataclass
class Compiled:
    # By a function's name and line: where it and each inlined copy of it begin.
    entries: dict[tuple[str, int], set[int]] = field(default_factory=lambda: defaultdict(set))
    lines_with_code: set[int] = field(default_factory=set)
    # Only of unoptimized code, where an instruction belongs to one line.
    line_starts: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))

    def function_at(self, line: int) -> str | None:
        starts = sorted((first, name) for name, first in self.entries)
        end = min((first for first, _ in starts if first > line), default=float("inf"))
        before = [name for first, name in starts if first <= line]
        in_body = any(line <= other < end for other in self.lines_with_code)
        return before[-1] if before and in_body else None


class Dwarf:
    def __init__(self, elf: ELFFile) -> None:
        self._elf = elf
        units = elf.get_dwarf_info().iter_CUs() if elf.has_section(".debug_info") else ()
        self._files = {range(u.cu_offset, u.cu_offset + u.size): _files(u) for u in units}

    def paths(self, file: str) -> set[Path]:
        """Where the compiler found this file of the tree."""
        known = (path for files in self._files.values() for path in files.values())
        return {Path(path) for path in known if _is(path, file)}

    def compiled(self, file: str, names: Collection[str]) -> Compiled | None:
        """None if no unit has the file. Of a header, it reads only the units that use `names`."""
        extents = [
            extent
            for extent, files in self._files.items()
            if any(_is(path, file) for path in files.values())
        ]
        if not extents:
            return None
        if len(extents) > _UNITS_IN_MEMORY and names:
            extents = self._mentioning(names, extents)
        compiled = Compiled()
        for number, extent in enumerate(extents):
            if number % _UNITS_IN_MEMORY == 0:
                info = self._elf.get_dwarf_info()
            unit = info.get_CU_at(extent.start)
            for scope in _scopes(unit.get_top_DIE()):
                name, source = _attribute(scope, "DW_AT_name"), _attribute(scope, "DW_AT_decl_file")
                if name and source and _is(self._declared_in(source), file):
                    line = _attribute(scope, "DW_AT_decl_line")
                    key = (
                        os.fsdecode(_value(name, "DW_AT_name")),
                        _value(line, "DW_AT_decl_line") if line else 0,
                    )
                    if entry := _entry(scope):
                        compiled.entries[key].add(entry)
            indexes = {index for index, path in self._files[extent].items() if _is(path, file)}
            _read_lines(unit, indexes, compiled)
        return compiled

    def _declared_in(self, die: DIE) -> str:
        files = self._files[range(die.cu.cu_offset, die.cu.cu_offset + die.cu.size)]
        return files.get(_value(die, "DW_AT_decl_file"), "")

    def _mentioning(self, names: Collection[str], extents: list[range]) -> list[range]:
        """A search of the bytes, which is a thousand times faster than parsing them."""
        info = self._elf.get_dwarf_info()
        # Clang, and link-time optimization, refer to a name indirectly.
        indirect = self._elf.has_section(".debug_str_offsets")
        if indirect or not info.debug_str_sec or not info.debug_info_sec:
            return extents
        strings, units = info.debug_str_sec.stream, info.debug_info_sec.stream
        strings.seek(0)
        units.seek(0)
        table, content = strings.read(), units.read()
        marks = [os.fsencode(name) + b"\0" for name in names]
        marks += [
            found.start().to_bytes(4, "little")
            for mark in marks
            for found in re.finditer(re.escape(mark), table)
        ]
        return [
            extent
            for extent in extents
            if any(content.find(mark, extent.start, extent.stop) >= 0 for mark in marks)
            or any(path.endswith("<artificial>") for path in self._files[extent].values())
        ]


def _is(path: str, file: str) -> bool:
    return path == file or path.endswith(f"/{file}")


def _value(die: DIE, attribute: str, default: Any = None) -> Any:
    return die.attributes[attribute].value if attribute in die.attributes else default


def _files(unit: CompileUnit) -> dict[int, str]:
    program: Any = unit.dwarfinfo.line_program_for_CU(unit)
    if not program:
        return {}
    base = _value(unit.get_top_DIE(), "DW_AT_comp_dir", b"")
    # Before DWARF 5, both lists count from one.
    first = int(program["version"] < 5)
    folders = [base] * first + list(program["include_directory"])
    return {
        index: os.fsdecode(os.path.normpath(os.path.join(base, folders[file.dir_index], file.name)))  # noqa: PTH118
        for index, file in enumerate(program["file_entry"], first)
    }


def _scopes(parent: DIE) -> Iterator[DIE]:
    for die in parent.iter_children():
        if die.tag in _SCOPES and "DW_AT_declaration" not in die.attributes:
            if die.tag != "DW_TAG_lexical_block":
                yield die
            yield from _scopes(die)


def _attribute(die: DIE, attribute: str) -> DIE | None:
    """The entry that has it. A copy of a function leaves most attributes to its original."""
    if attribute in die.attributes:
        return die
    for link in ("DW_AT_abstract_origin", "DW_AT_specification"):
        if link in die.attributes:
            return _attribute(die.get_DIE_from_attribute(link), attribute)
    return None


def _entry(die: DIE) -> int | None:
    """An instruction of the function's own: that at its entry, unless that was optimized away."""
    if "DW_AT_ranges" in die.attributes:
        ranges = [found for found in _ranges(die) if found]
    else:
        low, high = _value(die, "DW_AT_low_pc", 0), _value(die, "DW_AT_high_pc", 0)
        # The end is given as a length, or before DWARF 4 as an address.
        ranges = [range(low, high if high >= low else low + high)] if high not in (0, low) else []
    # The linker leaves 0 for code that it dropped.
    if not ranges or not ranges[0].start:
        return None
    entry: int = _value(die, "DW_AT_entry_pc", ranges[0].start)
    return min((max(entry, found.start) for found in ranges if found.stop > entry), default=None)


def _ranges(die: DIE) -> Iterator[range]:
    lists: Any = die.dwarfinfo.range_lists()
    base = _value(die.cu.get_top_DIE(), "DW_AT_low_pc", 0)
    for entry in lists.get_range_list_at_offset(_value(die, "DW_AT_ranges"), die.cu):
        if isinstance(entry, BaseAddressEntry):
            base = entry.base_address
        else:
            shift = 0 if entry.is_absolute else base
            yield range(shift + entry.begin_offset, shift + entry.end_offset)


def _read_lines(unit: CompileUnit, indexes: set[int], compiled: Compiled) -> None:
    producer = os.fsdecode(_value(unit.get_top_DIE(), "DW_AT_producer", b""))
    levels = re.findall(r" -O(\S*)", producer)
    # Only a compiler that records its options can be known not to have optimized.
    unoptimized = " -g" in producer and levels[-1:] in ([], ["0"])
    program: Any = unit.dwarfinfo.line_program_for_CU(unit)
    rows = [entry.state for entry in program.get_entries() if entry.state]
    for row, following in itertools.pairwise(rows):
        if row.file in indexes and not row.end_sequence:
            compiled.lines_with_code.add(row.line)
            if unoptimized and following.address > row.address:
                compiled.line_starts[row.line].add(row.address)
