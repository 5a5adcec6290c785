"""Writes the archives beside this file, with a walproof-server built at commit beb7245.

    python conformance/tests/format_1/record.py OLD_SERVER

Each holds a `primary`, its `standby`, and in `rows.json` the rows acknowledged.
"""

import json
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from walproof.tools.engine_server import Client, Server, wait_until


class OldServer(Server):
    def connect(self) -> Client:
        return Client(self.port, None)


def record(program: Path, folder: Path, options: list[str]) -> None:
    folder.mkdir()
    subprocess.run([program, "clone", folder / "primary", folder / "standby", *options], check=True)
    rows: dict[int, str] = {}
    with (
        OldServer(program, "primary", folder / "primary", options) as primary,
        OldServer(program, "standby", folder / "standby", [str(primary.port), *options]) as standby,
    ):

        def put(level: str, blocks: range, value: str) -> None:
            for block in blocks:
                rows[block] = f"{value} {block}"
                primary.run(f"put {level} {block} 0 {rows[block]}")

        primary.start()
        if folder.name == "parted":
            primary.end(signal.SIGTERM)
            shutil.copytree(primary.folder, folder / "cold")
            primary.start()
        standby.start()
        if folder.name == "recycled":
            for _ in range(2200):
                put("none", range(50, 51), "x" * 7900)
        put("on", range(0, 12, 2), "first")
        if folder.name != "new":
            primary.run("checkpoint")
            standby.wait_for(checkpoint=primary.status()["checkpoint"])
        put("remote_apply", range(4), "again")
        if folder.name in ("new", "killed"):
            end = int(primary.run("put none 60 0 " + "x" * 5000))
            wait_until("it has a tail", lambda: not options or standby.status()["flushed"] == end)
            primary.end(signal.SIGKILL)
            standby.end(signal.SIGKILL)
        else:
            standby.end(signal.SIGTERM)
            if folder.name == "parted":
                primary.end(signal.SIGTERM)
                shutil.rmtree(primary.folder)
                (folder / "cold").rename(primary.folder)
                primary.start()
                put("local", range(0, 12, 2), "first")
                primary.run("checkpoint")
                put("local", range(4), "other")
            put("local", range(20, 23), "alone")
            primary.end(signal.SIGTERM)
    for log in folder.glob("*.log"):
        log.unlink()
    (folder / "rows.json").write_text(json.dumps(rows))


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def main() -> None:
    cases = {name: list[str]() for name in ("new", "stopped", "recycled", "parted")}
    cases["killed"] = ["--mode=double_writes", "--protocol=overlapped"]
    with tempfile.TemporaryDirectory() as scratch:
        for name, options in cases.items():
            record(Path(sys.argv[1]), Path(scratch, name), options)
            with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz"), "w:xz") as archive:
                archive.add(Path(scratch, name), ".", filter=anonymous)


if __name__ == "__main__":
    main()
