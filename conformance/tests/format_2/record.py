"""Writes the archive beside this file, with a walproof-server built at commit 3c81241.

    python conformance/tests/format_2/record.py OLD_SERVER

It holds a `primary` and its `standby`, killed under double_writes, and in `rows.json` the rows
acknowledged. Blocks 0 to 5 were last written by a checkpoint, so each has a current copy.
"""

import json
import signal
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from walproof.tools.engine_server import Server

OPTIONS = ["--mode=double_writes", "--protocol=overlapped"]


def record(program: Path, folder: Path) -> None:
    subprocess.run(
        [program, "clone", folder / "primary", folder / "standby", "--create", *OPTIONS], check=True
    )
    rows: dict[int, str] = {}
    with (
        Server(program, "primary", folder / "primary", OPTIONS) as primary,
        Server(program, "standby", folder / "standby", [str(primary.port), *OPTIONS]) as standby,
    ):

        def put(blocks: range, value: str) -> None:
            for block in blocks:
                rows[block] = f"{value} {block}"
                primary.run(f"put remote_apply {block} 0 {rows[block]}")

        primary.start()
        standby.start()
        put(range(6), "first")
        primary.run("checkpoint")
        standby.wait_for(checkpoint=primary.status()["checkpoint"])
        put(range(3), "again")
        primary.end(signal.SIGKILL)
        standby.end(signal.SIGKILL)
    for file in [*folder.glob("*.log"), *folder.glob("*/key")]:
        file.unlink()
    (folder / "rows.json").write_text(json.dumps(rows))


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(sys.argv[1]), Path(scratch))
        with tarfile.open(Path(__file__).with_name("killed.tar.xz"), "w:xz") as archive:
            archive.add(scratch, ".", filter=anonymous)
