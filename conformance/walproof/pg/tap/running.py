"""Runs a Perl test as `make check` would, but with our initdb and pg_ctl first on its PATH."""

import os
import shutil
import signal
from collections.abc import Mapping
from pathlib import Path

from walproof.cluster.sandbox import joined
from walproof.errors import BadInput, NoVerdict
from walproof.pg.harness import Harness

_HERE = Path(__file__).parent
_MODULES = "src/test/perl"
_LINES_OF_FAILURE = 12
# Recorded servers with fsync on are slower than a test expects.
_TIMEOUT_SECONDS = 600


def run(harness: Harness, test: Path, folder: Path, environment: Mapping[str, str]) -> str | None:
    """What went wrong, if anything. Its servers lie in `folder`, and have stopped."""
    box, installed = harness.box, harness.installed
    source = test.parent.parent if test.parent.name == "t" else test.parent
    if box.run(["sh", "-c", 'test -r "$0"', test])[0]:
        raise BadInput(f"--tap {test}: the user {box.user}, who runs the servers, cannot read it")
    libraries = installed.libraries(box)
    trees = [*test.parents, libraries / "pgxs"]
    tree = next((at for at in trees if (at / _MODULES).is_dir()), None)
    if not tree:
        raise NoVerdict(f"{_MODULES} is neither above the test nor in {libraries}/pgxs")
    if not shutil.which("perl") or box.run(["perl", "-MIPC::Run", "-e", ""])[0]:
        raise NoVerdict("a test needs Perl's IPC::Run; on Debian, install libipc-run-perl")
    (own := folder / "bin").mkdir()
    for name in ("initdb", "pg_ctl"):
        shutil.copyfile(_HERE / "intercept.pl", own / name).chmod(0o755)
    for name in ("supervise.pl", "AtEnd.pm"):
        shutil.copyfile(_HERE / name, own / name).chmod(0o644)
    own.chmod(0o755)
    regress = [at / "src/test/regress" for at in (tree, libraries / "pgxs")]
    programs = [own, installed.bin, installed.program("pg_ctl").parent, os.environ["PATH"]]
    variables = {
        "PATH": os.pathsep.join(map(str, programs)),
        "TESTDIR": str(folder),
        "TESTDATADIR": str(folder / "tmp_check"),
        "TESTLOGDIR": str(folder / "tmp_check/log"),
        "PG_TEST_PORT_DIR": str(folder / "ports"),
        "PG_TEST_NOCLEAN": "1",
        "PG_TEST_TIMEOUT_DEFAULT": str(_TIMEOUT_SECONDS),
        "PG_REGRESS": _first(*(at / "pg_regress" for at in regress)),
        "REGRESS_SHLIB": _first(*(at / "regress.so" for at in (*regress, libraries))),
        "REGRESS_OUTPUTDIR": str(folder / "tmp_check"),
        "enable_injection_points": "yes" if (libraries / "injection_points.so").exists() else "no",
    }
    perl = ["perl", *(f"-I{at}" for at in (tree / _MODULES, source, own)), "-MAtEnd"]
    with box.spawn(
        ["perl", own / "supervise.pl", folder, source, *perl, test],
        output := folder / "output",
        joined(installed.environment, variables, environment),
        signal.SIGQUIT,
        patience=None,
    ) as process:
        status = process.wait()
    lines = output.read_text("utf-8", "replace").splitlines()
    if skipped := next((line for line in lines if line.startswith("1..0")), None):
        return f"the test skips itself: {skipped}"
    said = [line for line in lines if not line.startswith(("ok ", "1.."))][:_LINES_OF_FAILURE]
    return "\n".join(["the test fails:", *said]) if status else None


def _first(*files: Path) -> str:
    return str(next((file for file in files if file.is_file()), files[0]))
