"""A trace of replication is checked on runs of pieces, and not on WAL that is spelt out."""

import random
from dataclasses import replace

from walproof.traces import file
from walproof.traces.checker import Checkers
from walproof.traces.replication import REPLICATION, ReplicationConstants, ReplicationEvent
from walproof.traces.values import Step, Trace

MOST = 2**31 - 1
CONSTANTS = ReplicationConstants(frozenset({"standby"}))


def step(action, node="primary", **fields):
    return Step(action=action, state=ReplicationEvent(node, **fields))


def test_positions_reach_the_limit_of_a_number(walproof, tmp_path):
    whole, short = ((1, MOST),), ((1, MOST - 1),)
    for name, synced in {"whole": whole, "short": short}.items():
        steps = [
            step("Init"),
            step("Wal", wal=whole, synced=whole, lsns=(1, 1)),
            step("Wal", "standby", wal=whole, synced=synced, lsns=(1, 1)),
            step("Acknowledge", position=MOST, content=MOST, level="on"),
        ]
        file.write(tmp_path / name, Trace(REPLICATION, CONSTANTS, steps))
    held, broken = walproof("trace", "check", "whole", "short", results=True).results
    assert (held["outcome"], broken["outcome"]) == ("holds", "violated")
    assert broken["property"] == "AcknowledgedCommitsAreOnStandbyDisks"
    text = (tmp_path / "whole").read_text()
    (tmp_path / "long").write_text(text.replace(f"[1,{MOST}]", f"[1,{MOST}],[1,1]"))
    done = walproof("trace", "check", "long")
    assert done.returncode == 2 and "long:3: the WAL has more than" in done.stderr


def random_steps(chance):
    def number():
        return chance.randint(0, 5)

    def runs():
        # Mostly a prefix of one WAL, cut in two. Else it forks, or has a hole or an empty run.
        cut = number()
        first = chance.choice([cut + 1] * 4 + [0, 9])
        return (1, cut), (first, max(0, first + chance.randint(-1, 2)))

    yield step("Init")
    actions = [*REPLICATION.required, *["Wal"] * 6, "Crash", "PowerLoss"]
    actions.remove("Promote")
    for _ in range(8):
        action = chance.choice(actions)
        if action == "BeginPromotion":
            actions += ["Promote"] * 5
        of_primary = action in ("Wal", "Crash", "PowerLoss") and chance.random() < 0.5
        others = ["standby", "cascade"] if action in ("Wal", "Apply", "Reply") else ["standby"]
        wal, position = runs(), number() + 1
        yield step(
            action,
            "primary" if of_primary else chance.choice(others),
            nodes=frozenset(chance.choice([[], ["cascade"]])),
            wal=wal,
            synced=chance.choice([wal, runs()]),
            position=position,
            content=chance.choice([position, 9]),
            level=chance.choice(["local", "remote_write", "on", "remote_apply"]),
            awaited="replay",
            **{name: number() for name in ("write", "flush", "apply", "removed")},
        )


def test_runs_give_the_verdicts_of_the_specs_own_operators():
    chance = random.Random(0)
    steps = [each for _ in range(250) for each in random_steps(chance)]
    verdicts = []
    for kind in (REPLICATION, replace(REPLICATION, replacements="")):
        with Checkers() as checkers:
            verdicts.append([v for _, v in checkers.get(kind, CONSTANTS).judge_all(steps)])
    assert verdicts[0] == verdicts[1]
    assert not any(verdict.mismatch for verdict in verdicts[0])
    assert len(frozenset().union(*(verdict.violated for verdict in verdicts[0]))) >= 12
