"""A manifest's keys give the config that its author means, or an error that names the line."""

import pytest

from walproof import count_tables, paths
from walproof.errors import BadInput
from walproof.models import job, manifest
from walproof.timeline import layers, narrate
from walproof.tools.tla_values import parse_state
from walproof.tools.tlc_output import Step

HEAD = """version = 1
module = "MCDisk"

[defaults]
specification = "Spec"
invariants = ["Safe", "Sound"]
properties = ["Live"]
constants = { N = 1, Modes = ["a", "b"], On = true }
overrides = { Rule = "Mend", "Inner!Rule" = "Other" }
"""
HOLDS = 'expected = "holds"\n'


def entry(name, keys=HOLDS):
    return f'\n[[model]]\nname = "{name}"\npurpose = "A test."\n{keys}\n'


def load(folder, *entries, head=HEAD, others=()):
    (folder / "manifest.toml").write_text(head + "".join(entries))
    return manifest.load(folder, others)


def test_a_model_has_the_defaults_then_what_it_is_like_then_its_own(tmp_path):
    first = 'constants = { N = 2, Rule = 0 }\nwithout = ["On"]\ninit = "I"\nnext = "Next"\n'
    second = 'like = "a"\noverrides.Modes = "All"\nproperties = []\ncheck_deadlock = false'
    plain, _, like = load(
        tmp_path, entry("p"), entry("a", HOLDS + first), entry("b", HOLDS + second)
    )
    assert " ".join(plain.config.split()) == (
        "SPECIFICATION Spec INVARIANTS Safe Sound PROPERTIES Live CONSTANTS N = 1"
        ' Modes = {"a", "b"} On = TRUE Rule <- Mend Rule <- [Inner] Other'
    )
    assert " ".join(like.config.split()) == (
        "INIT I NEXT Next INVARIANTS Safe Sound CONSTANTS N = 2 Rule = 0 Rule <- [Inner] Other"
        " Modes <- All CHECK_DEADLOCK FALSE"
    )


@pytest.mark.parametrize(
    ("name", "checked"),
    [("Sound", "INVARIANTS Sound"), ("Live", "PROPERTIES Live"), ("New", "INVARIANTS New")],
)
def test_a_model_that_must_fail_checks_only_its_property(tmp_path, name, checked):
    fails = entry("a", f'expected = "violated"\nproperty = "{name}"')
    failing, like = load(tmp_path, fails, entry("b", HOLDS + 'like = "a"'))
    assert failing.config.startswith(f"SPECIFICATION Spec\n{checked}\nCONSTANTS")
    assert "INVARIANTS Safe Sound\nPROPERTIES Live" in like.config


def test_a_model_like_one_of_ours_needs_nothing_else(tmp_path):
    ours = manifest.shipped("dwb", "dwb-mended")
    keys = HOLDS + 'like = "dwb-mended"'
    [mine] = load(tmp_path, entry("m", keys), head="version = 1\n", others=[ours])
    for part in ("config", "module", "narrator", "optional_actions"):
        assert getattr(mine, part) == getattr(ours, part)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('like = "later"', ":11: m: it is like later, which is neither"),
        ('like = "m"', ":11: m: it is like m, which is neither"),
        ('without = ["Rul"]', ":11: m: `without` has Rul, which it does not inherit"),
        ('constants.X = 1\noverrides.X = "Y"', ":11: m: X is among both"),
        ('specification = "S"\nnext = "N"', ":11: m: give `specification`, or"),
        ('next = "N"', ":11: m: m.cfg is missing; without it, give `like`"),
        ("constants.N = 1.5", ":15: Expected .*, got `float`"),
        ("constants.N = -1", ":15: Expected `int` >= 0"),
        ("constants.N = [[1]]", ":15: Expected .*, got `array`"),
        ("constants.N = 'a\" Rule <- Lax \"'", ":15: Expected a string of printable ASCII"),
        ('constants."N = 1 M" = 1', r":15: Expected a TLA\+ name"),
        ('overrides.Rule = "Lax (*"', r":15: Expected a TLA\+ name"),
        ('invariants = ["Safe CONSTRAINT Never"]', r":15: Expected a TLA\+ name"),
        ('invariants = ["Safe", "CONSTRAINT", "Never"]', ":11: m: CONSTRAINT is a keyword"),
        ('invariant = ["Safe"]', ":15: .*unknown field `invariant`"),
    ],
)
def test_a_mistake_names_its_line_and_cause(tmp_path, keys, message):
    with pytest.raises(BadInput, match=f"manifest.toml{message}"):
        load(tmp_path, entry("m", HOLDS + keys), entry("later"))


def test_a_config_file_is_taken_whole_and_never_mixed_with_keys(tmp_path):
    (tmp_path / "m.cfg").write_text("SPECIFICATION Mine\n")
    assert load(tmp_path, entry("m"))[0].config == "SPECIFICATION Mine\n"
    with pytest.raises(BadInput, match=r"both m\.cfg and `constants`"):
        load(tmp_path, entry("m", HOLDS + "constants.N = 2"))
    with pytest.raises(BadInput, match="cannot be like m, which has a config file"):
        load(tmp_path, entry("m"), entry("n", HOLDS + 'like = "m"'))


def test_the_printed_config_is_that_of_one_model():
    printed = job.printed_config(paths.MODELS, ["rule-dw4-slot-reuse"], None)
    assert "For StorageVariants.tla" in printed and "SlotReusable <- ReusableOnceWritten" in printed
    with pytest.raises(BadInput, match="one model, and 2 match"):
        job.printed_config(paths.MODELS, ["disk-sectors*"], None)


def test_a_table_of_counts_follows_the_manifest(tmp_path):
    counts = {"x-a": "distinct_states = 1000", "x-b": "distinct_states = 7\nconstants.On = false"}
    models = load(tmp_path, *(entry(name, HOLDS + keys) for name, keys in counts.items()))
    marker = "<!-- counts x-*: Size=N, Modes -->\n"
    assert count_tables.renewed(f"{marker}\n| old |\n\nText.\n", models) == (
        f"{marker}\n| `x-…` | Size | Modes | States |\n|---|---|---|---|\n"
        "| `a`; `b` | 1 | a, b | 1,000; 7 |\n\nText.\n"
    )


def test_an_unknown_step_is_told_by_the_parts_that_it_changes():
    states = [
        '/\\ pc = [a |-> "X", b |-> "X"] /\\ s = {1} /\\ w = <<>> /\\ r = <<[n |-> 0, m |-> 0]>>',
        '/\\ pc = [a |-> "X", b |-> "Y"] /\\ s = {2} /\\ w = <<7>> /\\ r = <<[n |-> 0, m |-> 1]>>',
        '/\\ pc = [a |-> "Z", b |-> "Y"] /\\ s = {2} /\\ w = <<7>> /\\ r = <<[n |-> 0, m |-> 1]>>',
    ]
    steps = [Step("Mine", parse_state(state)) for state in states]
    told = narrate.timeline(None, steps, rows_of=layers.rows_of(None))
    assert [(event.actor, event.note) for event in told] == [
        ("b", "s gains 2; s loses 1; w gains 7; r[1].m = 1"),
        ("a", 'pc.a = "Z"'),
    ]


@pytest.mark.deep
def test_a_users_own_action_is_told_in_the_words_of_the_narrator(tmp_path):
    (tmp_path / "Mine.tla").write_text(
        "---- MODULE Mine ----\nEXTENDS MCStreaming\n"
        "WriteAndSync ==\n"
        "    /\\ primary' = [primary EXCEPT !.written = 1, !.flushed = 1]\n"
        "    /\\ primary.wal # <<>> /\\ OnlyPrimaryChanges\n"
        "MyNext == Next \\/ WriteAndSync\nUnflushed == primary.flushed = 0\n====\n"
    )
    keys = 'like = "streaming-staged"\ninit = "Init"\nnext = "MyNext"\n'
    keys += 'expected = "violated"\nproperty = "Unflushed"'
    (tmp_path / "manifest.toml").write_text('version = 1\nmodule = "Mine"\n' + entry("m", keys))
    [result] = job.run(tmp_path)
    assert [event.note for event in result.timeline if event.does == "WriteAndSync"] == [
        "primary's WAL in the OS cache: record 1a; primary's WAL on disk: record 1a"
    ]
