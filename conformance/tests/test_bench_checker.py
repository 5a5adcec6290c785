"""The checker's benchmarks, shrunk, and what its speed rests on. No test asks for a speed."""

import pytest
from msgspec.structs import replace

from walproof import measuring, paths
from walproof.bench import job, postgres, steady_io, traces
from walproof.cluster import sandbox
from walproof.errors import BadInput
from walproof.executor import shards
from walproof.models import job as models_job
from walproof.models import manifest
from walproof.traces import file
from walproof.traces import job as trace_job
from walproof.traces.checker import Checkers
from walproof.traces.io import IO, IoConstants

CHECKSUMS = IoConstants(checksums=True)


def measure(name, scale):
    every = (*job.BENCHMARKS, *postgres.BENCHMARKS)
    [result] = job.run(every, [name], repeats=1, scale=scale)
    assert result.ratio, result.cause
    rows = result.tables[0].rows
    return result, [{name: each.median for name, each in row.figures.items()} for row in rows]


def ahead_of_wal(step):
    return replace(step, state=replace(step.state, lsn=2**30))


@pytest.fixture
def late_failure(tmp_path):
    """A trace, and the one step of it that breaks a rule."""
    steps = list(steady_io.steps(3000))
    number = next(n for n in range(2500, 3000) if steps[n].action == "WritePage")
    steps[number] = ahead_of_wal(steps[number])
    file.write_steps(tmp_path / "late.ndjson", IO, CHECKSUMS, steps)
    return tmp_path / "late.ndjson", number


def test_a_late_failure_has_its_own_step_and_leaves_the_next_trace_alone(late_failure, tmp_path):
    path, number = late_failure
    file.write_steps(tmp_path / "sound.ndjson", IO, CHECKSUMS, steady_io.steps(500))
    late, sound = trace_job.check([path, tmp_path / "sound.ndjson"])
    assert (late.property, late.steps) == ("WalBeforePage", number)
    assert [event.step for event in late.timeline] == list(range(number - 1999, number + 1))
    assert (sound.outcome, sound.steps) == ("holds", 500)


def test_a_trace_that_is_cut_off_after_its_failure_is_refused(late_failure):
    path, _ = late_failure
    path.write_text(path.read_text().rpartition('{"end"')[0])
    with pytest.raises(BadInput, match=":3002: the trace is cut off"):
        trace_job.check([path])


def test_steps_sent_ahead_get_the_verdicts_of_steps_sent_one_by_one():
    trace = file.read(paths.TRACES / "io-dwb-stale-slot.ndjson")
    endless = steady_io.steps(10**9)
    with Checkers() as checkers:
        checker = checkers.get(IO, CHECKSUMS)
        one_by_one = [(step, checker.judge(step)) for step in trace.steps]
        assert any(verdict.violated for _, verdict in one_by_one)
        next(checker.judge_all(endless))
        assert next(endless).state.at < 1000
        assert list(checker.judge_all(trace.steps)) == one_by_one


def test_trace_check_counts_the_steps_of_both_sides(monkeypatch):
    monkeypatch.setattr(traces, "_warm_caches", lambda: None)
    _, rows = measure("trace-check", 1 / 250)
    assert [row["steps"] for row in rows] == [50, 200, 50, 200]


def test_trace_scaling_weighs_both_processes(monkeypatch):
    monkeypatch.setattr(traces, "_warm_caches", lambda: None)
    result, rows = measure("trace-scaling", 1 / 1000)
    assert [row.at for row in result.tables[0].rows] == [100, 1000]
    assert all(row["Java peak MB"] > row["Python peak MB"] > 0 for row in rows)


def test_memory_that_grows_with_the_trace_is_a_shortfall():
    def row(python, java):
        return measuring.row("io", 1, [{"Python peak MB": python, "Java peak MB": java}])

    assert traces.growth(row(30, 200), row(31, 210)) is None
    assert "Python peak MB grows from 30 to 90" in traces.growth(row(30, 200), row(90, 200))
    assert "Java" in traces.growth(row(30, 200), row(30, 400))


@pytest.mark.deep
def test_each_way_judges_the_same_images():
    _, rows = measure("crash-images", 1 / 16)
    assert len({row["images"] for row in rows}) == 1 and len(rows) == 4


@pytest.mark.deep
def test_more_data_is_judged_in_a_process_of_its_own(monkeypatch):
    monkeypatch.setattr(postgres.image_scaling, "_TIMES", 2)
    _, (usual, larger) = measure("image-scaling", 1 / 16)
    assert usual["table MB"] * 1.9 < larger["table MB"]
    assert usual["peak MB"] > 0


def test_only_the_recorded_server_journals(monkeypatch):
    monkeypatch.setattr(postgres.recorder, "_SETTINGS", {"default settings": {}})
    _, (plain, recorded) = measure("recorder", 1 / 4)
    assert plain["journal bytes/txn"] == 0 < recorded["journal bytes/txn"]


def test_images_stay_in_tmpdir_if_it_is_set_and_no_folder_is_left(monkeypatch):
    monkeypatch.delenv("TMPDIR", raising=False)
    assert not sandbox.within(lambda box: box.fast_root).exists()
    monkeypatch.setenv("TMPDIR", "/tmp")
    assert sandbox.within(lambda box: box.fast_root == box.root)


def test_a_program_has_no_privileges():
    status, said = sandbox.within(lambda box: box.run(["cat", "/proc/self/status"]))
    fields = {name: rest for name, *rest in map(str.split, said.splitlines())}
    assert status == 0 and "0" not in fields["Uid:"]
    assert int(fields["CapPrm:"][0], 16) == 0


@pytest.mark.parametrize("tier", ["quick", "deep"])
@pytest.mark.parametrize("count", [1, 2, 3, 4, 7, 100])
def test_shards_split_a_tier_exactly_and_evenly(tier, count):
    models = manifest.select(manifest.load(paths.MODELS), (), tier)
    shares = [
        shards.share(models, f"{index + 1}/{count}", models_job.cost) for index in range(count)
    ]
    dealt = [model.entry.name for share in shares for model in share]
    assert sorted(dealt) == sorted(model.entry.name for model in models)
    loads = [sum(map(models_job.cost, share)) for share in shares]
    # No split does better than the mean, or than the largest model alone.
    assert max(loads) <= 1.02 * max(sum(loads) / count, *map(models_job.cost, models))
