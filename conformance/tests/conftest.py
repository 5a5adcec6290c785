import contextlib
import json
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from walproof.cluster import installation
from walproof.cluster.sandbox import Sandbox
from walproof.pg.harness import Harness


@pytest.fixture
def walproof(tmp_path):
    """Runs the installed command. With `results=True`, `.results` holds its JSON."""

    def run(*arguments, results=False):
        command = [Path(sys.executable).with_name("walproof"), *map(str, arguments)]
        command += ["--out", tmp_path / "out", *(["--format", "json"] if results else [])]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
        if results:
            assert done.stdout, done.stderr
            done.results = json.loads(done.stdout)["results"]
        return done

    return run


@pytest.fixture
def public():
    """Makes folders that the server's user can enter, which pytest's own are not."""
    with contextlib.ExitStack() as stack:

        def make():
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
            folder.chmod(0o755)
            return folder

        yield make


@pytest.fixture
def altered(public):
    """A --bin folder whose postgres is the real one, after a line of shell."""

    def make(line):
        folder, real = public(), installation.locate(None)
        for program in ("initdb", "pg_checksums", "pg_controldata"):
            (folder / program).symlink_to(real / program)
        (folder / "postgres").write_text(f'#!/bin/sh\n{line}\nexec {real}/postgres "$@"\n')
        (folder / "postgres").chmod(0o755)
        return folder

    return make


@pytest.fixture(scope="module")
def harness():
    """For the machine's own server."""
    with contextlib.ExitStack() as stack:
        box = Sandbox(threading.Event())
        stack.callback(box.remove)
        yield Harness(stack, box, installation.identify(box, installation.locate(None)))
