"""The streaming models fail for the reasons that their names give, and can be told as stories."""

import pytest

from walproof import paths
from walproof.models import job, manifest
from walproof.results import as_expected
from walproof.timeline import streaming
from walproof.tools import state_graph, tlc

FOLDER = paths.MODELS / "streaming"


def story(name):
    (result,) = job.run(FOLDER, [name], timeout=120)
    assert as_expected(result), result
    return [f"{event.actor} {event.does}" for event in result.timeline], result


def test_a_kept_buffer_diverges_in_content_while_the_positions_agree():
    lines, result = story("rule-streaming-drop-buffer")

    assert "primary flushes WAL up to 1" in lines
    assert lines[-2] == "startup applies record 1a"
    assert result.timeline[-2].note == "the primary has record 1b there"


def test_dropping_the_tail_on_reconnect_loses_an_acknowledged_commit():
    lines, result = story("rule-overlapped-keep-tail")

    assert "primary acknowledges the commit of record 1a" in lines
    assert "drops its tail, record 1a" in [event.note for event in result.timeline]
    assert result.timeline[-2].note == "it has applied nothing"


def test_an_unsynced_cut_splices_an_old_record_behind_a_new_one():
    lines, result = story("rule-overlapped-sync-cut")

    assert lines[-4:-1] == [
        "walreceiver cuts its tail at 0",
        "walreceiver writes record 1b to pg_wal",
        "standby loses power",
    ]
    assert result.timeline[-2].note == "pg_wal holds records 1b, 2a"


def test_each_of_two_standbys_is_named_in_its_own_steps():
    lines, _ = story("rule-overlapped-cascade-bound")

    writes = [line for line in lines if line.endswith("to pg_wal")]
    assert writes == [f"walreceiver {n} writes record 1a to pg_wal" for n in (1, 2)]


def test_every_property_that_holds_is_seen_to_fail_in_another_model():
    models = manifest.load(FOLDER)
    configs = job.configs_of(models, tlc.jar())
    checked = {
        name
        for model in models
        if model.entry.expected == "holds"
        for name in configs[model.entry.name].invariants + configs[model.entry.name].properties
    }

    assert checked
    # test_type_invariants.py sees that one fail.
    assert checked - {"TypeOK"} <= {model.entry.property for model in models}


@pytest.mark.deep
def test_the_narrator_tells_every_action():
    models = {model.entry.name: model for model in manifest.load(FOLDER)}
    told, optional = set(), set()
    for name in ("overlapped", "flush-first-slots", "flush-first-archive", "flush-first-cascade"):
        model = models[f"streaming-{name}"]
        optional |= model.may_be_idle
        graph = state_graph.explore(tlc.jar(), model.module, model.config)
        for start, actions in graph.edges.items():
            assert streaming.conclude(graph.states[start])
            for action, ends in actions.items():
                lines = [
                    streaming.describe(action, graph.states[start], graph.states[e]) for e in ends
                ]
                assert all(line and line.actor and line.does for line in lines), action
                told.add(action)

    assert told >= optional
