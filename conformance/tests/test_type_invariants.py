"""A type invariant speaks of every variable: a wrong value in any one of them breaks it."""

import re

import pytest

from walproof import paths
from walproof.models import config, manifest
from walproof.tools import tlc

STREAMING = {
    "primary": '[primary EXCEPT !.state = "promoted"]',
    "sender": '[sender EXCEPT !["standby1"].reported.flush = -1]',
    "link": '[link EXCEPT !["standby1"].toStandby = <<[start |-> 0, records |-> <<>>]>>]',
    "receiver": '[receiver EXCEPT !["standby1"].buffer = <<Hole>>]',
    "standby": '[standby EXCEPT !["standby1"].wal = <<100>>]',
    "promotion": '[promotion EXCEPT !.followers = {"primary"}]',
    "archive": "<<Hole>>",
    "acknowledged": '{[position |-> 1, content |-> Abandoned, level |-> "on"]}',
}
PREFLUSH = {
    "primary": "[primary EXCEPT !.era = 0]",
    "sender": "[sender EXCEPT !.socket = <<[start |-> 0, records |-> <<Hole>>, flush |-> 0]>>]",
    "receiver": '[receiver EXCEPT !.state = "down"]',
    "standby": "[standby EXCEPT !.applied = <<Hole>>]",
    "copies": "[copies EXCEPT !.receivewal = <<Hole>>]",
    "acknowledged": '[level \\in {"off"} |-> 0]',
}


@pytest.mark.deep
@pytest.mark.parametrize(
    ("state", "folder", "name", "wrong"),
    [
        ("StreamingState", "streaming", "streaming-staged", STREAMING),
        ("PreflushPatchState", "preflush", "preflush-mended", PREFLUSH),
    ],
    ids=["streaming", "preflush"],
)
def test_a_wrong_value_of_any_variable_breaks_it(tmp_path, state, folder, name, wrong):
    declared = re.search(r"^vars == <<(.*)>>", (paths.SPECS / f"{state}.tla").read_text(), re.M)
    assert declared[1].split(", ") == list(wrong)
    steps = " \\/ ".join(
        f"({each}' = {value} /\\ UNCHANGED <<{', '.join(wrong.keys() - {each})}>>)"
        for each, value in wrong.items()
    )
    model, module = manifest.shipped(folder, name), tmp_path / "Spoilt.tla"
    module.write_text(
        f"---- MODULE Spoilt ----\nEXTENDS {model.module.stem}\nVARIABLE spoilt\n"
        "First == Init /\\ spoilt = FALSE\n"
        f"Spoil == ~spoilt /\\ spoilt' = TRUE /\\ ({steps})\n"
        "Noticed == spoilt <=> ~TypeOK\n====\n"
    )
    own = config.Settings(init="First", next="Spoil", invariants=("Noticed",), properties=())
    text = config.text(config.inherit(model.settings, own))

    run = tlc.check(tlc.jar(), tlc.Job(module, text, brief=True, library=[model.folder]), 120)

    assert (run.outcome, run.distinct_states) == ("holds", 1 + len(wrong)), run.cause
