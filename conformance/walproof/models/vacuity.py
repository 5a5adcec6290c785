"""The ways in which TLC finds no violation because it was not asked to look."""

import re
import tomllib

from walproof import paths
from walproof.errors import BadInput
from walproof.models.config import Config, read_text
from walproof.models.manifest import Model

_CONSTANT, _TEMPORAL = 0, 3
_STRING = re.compile(r'"((?:[^"\\\n]|\\.)*)"')


def gap(config: Config) -> str | None:
    """Why a run with no violation shows less than its config seems to say."""
    if not config.is_readable:
        return "cannot be read without running it, so what it checks is not known"
    if config.stops:
        return f"is read by TLC only up to this: {config.stops}"
    if not config.levels:
        return "names no invariant or property to check"
    for name in config.properties:
        if config.levels[name] != _TEMPORAL:
            return (
                f"gives {name} as a PROPERTY, but it is not temporal, so TLC checks it in the "
                "initial states only; make it an INVARIANT"
            )
    if max(config.levels.values()) == _CONSTANT:
        return f"checks nothing of any state: no variable occurs in {', '.join(config.levels)}"
    if config.unknown:
        return f"gives a value to {config.unknown[0]}, which its module does not have"
    return None


def refuse_unknown_choices(model: Model, config: Config) -> None:
    """A misspelt fault would never strike. See models/choices.toml."""
    choices = tomllib.loads(read_text(paths.MODELS / "choices.toml"))
    # A user's module may add steps of its own.
    beside = [model.config.with_name(f"{name}.tla") for name in config.modules]
    own = [file for file in beside if file.is_file() and not file.is_relative_to(paths.MODELS)]
    added = {word for file in own for word in _STRING.findall(file.read_text("utf-8", "replace"))}
    for module in config.modules:
        for constant, known in choices.get(module, {}).items():
            for member in re.findall(r'"[^"]*"|[^\s{},]+', config.values.get(constant, "")):
                if member not in (f'"{word}"' for word in (*known, *added)):
                    before = read_text(model.config).partition(member)[0]
                    line, listed = before.count("\n") + 1, '", "'.join(known)
                    raise BadInput(
                        f'{model.config}:{line}: {constant} has {member}, not one of "{listed}"'
                    )
