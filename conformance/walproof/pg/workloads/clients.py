"""Client programs on a node: psql, pgbench, or any command of the user's."""

import os
from collections.abc import Sequence
from pathlib import Path

from walproof.cluster.node import PORT, USER, Node
from walproof.cluster.sandbox import Sandbox

Command = Sequence[str | Path]

_LAST_LINES = 8


def psql(node: Node, script: Path) -> Command:
    options = ["--no-psqlrc", "--quiet", f"--output={os.devnull}", "--set=ON_ERROR_STOP=1"]
    return [node.installation.program("psql"), *options, "--file", script]


def environment(node: Node) -> dict[str, str]:
    programs = node.installation.program("psql").parent
    return {
        **node.installation.environment,
        "PGHOST": str(node.folder),
        "PGPORT": str(PORT),
        "PGUSER": USER,
        "PGDATABASE": "postgres",
        "PGCLIENTENCODING": "UTF8",
        "PATH": f"{programs}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
    }


def run(box: Sandbox, node: Node, command: Command, as_caller: bool = True) -> str | None:
    """For as long as it takes. If it fails, gives its last words."""
    status, said = box.run(command, environment(node), None, as_caller)
    if not status:
        return None
    lines = said.splitlines()
    # pgbench prints its summary after the error.
    first_error = [line for line in lines[:-_LAST_LINES] if "error:" in line.lower()][:1]
    last_lines = [*first_error, *lines[-_LAST_LINES:]]
    return "\n".join([f"{Path(command[0]).name} failed with status {status}:", *last_lines])
