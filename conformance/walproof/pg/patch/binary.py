"""The server program, or one of its modules: its symbols and its code."""

import functools
import io
import re
from collections import defaultdict
from pathlib import Path, PurePath
from typing import NamedTuple

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from walproof.pg.patch.dwarf import Dwarf

_RUNTIME = re.compile(r"crtstuff|elf-init|init\.c|abi-note|static-reloc")


class _Symbol(NamedTuple):
    address: int
    # The source file's base name. Only a static function's is known.
    file: str | None


class Binary:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.status = path.stat()
        self.content = path.read_bytes()
        self._elf = ELFFile(io.BytesIO(self.content))
        self.is_x86_64 = self._elf["e_machine"] == "EM_X86_64"
        self.is_stripped = not self._elf.has_section(".symtab")

    @functools.cached_property
    def dwarf(self) -> Dwarf:
        return Dwarf(self._elf)

    def mentions(self, name: str) -> bool:
        """False if neither its symbols nor its debug information can have this name."""
        return name.encode() in self.content

    def byte_at(self, address: int) -> int | None:
        """None outside its code."""
        for start, size, offset in self._code:
            if 0 <= address - start < size:
                return self.content[offset + address - start]
        return None

    def addresses(self, function: str, file: str) -> set[int]:
        """By the symbols, where the function and the compiler's clones of it begin."""
        symbols, files = self._symbols
        name = PurePath(file).name
        if name.endswith(".h"):
            return {symbol.address for symbol in symbols.get(function, [])}
        if files and name not in files:
            return set()
        return {s.address for s in symbols.get(function, []) if s.file in (None, name)}

    def twins(self, function: str, addresses: set[int]) -> list[str]:
        """The other functions that begin at one of these addresses."""
        symbols = self._symbols[0]
        own = addresses & {symbol.address for symbol in symbols.get(function, [])}
        return [
            name
            for name, others in symbols.items()
            if name != function and any(other.address in own for other in others)
        ]

    @functools.cached_property
    def _code(self) -> list[tuple[int, int, int]]:
        segments = self._elf.iter_segments("PT_LOAD")
        return [(s["p_vaddr"], s["p_filesz"], s["p_offset"]) for s in segments if s["p_flags"] & 1]

    @functools.cached_property
    def _symbols(self) -> tuple[dict[str, list[_Symbol]], set[str]]:
        """The functions by name, and the source files, if the linker kept their names."""
        table = self._elf.get_section_by_name(".dynsym" if self.is_stripped else ".symtab")
        symbols, files, file = defaultdict(list), set(), None
        for symbol in table.iter_symbols() if isinstance(table, SymbolTableSection) else ():
            kind = symbol["st_info"]
            if kind["type"] == "STT_FILE":
                file = PurePath(symbol.name).name if symbol.name.endswith(".c") else None
                files.add(file or "")
            elif kind["type"] == "STT_FUNC" and symbol["st_shndx"] != "SHN_UNDEF":
                # Such as heap_insert.isra.0.
                name = re.sub(r"\..*", "", symbol.name)
                local = kind["bind"] == "STB_LOCAL"
                symbols[name].append(_Symbol(symbol["st_value"], file if local else None))
        # The C runtime has its names even where link-time optimization has merged all the rest.
        return symbols, {name for name in files if name and not _RUNTIME.match(name)}
