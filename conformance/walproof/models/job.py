"""Checks models and holds each to what its manifest expects."""

import re
import shlex
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from walproof import paths, progress
from walproof.errors import BadInput
from walproof.models import config, manifest
from walproof.models.manifest import Model, Tier
from walproof.results import Result
from walproof.timeline import layers, narrate
from walproof.tools import parallel, tlc
from walproof.tools.tlc_output import Run

_SECONDS = {"quick": 600.0, "deep": 6 * 3600.0}
_HEAP_MB = {"quick": 2048, "deep": 8192}
_BRIEF_STATES = 25_000
# About as many as TLC checks in the time that it takes to start.
_STATES_IN_A_START = 5_000


def run(
    folder: Path,
    names: Sequence[str] = (),
    tier: Tier | None = None,
    shard: str | None = None,
    tlc_jar: Path | None = None,
    timeout: float | None = None,
) -> list[Result]:
    is_own = not folder.is_relative_to(paths.MODELS)
    every = manifest.load_own(folder) if is_own else manifest.load(folder)
    models = share(manifest.select(every, names, tier), shard)
    options = ["--models", str(folder)] if is_own else []
    jar = tlc.jar(tlc_jar)
    results: dict[str, Result] = {}

    def check_one(model: Model) -> None:
        name = model.entry.name
        workers = parallel.cores() if len(models) == 1 else 1
        result = _check(model, jar, workers, timeout or _SECONDS[model.entry.tier])
        repeat = shlex.join(["walproof", "check", name, *options])
        results[name] = msgspec.structs.replace(result, repeat=repeat)
        count = f"[{len(results)}/{len(models)}]"
        progress.say(f"check {count} {name}: {result.outcome}, {result.seconds:.1f} s")

    progress.say(f"check: {len(models)} model(s) on {parallel.cores()} core(s)")
    parallel.side_by_side(check_one, _largest_first(models))
    return [results[model.entry.name] for model in models]


def _largest_first(models: list[Model]) -> list[Model]:
    return sorted(models, key=lambda model: -(model.entry.distinct_states or 0))


def share(models: list[Model], shard: str | None) -> list[Model]:
    if shard is None:
        return models
    parts = re.fullmatch(r"([0-9]+)/([0-9]+)", shard)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise BadInput(f"--shard takes I/N with I from 1 to N, not {shard!r}")
    own, count = int(parts[1]) - 1, int(parts[2])
    # Each model, the largest first, goes to the shard that has the least so far.
    loads, names = [0] * min(count, len(models)), set()
    for model in _largest_first(models):
        lightest = loads.index(min(loads))
        loads[lightest] += cost(model)
        if lightest == own:
            names.add(model.entry.name)
    return [model for model in models if model.entry.name in names]


def cost(model: Model) -> int:
    """In states. A model that must fail has no recorded count."""
    return _STATES_IN_A_START + (model.entry.distinct_states or 0)


def _check(model: Model, jar: Path, workers: int, seconds: float) -> Result:
    entry = model.entry
    must_hold = entry.expected == "holds"
    properties = config.properties(model.config)
    job = tlc.Job(
        model.module,
        model.config,
        # More workers can give a longer counterexample, and can miss a liveness violation
        # (tlaplus issue 971). Liveness needs fairness, which Spec and INIT with NEXT lack.
        workers=workers if must_hold and _without_fairness(model) else 1,
        heap_mb=_HEAP_MB[entry.tier],
        brief=entry.tier == "quick" and _is_small(model),
        options=("-coverage", "10000") if must_hold else (),
        # A user's module may extend any of ours.
        library=() if model.config.is_relative_to(paths.MODELS) else _our_folders(),
    )
    started = time.monotonic()

    def show_progress(text: str) -> None:
        found = re.search(r"([\d,]+) distinct states found.* ([\d,]+) states left", text)
        if found and found[2] != "0" and time.monotonic() - started > 30:
            progress.say(f"check {entry.name}: {found[1]} states, {found[2]} in the queue")

    run = tlc.check(jar, job, seconds, show_progress)
    if run.outcome == "holds" and not properties and not config.invariants(model.config):
        run = Run(cause=f"{model.config.name} names no invariant or property to check")
    violated = (run.violated or " or ".join(properties)) if run.outcome == "violated" else None
    timeline = narrate.timeline(model.narrator, run.behaviour, run.loops_to) if violated else ()
    return Result(
        name=entry.name,
        outcome=run.outcome,
        expected=entry.expected,
        property=violated,
        seconds=round(time.monotonic() - started, 2),
        distinct_states=run.distinct_states,
        steps=len(run.behaviour) - 1 if violated else None,
        purpose=f"{entry.purpose} {model.caveat if violated else ''}".strip(),
        cause=run.cause,
        surprise=_surprise(model, run, violated) if run.outcome == entry.expected else None,
        module=model.module.stem,
        bounds=", ".join(map(" = ".join, config.values(model.config).items())),
        actions=run.times_taken,
        rules=rules_of(model) if violated else (),
        function=entry.function if violated else None,
        fix=entry.fix if violated else None,
        on_build=entry.on_build and f"walproof pg --bin DIR {entry.on_build}",
        timeline=timeline,
        frames=layers.frames(model.narrator, run.behaviour) if violated else (),
    )


def _our_folders() -> list[Path]:
    return sorted({file.parent for file in paths.MODELS.glob("*/*.tla")})


def rules_of(model: Model) -> tuple[str, ...]:
    """The decisions that it leaves unmended, or else the rules that it replaces with variants."""
    own = config.replacements(model.config)
    if model.mended_config:
        mends, constants = config.replacements(model.mended_config), config.values(model.config)
        own = {r: mend for r, mend in mends.items() if own.get(r) != mend and r not in constants}
    return tuple(rule for rule, variant in own.items() if _is_variant(variant))


def _is_variant(operator: str) -> bool:
    """As against a bound, which a module named MC… defines."""
    bounds = "".join(file.read_text("utf-8") for file in paths.MODELS.glob("*/MC*.tla"))
    return not re.search(rf"^{operator}\b", bounds, re.M)


def _is_small(model: Model) -> bool:
    if model.entry.distinct_states is None:
        return model.entry.expected == "violated"
    return model.entry.distinct_states < _BRIEF_STATES


def _without_fairness(model: Model) -> bool:
    return config.section(model.config, "SPECIFICATION") in ([], ["Spec"])


def _surprise(model: Model, run: Run, violated: str | None) -> str | None:
    entry = model.entry
    if violated:
        return None if violated == entry.property else f"it had to violate {entry.property}"
    surprises = []
    if entry.distinct_states not in (None, run.distinct_states):
        surprises.append(f"the manifest expects {entry.distinct_states} distinct states")
    taken = {action for action, times in run.times_taken.items() if times}
    expected_actions = run.times_taken.keys() - model.may_be_idle | set(entry.uses)
    if dead := expected_actions - taken:
        surprises.append(f"never taken: {', '.join(sorted(dead))}")
    return "; ".join(surprises) or None
