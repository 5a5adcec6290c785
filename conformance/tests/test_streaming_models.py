"""The streaming models fail for the reasons that their names give, and can be told as stories."""

import re

from walproof import paths
from walproof.models import config, job, manifest
from walproof.results import as_expected
from walproof.timeline import preflush, streaming
from walproof.tools import tlc
from walproof.tools.tla_values import parse_state


def story(name):
    (result,) = job.run(paths.MODELS, [name], timeout=120)
    assert as_expected(result), result
    return [f"{event.actor} {event.does}" for event in result.timeline], result


def test_a_restarted_standby_applies_the_unconfirmed_tail():
    lines, result = story("preflush-restart-applies-tail")

    assert result.property == "AppliedIsFlushedOnPrimary"
    assert set(lines[:2]) == {"primary inserts record 1a", "walreceiver connects at position 0"}
    assert lines[2:] == [
        "walsender sends record 1a",
        "walreceiver writes record 1a to pg_wal",
        "standby crashes",
        "standby restarts",
        "startup applies record 1a from pg_wal",
        "result the standby has applied record 1a; the primary has flushed nothing",
    ]
    assert result.timeline[3].note == "flushedUpto is 0, so replay waits"
    assert result.timeline[6].note == "the primary has not flushed it"


def test_a_kept_buffer_diverges_in_content_while_the_positions_agree():
    lines, result = story("rule-streaming-drop-buffer")

    assert "primary flushes WAL up to 1" in lines
    assert lines[-2] == "startup applies record 1a"
    assert result.timeline[-2].note == "the primary has 1b there"


def test_every_property_that_holds_is_seen_to_fail_in_another_model():
    models = manifest.load(paths.MODELS / "streaming")
    checked = {
        name
        for model in models
        if model.entry.expected == "holds"
        for name in config.invariants(model.config) + config.properties(model.config)
    }

    assert checked
    assert checked <= {model.entry.property for model in models}


def test_the_streaming_narrator_tells_every_action(tmp_path):
    constants = 'Protocol = "staged" BufferSize = 1 AllWait = FALSE AlwaysEarly = FALSE'

    told, actions = tell_every_step(streaming, "streaming/MCStreaming.tla", constants, tmp_path)

    assert told == actions


def test_the_patch_narrator_tells_every_action(tmp_path):
    told = set()
    # The one record either fills its segment or does not.
    for size in (1, 2):
        constants = f'SegmentSize = {size} SynchronousCommit = "on" Faults <- AllFaults'
        more, actions = tell_every_step(
            preflush, "preflush/MCPreflushPatch.tla", constants, tmp_path
        )
        told |= more

    assert told == actions


def tell_every_step(narrator, module, constants, folder):
    """Narrates a one-record model. Returns the actions told, and all the actions of its spec."""
    cfg, graph = folder / "small.cfg", folder / "graph.dot"
    cfg.write_text(
        f"SPECIFICATION Spec CONSTANTS {constants} Contents = {{1, 2}} MaxRecords = 1 "
        "MaxInFlight = 1 SocketHasRoom <- BoundedSocket ACTION_CONSTRAINT BoundedWorkload"
    )
    options = ("-dump", "dot,actionlabels", str(graph), "-coverage", "10000")
    run = tlc.check(
        tlc.jar(), tlc.Job(paths.MODELS / module, cfg, brief=True, options=options), 120
    )
    assert run.outcome == "holds", run.cause
    states, steps = read_graph(graph.read_text())
    assert steps
    for before, after, action in steps:
        line = narrator.describe(action, states[before], states[after])
        assert line and line.actor and line.does, action
    assert all(narrator.conclude(state) for state in states.values())
    return {action for _, _, action in steps}, set(run.times_taken)


def read_graph(dot):
    nodes = re.findall(r'^(-?\d+) \[label="((?:[^"\\]|\\.)*)"', dot, re.M)
    states = {
        node: parse_state(re.sub(r"\\(.)", lambda m: " " if m[1] == "n" else m[1], label))
        for node, label in nodes
    }
    return states, re.findall(r'^(-?\d+) -> (-?\d+) \[label="(\w+)', dot, re.M)
