"""Compiles C into the cache. Entries are named by content, so a copied tree shares them."""

import functools
import hashlib
import os
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from walproof.errors import NoVerdict
from walproof.tools import cache

_SECONDS = 600


class CompileError(NoVerdict):
    """The compiler or linker refused. The message holds its own."""


def build(
    name: str,
    sources: Sequence[Path],
    *,
    flags: Sequence[str] = (),
    includes: Sequence[Path] = (),
    link: Sequence[str] = (),
) -> Path:
    """The linked file, called `name`. `flags` go to both steps, `link` after the objects."""
    compiler = os.environ.get("CC", "").strip() or "cc"
    command = [*shlex.split(compiler), *flags]
    toolchain = [_version(compiler), repr(command)]
    included = [_headers(folder) for folder in includes]
    search = [f"-I{folder}" for folder in includes]
    objects = []
    for source in sources:
        key = _digest([*toolchain, *included, _headers(source.parent), _content(source)])
        compiling = [*command, *search, "-c", str(source)]
        objects.append(_made("objects", key, f"{source.stem}.o", compiling))
    key = _digest([*toolchain, repr(list(link)), *(file.parent.name for file in objects)])
    return _made("programs", key, name, [*command, *map(str, objects), *link])


def engine_program(
    name: str, impl: Path, sources: Sequence[Path], flags: Sequence[str] = ("-O2",)
) -> Path:
    """The sources, linked with the engine in `impl`."""
    try:
        return build(
            name,
            [*sorted((impl / "src").glob("*/*.c")), *sources],
            flags=["-std=c11", *flags, "-pthread"],
            includes=[impl / "include", impl / "src", impl / "sim"],
            link=["-llz4", "-lzstd"],
        )
    except CompileError as error:
        if "lz4.h" in str(error) or "zstd.h" in str(error):
            raise NoVerdict(
                "lz4 or zstd is missing: apt-get install liblz4-dev libzstd-dev"
            ) from error
        raise


def preload_library(folder: Path) -> Path:
    """A library for LD_PRELOAD, from the folder's sources and its compile_flags.txt."""
    flags = (folder / "compile_flags.txt").read_text("utf-8").split()
    # Where one wrapper calls another, it must reach this library's and not the next one's.
    link = ["-shared", "-Wl,-Bsymbolic", "-ldl"]
    return build(f"{folder.name}.so", sorted(folder.glob("*.c")), flags=flags, link=link)


def _made(kind: str, key: str, name: str, command: list[str]) -> Path:
    def make(folder: Path) -> None:
        _run([*command, "-o", str(folder / name)])

    return cache.entry(kind, _digest([key, name]), make) / name


def _run(command: list[str]) -> str:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
        )
    except OSError as error:
        raise NoVerdict(
            f"cannot run the C compiler {command[0]}: {error.strerror}; install one or set CC"
        ) from error
    except subprocess.TimeoutExpired as error:
        raise NoVerdict(f"{command[0]} did not finish in {_SECONDS} s") from error
    if done.returncode:
        said = done.stdout.strip() or shlex.join(command)
        raise CompileError(f"{command[0]} failed with status {done.returncode}:\n{said}")
    return done.stdout


@functools.cache
def _version(compiler: str) -> str:
    return _run([*shlex.split(compiler), "--version"])


def _headers(folder: Path) -> str:
    files = sorted(folder.rglob("*.h"))
    return _digest(f"{file.relative_to(folder)} {_content(file)}" for file in files)


def _content(file: Path) -> str:
    try:
        return hashlib.sha256(file.read_bytes()).hexdigest()
    except OSError as error:
        raise CompileError(f"cannot read {file}: {error.strerror}") from error


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]
