"""Runs TLC and the PlusCal translator."""

import contextlib
import re
import subprocess
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from walproof import paths
from walproof.errors import BadInput, NoVerdict
from walproof.tools import children, class_data, jars, java, tlc_output


@dataclass(frozen=True)
class Job:
    module: Path
    # A file, or the text of one.
    config: Path | str
    workers: int = 1
    heap_mb: int = 2048
    # A run of a few seconds is over before the optimising compiler has paid for itself.
    brief: bool = False
    options: Sequence[str] = ()
    java_options: Sequence[str] = ()
    # Folders with more modules and their Java overrides. specs/ is always searched.
    library: Sequence[Path] = ()

    @property
    def module_folders(self) -> list[Path]:
        return [self.module.parent, *self.library, paths.SPECS]


# A brief run with liveness and a counterexample, which loads nearly all that any run does.
_SAMPLE = Job(
    paths.MODELS / "streaming" / "StreamingVariants.tla",
    """SPECIFICATION FairSpec  PROPERTY FlushedWalIsApplied  CHECK_DEADLOCK FALSE
    CONSTANTS
        Protocol = "staged"  Allowed = {"local"}  Relay = "s"  Standbys = {"s"}  Synchronous = {"s"}
        Quorum = 1  Cascading = {}  Unpatched = {}  Slots = {}  Replies = {}  Contents = {1, 2}
        MaxPieces = 2  WalBuffers = 2  BufferSize = 1  MinSend = 1  SegmentSize = 1  MaxInFlight = 1
        Requested <- WithinBounds  SocketHasRoom <- BoundedSocket  FitsWindow <- AnyMessageFits
    """,
    brief=True,
)
_SAMPLE_SECONDS = 120


def jar(given: Path | None = None) -> Path:
    """The user's TLC, or else the pinned one."""
    if given is None:
        return jars.fetch(jars.TLC)
    try:
        with zipfile.ZipFile(given) as archive:
            archive.getinfo("tlc2/TLC.class")
    except OSError as error:
        raise BadInput(f"{given}: {error.strerror}") from error
    except (zipfile.BadZipFile, KeyError) as error:
        raise BadInput(f"{given}: not a jar that holds TLC") from error
    return given.resolve()


def start(tlc_jar: Path, job: Job) -> AbstractContextManager[subprocess.Popen[str]]:
    return _start(tlc_jar, job, shared_classes(tlc_jar))


def shared_classes(tlc_jar: Path) -> list[str]:
    """Java's options for a quicker start."""

    def run_sample(java_options: list[str]) -> None:
        with _start(tlc_jar, _SAMPLE, java_options) as child:
            child.communicate(timeout=_SAMPLE_SECONDS)
            if child.returncode < 0:
                raise subprocess.CalledProcessError(child.returncode, child.args)

    return class_data.options(tlc_jar, run_sample)


@contextlib.contextmanager
def _start(tlc_jar: Path, job: Job, java_options: list[str]) -> Iterator[subprocess.Popen[str]]:
    with children.scratch("tlc") as scratch:
        # TLC looks in the home folder to learn whether it may send usage statistics.
        (scratch / ".tlaplus").mkdir()
        (scratch / ".tlaplus" / "esc.txt").write_text("NO_STATISTICS\n")
        config = job.config if isinstance(job.config, str) else job.config.read_text("utf-8-sig")
        (scratch / "Model.cfg").write_text(config, "utf-8")
        command: list[str | Path] = [
            *java_options,
            *job.java_options,
            f"-Xmx{job.heap_mb}m",
            "-XX:+UseParallelGC" if job.workers > 1 else "-XX:+UseSerialGC",
            *(["-XX:TieredStopAtLevel=1"] if job.brief else []),
            "-Xss16m",
            "-Duser.language=en",
            "-Duser.country=US",
            f"-Duser.home={scratch}",
            f"-Djava.io.tmpdir={scratch}",
            f"-DTLA-Library={java.search_path(job.module_folders)}",
            *("-cp", java.search_path([tlc_jar, *job.library])),
            *("tlc2.TLC", "-tool", "-fp", "0", "-checkpoint", "0"),
            *("-workers", str(job.workers), "-metadir", scratch / "states"),
            *("-config", scratch / "Model.cfg"),
            *job.options,
            # A copy, because newer releases write files beside the module.
            _copy(job.module, scratch),
        ]
        with java.spawn(command, scratch) as child:
            yield child


def check(
    tlc_jar: Path, job: Job, seconds: float, on_progress: Callable[[str], None] = lambda _: None
) -> tlc_output.Run:
    output = []
    with start(tlc_jar, job) as child, children.deadline(child, seconds) as expired:
        assert child.stdout
        for message in tlc_output.messages(child.stdout):
            output.append(message)
            if message.code == tlc_output.PROGRESS:
                on_progress(message.text)
        status = child.wait()
    if expired.is_set():
        return tlc_output.Run(cause=f"TLC ran out of time after {seconds:g} s")
    return tlc_output.interpret(output, status)


def translate(module: Path) -> str:
    """The module's text with its PlusCal translated afresh."""
    with children.scratch("pcal") as scratch:
        copy = _copy(module, scratch)
        done = java.run("-cp", jar(), "pcal.trans", "-nocfg", "-lineWidth", "100", copy)
        if done.returncode != 0 or "Translation completed" not in done.stdout:
            raise NoVerdict(f"{module}: the PlusCal translator failed:\n{done.stdout}")
        return _with_types("".join(line.rstrip() + "\n" for line in copy.read_text().splitlines()))


def _with_types(module: str) -> str:
    """Repeats the algorithm's `@type` comments in the translation, as the translator drops them."""
    algorithm, marker, translation = module.partition("\\* BEGIN TRANSLATION")
    annotated = re.findall(
        r"\\\* @type: ([^;\n]+);\n *(\w+)", algorithm.partition("--algorithm")[2]
    )
    types = {"pc": "Str -> Str"} | {name: written for written, name in annotated}

    def comment(name: str, indent: str = "") -> str:
        return f"{indent}\\* @type: {types[name]};\n" if name in types else ""

    def variables(declaration: re.Match[str]) -> str:
        names = re.findall(r"\w+", declaration[1])
        return "VARIABLES\n" + ",\n".join(f"{comment(name, '    ')}    {name}" for name in names)

    translation = re.sub(r"(?m)^VARIABLES? ((?:\w+,\s+)*\w+)", variables, translation)
    translation = re.sub(r"(?m)^(\w+)(?=(\(.*\))? ==)", lambda m: comment(m[1]) + m[1], translation)
    return algorithm + marker + translation


def _copy(module: Path, folder: Path) -> Path:
    copy = folder / module.name
    copy.write_bytes(module.read_bytes())
    return copy
