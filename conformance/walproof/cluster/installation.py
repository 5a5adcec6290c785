"""Finds the build to test."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from walproof.cluster import build_tree
from walproof.cluster.sandbox import Sandbox
from walproof.errors import BadInput, NoVerdict

_OLDEST, _NEWEST = 15, 20
_VERSION = re.compile(r"\(PostgreSQL\) (([0-9]+).*)")
_DEBIAN = Path("/usr/lib/postgresql")


@dataclass(frozen=True)
class Installation:
    bin: Path
    version: str
    # As the user named it. A build tree's `bin` lasts only as long as the run.
    source: Path
    # For each of its programs.
    environment: Mapping[str, str] = field(default_factory=dict)

    @property
    def major(self) -> int:
        return int(re.split(r"\D", self.version)[0])

    def program(self, name: str) -> Path:
        """A --bin folder of links may leave a program beside the real initdb."""
        for folder in (self.bin, (self.bin / "initdb").resolve().parent):
            if shutil.which(name, path=folder):
                return folder / name
        raise NoVerdict(f"{self.bin} holds no program named {name}")

    def libraries(self, sandbox: Sandbox) -> Path:
        """Its pkglibdir."""
        status, said = sandbox.run([self.program("pg_config"), "--pkglibdir"], self.environment)
        if status:
            raise NoVerdict(f"{self.bin}/pg_config failed:\n{said}")
        return Path(said)


def locate(bin_dir: Path | None, flag: str = "--bin") -> Path:
    """The given folder, or else that of Debian's newest server, or of the initdb on PATH."""
    if bin_dir is not None:
        if build_tree.is_tree(bin_dir):
            return bin_dir.resolve()
        try:
            return build_tree.bin_of(bin_dir, Path(os.devnull))
        except BadInput as error:
            raise BadInput(str(error).replace("--bin", flag, 1)) from error
    packaged = {
        int(program.parts[-3]): program.parent
        for program in _DEBIAN.glob("*/bin/initdb")
        if program.parts[-3].isdigit()
    }
    if packaged:
        return packaged[max(packaged)]
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    raise NoVerdict(
        "no PostgreSQL server was found: run `apt-get install postgresql`, or give --bin DIR"
    )


def server_of(source: Path) -> Path:
    """The program `postgres`, of what `locate` gave."""
    return source / "src/backend/postgres" if build_tree.is_tree(source) else source / "postgres"


def modules_of(source: Path) -> Path | None:
    """The folder with its extensions' libraries, where the usual layouts have it."""
    if build_tree.is_tree(source):
        return source
    libraries = (source / "initdb").resolve().parent.with_name("lib")
    # meson puts them under the machine's triplet.
    tops = libraries, *libraries.glob("*-linux-*")
    found = (at for t in tops for at in (t / "postgresql", t) if (at / "plpgsql.so").is_file())
    return next(found, None)


def version_of(sandbox: Sandbox, source: Path) -> str | None:
    """Without installing a tree."""
    counts = {"GCOV_PREFIX": str(sandbox.root), "ASAN_OPTIONS": "detect_leaks=0"}
    _, said = sandbox.run([server_of(source), "--version"], counts, as_caller=True)
    return found[1] if (found := _VERSION.search(said)) else None


def identify(sandbox: Sandbox, source: Path) -> Installation:
    """A build tree is installed in the sandbox."""
    scratch = Path(tempfile.mkdtemp(dir=sandbox.root))
    scratch.chmod(0o755)
    folder = build_tree.bin_of(source, scratch)
    if not sandbox.can_enter(folder):
        raise BadInput(
            f"{folder} is closed to the user {sandbox.user}. PostgreSQL refuses to run as root, "
            "so install it where any user can read it, or start walproof as another user"
        )
    # ASan objects to a preloaded library, and to the memory that a server never frees.
    asan = f"verify_asan_link_order=0:detect_leaks=0:{os.environ.get('ASAN_OPTIONS', '')}"
    # A coverage build would write its counts into the user's tree.
    counts = scratch / "counts"
    counts.mkdir()
    sandbox.give(counts)
    environment = {"ASAN_OPTIONS": asan, "GCOV_PREFIX": str(counts)}
    if libraries := build_tree.library_path(folder):
        environment["LD_LIBRARY_PATH"] = libraries
    status, said = sandbox.run([folder / "postgres", "--version"], environment)
    found = _VERSION.search(said)
    if status or not found:
        raise BadInput(f"{folder}/postgres --version names no PostgreSQL version:\n{said}".strip())
    if int(found[2]) < _OLDEST:
        raise BadInput(f"{folder} holds PostgreSQL {found[1]}; walproof needs {_OLDEST} or later")
    if int(found[2]) > _NEWEST:
        raise NoVerdict(f"{folder} holds PostgreSQL {found[1]}, whose files walproof does not know")
    return Installation(folder, found[1], source, environment)
