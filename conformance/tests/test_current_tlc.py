"""The quick models on the current official TLC, if WALPROOF_TLC_JAR names its jar."""

import os
from pathlib import Path

import pytest

from walproof import paths
from walproof.models import manifest

JAR = os.environ.get("WALPROOF_TLC_JAR")


@pytest.mark.skipif(not JAR, reason="set WALPROOF_TLC_JAR to a current tla2tools.jar")
def test_outcomes_and_state_counts_are_those_of_the_pinned_tlc(walproof):
    done = walproof("check", "--tlc-jar", Path(JAR).absolute(), results=True)
    quick = [model.entry for model in manifest.select(manifest.load(paths.MODELS), [], "quick")]
    # A search that stops at a violation has no count of its own.
    found = [
        (r["name"], r["outcome"], r["distinct_states"] if r["outcome"] == "holds" else None)
        for r in done.results
    ]
    assert found == [(entry.name, entry.expected, entry.distinct_states) for entry in quick]
    assert done.returncode == 0
