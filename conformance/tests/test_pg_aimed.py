"""A counterexample becomes holds and a crash, which a real server is then put through."""

import re

import pytest

from walproof import paths
from walproof.errors import NoVerdict
from walproof.pg.aimed import schedule, steps
from walproof.tools.tlc_output import Step

FOLDER = paths.MODELS / "postgres"
TABLE = steps.load(FOLDER)
CHECKPOINT = "BeginCheckpoint NoteStartDelays BufferSync ProcessSyncRequests"


def behaviour(actions):
    """`b:Action` is a step of the backend b."""
    backends = {"a": {"step": "idle"}, "b": {"step": "idle"}}
    state = {"backend": backends, "fullPageWrites": True, "data": {}}
    made = [Step("Init", state)]
    for each in actions.split():
        who, _, action = each.rpartition(":")
        backends = backends | ({who: {"step": action}} if who else {})
        made.append(Step(action, state | {"backend": backends}))
    return made


def orders(actions):
    plans = schedule.of(TABLE, behaviour(actions))
    return [[(cue.turn.session, cue.stage) for cue in plan.cues] for plan in plans]


def test_a_process_is_held_only_where_another_goes_next():
    whole = f"a:BeginCommit a:LogCommit a:MarkCommitted RequestCheckpoint {CHECKPOINT} PowerLoss"
    assert orders(whole) == [[("a", 2), ("a checkpoint", 2)]]
    raced = f"a:BeginCommit a:LogCommit {CHECKPOINT} a:MarkCommitted PowerLoss"
    assert orders(raced) == [[("a", 1), ("a checkpoint", 2), ("a", 2)]]


def test_an_interrupted_stage_is_tried_on_both_sides():
    begun = "a:BeginTruncate a:LogTruncate a:DropBuffers a:TruncateFile"
    assert orders(f"{begun} {CHECKPOINT} a:EndTruncate PowerLoss") == [
        [("a", 3), ("a checkpoint", 2)],
        [("a", 2), ("a checkpoint", 2), ("a", 3)],
    ]


def test_each_backend_keeps_its_own_operation():
    both = "a:BeginCommit b:BeginCommit a:LogCommit b:LogCommit ProcessCrash"
    assert orders(both) == [[("a", 0), ("b", 0), ("a", 1), ("b", 1)]]


@pytest.mark.parametrize(
    ("actions", "cause"),
    [("a:SetBit PowerLoss", "what SetBit stands for"), ("a:BeginCommit", "no crash")],
)
def test_what_cannot_be_acted_out_is_no_verdict(actions, cause):
    with pytest.raises(NoVerdict, match=cause):
        orders(actions)


def test_the_table_names_only_actions_and_gives_each_later_stage_a_place():
    text = "".join(file.read_text() for file in FOLDER.glob("*.tla"))
    named = {a for each in TABLE.operation for stage in each.stages for a in stage.actions}
    defined = set(re.findall(r"^(\w+)(?:\(.*?\))? ==", text, re.M))
    assert (named | TABLE.silent | TABLE.crashes.keys()) - defined == set()
    assert all(stage.place for each in TABLE.operation for stage in each.stages[1:])


@pytest.mark.deep
def test_a_stock_server_has_only_the_faults_that_its_models_predict(walproof):
    done = walproof("pg", "--scenario", "aimed-*", results=True)
    assert done.returncode == 0, done.stdout + done.stderr
    outcomes = {result["name"]: result["outcome"] for result in done.results}
    assert outcomes == {
        name: "violated" if name.startswith("aimed-limit-") else "holds" for name in steps.models()
    }


@pytest.mark.deep
def test_a_setting_that_the_counterexample_changes_cannot_be_fixed(walproof):
    aimed = "aimed-history-bc153c941d"
    done = walproof("pg", "--scenario", aimed, "-c", "full_page_writes=on")
    assert done.returncode == 3 and "must change full_page_writes" in done.stdout
