"""Counterexamples tell the story that their model is named for."""

import re

import pytest

STORIES = {
    "storage-off": "writes page A to the data file.*fails +page A is torn",
    "rule-dw4-slot-reuse": "overwrites the copy of page (.), which.*fails +page \\1 is torn",
    "rule-dw5-sync-repairs": "restores page A.*does not sync the data files.*fails +page A is torn",
    "history-1d4a0ab19a": "folder is not synced.*durable only to.*acknowledges.*is lost",
}


@pytest.mark.parametrize("name", STORIES)
def test_timeline(walproof, name):
    done = walproof("check", name)
    assert done.returncode == 0
    assert re.search(STORIES[name], done.stdout, re.S), done.stdout
    assert f"repeat with: walproof check {name}" in done.stdout
