"""Builds tally/, an extension with its own WAL record, either correct or with one planted fault.

The server must name the library in shared_preload_libraries.
"""

import shutil
from pathlib import Path

from walproof.tools import cc

FAULTS = ("redo_drops", "no_wal", "not_dirty", "redo_panics")

# Fill in with SETUP.format(library=...).
SETUP = """\
CREATE FUNCTION tally_add(regclass, bigint) RETURNS bigint AS '{library}' LANGUAGE c STRICT;
CREATE FUNCTION tally_read(regclass) RETURNS bigint AS '{library}' LANGUAGE c STRICT;
CREATE TABLE tally (n bigint NOT NULL);
INSERT INTO tally VALUES (0);
"""

# Ten transactions, after which both tally_read('tally') and the table's row say 10.
WORKLOAD = "SELECT tally_add('tally', 1);\n" * 10

_SOURCE = Path(__file__).resolve().parent / "tally"


def build(folder: Path, fault: str | None = None) -> Path:
    """The library, in `folder` and readable by the server's user."""
    if fault is not None and fault not in FAULTS:
        raise ValueError(f"{fault} is not one of {', '.join(FAULTS)}")
    flags = (_SOURCE / "compile_flags.txt").read_text("utf-8").split()
    # The last flag names the headers, relative to the source as clang-tidy wants them.
    headers = (_SOURCE / flags.pop().removeprefix("-isystem")).resolve()
    if not (headers / "postgres.h").is_file():
        raise FileNotFoundError("the server's headers are missing: make .venv/server-headers")
    if fault:
        flags.append(f"-DFAULT_{fault.upper()}")
    name = f"tally_{fault}.so" if fault else "tally.so"
    built = cc.build(name, [_SOURCE / "tally.c"], flags=flags, includes=[headers], link=["-shared"])
    library = Path(shutil.copyfile(built, folder / name))
    library.chmod(0o755)
    return library
