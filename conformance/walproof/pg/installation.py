"""Finds the build to test."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from walproof.errors import BadInput, NoVerdict
from walproof.pg.sandbox import Sandbox

_OLDEST = 15
_DEBIAN = Path("/usr/lib/postgresql")


@dataclass(frozen=True)
class Installation:
    bin: Path
    version: str


def locate(bin_dir: Path | None) -> Path:
    """The given folder, or else that of Debian's newest server, or of the initdb on PATH."""
    if bin_dir is not None:
        if not os.access(bin_dir, os.F_OK):
            raise BadInput(f"--bin {bin_dir}: there is no such folder")
        for program in ("initdb", "postgres", "pg_checksums"):
            if not shutil.which(program, path=bin_dir):
                raise BadInput(f"--bin {bin_dir}: it holds no program named {program}")
        return bin_dir.resolve()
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


def identify(sandbox: Sandbox, folder: Path) -> Installation:
    if not sandbox.can_enter(folder):
        raise BadInput(
            f"{folder} is closed to the user {sandbox.user}. PostgreSQL refuses to run as root, "
            "so install it where any user can read it, or start walproof as another user"
        )
    status, said = sandbox.run([folder / "postgres", "--version"])
    found = re.search(r"\(PostgreSQL\) (([0-9]+).*)", said)
    if status or not found:
        raise BadInput(f"{folder}/postgres --version names no PostgreSQL version:\n{said}".strip())
    if int(found[2]) < _OLDEST:
        raise BadInput(f"{folder} holds PostgreSQL {found[1]}; walproof needs {_OLDEST} or later")
    return Installation(folder, found[1])
