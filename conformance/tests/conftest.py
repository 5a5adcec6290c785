import json
import subprocess
import sys
from pathlib import Path

import pytest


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
