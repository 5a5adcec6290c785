"""Folders of formats 1 and 2, as older servers wrote them.  See format_*/record.py."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from test_server import program  # noqa: F401 (fixture)
from test_server_damage import PAGE, RELATION, expect_report, overwrite
from test_server_standbys import expect_refusal, new_server, stop  # noqa: F401 (fixture)

# ruff: noqa: F811

OPTIONS = {"killed": ["--mode=double_writes", "--protocol=overlapped"]}


@pytest.fixture
def unpack(new_server, tmp_path):
    def unpacked(case, old=1):
        archive = Path(__file__).with_name(f"format_{old}") / f"{case}.tar.xz"
        subprocess.run(["tar", "-xf", archive, "--no-same-owner", "-C", tmp_path], check=True)
        primary = new_server("primary", *OPTIONS.get(case, []))
        standby = new_server("standby", *OPTIONS.get(case, []), of=primary)
        assert version(primary) == version(standby) == old
        return primary, standby, json.loads((tmp_path / "rows.json").read_text())

    return unpacked


def version(server):
    return (server.folder / "control").read_bytes()[12]


def read(server, blocks):
    with server.connect() as client:
        return {block: client.run(f"get {block} 0") for block in blocks}


def upgrade_primary(primary, standby):
    primary.start()
    shutil.copy(primary.folder / "key", standby.folder)


@pytest.mark.parametrize("case", ["new", "stopped", "killed", "recycled"])
def test_a_pair_goes_on_with_all_its_rows(unpack, case):
    primary, standby, rows = unpack(case)
    upgrade_primary(primary, standby)
    for number in range(2):
        standby.start()
        primary.run(f"put remote_apply 100 {number} later")
        assert read(primary, rows) == read(standby, rows) == rows
        standby.end(signal.SIGKILL)
    assert (primary.status()["removed"] > 0) == (case == "recycled")
    stop(primary)
    assert version(primary) == version(standby) == 3

    # Block 6 has not been written since the upgrade.
    overwrite(primary.folder / RELATION, 6 * PAGE, bytes(PAGE))
    expect_report(primary, "block 6 of relation 1 is lost")


def test_a_standby_is_promoted_without_its_primary(unpack):
    _, standby, rows = unpack("killed")
    standby.start()
    standby.run("promote")
    assert read(standby, rows) == rows


def test_a_torn_page_is_repaired_from_the_old_double_write_buffer(unpack):
    primary, _, rows = unpack("killed")
    overwrite(primary.folder / RELATION, 2 * PAGE + PAGE // 2, bytes(PAGE // 2))
    primary.start()
    assert read(primary, rows) == rows


def test_a_pair_that_crashed_under_format_2_is_repaired_and_goes_on(unpack):
    primary, standby, rows = unpack("killed", old=2)
    for server in (primary, standby):
        # Redo changes the first of these, and never reads the second.
        for block in (2, 5):
            overwrite(server.folder / RELATION, block * PAGE + PAGE // 2, bytes(PAGE // 2))
    upgrade_primary(primary, standby)
    standby.start()
    primary.run("put remote_apply 100 0 later")
    assert read(primary, rows) == read(standby, rows) == rows
    for server in (primary, standby):
        assert version(server) == 3 and not (server.folder / "copies").exists()


def test_a_damaged_folder_is_not_upgraded(unpack):
    primary, _, _ = unpack("stopped")
    overwrite(primary.folder / RELATION, 99, b"!")
    expect_report(primary, "invalid page in block 0")


def test_the_first_standby_to_stream_keeps_the_slot(unpack, new_server):
    primary, standby, _ = unpack("stopped")
    upgrade_primary(primary, standby)
    second = new_server("second", of=primary)
    shutil.copytree(standby.folder, second.folder)
    standby.start()
    primary.run("put on 100 0 later")
    stop(standby, primary)
    primary.start()
    expect_refusal(second, primary, "belongs to another standby")


def test_histories_that_parted_before_the_upgrade_are_told_apart(unpack):
    primary, standby, _ = unpack("parted")
    upgrade_primary(primary, standby)
    expect_refusal(standby, primary, "another history")
