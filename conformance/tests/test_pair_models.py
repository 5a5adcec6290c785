"""The published table of pairs says what the models check, and their timelines tell why."""

import functools
import itertools
import re

import pytest

from walproof import paths
from walproof.models import job, manifest
from walproof.tools import tlc

MODES = ("off", "full_pages", "double_writes", "atomic_writes")
PROTOCOLS = ("staged", "overlapped")
# The table's columns: the standby's mode, and whether its device writes a page whole.
STANDBYS = [*((mode, mode == "atomic_writes") for mode in MODES), ("atomic_writes", False)]
BOUNDS = {"WithinBounds", "OneMessage", "FlushIfAwaited", "AllThatIsRemovable"}
SAFETY = {
    "NoTornPageServed",
    "NoStalePageServed",
    "StandbyIsConsistent",
    "WalBeforeData",
    "RecoverySucceeds",
    "DiskIsFlushedOnPrimary",
    "MinRecoveryWithinBound",
    "SpecsAgree",
}

PAGE = (paths.MODELS.parent / "docs" / "storage.md").read_text()
MODELS = manifest.load(paths.MODELS / "pairs")


def rows(heading):
    """The body of the first table under a heading."""
    section = PAGE.partition(f"# {heading}\n")[2]
    table = re.search(r"(^\|.*\n)+", section, re.M)[0]
    return [[cell.strip(" `*") for cell in row.split("|")[1:-1]] for row in table.splitlines()]


def values(model, constant):
    value = re.search(rf"\b{constant} = (\{{.*?\}}|\S+)", model.config)[1]
    return set(re.findall(r"\w+", value))


def is_unhindered(model):
    """Whether power may fail at any step, also after a promotion that no fault has led to."""
    needed = {"StandbyPowerLoss", "Disconnect", "EndRecovery"}
    return "CONSTRAINT" not in model.config and not needed & model.may_be_idle


@functools.cache
def configs():
    return job.configs_of(manifest.load(paths.MODELS / "pairs"), tlc.jar())


def evidence(model):
    """What a model's expected outcome says of each pair that it covers."""
    replaced = set(re.findall(r"<- (?:\[\w+\] )?(\w+)", model.config)) - BOUNDS
    checked = set(configs()[model.entry.name].invariants)
    if model.entry.expected == "violated":
        one_pair = len(values(model, "PrimaryModes")) == len(values(model, "Modes")) == 1
        if one_pair and model.entry.property == "NoTornPageServed":
            return {(): "tears", ("ReplayAnything",): "tears unless refused"}.get(tuple(replaced))
    elif not replaced and checked >= SAFETY and is_unhindered(model):
        if "NeverRefuses" in checked:
            return "holds"
        if "NoPageChanges" in checked:
            return "holds by refusing"
    return None


@pytest.mark.parametrize(
    ("protocol", "primary", "standby"), list(itertools.product(PROTOCOLS, MODES, STANDBYS)), ids=str
)
def test_each_cell_has_its_evidence_and_none_against_it(protocol, primary, standby):
    mode, atomic = standby
    header, _, *body = rows("Which pairs are safe")
    column = STANDBYS.index(standby) + 1
    assert header[column].startswith(mode)
    verdict = {row[0]: row for row in body}[primary][column]
    found = {
        evidence(model)
        for model in MODELS
        if values(model, "Protocol") == {protocol}
        and primary in values(model, "PrimaryModes")
        and mode in values(model, "Modes")
        and values(model, "AtomicPages") == {str(atomic).upper()}
    }
    needed = {
        "safe": {"holds"},
        "refused": {"holds by refusing", "tears unless refused"},
        "unsafe": {"tears"},
    }
    assert found - {None} == needed[verdict]


STORIES = {
    "witness-pair-overlapped-repair": (
        "no page image.*ahead of flush position 0.*syncs pg_wal.*primary +flushes.*applies record"
        ".*loses power +page A is torn.*restores page A from its copy.*applies record"
    ),
    "witness-pair-tear-after-promotion": "is promoted.*page A is torn.*restores the image.*opens",
    "pair-images-just-turned-on": (
        "primary with off.*restarts with full_pages.*applies record 2b: a checkpoint"
        ".*page A is torn.*torn, and redo needs it"
    ),
    "rule-pair-refuse-at-redo": (
        "primary with double_writes.*starts with full_pages.*applies record.*page A is torn"
        ".*starts with double_writes.*torn, and redo needs it"
    ),
}


@pytest.mark.parametrize("name", STORIES)
@pytest.mark.deep
def test_timeline(walproof, name):
    done = walproof("check", name)
    assert done.returncode == 0
    assert re.search(STORIES[name], done.stdout, re.S), done.stdout
