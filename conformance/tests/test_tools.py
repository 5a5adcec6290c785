"""The tools that the jobs share."""

import time

import pytest

from walproof import paths
from walproof.models import job
from walproof.tools import children, class_data, parallel, tlc


def test_a_failure_also_ends_a_child_that_another_job_starts_later(monkeypatch):
    monkeypatch.setattr(parallel, "cores", lambda: 2)
    statuses = []

    def work(fails):
        time.sleep(0.2 if fails else 0.6)
        if fails:
            raise ValueError
        with children.spawn(["sleep", "60"]) as child:
            statuses.append(child.wait())

    with pytest.raises(ValueError):
        parallel.side_by_side(work, [True, False])
    assert statuses == [-9]


@pytest.mark.deep
def test_a_damaged_class_archive_changes_no_verdict(tmp_path, monkeypatch):
    jar = tlc.jar()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def outcome():
        (result,) = job.run(paths.MODELS, ["history-07e8b6aabc"], tlc_jar=jar)
        return result.outcome, result.steps

    intact = outcome()
    (archive,) = paths.cache("class-data").glob("*.jsa")
    with archive.open("r+b") as file:
        file.seek(archive.stat().st_size // 4)
        file.write(b"\xff" * (1 << 20))
    assert outcome() == intact == ("violated", 8)


def test_java_runs_without_an_archive_if_none_can_be_made(tmp_path, monkeypatch):
    jar = tlc.jar()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def run_sample(_options):
        raise OSError

    assert class_data.options(jar, run_sample) == []
