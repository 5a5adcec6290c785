"""The models of the pre-flush patch: their stories, and that each isolates its fault."""

import functools
import re

import pytest

from walproof import paths, results
from walproof.models import config, job, manifest
from walproof.timeline import narrate, preflush
from walproof.tools import state_graph, tlc

FOLDER = paths.MODELS / "preflush"
MODELS = {model.entry.name: model for model in manifest.load(FOLDER)}
FAULTS = [name for name, model in MODELS.items() if model.entry.expected == "violated"]
MENDED = [name for name in MODELS if name.startswith("preflush-mended")]
UNPATCHED = [name for name in MODELS if name.startswith("preflush-control-unpatched")]
SPEC = "".join(file.read_text() for file in sorted(paths.SPECS.glob("Preflush*.tla")))
DECISIONS = set(re.findall(r"^\\\* DECISION\..*\n(?:\\\*.*\n)*(\w+)", SPEC, flags=re.M))

NO_FSYNC_WITHOUT_NEWS = {"WorthSending", "TakesFlushFrom", "WillSync", "Report"}
# The faults that take more than one decision.
LEFT_UNMENDED = {
    "preflush-restart-applies-tail": {"LimitAtStart", "BoundAfterCrash"},
    "preflush-exit-unsynced": {"WillSync", "LimitAfterStream"},
    "preflush-commit-hangs": NO_FSYNC_WITHOUT_NEWS,
    "preflush-shutdown-hangs": NO_FSYNC_WITHOUT_NEWS,
}

STORIES = {
    "preflush-restart-applies-tail": [
        "walsender sends record 1a ahead of the primary's flush position, 0",
        "walreceiver writes record 1a to pg_wal",
        "standby crashes",
        "standby restarts",
        "startup applies record 1a from pg_wal the primary has not flushed record 1a",
        "the primary has flushed nothing; the standby has applied record 1a",
    ],
    "preflush-false-ack": [
        "primary crashes loses record 1a",
        "startup applies record 1a from pg_wal",
        "primary inserts record 1b",
        "acknowledges commits up to 1 synchronous_commit = remote_apply",
        "the promoted standby has applied record 1a; clients saw record 1b commit",
    ],
    "preflush-busy-loop": [
        "reuses the WAL buffers up to 1 written but not flushed",
        "walsender sends an empty message",
        "repeat for ever",
    ],
    "preflush-straddle-skips-segment": [
        "two halves of one commit record",
        "connects at position 1 it has read half a record",
        "pg_wal now holds records 1a, 2b",
        "the promoted standby has applied nothing; clients saw records 1b, 2b commit",
    ],
    "preflush-cascade-retry": [
        "sets the cascading walsender's needreload",
        "reads again after the reload, and sends records 1a, 2a the primary has not flushed",
    ],
}

# Found with the other faults mended. These stories must also happen with no mend at all.
STORIES_AS_POSTED = {
    "preflush-close-unsynced": [
        "closes the full segment skips the fsync",
        "acknowledges commits",
        "standby loses power",
        "the promoted standby has applied nothing; clients saw record 1a commit",
    ],
    "preflush-exit-unsynced": ["exits skips the fsync", "applies record 1a", "has synced nothing"],
    "preflush-shutdown-hangs": [
        "starts to shut down",
        "ahead of the primary's flush position",
        "nothing more happens",
        "the shutdown waits for flush 1 in a reply, and the standby has flushed to 0",
    ],
    "preflush-switch-point": [
        "the new timeline branches off at 1",
        "the primary has flushed record 1b; the promoted standby has applied record 1a",
    ],
    "preflush-straddle-skips-segment": STORIES["preflush-straddle-skips-segment"],
    "preflush-cascade-retry": [
        "sets the cascading walsender's needreload",
        "reads again after the reload, and sends records 2a, 3a the primary has not flushed",
    ],
    "preflush-spliced-wal": [
        "pg_wal keeps record 2a, with a hole at 1",
        "pg_wal now holds records 1b, 2a",
        "applied records 1b, 2a",
    ],
}

# What those need changed in their configs. The constraint keeps out the faults of an applied tail.
NO_TAIL_APPLIED = {"CHECK_DEADLOCK": "CONSTRAINT AppliedIsFlushedOnPrimary CHECK_DEADLOCK"}
BOUNDS_AS_POSTED = {
    "preflush-straddle-skips-segment": NO_TAIL_APPLIED,
    "preflush-cascade-retry": {
        **NO_TAIL_APPLIED,
        "MaxPosition = 2": "MaxPosition = 3",
        "SegmentSize = 1": "SegmentSize = 2",
    },
    "preflush-spliced-wal": {'"disconnect"': '"standby power loss"'},
}


@functools.cache
def configs():
    return job.configs_of(list(MODELS.values()), tlc.jar())


def settings(name: str) -> dict[str, str]:
    return dict(re.findall(r"(\w+) (?:=|<-) (\{.*?\}|\w+)", MODELS[name].config))


def checked(name: str) -> set[str]:
    return {*configs()[name].invariants, *configs()[name].properties}


def left_unmended(name: str) -> set[str]:
    mends = settings("preflush-mended")
    return {op for op in DECISIONS if settings(name).get(op) != mends[op]}


def covers(control: str, fault: str) -> bool:
    def members(text: str) -> set[str]:
        listed = re.search(rf"^{text} ==\s*(\{{.*?\}})", SPEC, re.M) if text.isalpha() else None
        return set(re.findall(r'"(.*?)"', listed[1] if listed else text))

    wide, narrow = settings(control), settings(fault)
    fairness = [configs()[name].specification for name in (control, fault)]
    return (
        MODELS[fault].entry.property in checked(control)
        and fairness[1] in ("Spec", fairness[0])
        and wide["SegmentSize"] == narrow["SegmentSize"]
        and wide["FirstHalves"] == narrow["FirstHalves"]
        and all(int(wide[n]) >= int(narrow[n]) for n in ("MaxPosition", "MaxLosses", "MaxInFlight"))
        and all(members(wide[s]) >= members(narrow[s]) for s in ("Levels", "Faults", "Features"))
    )


def assert_tells(events, story):
    assert all(event.actor for event in events), "a step is told in TLA+"
    lines = iter(f"{event.actor} {event.does} {event.note}" for event in events)
    for words in story:
        assert any(words in line for line in lines), f"{words!r} is missing or out of order"


@pytest.mark.parametrize("name", STORIES)
def test_counterexample_tells_its_story(name):
    (result,) = job.run(FOLDER, [name], timeout=120)

    assert results.as_expected(result)
    assert_tells(result.timeline, STORIES[name])


@pytest.mark.parametrize("name", STORIES_AS_POSTED)
@pytest.mark.deep
def test_fault_is_no_artefact_of_the_mends(name, tmp_path):
    text = MODELS[name].config
    for old, new in BOUNDS_AS_POSTED.get(name, {}).items():
        assert old in text
        text = text.replace(old, new)
    as_posted = tmp_path / "as-posted.cfg"
    as_posted.write_text(re.sub(rf"\b({'|'.join(DECISIONS)}) <- \w+", "", text))
    assert as_posted.read_text() != text

    run = tlc.check(tlc.jar(), tlc.Job(MODELS[name].module, as_posted, brief=True), 120)

    assert run.outcome == "violated"
    assert_tells(narrate.timeline("preflush", run.behaviour, run.loops_to), STORIES_AS_POSTED[name])


def test_promoting_at_the_bound_loses_a_commit_if_replies_go_further():
    model = MODELS["preflush-mended-failover"]
    change = config.Settings(without=("Report",), invariants=("AckedCommitsSurviveFailover",))
    early_replies = config.text(config.inherit(model.settings, change))

    run = tlc.check(tlc.jar(), tlc.Job(model.module, early_replies, brief=True), 120)

    assert run.violated == "AckedCommitsSurviveFailover"


@pytest.mark.parametrize("name", MENDED)
def test_mended_model_mends_every_decision_alike(name):
    assert DECISIONS
    assert not left_unmended(name)


@pytest.mark.parametrize("name", FAULTS)
def test_fault_model_leaves_only_its_own_decision(name):
    if name in LEFT_UNMENDED:
        assert left_unmended(name) == LEFT_UNMENDED[name]
    else:
        assert len(left_unmended(name)) == 1


def test_every_mend_answers_a_fault():
    # This one only keeps restore_command useful once the other mends bound pg_wal.
    assert DECISIONS - set().union(*map(left_unmended, FAULTS)) == {"BoundAfterRestore"}


@pytest.mark.parametrize("name", FAULTS)
def test_property_holds_at_the_same_bounds_when_mended_and_when_unpatched(name):
    assert any(covers(control, name) for control in MENDED)
    assert any(covers(control, name) for control in UNPATCHED)


def test_every_property_is_seen_to_fail_and_to_hold():
    # test_type_invariants.py sees that one fail.
    failing = {MODELS[name].entry.property for name in FAULTS} | {"TypeOK"}

    assert checked("preflush-mended") == checked("preflush-control-unpatched") == failing


@pytest.mark.parametrize("name", ["preflush-control-no-faults", "preflush-control-remote-write"])
def test_control_runs_the_patch_as_posted(name):
    assert not (DECISIONS | {"SendRqstPtr"}) & settings(name).keys()


def test_the_narrator_tells_every_action():
    told = set()
    # The one record either fills its segment or does not.
    for size, features in ((1, '"archive", "restore", "cascade"'), (2, '"eviction", "shutdown"')):
        graph = state_graph.explore(
            tlc.jar(),
            MODELS["preflush-mended"].module,
            f"SPECIFICATION Spec CONSTANTS SegmentSize = {size} FirstHalves = {{}} "
            f'Features = {{{features}, "promotion", "pg_receivewal"}} Levels = {{"on"}} '
            "Faults <- AllFaults MaxPosition = 1 MaxLosses = 0 MaxInFlight = 1 "
            "MayInsert <- BoundedWal MayLoseWal <- BoundedLosses SocketHasRoom <- BoundedSocket "
            "CHECK_DEADLOCK FALSE",
        )
        assert all(preflush.conclude(state) for state in graph.states.values())
        for before, edges in graph.edges.items():
            for action, afters in edges.items():
                for after in afters:
                    line = preflush.describe(action, graph.states[before], graph.states[after])
                    assert line and line.actor and line.does, action
                told.add(action)

    steps = re.search(r"^Fault ==.*?^Spec ==", SPEC, re.M | re.S)[0]
    assert told == set(re.findall(r"\w+", steps)) - set(re.findall(r"(\w+) ==", steps))


def test_the_page_lists_every_fault():
    page = (paths.MODELS.parent / "docs" / "reviews" / "preflush.md").read_text()

    assert [name for name in FAULTS if f"| `{name}` |" not in page] == []
