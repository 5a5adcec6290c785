"""Finds scenarios. Each is a module, whose constants and public functions are its fields."""

import dataclasses
import difflib
import fnmatch
import importlib
import inspect
import pkgutil
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from walproof.cluster import settings
from walproof.errors import BadInput
from walproof.pg import scenarios as storage_scenarios
from walproof.pg import user_files
from walproof.pg.aimed import steps
from walproof.pg.run import targets
from walproof.pg.scenario import Scenario
from walproof.pg.streaming import scenarios as streaming_scenarios

_FIELDS = [
    f.name
    for f in dataclasses.fields(Scenario)
    if f.name not in ("name", "options", "file", "sweeps", "tap", "aimed")
]


def select(choices: Sequence[str], searching: bool = False) -> list[Scenario]:
    """Each choice is a glob or a Python file. With none, the long ones need `searching`."""
    shipped = [*_of_package(storage_scenarios), *_of_package(streaming_scenarios)]
    shipped += [with_holds(each) for each in shipped if each.sweep]
    shipped += [Scenario(name, tables=False, aimed=True, long=True) for name in steps.models()]
    names = [scenario.name for scenario in shipped if choices or searching or not scenario.long]
    chosen: set[str] = set()
    for glob in [choice for choice in choices or ["*"] if not is_file(choice)]:
        if not (matches := fnmatch.filter(names, glob)):
            raise BadInput(f"no scenario matches {glob!r}; there are {', '.join(names)}")
        chosen.update(matches)
    own = [_of_file(Path(choice)) for choice in dict.fromkeys(choices) if is_file(choice)]
    own += [with_holds(each) for each in own if each.sweep and searching]
    return [*(scenario for scenario in shipped if scenario.name in chosen), *own]


def with_holds(scenario: Scenario) -> Scenario:
    """Its twin, in which a sweep takes the place of the standby and of most sampled images."""
    return dataclasses.replace(
        scenario,
        name=f"sweep-{scenario.name.removeprefix('storage-')}",
        sweeps=True,
        long=True,
        standby=False,
        images=1,
        examples=1,
        expects=(),
        options=scenario.options and (*scenario.options, "--budget", "10m"),
    )


def is_file(choice: str) -> bool:
    return choice.lower().endswith(".py")


def _of_package(package: ModuleType) -> list[Scenario]:
    found = [each.name for each in pkgutil.iter_modules(package.__path__) if each.name[0] != "_"]
    return [_of(name, importlib.import_module(f"{package.__name__}.{name}")) for name in found]


def _of_file(file: Path) -> Scenario:
    module = user_files.load(file, "--scenario")
    try:
        scenario = _of(file.stem, module)
        if not vars(module).keys() & {"drive", "PROGRAMS"}:
            raise BadInput("it does not define drive")
        for given in (scenario.settings, scenario.standby_settings, scenario.recovery_settings):
            settings.parse([f"{name}={value}" for name, value in (given or {}).items()], "SETTINGS")
    except (BadInput, AttributeError) as error:
        raise BadInput(f"--scenario {file}: {error}") from error
    path = file.absolute()
    return dataclasses.replace(scenario, file=path, options=("--scenario", str(path)))


def _of(name: str, module: ModuleType) -> Scenario:
    fields: dict[str, Any] = {}
    for given, value in vars(module).items():
        if given.lower() in _FIELDS and (given.isupper() or inspect.isfunction(value)):
            fields[given.lower()] = value
        elif given.isupper() and (
            near := difflib.get_close_matches(given.lower(), _FIELDS, 1, 0.9)
        ):
            raise BadInput(f"{given} means nothing in a scenario; {near[0].upper()} does")
    # The name and the type of its argument say which verbs `drive` is written in.
    takes = str(inspect.signature(fields["drive"])).lower() if "drive" in fields else ""
    if fields.setdefault("streaming", "pair" in takes or name.startswith("streaming")):
        fields.setdefault("images", 0)
    elif fields.get("images", 1) < 1:
        raise BadInput("IMAGES must be at least 1")
    fields["sweeps"] = fields.get("races", False)
    unsafe = not fields.get("checksums", True) or not fields.get("standby_inherits", True)
    fields.setdefault("may_refuse", unsafe or "recovery_settings" in fields)
    if unknown := set(fields.get("expects", ())) - targets.TARGETS.keys():
        raise BadInput(f"EXPECTS cannot be {min(unknown)!r}, only {', '.join(targets.TARGETS)}")
    return Scenario(name.replace("_", "-"), **fields)
