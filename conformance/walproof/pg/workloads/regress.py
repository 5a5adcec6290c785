"""A pg_regress directory, such as src/test/regress or a contrib module's."""

import contextlib
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from walproof.cluster.node import PORT, USER, Node
from walproof.cluster.sandbox import Sandbox
from walproof.errors import BadInput, NoVerdict
from walproof.pg.workloads.clients import Command

_SCHEDULE = "parallel_schedule"
_PRODUCTS = ("results", "tmp_check", "log", ".git", "*.o", "*.bc", "regression.*")
# The rest concern the server that pg_regress would have started itself.
_OPTIONS_KEPT = ("--load-extension=", "--dbname=", "--create-role=", "--encoding=")
_LINES_OF_DIFFS = 20


@dataclass(frozen=True)
class Suite:
    folder: Path
    # For pg_regress: the tests, and the Makefile's options.
    arguments: list[str]
    # From the Makefile's --temp-config.
    settings: dict[str, str]


def read(folder: Path) -> Suite:
    if not (folder / "sql").is_dir():
        raise BadInput(f"--regress {folder}: it has no folder sql/ of tests")
    if (folder / _SCHEDULE).is_file():
        return Suite(
            folder.absolute(), [f"--schedule={_SCHEDULE}", "--max-concurrent-tests=20"], {}
        )
    makefile = _text(folder / "Makefile").replace("\\\n", " ")
    tests, options = (
        shlex.split(" ".join(re.findall(rf"^{name}\s*[+:]?=([^#\n]*)", makefile, re.MULTILINE)))
        for name in ("REGRESS", "REGRESS_OPTS")
    )
    every = sorted(file.stem for file in folder.glob("sql/*.sql"))
    # A list that make would have to compute stands for all the tests.
    tests = every if not tests or set(tests) - set(every) else tests
    if not tests:
        raise BadInput(f"--regress {folder}: sql/ holds no test")
    settings: dict[str, str] = {}
    for name in re.findall(r"--temp-config[= ]\S*?([^/\s]+)(?:\s|$)", " ".join(options)):
        lines = re.findall(
            r"^\s*([\w.]+)\s*=\s*('[^']*'|[^\s#]+)", _text(folder / name), re.MULTILINE
        )
        settings |= {setting.lower(): value.strip("'") for setting, value in lines}
    kept = [option for option in options if option.startswith(_OPTIONS_KEPT) and "$" not in option]
    database = (
        [] if any(o.startswith("--dbname") for o in kept) else ["--dbname=contrib_regression"]
    )
    return Suite(folder.absolute(), [*database, *kept, *tests], settings)


@contextlib.contextmanager
def staged(box: Sandbox, node: Node, suite: Suite) -> Iterator[tuple[Command, Path]]:
    """The command, and the copy of the suite in which the server's user can run it."""
    libraries = node.installation.libraries(box)
    installed = libraries / "pgxs/src/test/regress"
    with box.folder() as folder:
        copy = folder / "suite"
        shutil.copytree(suite.folder, copy, ignore=shutil.ignore_patterns(*_PRODUCTS))
        for path in (copy, *copy.rglob("*")):
            box.give(path)
        program = next(
            (at / "pg_regress" for at in (installed, copy) if (at / "pg_regress").is_file()), None
        )
        if not program:
            raise NoVerdict(f"there is no pg_regress in {installed} or {suite.folder}")
        # The server must still find it when it recovers.
        modules = box.root / f"{folder.name}-modules"
        modules.mkdir(0o755)
        # A contrib module's suite may load the main suite's module.
        above = suite.folder.parent.parent / "src/test/regress"
        shared = [*above.glob("regress.so"), *installed.glob("*.so"), *libraries.glob("regress.so")]
        for module in (*shared, *copy.glob("*.so")):
            shutil.copy(module, modules)
        if (copy / "regress.c").is_file() and not (modules / "regress.so").is_file():
            raise NoVerdict(f"the suite needs regress.so; run `make` in {suite.folder}")
        options = [
            f"--host={node.folder}",
            f"--port={PORT}",
            f"--user={USER}",
            f"--dlpath={modules}",
        ]
        options += [f"--bindir={node.installation.program('psql').parent}"]
        # The expected output is that of the default, which the server itself cannot have.
        script = 'cd "$0" && PGOPTIONS="-c allow_in_place_tablespaces=off" exec "$@"'
        yield ["sh", "-c", script, copy, program, *options, *suite.arguments], copy


def differences(copy: Path) -> str | None:
    """If pg_regress ran to its end, and found some."""
    if not (diffs := _text(copy / "regression.diffs")):
        return None
    failed = re.findall(r"^\+\+\+ .*/results/(.*)\.out", diffs, re.MULTILINE)
    excerpt = diffs.replace(f"{copy}/", "").splitlines()[:_LINES_OF_DIFFS]
    return "\n".join(
        [f"pg_regress found other output than expected in {', '.join(failed)}:", *excerpt]
    )


def _text(file: Path) -> str:
    return file.read_text("utf-8-sig", "replace") if file.is_file() else ""
