"""The threaded server under ThreadSanitizer."""

import shutil
import signal
import subprocess

import pytest

from walproof import paths
from walproof.conform.server_load import Load, Put
from walproof.tools import engine_server
from walproof.tools.engine_server import Pair

LEVELS = ("none", "local", "on", "remote_apply")
# More than the pool holds, so that clients evict beside the checkpointer.
PAGES_EACH = 300


def races(engine, folder, protocol, mode):
    program = engine_server.build(engine, flags=("-O1", "-g", "-fsanitize=thread"))
    # Older runtimes cannot find their memory if addresses are spread as widely as Linux now does.
    launcher = folder / "server"
    launcher.write_text(f'#!/bin/sh\nexec setarch -R "{program}" "$@"\n')
    launcher.chmod(0o755)
    if subprocess.run([launcher, "--help"], capture_output=True, check=False).returncode:
        launcher = program
    options = [f"--protocol={protocol}", f"--mode={mode}", "--checkpoint-after=100000"]
    scripts = [
        [Put(level, number * PAGES_EACH + page, 0, "x" * 500) for page in range(PAGES_EACH)]
        for number, level in enumerate(LEVELS)
    ]
    with Pair(launcher, folder, options) as pair:
        pair.start()
        assert Load(pair.primary, scripts).finish()
        pair.primary.end(signal.SIGTERM)
        pair.standby.run("promote")
        assert pair.standby.run("get 0 0") == "x" * 500
        pair.standby.end(signal.SIGTERM)
    logs = [log.read_text() for log in folder.glob("*.log")]
    assert len(logs) == 2 and all("stopped" in log for log in logs)
    return [log for log in logs if "ThreadSanitizer" in log]


@pytest.mark.parametrize(
    ("protocol", "mode"), [("staged", "double_writes"), ("overlapped", "full_pages")]
)
def test_no_race_through_load_checkpoints_and_a_failover(tmp_path, protocol, mode):
    assert races(paths.IMPL, tmp_path, protocol, mode) == []


def test_a_race_is_seen(tmp_path):
    engine = tmp_path / "engine"
    shutil.copytree(paths.IMPL, engine, ignore=shutil.ignore_patterns("build"))
    source = engine / "server" / "commands.c"
    racy = "    leave(node);\n    node->inserting = false;\n    return result;"
    source.write_text(source.read_text().replace("    leave(node);\n    return result;", racy))
    assert races(engine, tmp_path, "staged", "full_pages")
