"""What a user installs: the wheel, the engine, the help, and their own models."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from walproof import digest, paths, progress
from walproof.errors import BadInput, NoVerdict
from walproof.models import job, manifest
from walproof.report import formats
from walproof.results import Result
from walproof.tools import jars
from walproof.traces import job as trace_job

WALPROOF = Path(sys.executable).with_name("walproof")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_wheel_works_alone_and_writes_only_where_it_may(tmp_path):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=paths.ROOT)
    site, home, work = (tmp_path / name for name in ("site é", "home", "my work"))
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    shipped = sorted(site.rglob("*"))
    for folder in (
        "specs",
        "models",
        "traces",
        "impl/src",
        "conformance/recorder",
        "conformance/agent",
    ):
        theirs = {file.name for file in (site / "walproof" / "data" / folder).rglob("*")}
        assert theirs == {file.name for file in (paths.ROOT / folder).rglob("*")}
    home.mkdir()
    work.mkdir()
    environment = os.environ | {
        "HOME": str(home),
        "LC_ALL": "C",
        "XDG_CACHE_HOME": str(paths.cache("jars").parents[1]),
        "PYTHONPATH": os.pathsep.join([str(site), str(Path(pytest.__file__).parents[1])]),
    }
    # Without `site`, the checkout is not on the path.
    start = [sys.executable, "-S", "-B", "-c", "from walproof.cli import main; main()"]
    for arguments in (
        ["check", "dwb-wraparound"],
        ["pg", "--scenario", "storage-reads"],
        ["report"],
    ):
        said = run(*start, *arguments, cwd=work, env=environment)
    assert (
        ": current." in said and "DWBufWritePage" in Path(said.split(": ")[-1].strip()).read_text()
    )
    assert sorted(site.rglob("*")) == shipped
    assert [*home.iterdir(), *work.iterdir()] == [work / "walproof-out"]


def test_a_bad_download_is_refused_and_a_damaged_jar_is_fetched_again(tmp_path, monkeypatch):
    good = jars.fetch(jars.TLC).read_bytes()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    served = [good[:1000], good, good]

    def download(_pin, folder):
        (folder / "part").write_bytes(served.pop(0))
        return folder / "part"

    monkeypatch.setattr(jars, "_download", download)
    with pytest.raises(NoVerdict, match="SHA-256"):
        jars.fetch(jars.TLC)
    jars.fetch(jars.TLC).write_bytes(good[:-1])
    assert jars.fetch(jars.TLC).read_bytes() == good
    # With nothing left to serve, it must not ask again.
    assert not served and jars.fetch(jars.TLC).is_file()


@pytest.mark.deep
def test_a_damaged_class_is_compiled_again(tmp_path, monkeypatch):
    cache = paths.cache
    monkeypatch.setattr(paths, "cache", lambda n: tmp_path if n == "classes" else cache(n))
    for _ in range(2):
        assert trace_job.check([paths.TRACES / "storage-repair.ndjson"])[0].outcome == "holds"
        next(tmp_path.glob("*/TraceLines.class")).write_bytes(b"\xca\xfe")


def test_the_version_names_the_specs():
    assert run(WALPROOF, "--version").endswith(f", specs {digest.of_specs()}\n")


@pytest.mark.deep
def test_the_engine_installs_for_pkg_config(tmp_path):
    places = [f"BUILD={tmp_path}/build", f"PREFIX={tmp_path}", "CFLAGS=-O0"]
    run("make", "-C", paths.IMPL, "install", *places)
    symbols = run("nm", tmp_path / "lib" / "libwalproof.a")
    assert "wp_open" in symbols and "wp_sim" not in symbols
    found = os.environ | {"PKG_CONFIG_PATH": str(tmp_path / "lib" / "pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "walproof", env=found).split()
    example = (paths.DOCS / "engine.md").read_text().split("```c\n")[1].partition("```")[0]
    source = f"#include <stdio.h>\n#include <walproof.h>\nint main(void) {{\n{example}}}\n"
    run("cc", "-x", "c", "-", *flags, "-o", tmp_path / "example", input=source)
    (tmp_path / "folder").mkdir()
    run(tmp_path / "example", cwd=tmp_path)
    assert b"hello" in next((tmp_path / "folder").glob("rel.*")).read_bytes()


@pytest.mark.parametrize("command", ["", "all", "check", "prove", "pg", "bench", "trace check"])
def test_help_has_examples_and_no_colour(command):
    said = run(WALPROOF, *command.split(), "--help")
    assert f"Examples:\n    walproof {command}" in said and "\x1b" not in said


@pytest.mark.deep
def test_a_closed_pipe_leaves_the_exit_status_alone(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [WALPROOF, "check", "storage-off", "--out", tmp_path]
    assert subprocess.run(command, stdout=writer, stderr=writer, check=False).returncode == 0
    os.close(writer)


def test_text_from_a_log_cannot_steer_the_terminal_or_forge_a_tap_line(capsys):
    failed = Result(name="a\nok 2", outcome="violated", seconds=0, cause="\x1b[2J\rok 1\nok 3")
    progress.show(formats.as_text([failed]))
    assert "\\u001b[2J" in capsys.readouterr().out
    assert not [line for line in formats.as_tap([failed]).splitlines() if line.startswith("ok")]


# ---- A user's own models ----

MANIFEST = """version = 1
module = "Mine"
narrator = "storage"

[[model]]
name = "mine"
purpose = "Réutiliser any slot."
expected = "violated"
property = "NoTornPageServed"
"""


@pytest.fixture
def own(tmp_path):
    folder = tmp_path / "mes modèles"
    folder.mkdir()
    module = "---- MODULE Mine ----\nEXTENDS MCStorage\nAnySlot(s) == TRUE\n====\n"
    config = manifest.shipped("storage", "rule-dw4-slot-reuse").config
    for name, text in [("Mine.tla", module), ("mine.cfg", config), ("manifest.toml", MANIFEST)]:
        saved = text.replace("ReusableOnceWritten", "AnySlot").strip().replace("\n", "\r\n")
        (folder / name).write_text(saved, "utf-8-sig")
    return folder


def test_a_variant_in_the_users_own_folder_as_windows_saves_it(walproof, own, tmp_path):
    done = walproof("check", "--models", own.name, results=True)
    [result] = done.results
    assert (done.returncode, result["rules"]) == (0, ["SlotReusable"])
    assert result["repeat"] == "walproof check mine --models 'mes modèles'"
    assert "overwrites the copy" in json.dumps(result["timeline"])
    assert not (tmp_path / "out" / "results" / "check.json").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "manifest.toml:1: this walproof reads manifests with version = 1"),
        (MANIFEST.replace("= 1", "= 2").encode(), "version = 1"),
        (MANIFEST[:-8].encode(), "manifest.toml:9: "),
        (MANIFEST.encode("latin-1"), "manifest.toml:7: it is not UTF-8"),
        (MANIFEST.replace('expected = "violated"\n', "").encode(), ":5: .*`expected`"),
        (MANIFEST.replace('"Mine"', '"../Mine"').encode(), ":2: Expected a name of letters"),
        (MANIFEST.replace('"Mine"', '"Yours"').encode(), ":2: Yours.tla is missing"),
        (MANIFEST.replace('"storage"', '"storge"').encode(), ":3: .*one of .*dwb, "),
        (MANIFEST.encode() + b"colour = 1", ":10: .*unknown field `colour`"),
        (b"version = 1\nx = " + b"[" * 5000, "nested too deeply"),
        (b"#" * (2 << 20), "larger than the limit"),
    ],
    ids=range(11),
)
def test_a_bad_manifest_names_its_line_and_cause(own, content, message):
    (own / "manifest.toml").write_bytes(content)
    with pytest.raises(BadInput, match=message):
        manifest.load_own(own)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("Mine.tla", "TRUE", "TRU", r"Mine.tla:3: .*Unknown operator: `TRU'"),
        ("mine.cfg", "<- AnySlot", "<- NoSlot", "mine.cfg: .*undefined identifier NoSlot"),
        ("mine.cfg", "PoolSize =", "PoolSize = = {", r"mine.cfg:\d+: .*expecting"),
    ],
)
def test_a_mistake_in_a_users_model_is_bad_input(own, name, old, new, message):
    (own / name).write_text((own / name).read_text().replace(old, new))
    with pytest.raises(BadInput, match=message):
        job.run(own)


def test_a_narrator_that_does_not_fit_loses_no_counterexample(own):
    (own / "manifest.toml").write_text(MANIFEST.replace('"storage"', '"dwb"'))
    [result] = job.run(own)
    assert result.outcome == "violated" and "PowerLoss" in [e.does for e in result.timeline]


def test_a_users_model_cannot_pass_for_one_of_ours(own):
    (own / "mine.cfg").rename(own / "dwb-mended.cfg")
    (own / "manifest.toml").write_text(MANIFEST.replace('"mine"', '"dwb-mended"'))
    with pytest.raises(BadInput, match="choose another name"):
        manifest.load_own(own)
