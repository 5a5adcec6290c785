"""Each of the rarer files that recovery needs is missed when its syncs are taken out."""

import fnmatch
from dataclasses import replace
from random import Random

import pytest

from walproof.crash.disk import Disk, nothing_survives
from walproof.crash.history import Step, Sync
from walproof.pg import catalogue
from walproof.pg.outcome import known, story
from walproof.pg.run import runner
from walproof.pg.search import trial


@pytest.fixture(scope="module")
def without_syncs_of(harness):
    """Judges the last crash image of `storage-other-files`, had those files not been synced."""
    [scenario] = catalogue.select(["storage-other-files"])
    [whole] = runner.record(harness, scenario, Random(0)).recordings

    def findings(paths):
        steps = [
            Step(step.pid, step.file, step.path)
            if isinstance(step, Sync) and fnmatch.fnmatch(step.path, paths)
            else step
            for step in whole.history.steps
        ]
        assert steps != whole.history.steps
        recorded = replace(whole, history=replace(whole.history, steps=steps))
        disk = Disk(recorded.history)
        disk.advance(recorded.span[-1])
        last = disk.crash(nothing_survives)
        judged = trial.judge(harness, recorded.case(last), last, recorded.reference(last))
        return [story.told(recorded, finding) for finding in judged.findings]

    return findings


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        ("pg_multixact/members/*", ""),
        ("pg_twophase/*", "pg_twophase/"),
        ("pg_commit_ts/*", "lost: a commit's timestamp"),
        ("pg_replslot", "lost: a replication slot"),
        ("pg_logical", "lost: the progress of a replication origin"),
        (".", "lost: a setting of ALTER SYSTEM"),
        ("*/pg_filenode.map*", ""),
        ("*/PG_VERSION", "not a valid data directory"),
        ("base/5/*_init", ""),
    ],
)
def test_a_sync_that_recovery_needs_is_missed(harness, without_syncs_of, paths, cause):
    first, *_ = without_syncs_of(paths)
    assert cause in first.cause
    assert not known.match(first, harness.installed.version)


def test_a_sync_that_recovery_does_without_is_not(without_syncs_of):
    assert without_syncs_of("*_fsm") == []
