"""`walproof check` never says "holds" without reason."""

import zipfile

import pytest

from walproof.errors import BadInput, NoVerdict
from walproof.models import job, manifest
from walproof.results import exit_code
from walproof.tools import jars, tlc_output
from walproof.tools.tla_values import parse_state

COUNTER = r"""---- MODULE Counter ----
EXTENDS Naturals
VARIABLE n
Init == n = 0
Up == n < 3 /\ n' = n + 1
Reset == n = 3 /\ n' = 0
Never == n = 9 /\ n' = 0
Spec == Init /\ [][Up \/ Reset]_n
WithDeadAction == Init /\ [][Up \/ Reset \/ Never]_n
Empty == n \in {} /\ [][Up]_n
Endless == Init /\ [][n' = n + 1]_n
Broken == Init /\ [][n' = <<>>[1]]_n
FairSpec == Spec /\ WF_n(Up \/ Reset)
Natural == n \in Nat
Small == n < 2
Settles == <>[](n = 3)
====
"""
HOLDS = 'expected = "holds"'


def write_model(folder, config, entry=HOLDS):
    (folder / "Counter.tla").write_text(COUNTER)
    (folder / "m.cfg").write_text(config)
    head = 'version = 1\nmodule = "Counter"\n\n[[model]]\nname = "m"\npurpose = "A test."\n'
    (folder / "manifest.toml").write_text(head + entry)


def check(folder, config, entry=HOLDS, **options):
    write_model(folder, config, entry)
    (result,) = job.run(folder, **options)
    return result


def must_violate(name):
    return f'expected = "violated"\nproperty = "{name}"'


def test_a_model_that_holds(tmp_path):
    result = check(
        tmp_path, "SPECIFICATION Spec INVARIANT Natural", HOLDS + "\ndistinct_states = 4"
    )
    assert (result.outcome, result.distinct_states, exit_code([result])) == ("holds", 4, 0)


@pytest.mark.parametrize(
    ("entry", "code"), [(HOLDS, 1), (must_violate("Small"), 0), (must_violate("Natural"), 1)]
)
def test_a_violation_is_expected_only_on_the_named_property(tmp_path, entry, code):
    result = check(tmp_path, "SPECIFICATION Spec INVARIANTS Natural Small", entry)
    assert (result.outcome, result.property, result.steps) == ("violated", "Small", 2)
    assert exit_code([result]) == code


def test_a_lasso_says_what_repeats(tmp_path):
    result = check(tmp_path, "SPECIFICATION FairSpec PROPERTY Settles", must_violate("Settles"))
    assert exit_code([result]) == 0
    assert result.timeline[-1].does == "steps 1 to 4 repeat for ever"


@pytest.mark.parametrize(
    ("spec", "entry", "surprise"),
    [
        ("Spec", must_violate("Natural"), None),
        ("Spec", HOLDS + "\ndistinct_states = 5", "the manifest expects 5 distinct states"),
        ("WithDeadAction", HOLDS, "never taken: Never"),
    ],
)
def test_holding_is_not_always_as_expected(tmp_path, spec, entry, surprise):
    result = check(tmp_path, f"SPECIFICATION {spec} INVARIANT Natural", entry)
    assert (result.outcome, result.surprise, exit_code([result])) == ("holds", surprise, 1)


@pytest.mark.parametrize(
    ("config", "timeout", "cause"),
    [
        ("SPECIFICATION Empty INVARIANT Natural", None, "no states"),
        ("SPECIFICATION Endless INVARIANT Natural", 2, "ran out of time"),
        ("SPECIFICATION Broken INVARIANT Natural", None, "TLC failed"),
        ("SPECIFICATION Spec", None, "names no invariant"),
    ],
)
def test_no_verdict_exits_3(tmp_path, config, timeout, cause):
    result = check(tmp_path, config, timeout=timeout)
    assert (result.outcome, exit_code([result])) == ("inconclusive", 3)
    assert cause in result.cause


def test_a_misspelt_invariant_is_bad_input(tmp_path):
    with pytest.raises(BadInput, match=r"m\.cfg: .*Misspelt"):
        check(tmp_path, "SPECIFICATION Spec INVARIANT Misspelt")


def test_a_tlc_that_crashes_exits_3(tmp_path, walproof):
    with zipfile.ZipFile(tmp_path / "broken.jar", "w") as jar:
        jar.writestr("tlc2/TLC.class", "not a class")
    done = walproof("check", "storage-off", "--tlc-jar", "broken.jar", results=True)
    assert (done.returncode, done.results[0]["outcome"]) == (3, "inconclusive")
    assert walproof("report").returncode == 3


def test_output_that_is_cut_short_is_no_verdict():
    success = tlc_output.Message(2193, 0, "Model checking completed. No error has been found.")
    assert tlc_output.interpret([success], 0).outcome == "inconclusive"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('expected = "maybe"', r"manifest.toml:7: .*maybe"),
        ('expected = "violated"', r"manifest.toml:4: m: give a property"),
        (HOLDS + "\ncolour = 1", r"manifest.toml:8: .*colour"),
        (HOLDS + '\nmodule = "Other"', r"Other.tla is missing"),
        ("expected = ", r"manifest.toml:7: Invalid value"),
    ],
)
def test_a_bad_manifest_names_its_line(tmp_path, entry, message):
    write_model(tmp_path, "", entry)
    with pytest.raises(BadInput, match=message):
        manifest.load(tmp_path)


def test_a_wrong_download_is_refused_and_a_damaged_jar_replaced(tmp_path, monkeypatch):
    good = jars.fetch(jars.TLC).read_bytes()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    downloads = [b"something else", good, good]

    def download(pin, folder):
        (folder / "jar").write_bytes(downloads.pop(0))
        return folder / "jar"

    monkeypatch.setattr(jars, "_download", download)
    with pytest.raises(NoVerdict, match="SHA-256"):
        jars.fetch(jars.TLC)
    jars.fetch(jars.TLC).write_bytes(good[:1000])
    assert jars.fetch(jars.TLC).read_bytes() == good


def test_tlc_values_are_read():
    state = parse_state(
        '/\\ a = <<1, -2, "x">>\n/\\ b = {[k |-> TRUE]}\n/\\ c = (2 :> 1..2 @@ 1 :> m)'
    )
    assert (state["a"], list(state["b"]), state["c"]) == (
        (1, -2, "x"),
        [{"k": True}],
        ("m", {1, 2}),
    )
