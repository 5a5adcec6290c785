import json
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from walproof import cli, paths
from walproof.conform import (
    graph,
    job,
    mutants,
    probe,
    session,
    storage_graph,
    storage_machine,
    storage_setup,
)
from walproof.conform.probe import EngineCrashed
from walproof.errors import NoVerdict
from walproof.traces.checker import Checkers
from walproof.traces.storage import STORAGE


def engine_with(name, folder):
    (mutant,) = [mutant for mutant in mutants.load() if mutant.name == name]
    mutants.plant(mutant, paths.IMPL, folder)
    return folder


@pytest.mark.deep
def test_an_engine_without_its_doublewrite_fsync_is_rejected(walproof, tmp_path, monkeypatch):
    engine = engine_with("no-doublewrite-fsync", tmp_path / "my engine")
    # The other suites and the replays would only take time.
    monkeypatch.setattr(job, "SUITES", [suite for suite in job.SUITES if suite.name == "storage"])
    monkeypatch.setattr(job, "GRAPHS", [])
    options = ["--impl", str(engine), "--examples", "20", "--out", str(tmp_path), "--format=json"]
    done = CliRunner().invoke(cli.app, ["conform", *options])
    result, *_ = json.loads(done.stdout)["results"]

    assert (done.exit_code, result["name"]) == (1, "conform-storage")
    assert (result["outcome"], result["property"]) == ("violated", "ConformsToSpec")
    assert re.match(rf"step {result['steps']}, SyncCopies\(by=\w+\):", result["cause"])
    assert re.search(r"copies\[1\]\.durable\.page: expected \d, actual 0", result["cause"])
    assert result["steps"] <= 12, "the failure was not shrunk"

    again = walproof("trace", "check", result["saved"], results=True)
    assert (again.returncode, again.results[0]["cause"]) == (1, result["cause"])


@pytest.mark.deep
def test_the_machine_takes_every_action_and_meets_the_hard_cases():
    suite = storage_machine.SUITES[0]
    seen = set()

    class Watched(session.Session):
        def take(self, action, **command):
            taken = super().take(action, **command)
            state = self.state
            cases = {
                "repair": action == "RepairPages" and any(page.unsynced for page in state.data),
                "full buffer": action == "CopyPages" and not taken,
                "refused start": action == "StartServer" and not taken,
                "combined write": any(len(batch.images) > 1 for batch in state.batch.values()),
                "scattered slots": any(
                    b.slots and b.slots[-1] - b.slots[0] >= len(b.slots)
                    for b in state.batch.values()
                ),
                "stranded page": any(not b.unsynced and b.cached != b.durable for b in state.data),
                "torn backup": any(page.kind == "torn" for page in state.backup.pages),
                "restartpoint": state.control.standby and action == "UpdateControlFile" and taken,
                "recycled WAL": state.removed.cached > 0,
                "missing page": bool(state.invalid),
                "hint image": any(record.kind == "hint" for record in state.wal),
            }
            seen.update(cases.items())
            return taken

    with Checkers() as checkers, probe.Probe(STORAGE, probe.build(STORAGE, paths.IMPL)) as rig:
        runs = Watched(suite, rig, checkers.get(STORAGE, suite.constants))
        # What one seed reaches varies with the release of Hypothesis.
        for seed in range(10):
            assert session.explore(runs, seed, job.DEFAULT_EXAMPLES, shrink=False) is None
            missed = {case for case, _ in seen if (case, True) not in seen}
            missed |= STORAGE.actions.keys() - (+runs.taken).keys()
            if not missed:
                break
    assert not missed


@pytest.mark.deep
def test_a_seed_repeats_its_runs_whatever_is_imported():
    script = """
from walproof import paths
from walproof.conform import probe, session, storage_machine
from walproof.traces.checker import Checkers
suite = storage_machine.SUITES[0]
with Checkers() as tlc, probe.Probe(suite.kind, probe.build(suite.kind, paths.IMPL)) as rig:
    runs = session.Session(suite, rig, tlc.get(suite.kind, suite.constants))
    print(session.explore(runs, 5, 50, shrink=False), runs.steps, sorted(runs.taken.items()))
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", imports + script], text=True)
        for imports in ("", "import walproof.pg.job, walproof.models.job")
    )
    assert first == second and "PowerLoss" in first


def test_replay_finds_a_transition_that_the_engine_lacks(tmp_path):
    program = probe.build(STORAGE, engine_with("no-doublewrite-fsync", tmp_path))
    result = graph.replay(storage_graph.GRAPHS[0], program, tmp_path, "", None)
    assert (result.outcome, result.property) == ("violated", "HasEveryTransition")
    assert "cannot take SyncCopies" in result.cause


@pytest.mark.parametrize(
    ("ending", "error"),
    [("SIGTERM", NoVerdict), ("SIGKILL", NoVerdict), ("SIGSEGV", EngineCrashed)],
)
def test_only_the_engines_own_death_counts_against_it(tmp_path, ending, error):
    text = "wp_status wp_store_format(wp_store *store)\n{"
    dying = f"#include <signal.h>\n{text} raise({ending});"
    mutants.plant(
        mutants.Mutant("", "", "", "src/store/store.c", text, dying), paths.IMPL, tmp_path
    )
    init = storage_setup.init_command(
        storage_setup.PROTECTED, mode="off", slots=1, segment=64, sector=512
    )
    with (
        probe.Probe(STORAGE, probe.build(STORAGE, tmp_path)) as rig,
        pytest.raises(error),
        rig.undone(),
    ):
        rig.take("Init", init)
