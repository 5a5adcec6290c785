"""A replaced rule that TLC never evaluates would pass for a variant that holds."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from walproof import paths
from walproof.models import manifest
from walproof.models.manifest import Model
from walproof.tools import children, tlc
from walproof.tools.tlc_config import Config
from walproof.tools.tlc_output import Run

_TRAP = "WalproofTrap"
# Spaces and comments.
_GAP = r"(?:\s|\\\*.*|\(\*[\s\S]*?\*\))*?"


def why_no_verdict(
    model: Model, config: Config, held: Sequence[tlc.Job], jar: Path, seconds: float
) -> str | None:
    """`held` are the searches of a user's model that found no violation."""
    for rule, variant in _own_overrides(model, config).items():
        for job in held:
            run = _with_trap(job, rule, variant, config.parameters[variant], jar, seconds)
            if run.outcome != "holds":
                break
        else:
            return (
                f"{rule} is never evaluated at these bounds and with these constants, "
                f"so they show nothing about {variant}"
            )
        if f"of module {_TRAP}" not in (run.cause or ""):
            return f"it is not known whether {rule} is ever evaluated: {run.cause}"
    return None


def _own_overrides(model: Model, config: Config) -> dict[str, str]:
    """Without the bounds and mends that it copies from ours, which need not all matter here."""
    named = {operator.rpartition("!")[2] for operator in model.entry.overrides}
    own = {file.stem for file in model.own_modules(config.modules)}
    return {
        rule: variant
        for rule, variant in config.replacements.items()
        if variant in config.parameters
        and rule != config.specification
        and (rule not in config.constants or config.parameters[variant])
        and (rule in named or config.homes[variant] in own or (rule, variant) not in _sound())
    }


@functools.cache
def _sound() -> set[tuple[str, str]]:
    """The overrides of our models that hold."""
    return {
        (operator.rpartition("!")[2], variant)
        for model in manifest.load(paths.MODELS)
        if model.settings and model.entry.expected == "holds"
        for operator, variant in model.settings.overrides.items()
    }


def _with_trap(
    job: tlc.Job, rule: str, variant: str, parameters: str, jar: Path, seconds: float
) -> Run:
    """The same search, in which it is an error to evaluate the rule."""
    assert isinstance(job.config, str)
    with children.scratch("trap") as scratch:
        module = scratch / f"{_TRAP}.tla"
        module.write_text(
            f"---- MODULE {_TRAP} ----\nEXTENDS {job.module.stem}\n"
            f"{_TRAP}{parameters} == CHOOSE walproofNothing \\in {{}} : TRUE\n====\n"
        )
        config = re.sub(
            rf"(\b{rule}{_GAP}<-{_GAP}(\[\w+\]{_GAP})?){variant}\b", rf"\1{_TRAP}", job.config
        )
        library = [job.module.parent, *job.library]
        return tlc.check(jar, replace(job, module=module, config=config, library=library), seconds)
