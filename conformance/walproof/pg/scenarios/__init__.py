"""Each module here is one scenario: its `SETTINGS`, and a function `drive` that does the work."""

import fnmatch
import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from walproof.errors import BadInput
from walproof.pg.settings import Settings
from walproof.pg.workload import Workload


@dataclass(frozen=True)
class Scenario:
    name: str
    settings: Settings
    drive: Callable[[Workload], None]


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
    return Scenario(module_name.replace("_", "-"), module.SETTINGS, module.drive)
