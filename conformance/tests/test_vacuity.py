"""A model holds only if it checked something. Each case is an edit of an unsafe one."""

import re
import shlex
import tomllib

import pytest
from typer.testing import CliRunner

from walproof import cli, paths
from walproof.models import choices, job, manifest
from walproof.tools import java, parallel, tla_modules, tlc

MANUAL = (paths.DOCS / "extending.md").read_text()
FILES = dict(re.findall(r"^`my-models/(\S+?)`.*:\n\n```\n((?:.*\n)+?)```", MANUAL, re.M))
INVARIANT = "INVARIANT NoTornPageServed"
NO_FSYNC = f"""INIT Init
NEXT NextOrFault
CONSTANTS
    PageCount = 1  BlocksPerRelation = 1  InitialPages = {{1}}  PoolSize = 1
    Backends = {{"backend1"}}  Evictors = {{"evictor"}}  CombineLimit = 1
    Modes = {{"double_writes"}}  SlotCounts = {{1}}  Checksums = TRUE  AtomicPages = FALSE
    MaxChanges = 1  MaxCheckpoints = 0  MaxFaults = 1  Extras = {{"PowerLoss"}}
    Requested <- WithinBounds
    CopiesBeforeDataWrite <- NoFsync
{INVARIANT}
CHECK_DEADLOCK FALSE
"""
ENTRY = '[[model]]\nname = "{}"\npurpose = "A test."\nexpected = "holds"\n'

COUNTER = r"""---- MODULE Counter ----
EXTENDS Naturals
VARIABLE r
Most == 3
Init == r = [n |-> 0]
Up == r' = [r EXCEPT !.n = (@ + 1) % Most]
Misspelt == r' = [r EXCEPT !.m = (@ + 1) % Most]
Spec == Init /\ [][Up]_r /\ WF_r(Up)
Low == r.n < 2
Small == r.n < 3
Returns == []<>(r.n = 0)
Always == TRUE
====
"""


def write(folder, module, configs, head='version = 1\nmodule = "Counter"\n'):
    (folder / f"{re.search(r'MODULE (.*?) ', module)[1]}.tla").write_text(module)
    for name, text in configs.items():
        (folder / f"{name}.cfg").write_text(text)
    (folder / "manifest.toml").write_text(head + "".join(map(ENTRY.format, configs)))


def write_variants(folder, edits, definitions=""):
    ours = (paths.MODELS / "storage" / "manifest.toml").read_text()
    optional = re.search(r"(?s)optional_actions = \[.*?\]\n", ours)[0]
    assert all(old in NO_FSYNC for old, _ in edits.values())
    configs = {name: NO_FSYNC.replace(*edit) for name, edit in edits.items()}
    module = FILES["Mine.tla"].replace("====", f"{definitions}\n====")
    write(folder, module, configs, f'version = 1\nmodule = "Mine"\n{optional}')


def test_the_unsafe_variant_does_not_hold_for_want_of_a_check(walproof, tmp_path):
    edits = {
        "property": (INVARIANT, "PROPERTY NoTornPageServed"),
        "commented": (INVARIANT, f"(* (* a remark *) {INVARIANT} *)"),
    }
    write_variants(tmp_path, edits)
    done = walproof("check", "--models", ".", results=True)
    assert (done.returncode, {r["outcome"] for r in done.results}) == (3, {"inconclusive"})
    assert "make it an INVARIANT" in done.results[0]["cause"]
    assert "names no invariant" in done.results[1]["cause"]


def test_a_replaced_rule_that_is_never_evaluated_is_no_verdict(walproof, tmp_path):
    edits = {
        "unused": ('{"double_writes"}', '{"full_pages"}'),
        "used": ("CopiesBeforeDataWrite <- NoFsync", "SlotReusable (* ours *) <- IfFree"),
    }
    write_variants(tmp_path, edits, 'IfFree(s) == slotState[s] = "free"')
    with (tmp_path / "manifest.toml").open("a") as manifest_file:
        manifest_file.write(
            ENTRY.format("inherited")
            + 'like = "rule-dw3-copy-durable-first"\nmodule = "StorageVariants"\n'
            + 'constants = { Modes = ["full_pages"], MaxChanges = 1, MaxCheckpoints = 0 }\n'
        )
    *unused, used = sorted(
        walproof("check", "--models", ".", results=True).results, key=lambda r: r["name"]
    )
    assert [r["outcome"] for r in (*unused, used)] == ["inconclusive", "inconclusive", "holds"]
    assert all("CopiesBeforeDataWrite is never evaluated" in r["cause"] for r in unused)


@pytest.mark.parametrize(("most", "outcome"), [("r.n", "holds"), ("0", "inconclusive")])
def test_a_rule_that_only_wider_bounds_evaluate_has_a_verdict(walproof, tmp_path, most, outcome):
    module = COUNTER.replace("VARIABLE r", "VARIABLE r\nCONSTANT MaxN\nASSUME MaxN < 4").replace(
        "====",
        f"""Rule(F(_)) == TRUE
Mine(F(_)) == F(r.n) < 9
Step == r.n < MaxN /\\ ({most} > 1 => Rule(LAMBDA n : n)) /\\ r' = [n |-> r.n + 1]
Any == r.n < 9
====""",
    )
    config = (
        "INIT Init NEXT Step INVARIANT Any CHECK_DEADLOCK FALSE CONSTANTS MaxN = 1 Rule <- Mine"
    )
    write(tmp_path, module, {"m": config})
    [result] = walproof("check", "--models", ".", "--widen", "1m", results=True).results
    assert result["outcome"] == outcome, result
    assert ("Rule is never evaluated" in (result.get("cause") or "")) == (outcome != "holds")


@pytest.mark.parametrize("extras", ['"Powerloss", "ProcessCrash"', "PowerLoss"])
def test_a_fault_that_the_spec_lacks_is_bad_input(walproof, tmp_path, extras):
    write_variants(tmp_path, {"m": ('"PowerLoss"', extras)})
    done = walproof("check", "--models", ".")
    assert done.returncode == 2 and f"m.cfg:7: Extras has {extras.split(',')[0]}," in done.stderr


def test_a_fault_of_the_users_own_is_allowed(walproof, tmp_path):
    edit = '"PowerLoss"', '"PowerLoss", "Flood"'
    write_variants(tmp_path, {"m": edit}, 'Flood == Requested("Flood")')
    assert walproof("check", "--models", ".", results=True).results[0]["outcome"] == "violated"


def test_what_tlc_passes_over_or_warns_of_is_no_verdict(walproof, tmp_path):
    cases = {
        "stray": ("NEXT Up INVARIANT Small ; Low", "read by TLC only up to"),
        "constant": ("NEXT Up INVARIANT Always", "no variable occurs in Always"),
        "replaced": ("NEXT Up INVARIANT Low CONSTANT Low <- Always", "no variable occurs in Low"),
        "unknown": ("NEXT Up INVARIANT Small CONSTANT most = 9", "gives a value to most"),
        "warned": ("NEXT Misspelt INVARIANT Low", "warns: The EXCEPT was applied to non-existing"),
    }
    write(tmp_path, COUNTER, {name: f"INIT Init {text}\n" for name, (text, _) in cases.items()})
    done = walproof("check", "--models", ".", results=True)
    assert done.returncode == 3
    for result, (_, cause) in zip(done.results, cases.values(), strict=True):
        assert result["outcome"] == "inconclusive" and cause in result["cause"], result


def test_a_definition_that_the_parser_drops_is_no_verdict(walproof, tmp_path):
    for name, bound in (("Lax", 9), ("Strict", 1)):
        (tmp_path / f"{name}.tla").write_text(f"---- MODULE {name} ----\nLimit == {bound}\n====\n")
    module = COUNTER.replace("Naturals", "Naturals, Lax, Strict").replace("< 3", "< Limit")
    write(tmp_path, module, {"m": "INIT Init NEXT Up INVARIANT Small"})
    [result] = walproof("check", "--models", ".", results=True).results
    assert result["outcome"] == "inconclusive" and "Limit" in result["cause"]


def test_an_edited_spec_that_tlc_would_not_read_is_bad_input(walproof, tmp_path):
    (tmp_path / "Storage.tla").write_text((paths.SPECS / "Storage.tla").read_text())
    like = 'like = "storage-double-writes"\n'
    (tmp_path / "manifest.toml").write_text(f"version = 1\n{ENTRY.format('m')}{like}")
    done = walproof("check", "--models", ".")
    assert done.returncode == 2 and "would read walproof's Storage.tla" in done.stderr


def test_pluscal_that_is_edited_must_be_translated_again(walproof, tmp_path):
    rule = "NeedsCopy(p, image) == "
    edited = (paths.SPECS / "Storage.tla").read_text().replace(f"{rule}TRUE", f"{rule}FALSE", 1)
    (tmp_path / "Storage.tla").write_text(edited)
    write_variants(tmp_path, {"m": ("CopiesBeforeDataWrite <- NoFsync", "")})
    done = walproof("check", "--models", ".")
    assert done.returncode == 2 and "differs from its translation" in done.stderr

    command = shlex.split(re.search(r"run `java (.*?)`", done.stderr)[1])
    assert java.run(*command).returncode == 0
    assert walproof("check", "--models", ".", results=True).results[0]["outcome"] == "violated"


def test_a_holds_line_shows_the_bounds_that_tlc_read(walproof, tmp_path):
    config = "CONSTANT Most = 9 (* (* not *) Most = 4 *) Flag <- Always CONSTRAINT Low"
    module = COUNTER.replace("VARIABLE", "CONSTANT Flag VARIABLE")
    write(tmp_path, module, {"m": f"INIT Init NEXT Up INVARIANT Small {config}"})
    done = walproof("check", "--models", ".")
    assert done.returncode == 0
    assert re.match(r"HOLDS +m .* within Most = 9, Flag <- Always, CONSTRAINT Low\n", done.stdout)


@pytest.mark.parametrize(("checks", "workers"), [("PROPERTY Returns", 1), ("INVARIANT Small", 3)])
def test_a_temporal_property_gets_one_worker_whatever_the_name_of_its_spec(
    tmp_path, monkeypatch, checks, workers
):
    write(tmp_path, COUNTER, {"m": f"SPECIFICATION Spec {checks}"})
    started, start = [], tlc.start
    monkeypatch.setattr(parallel, "cores", lambda: 3)
    monkeypatch.setattr(tlc, "start", lambda jar, job: started.append(job) or start(jar, job))
    done = CliRunner().invoke(cli.app, ["check", f"--models={tmp_path}", f"--out={tmp_path}/out"])
    assert (done.exit_code, [each.workers for each in started]) == (0, [workers])


def test_each_of_our_models_checks_something_in_either_tier():
    models = manifest.load(paths.MODELS)
    configs = job.configs_of(models, tlc.jar())
    for model in models:
        choices.refuse_unknown(model, configs[model.entry.name])
        assert configs[model.entry.name].gap() is None, model.entry.name


def test_each_choice_is_a_string_of_its_module():
    ours = [*paths.SPECS.glob("*.tla"), *paths.MODELS.glob("*/*.tla")]
    for module, constants in tomllib.loads((paths.MODELS / "choices.toml").read_text()).items():
        text = "".join(file.read_text() for file in tla_modules.closure([module], ours))
        words = [word for known in constants.values() for word in known]
        assert [w for w in words if f'"{w}"' not in text and f"{w} |->" not in text] == []
