"""Each module here is one scenario: a function `drive` that does the work, its `SETTINGS`, and any
other field of Scenario in capitals. A generated scenario has `PROGRAMS` in place of `drive`."""

import fnmatch
import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hypothesis.strategies import SearchStrategy

from walproof.errors import BadInput
from walproof.pg.programs import Program
from walproof.pg.settings import Settings
from walproof.pg.workload import Workload


@dataclass(frozen=True)
class Scenario:
    name: str
    settings: Settings
    drive: Callable[[Workload], None] = lambda _work: None
    images: int = 16
    checksums: bool = True
    # If given, recovery is tried with these settings alone, and without the user's.
    recovery_settings: Settings | None = None
    # How many crash images have their recovery recorded, for a second power loss.
    recoveries: int = 0
    # Runs statements first, alone on the server. They are recorded, but power holds meanwhile.
    prelude: Callable[[Callable[[str], object]], None] | None = None
    # If given, `examples` of these are run in place of `drive`, and share the images.
    programs: SearchStrategy[Program] | None = None
    examples: int = 1


def select(globs: Sequence[str]) -> list[Scenario]:
    """The scenarios that match any of the globs or, with no glob, all."""
    scenarios = [_load(module.name) for module in pkgutil.iter_modules(__path__)]
    names = [scenario.name for scenario in scenarios]
    chosen: set[str] = set()
    for glob in globs or ["*"]:
        if not (matches := fnmatch.filter(names, glob)):
            raise BadInput(f"no scenario matches {glob!r}; there are {', '.join(names)}")
        chosen.update(matches)
    return [scenario for scenario in scenarios if scenario.name in chosen]


def _load(module_name: str) -> Scenario:
    module = importlib.import_module(f"{__name__}.{module_name}")
    fields = {
        name.lower(): value
        for name, value in vars(module).items()
        if name.isupper() or name == "drive"
    }
    return Scenario(name=module_name.replace("_", "-"), **fields)
