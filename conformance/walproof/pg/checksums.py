"""Verifies the checksum of every page that PostgreSQL protects, with the build's own program."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from walproof.errors import NoVerdict
from walproof.pg.server import Connection, Server

_BAD_PAGE = re.compile(r'checksum verification failed in file "([^"]+)", block ([0-9]+)')


def protected_files(connection: Connection) -> set[str]:
    """The main forks of logged relations. A torn free-space or visibility map is read as zeros."""
    found = connection.execute(
        "SELECT pg_relation_filepath(oid) FROM pg_class WHERE relpersistence = 'p'"
    )
    return {path for (path,) in found if path}


def first_bad(server: Server, protected: Collection[str], block_size: int) -> str | None:
    """The server must be shut down cleanly. Its folder is of no use afterwards."""
    databases = [f"base/{each.name}" for each in server.data.glob("base/*") if each.is_dir()]
    for folder in (*databases, "global"):
        for file in list(os.scandir(server.data / folder)):
            # A crash can leave a relation map's draft, at whose name pg_checksums gives up.
            if file.name.endswith(".map.tmp"):
                Path(file).unlink()
            elif not file.name[0].isdigit():
                continue
            elif f"{folder}/{file.name.partition('.')[0]}" not in protected:
                Path(file).unlink()
            elif (size := file.stat().st_size) % block_size:
                # The server ignores a last block whose extension was torn. pg_checksums gives up.
                os.truncate(file, size - size % block_size)
    status, said = server.pg_checksums("--check")
    if bad := _BAD_PAGE.search(said):
        path = os.path.relpath(bad[1], server.data)
        return f"pg_checksums finds an invalid page in block {bad[2]} of relation {path}"
    if status:
        raise NoVerdict(f"pg_checksums could not check the recovered cluster:\n{said}")
    return None
