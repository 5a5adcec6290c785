"""The commands that the manual shows run, and its links lead somewhere.

A long command is stopped once it is at work, unless WALPROOF_DEEP is set. Of the commands that
start servers, only the README's are in the quick tier.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from walproof import paths
from walproof.cluster import installation

PAGES = [paths.ROOT / "README.md", *sorted(paths.DOCS.rglob("*.md"))]
COMMAND = re.compile(
    r"^ *(?:\S*/)?walproof ((?:all|check|prove|conform|trace|pg|bench|replay|report)\b.*)", re.M
)
COMMANDS = sorted(
    {line for page in PAGES for line in COMMAND.findall(page.read_text().replace("\\\n", ""))}
)
SHORT = re.compile(r"(check (--models )?[\w-]+|trace .*)( *#.*)?")
AT_WORK = re.compile(r"\[\d+/\d+\]|^bench |^check: [1-9]")
READERS_FILES = {
    "my.sql": "CREATE TABLE t AS SELECT 1 AS n;\nINSERT INTO t VALUES (2);\n",
    "tables.sql": "CREATE TABLE t AS SELECT 1 AS n;\n",
    "transfer.sql": "UPDATE t SET n = -n;\n",
    "balances.sql": "SELECT 1 / (count(*) = 1)::int FROM t;\n",
    "src/test/recovery/t/009_twophase.pl": "use PostgreSQL::Test::Cluster; use Test::More;\n"
    "my $node = PostgreSQL::Test::Cluster->new('primary'); $node->init; $node->start;\n"
    "$node->safe_psql('postgres', 'CREATE TABLE t AS SELECT 1'); pass; done_testing();\n",
    "my.patch": "--- a/src/backend/access/heap/heapam.c\n+++ b/src/backend/access/heap/heapam.c\n"
    "@@ -10,2 +10,3 @@ heap_insert(void)\n \tint a;\n+\ta = 1;\n \tint b;\n",
}


def arguments_of(line):
    """With this machine's programs in the place of the reader's."""
    words = shlex.split(line.replace('"$seed"', "0"), comments=True)
    build = installation.locate(None)
    if "double_write_buffer=on" in words:
        build = os.environ.get("WALPROOF_DWB_BIN") or pytest.skip("WALPROOF_DWB_BIN is not set")
    for flag in {"--bin", "--base"} & {*words}:
        words[words.index(flag) + 1] = str(build)
    if words[0] == "prove":
        apalache = shutil.which("apalache-mc") or pytest.skip("apalache-mc is not on PATH")
        words = [apalache if word.endswith("/apalache-mc") else word for word in words]
    if words[0] == "replay":
        pytest.skip("it needs a saved failure; test_pg_command.py makes and replays one")
    return words


def in_its_tier(line):
    slow = line.startswith(("pg", "bench")) and line not in PAGES[0].read_text()
    return pytest.param(line, marks=[pytest.mark.deep] if slow else [])


@pytest.mark.parametrize("line", [in_its_tier(line) for line in COMMANDS])
def test_command(line, public):
    folder = public()
    (folder / "traces").symlink_to(paths.TRACES)
    example = (paths.DOCS / "extending.md").read_text()
    for name, text in re.findall(r"^`(my-models/\S+?)`.*:\n\n```\n((?:.*\n)+?)```", example, re.M):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    for name, text in READERS_FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    command = [Path(sys.executable).with_name("walproof"), *arguments_of(line)]
    to_the_end = os.environ.get("WALPROOF_DEEP") or SHORT.fullmatch(line)
    said = []
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as child:
        for each in child.stdout:
            said.append(each)
            if not to_the_end and AT_WORK.search(each):
                child.send_signal(signal.SIGTERM)
                child.stdout.read()
                return
    # A benchmark may miss its target, and the posted patch is at fault.
    may_fail = line.startswith("bench") or "double_write_buffer=on" in line
    statuses = (1,) if re.search("exits? 1", line) else (0, 1) if may_fail else (0,)
    assert child.returncode in statuses, "".join(said)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_and_the_table_of_pages():
    assert len(COMMANDS) > 20
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.is_file() and (not anchor or anchor in anchors(target)), (
                page,
                name,
                anchor,
            )
    listed = set(re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", PAGES[0].read_text(), re.M))
    assert listed == {str(page.relative_to(paths.DOCS)) for page in PAGES[1:]}


def test_the_lines_quoted_from_the_specs_are_there():
    specs = " ".join(" ".join(f.read_text().split()) for f in paths.SPECS.glob("*.tla"))
    quoted = re.findall(
        r"^```\n((?:.*\n)+?)```", (paths.DOCS / "reading-specs.md").read_text(), re.M
    )
    lines = [
        " ".join(x.split()) for block in quoted for x in block.splitlines() if "walproof" not in x
    ]
    assert lines and [line for line in lines if line not in specs] == []
