"""JUnit output, a build in a tmp_install, and the scripts of the examples for a patch's CI."""

import http.server
import os
import shutil
import subprocess
import sys
import tarfile
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from walproof import paths
from walproof.cluster import installation
from walproof.errors import BadInput
from walproof.report import junit
from walproof.results import Result

EXAMPLES = paths.ROOT / "examples" / "ci"
SCENARIOS = ["storage-hints", "storage-process-crash"]


def cases(xml):
    return {case.get("name"): case[0].tag for case in ElementTree.fromstring(xml).iter("testcase")}


def test_junit_passes_only_a_verdict_that_is_as_expected():
    def given(name, outcome, **more):
        return Result(name=name, outcome=outcome, seconds=1, **more)

    odd = 'a <b> & "c" ]]> é \x00\x1b[0m \udce9'
    xml = junit.of(
        [
            given("held", "holds"),
            given("known", "violated", expected="violated", known="lost-2pc"),
            given(odd, "violated", property="P", cause=odd),
            given("dead action", "holds", surprise="never taken: X"),
            given("timed out", "inconclusive"),
            given("skipped", "not-run"),
        ]
    )
    assert cases(xml) == {
        "held": "system-out",
        "known": "system-out",
        'a <b> & "c" ]]> é \\x00\\x1b[0m \\xe9': "failure",
        "dead action": "failure",
        "timed out": "error",
        "skipped": "error",
    }
    assert ElementTree.fromstring(xml).attrib == {"tests": "6", "failures": "2", "errors": "2"}
    assert "lost-2pc" in xml and cases(junit.of([])) == {"nothing was checked": "error"}


@pytest.mark.deep
def test_a_trace_that_is_only_shown_is_no_pass_in_junit(walproof):
    done = walproof("trace", "show", "storage-repair.ndjson", "--format", "junit")
    assert "page A is torn" in ElementTree.fromstring(done.stdout).find(".//error").text


def fake_prefix(folder):
    (folder / "bin").mkdir(parents=True)
    for name in ("postgres", "initdb"):
        (folder / "bin" / name).touch(0o755)
    return folder / "bin"


def test_a_tmp_install_is_searched_for_its_one_installation(tmp_path):
    programs = fake_prefix(tmp_path / "usr/local/pgsql")
    modules = programs.with_name("lib") / "x86_64-linux-gnu"
    modules.mkdir(parents=True)
    (modules / "plpgsql.so").touch()
    assert installation.locate(tmp_path) == programs
    assert installation.modules_of(programs) == modules
    fake_prefix(tmp_path / "opt/other")
    with pytest.raises(BadInput, match=r"--base .* several installations.*opt/other"):
        installation.locate(tmp_path, "--base")


@pytest.mark.deep
def test_actionlint_finds_nothing():
    program = shutil.which("actionlint") or pytest.skip("actionlint is not on PATH")
    files = [*paths.ROOT.glob(".github/workflows/*.yml"), EXAMPLES / "walproof.yml"]
    done = subprocess.run([program, *files], capture_output=True, text=True, check=False)
    assert (len(files), done.returncode, done.stdout) == (2, 0, "")


@pytest.fixture(scope="module")
def build_tar(tmp_path_factory):
    """Debian's server, as a DESTDIR holds it."""
    prefix = installation.locate(None).parent
    share = Path("/usr/share/postgresql") / prefix.name
    if not share.is_dir():
        pytest.skip("the server is not Debian's")
    file = tmp_path_factory.mktemp("artifact") / "build.tar"
    with tarfile.open(file, "w", dereference=True) as archive:
        archive.add(prefix, filter=lambda each: None if "bitcode" in each.name else each)
        archive.add(share)
    return file


class Machine:
    """Runs a job's scripts in a checkout of its own. walproof is installed there already."""

    def __init__(self, checkout, work, **variables):
        self.checkout, self.variables = checkout, {**os.environ, "WORK": str(work), **variables}
        shutil.rmtree(work)
        (work / "venv/bin").mkdir(parents=True)
        (work / "venv/bin/walproof").symlink_to(Path(sys.executable).with_name("walproof"))

    def run(self, *scripts):
        command = ["bash", "-eo", "pipefail", "-c", "\n".join(scripts)]
        return subprocess.run(
            command, cwd=self.checkout, env=self.variables, check=False
        ).returncode


@pytest.mark.deep
def test_the_workflows_scripts_test_in_shards_and_report(public, build_tar):
    jobs = yaml.safe_load((EXAMPLES / "walproof.yml").read_text())["jobs"]
    work, merged = public(), public()

    def run(job, checkout, builds=("patched", "base"), **variables):
        for build in builds:
            (checkout / "walproof-builds" / build).mkdir(parents=True, exist_ok=True)
            shutil.copy(build_tar, checkout / "walproof-builds" / build)
        steps = [step for step in jobs[job]["steps"] if "run" in step]
        scripts = [step["run"] for step in steps if not step["name"].startswith("Install")]
        return Machine(checkout, work, **variables).run(*scripts)

    def shard(number, arguments, **more):
        checkout = public()
        assert run("shard", checkout, SHARD=number, ARGUMENTS=arguments, **more) == 0
        (checkout / "walproof-out/results/pg.json").unlink()
        shutil.copytree(checkout / "walproof-out", merged / "walproof-out", dirs_exist_ok=True)

    def report():
        return run("report", merged), cases((merged / "walproof-out/junit.xml").read_text())

    arguments = "".join(f" --scenario={name} \r\n\n" for name in SCENARIOS)
    arguments += "-c\napplication_name=two words; $(false)\n"
    shard("1/2", arguments)
    status, said = report()
    assert (status, said["shards"]) == (3, "error")
    shard("2/2", arguments)
    assert report() == (0, dict.fromkeys(SCENARIOS, "system-out"))
    page = (merged / "walproof-out/report.html").read_text()
    assert "Holds in 2 scenarios" in page and "two words; $(false)" in page
    shard("1/1", "--scenario=storage-hints\n-cfsync=off", builds=["patched"])
    assert report()[0] == 1
    assert run("shard", public(), SHARD="1/1", ARGUMENTS="--no-such-flag") == 1


class Cache(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.entries[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(201)
        self.end_headers()

    def do_GET(self):
        self.send_response(200 if self.path in self.server.entries else 404)
        self.end_headers()
        self.wfile.write(self.server.entries.get(self.path, b""))


@pytest.mark.deep
def test_the_cirrus_scripts_test_in_shards_and_report(public, build_tar):
    if not shutil.which("curl"):
        pytest.skip("curl is not on PATH")
    chosen = " ".join(f"--scenario {name}" for name in SCENARIOS)
    text = (EXAMPLES / "cirrus.yml").read_text().replace("arguments=()", f"arguments=({chosen})")
    tasks, work = yaml.safe_load(text), public()
    shard, report = tasks["walproof_shard_task"], tasks["walproof_report_task"]
    with http.server.HTTPServer(("127.0.0.1", 0), Cache) as cache:
        cache.entries = {f"/walproof-7-{b}": build_tar.read_bytes() for b in ("patched", "base")}
        threading.Thread(target=cache.serve_forever, daemon=True).start()
        variables = {
            "CIRRUS_HTTP_CACHE_HOST": f"127.0.0.1:{cache.server_port}",
            "CIRRUS_BUILD_ID": "7",
            "SHARDS": str(shard["env"]["SHARDS"]),
            "no_proxy": "127.0.0.1",
        }
        for each in shard["matrix"]:
            machine = Machine(public(), work, SHARD=str(each["env"]["SHARD"]), **variables)
            assert machine.run(shard["unpack_script"], shard["crash_test_script"]) == 0
        machine = Machine(public(), work, **variables)
        status = machine.run(report["unpack_script"], report["report_script"])
        cache.shutdown()
    xml = (machine.checkout / report["always"]["junit_artifacts"]["path"]).read_text()
    assert (status, cases(xml)) == (0, dict.fromkeys(SCENARIOS, "system-out"))
