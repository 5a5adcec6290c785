"""A misspelt fault would never strike, so a config may name only those of models/choices.toml."""

import re
import tomllib

from walproof import paths
from walproof.errors import BadInput
from walproof.models.manifest import Model
from walproof.tools.tlc_config import Config, read_text

_STRING = re.compile(r'"((?:[^"\\\n]|\\.)*)"')


def refuse_unknown(model: Model, config: Config) -> None:
    choices = tomllib.loads(read_text(paths.MODELS / "choices.toml"))
    # A user's module may add steps of its own.
    own = model.own_modules(config.modules)
    added = {word for file in own for word in _STRING.findall(file.read_text("utf-8", "replace"))}
    for module in config.modules:
        for constant, known in choices.get(module, {}).items():
            for member in re.findall(r'"[^"]*"|[^\s{},]+', config.values.get(constant, "")):
                if member not in (f'"{word}"' for word in (*known, *added)):
                    before = model.config.partition(member)[0]
                    line, listed = before.count("\n") + 1, '", "'.join(known)
                    raise BadInput(
                        f'{model.place(line)}: {constant} has {member}, not one of "{listed}"'
                    )
