"""The models of the double-write patch: their stories, and that each isolates its fault."""

import re

import pytest

from walproof import paths, results
from walproof.models import job, manifest

FOLDER = paths.MODELS / "dwb"
MODELS = {model.entry.name: model for model in manifest.load(FOLDER)}
FAULTS = [
    name
    for name, model in MODELS.items()
    if name.startswith("dwb-") and model.entry.expected == "violated"
]
ALL_MENDED = [name for name in MODELS if name.startswith("dwb-mended")]

SAME = ["SlotCount", "SlotsPerFile", "IsStandby", "MapPages"]
AT_LEAST = ["PageCount", "Updates", "Hints", "Checkpoints", "Backups", "Crashes"]
SUPERSET = ["Writers", "ChecksumSettings", "BufferSettings"]

# Two decisions share the mend for old copies, and two faults need another to set the stage.
LEFT_UNMENDED = {
    "dwb-equal-lsn": {"SlotLsn", "CopyIsRecent"},
    "dwb-stale-slot": {"SlotLsn", "CopyIsRecent", "ResetPositions"},
    "dwb-foreign-page": {"CopyBelongsTo", "BeforeRedo"},
}

STORIES = {
    "dwb-wraparound": [
        "backend writes page A to its data file not yet synced",
        "into slot 0 overwrites the only copy of page A",
        "power fails page A is torn",
        "the server will not start",
    ],
    "dwb-hint-tear": [
        "sets a hint bit on page A",
        "finds a copy of page A",
        "no image, so no page is read",
        'a query that reads page A fails with "invalid page"',
    ],
    "dwb-batch-not-synced": [
        "wraps round to slot 0",
        "checkpointer skips the fsync of its batch",
        "no copy: DWBufCheckpointWritesDone() is true",
        "page A is torn",
    ],
    "dwb-foreign-page": [
        "page B is torn",
        "startup copies page A",
        "which now holds page A",
        "with no error, page B holds the rows of page A",
    ],
    "dwb-equal-lsn": [
        "clears a visibility map bit",
        "updates pg_control",
        "the first of 3 copies with that LSN",
        "with no error, page A lacks committed update 2",
    ],
}


def settings(name: str) -> dict[str, str]:
    text = MODELS[name].config
    return dict(re.findall(r"(\w+) (?:=|<-) (\{.*?\}|\w+)", text))


def decisions() -> set[str]:
    text = "".join(file.read_text() for file in paths.SPECS.glob("DwbPatch*.tla"))
    return set(re.findall(r"^\\\* DECISION\..*\n(?:\\\*.*\n)*(\w+)", text, flags=re.M))


def covers(mended: dict[str, str], fault: dict[str, str]) -> bool:
    def members(text: str) -> set[str]:
        return set(re.findall(r"\w+", text))

    return (
        all(mended[bound] == fault[bound] for bound in SAME)
        and all(int(mended[bound]) >= int(fault[bound]) for bound in AT_LEAST)
        and all(members(mended[bound]) >= members(fault[bound]) for bound in SUPERSET)
        and mended["Allowed"] in ("WithinBounds", fault["Allowed"])
    )


@pytest.mark.parametrize("name", STORIES)
def test_counterexample_tells_its_story(name):
    (result,) = job.run(FOLDER, [name], timeout=120)
    assert results.as_expected(result)
    assert all(event.actor for event in result.timeline), "a step is told in TLA+"
    lines = iter(f"{event.actor} {event.does} {event.note}" for event in result.timeline)
    for words in STORIES[name]:
        assert any(words in line for line in lines), f"{words!r} is missing or out of order"


@pytest.mark.parametrize("name", ALL_MENDED)
def test_mended_model_mends_every_decision_alike(name):
    mends = settings("dwb-mended")
    assert decisions()
    assert {op: settings(name).get(op) for op in decisions()} == {
        op: mends[op] for op in decisions()
    }


@pytest.mark.parametrize("name", FAULTS)
def test_fault_model_leaves_only_its_own_decision(name):
    mends = settings("dwb-mended")
    left = {op for op in decisions() if settings(name).get(op) != mends[op]}
    if name in LEFT_UNMENDED:
        assert left == LEFT_UNMENDED[name]
    else:
        assert len(left) == 1


@pytest.mark.parametrize("name", FAULTS)
def test_some_mended_model_covers_the_bounds_of_fault(name):
    assert any(covers(settings(mended), settings(name)) for mended in ALL_MENDED)


def test_repair_is_shown_on_the_patch_as_posted():
    assert not decisions() & settings("dwb-repair-works").keys()
    assert "RepairOnRead" in MODELS["dwb-repair-works"].entry.uses
