"""Each of the rarer files that recovery needs is missed when its syncs are taken out."""

import collections
import fnmatch
import threading
from dataclasses import replace
from random import Random

import pytest

from walproof.crash.history import Step, Sync
from walproof.pg import catalogue, installation, recording, recovery, sandbox, trials


@pytest.fixture(scope="module")
def without_syncs_of():
    """Recovers the last crash image of `storage-other-files`, had those files not been synced."""
    box = sandbox.Sandbox(threading.Event())
    try:
        installed = installation.identify(box, installation.locate(None))
        [scenario] = catalogue.select(["storage-other-files"])
        cluster = recording.prepare(box, installed, {})
        whole = recording.record(box, installed, cluster, scenario, {}, Random(0))

        def recover(paths):
            steps = [
                Step(step.pid, step.file, step.path)
                if isinstance(step, Sync) and fnmatch.fnmatch(step.path, paths)
                else step
                for step in whole.history.steps
            ]
            assert steps != whole.history.steps
            recorded = replace(whole, history=replace(whole.history, steps=steps))
            [(_, images)] = trials.of(box, installed, recorded, Random(0))
            [last] = collections.deque(images, 1)
            return recovery.recover(box, installed, recorded, last)

        yield recover
    finally:
        box.remove()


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
def test_a_sync_that_recovery_needs_is_missed(without_syncs_of, paths, cause):
    assert cause in without_syncs_of(paths).violation.cause


def test_a_sync_that_recovery_does_without_is_not(without_syncs_of):
    assert without_syncs_of("*_fsm") is None
