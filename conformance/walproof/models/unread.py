"""An edit that TLC never reads would pass for a variant that holds."""

import functools
import re
import shlex
from pathlib import Path

from walproof.errors import BadInput
from walproof.models.manifest import Model
from walproof.tools import tlc
from walproof.tools.tlc_config import Config, read_text


def refuse(model: Model, config: Config) -> None:
    """Raises BadInput if TLC would pass over a user's module, or over the PlusCal in it."""
    for file in model.own_modules(config.modules):
        if model.module.parent != model.folder:
            raise BadInput(
                f"{model.place()}: TLC would read walproof's {file.name} and not {file}; "
                f"give the model a `module` of your own that extends {model.module.stem}"
            )
        text = read_text(file)
        if re.search(r"--(fair\s+)?algorithm\b", text) and not _is_translated(file, text):
            command = ["java", "-cp", str(tlc.jar()), "pcal.trans", "-nocfg", str(file)]
            raise BadInput(
                f"{file}: its PlusCal differs from its translation, which is all that TLC reads; "
                f"run `{shlex.join(command)}`, or delete the PlusCal"
            )


@functools.cache
def _is_translated(file: Path, text: str) -> bool:
    return _bare(tlc.translate(file)) == _bare(text)


def _bare(text: str) -> str:
    """Without the layout and the line comments, which depend on how it was translated."""
    return re.sub(r"\\\*.*|\s", "", text)
