"""Turns what a user gave as --bin into a folder of programs, installing a build tree if need be."""

import fcntl
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from walproof import progress
from walproof.errors import BadInput, NoVerdict

_SECONDS = 900
# They would make our make a part of the one that started walproof.
_INHERITED = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKEOVERRIDES", "DESTDIR")
# Stands in for the compiler, so that make fails where it would rebuild.
_NO_COMPILER = "false walproof-does-not-rebuild"
_REGRESS = "src/test/regress"
_AMCHECK = "contrib/amcheck"
_FEW = 4


def is_tree(path: Path) -> bool:
    """Whether configure or meson has set the folder up for a build."""
    return _is_meson(path) or (_holds(path, "GNUmakefile") and _holds(path, "src/Makefile.global"))


def bin_of(path: Path, scratch: Path) -> Path:
    """The programs of a bin folder, a prefix, a DESTDIR, or a tree that goes to `scratch`."""
    if not os.access(path, os.F_OK):
        raise BadInput(f"--bin {path}: there is no such folder")
    if is_tree(path):
        return _install(path.resolve(), scratch.resolve())
    for folder in (path, path / "bin"):
        if shutil.which("postgres", path=folder) and shutil.which("initdb", path=folder):
            return folder.resolve()
    if _holds(path, "src/backend"):
        builds = sorted(file.parent for file in path.glob("*/build.ninja"))
        advice = f"give {builds[0]}" if builds else "build it, or give its build directory"
        raise BadInput(f"--bin {path}: it is a source tree that is not configured; {advice}")
    if staged := _staged(path):
        if len(staged) > 1:
            raise BadInput(
                f"--bin {path}: it holds several installations; give one, as {staged[0]}"
            )
        return staged[0]
    missing = "postgres" if shutil.which("initdb", path=path) else "initdb"
    raise BadInput(
        f"--bin {path}: it holds no program named {missing}, "
        "and is neither an installation's prefix nor the top of a build tree"
    )


def library_path(bin_dir: Path) -> str | None:
    """The LD_LIBRARY_PATH that the programs need, if they would not load their own libpq."""
    if not shutil.which("pg_config", path=bin_dir):
        return None
    with tempfile.TemporaryDirectory() as counts:
        # A coverage build's program would write its counts into the tree.
        libdir = _run([bin_dir / "pg_config", "--libdir"], GCOV_PREFIX=counts).stdout.strip()
    own = Path(libdir, "libpq.so.5")
    if not own.is_file():
        return None
    loaded = re.search(r"libpq\.so\.5 => (/.*) \(", _run(["ldd", bin_dir / "psql"]).stdout)
    return None if loaded and own.samefile(loaded[1]) else libdir


def _staged(folder: Path) -> list[Path]:
    """A tmp_install, like any DESTDIR, has little but the way down to its prefix."""
    if all(shutil.which(name, path=folder / "bin") for name in ("postgres", "initdb")):
        return [(folder / "bin").resolve()]
    below = [each for each in sorted(folder.glob("*/")) if not each.is_symlink()]
    return [found for each in below for found in _staged(each)] if len(below) <= _FEW else []


def _holds(folder: Path, name: str) -> bool:
    return os.access(folder / name, os.F_OK)


def _is_meson(path: Path) -> bool:
    return _holds(path, "meson-private") and _holds(path, "build.ninja")


def _install(tree: Path, scratch: Path) -> Path:
    builder, install = ("ninja", _meson_install) if _is_meson(tree) else ("make", _make_install)
    for program in ("src/backend/postgres", "src/bin/initdb/initdb"):
        if not _holds(tree, program):
            raise BadInput(f"--bin {tree}: {program} is not built; run `{builder} -C {tree}`")
    progress.say(f"installing {tree} in a temporary folder")
    destination = Path(tempfile.mkdtemp(prefix="build-", dir=scratch))
    destination.chmod(0o755)
    # Each worker installs its own copy, and make may write in the tree meanwhile.
    with (tree / "src/backend/postgres").open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        install(tree, destination)
    # The regression suite loads these, and no install step copies them.
    for pg_regress in destination.rglob(f"{_REGRESS}/pg_regress"):
        for module in (tree / _REGRESS).glob("*.so"):
            Path(shutil.copy(module, pg_regress.parent)).chmod(0o755)
    for initdb in destination.rglob("initdb"):
        if (initdb.parent / "postgres").is_file():
            return initdb.parent
    raise BadInput(f"--bin {tree}: its install step installs no postgres and initdb")


def _make_install(tree: Path, destination: Path) -> None:
    install = ["make", "install", f"DESTDIR={destination}"]
    modules = sorted({module.parent for module in tree.glob("contrib/*/*.so")})
    for folder in (tree, *modules):
        done = _run([*install, "-C", folder, f"CC={_NO_COMPILER}"])
        if done.returncode and _NO_COMPILER in done.stdout:
            raise BadInput(f"--bin {tree}: the build is out of date; run `make -C {folder}`")
        _check(tree, done)
    makefile = tree / _AMCHECK / "Makefile"
    if makefile.parent not in modules and makefile.is_file():
        # In a VPATH tree the makefile is a link to the one beside the sources.
        sources = makefile.resolve().parent
        places = [f"top_builddir={tree}", f"srcdir={sources}", f"VPATH={sources}"]
        # The step that makes them would inherit those places, and has just run anyway.
        places.append("NO_GENERATED_HEADERS=1")
        with tempfile.TemporaryDirectory(dir=destination) as objects:
            _check(tree, _run([*install, "-C", objects, "-f", makefile, *places]))


def _meson_install(tree: Path, destination: Path) -> None:
    # Only the meson that set the tree up is sure to read it, and that may not be on PATH.
    rules = (tree / "build.ninja").read_text("utf-8", "replace")
    named = re.search(r"^ COMMAND = (.*) install --no-rebuild$", rules, re.MULTILINE)
    meson = shlex.split(re.sub(r"\$(.)", r"\1", named[1])) if named else []
    if not meson or not shutil.which(meson[0]):
        meson = ["meson"]
    ninja = shutil.which("ninja", path=Path(meson[0]).parent) or shutil.which("ninja")
    if ninja and re.search(r"\] (Compiling|Linking) ", _run([ninja, "-n", "-C", tree]).stdout):
        raise BadInput(f"--bin {tree}: the build is out of date; run `ninja -C {tree}`")
    options = ["--no-rebuild", "--quiet", "--destdir", str(destination)]
    _check(tree, _run([*meson, "install", "-C", tree, *options]))


def _check(tree: Path, done: subprocess.CompletedProcess[str]) -> None:
    if done.returncode:
        blame = NoVerdict if "No space left on device" in done.stdout else BadInput
        last_lines = "\n".join(done.stdout.splitlines()[-8:])
        raise blame(f"--bin {tree}: installing it in a temporary folder failed:\n{last_lines}")


def _run(command: Sequence[str | Path], **variables: str) -> subprocess.CompletedProcess[str]:
    kept = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    # In an ASan build pg_config, and the zic that installing runs, would report leaks.
    fixed = {"LC_MESSAGES": "C", "NINJA_STATUS": "[%f] ", "ASAN_OPTIONS": "detect_leaks=0"}
    try:
        return subprocess.run(
            command,
            env={**kept, **fixed, **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            umask=0o022,
            timeout=_SECONDS,
        )
    except OSError as error:
        raise NoVerdict(f"cannot run {command[0]}: {error.strerror}") from error
    except subprocess.TimeoutExpired as error:
        raise NoVerdict(f"{command[0]} did not finish in {_SECONDS} s") from error
