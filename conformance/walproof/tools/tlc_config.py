"""What a config asks to have checked, as TLC's own parsers read it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from walproof import paths
from walproof.errors import BadInput, NoVerdict
from walproof.tools import children, java, tlc

MAX_BYTES = 1 << 20
_CONSTANT, _TEMPORAL = 0, 3


@dataclass(frozen=True)
class Config:
    specification: str
    # Those that the modules declare.
    constants: list[str]
    values: dict[str, str]
    replacements: dict[str, str]
    constraints: list[str]
    invariants: list[str]
    properties: list[str]
    # The model's module and all that it uses.
    modules: list[str]
    # For each invariant and property: 0 is constant, 1 of a state, 2 of a step and 3 temporal.
    levels: dict[str, int]
    # For each operator: the module that defines it, and its list of parameters, if it has any.
    homes: dict[str, str]
    parameters: dict[str, str]
    # Names that are given a value, and that no module has.
    unknown: list[str]
    # TLC's lexical error, if it reads no further than to that.
    stops: str | None
    is_readable: bool

    @property
    def bounds(self) -> str:
        replaced = [f"{n} <- {by}" for n, by in self.replacements.items() if n in self.constants]
        constraints = [f"CONSTRAINT {name}" for name in self.constraints]
        return ", ".join([*map(" = ".join, self.values.items()), *replaced, *constraints])

    def gap(self) -> str | None:
        """Why a run with no violation shows less than the config seems to say."""
        if not self.is_readable:
            return "cannot be read without running it, so what it checks is not known"
        if self.stops:
            return f"is read by TLC only up to this: {self.stops}"
        if not self.levels:
            return "names no invariant or property to check"
        for name in self.properties:
            if self.levels[name] != _TEMPORAL:
                return (
                    f"gives {name} as a PROPERTY, but it is not temporal, so TLC checks it in the "
                    "initial states only; make it an INVARIANT"
                )
        if max(self.levels.values()) == _CONSTANT:
            return f"checks nothing of any state: no variable occurs in {', '.join(self.levels)}"
        if self.unknown:
            return f"gives a value to {self.unknown[0]}, which its module does not have"
        return None


def read(jar: Path, jobs: Sequence[tlc.Job]) -> list[Config]:
    """The config of each job, in one run of models/ConfigFacts.java."""
    texts = [read_text(j.config) if isinstance(j.config, Path) else j.config for j in jobs]
    with children.scratch("configs") as scratch:
        arguments: list[str | Path] = []
        for number, (job, text) in enumerate(zip(jobs, texts, strict=True)):
            (scratch / f"{number}.cfg").write_text(text, "utf-8")
            arguments += f"{number}.cfg", job.module, java.search_path(job.module_folders)
        classes = java.search_path([jar, java.compiled(paths.MODELS, jar)])
        options = *tlc.shared_classes(jar), "-Xss16m", f"-Djava.io.tmpdir={scratch}"
        done = java.run(*options, "-cp", classes, "ConfigFacts", *arguments, cwd=scratch)
    parts = done.stdout.split("@fact\tconfig\n")[1:]
    if done.returncode or len(parts) != len(jobs):
        raise NoVerdict(f"TLC's parser ended with status {done.returncode}: {done.stdout[-500:]}")
    return list(map(_config, parts, texts))


def _config(said: str, text: str) -> Config:
    facts: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for fact, name, value in re.findall(r"(?m)^@fact\t([\w-]+)\t?([^\t\n]*)\t?(.*)", said):
        facts[fact][name] = value
    levels, values = facts["level"], facts["value"]
    checked = facts["invariant"] | facts["property"]
    # TLC keeps the replacements in a hash table.
    as_written = [
        name for name in re.findall(r"([\w!]+)\s*<-", text) if name in facts["replacement"]
    ]
    return Config(
        specification=next(iter(facts["specification"]), ""),
        constants=list(facts["constant"]),
        values=values | facts["inner-value"],
        replacements=dict.fromkeys(as_written, "") | facts["replacement"],
        constraints=list(facts["constraint"]),
        invariants=list(facts["invariant"]),
        properties=list(facts["property"]),
        modules=list(facts["module"]),
        levels={n: 0 if by in values else int(levels.get(by, 0)) for n, by in checked.items()},
        homes=facts["home"],
        parameters=facts["parameters"],
        # `a = a` only declares a model value.
        unknown=[name for name, value in values.items() if name not in levels and name != value],
        stops=next(iter(facts["stops"]), None),
        is_readable="read" in facts,
    )


def read_text(file: Path) -> str:
    """A config or manifest, however an editor has saved it."""
    try:
        with file.open("rb") as opened:
            content = opened.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise BadInput(f"{file}: it is larger than the limit of {MAX_BYTES:,} bytes")
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{file}:{line}: it is not UTF-8") from error
    return re.sub(r"\r\n?", "\n", text)
