"""A spilled list is a list, and a recording that spills is judged alike."""

from random import Random

import hypothesis
import pytest
from hypothesis import strategies as st

from walproof import spill
from walproof.pg import catalogue
from walproof.pg.examine import examine
from walproof.pg.finding import Examination
from walproof.spill import Spilled

INDEXES = st.none() | st.integers(-3000, 3000)


@hypothesis.seed(0)
@hypothesis.settings(max_examples=60, database=None, deadline=None)
@hypothesis.given(st.lists(st.sampled_from([0, 1, 255, 256, 700]), max_size=4), INDEXES, INDEXES)
def test_it_behaves_as_a_list(sizes, start, stop):
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(spill, "PAGES_IN_MEMORY", 2)
        model, random = [], Random(0)
        spilled = Spilled(pack=lambda at, item: item - at, unpack=lambda at, item: item + at)
        for size in sizes:
            model += (more := [random.getrandbits(30) for _ in range(size)])
            spilled.extend(more)
            assert list(spilled[start:stop][1:]) == model[start:stop][1:]
            assert [spilled[at] for at in range(-len(model), len(model), 97)] == (model * 2)[::97]
        assert (list(spilled), len(spilled)) == (model, len(model))
        assert len(spilled._full) <= 2
        with pytest.raises(IndexError):
            spilled[len(model)]


def test_a_recording_that_spills_still_holds(harness, monkeypatch):
    monkeypatch.setattr(spill, "PAGES_IN_MEMORY", 1)
    [scenario] = catalogue.select(["storage-slow-checkpoint"])
    examine(harness, scenario, found := Examination(), "")
    assert (found.findings, found.doubts) == ([], [])
    assert found.io_events > spill.PAGE and found.crash_images >= scenario.images
