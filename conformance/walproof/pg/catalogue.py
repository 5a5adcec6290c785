"""Finds scenarios. Each is a module, whose constants and public functions are its fields."""

import fnmatch
import importlib
import pkgutil
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TypeVar

from walproof.errors import BadInput
from walproof.pg import scenarios as storage_scenarios
from walproof.pg.streaming import scenarios as streaming_scenarios
from walproof.pg.streaming.scenario import Scenario as StreamingScenario

AnyScenario = storage_scenarios.Scenario | StreamingScenario
_Loaded = TypeVar("_Loaded")


def select(globs: Sequence[str]) -> list[AnyScenario]:
    """The scenarios that match any of the globs or, with no glob, all."""
    scenarios: list[AnyScenario] = [
        *_load(storage_scenarios, storage_scenarios.Scenario),
        *_load(streaming_scenarios, StreamingScenario),
    ]
    names = [scenario.name for scenario in scenarios]
    chosen: set[str] = set()
    for glob in globs or ["*"]:
        if not (matches := fnmatch.filter(names, glob)):
            raise BadInput(f"no scenario matches {glob!r}; there are {', '.join(names)}")
        chosen.update(matches)
    return [scenario for scenario in scenarios if scenario.name in chosen]


def storage(name: str) -> storage_scenarios.Scenario:
    return {each.name: each for each in _load(storage_scenarios, storage_scenarios.Scenario)}[name]


def _load(package: ModuleType, make: Callable[..., _Loaded]) -> list[_Loaded]:
    loaded = []
    for found in pkgutil.iter_modules(package.__path__):
        module = importlib.import_module(f"{package.__name__}.{found.name}")
        fields = {
            name.lower(): value
            for name, value in vars(module).items()
            if not name.startswith("_")
            and (name.isupper() or getattr(value, "__module__", None) == module.__name__)
        }
        loaded.append(make(name=found.name.replace("_", "-"), **fields))
    return loaded
