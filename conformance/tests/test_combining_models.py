"""The models of the write combining patch: their stories, and that each rule is put to the test."""

import re

import pytest

from walproof import paths, results
from walproof.models import job, manifest

FOLDER = paths.MODELS / "combining"
MODELS = {model.entry.name: model for model in manifest.load(FOLDER)}
DROPPED = [model for model in MODELS.values() if model.module.stem == "CombiningVariants"]

STORIES = {
    "rule-combining-checkpointer-never-waits": [
        "checkpointer locks page A for its batch",
        "backend waits for checkpointer to unlock page A; checkpointer waits for backend",
    ],
    "rule-combining-contiguous": [
        "writes pages A and C with one pwritev to the blocks of pages A and B",
        "page B holds the rows of page C",
    ],
    "rule-combining-no-hints-during-write": [
        "sets the checksum of page A, in place",
        "sets a hint bit on page A while",
        'fails with "invalid page"',
    ],
}


def test_each_rule_of_the_spec_is_dropped_by_a_model():
    spec = (paths.SPECS / "CombiningPatch.tla").read_text()
    section = spec.partition("\\* The rules\n")[2].partition("-----")[0]
    # The check before the lock only saves work; the one under it is the rule.
    rules = set(re.findall(r"^(\w+).* ==", section, re.M)) - {"WalAdmits"}
    replaced = {name for model in DROPPED for name in model.settings.overrides} - {"Allowed"}
    assert rules and replaced == rules


def test_a_dropped_rule_fails_within_bounds_at_which_the_patch_holds():
    holding = [m.settings.constants for m in MODELS.values() if m.entry.expected == "holds"]
    assert DROPPED
    beyond = [m.entry.name for m in DROPPED if m.settings.constants not in holding]
    # The manual lists this gap.
    assert beyond == ["rule-combining-tag-after-pin"]


@pytest.mark.deep
@pytest.mark.parametrize("name", STORIES)
def test_counterexample_tells_its_story(name):
    (result,) = job.run(FOLDER, [name], timeout=600)
    assert results.as_expected(result)
    assert all(event.actor for event in result.timeline), "a step is told in TLA+"
    assert result.frames
    lines = iter(f"{event.actor} {event.does} {event.note}" for event in result.timeline)
    for words in STORIES[name]:
        assert any(words in line for line in lines), f"{words!r} is missing or out of order"
