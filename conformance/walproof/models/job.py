"""Checks models and holds each to what its manifest expects."""

import contextlib
import re
import shlex
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from walproof import durations, paths, progress
from walproof.errors import BadInput, NoVerdict
from walproof.executor import shards, spread
from walproof.executor.session import Where
from walproof.models import choices, manifest, unread, unused, widen
from walproof.models.manifest import Model, Tier
from walproof.results import Event, Frame, Result
from walproof.timeline import layers, narrate
from walproof.tools import parallel, tlc, tlc_config
from walproof.tools.tlc_config import Config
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
    where: Where | None = None,
    widen_for: str | None = None,
) -> list[Result]:
    to_widen = 0.0 if widen_for is None else durations.seconds_of(widen_for, "--widen")
    models = shards.share(manifest.select(_load(folder), names, tier), shard, cost)
    jar, where = tlc.jar(tlc_jar), where or Where()
    try:
        configs = configs_of(models, jar)
    except NoVerdict as error:
        return [
            Result(name=model.entry.name, outcome="inconclusive", seconds=0, cause=str(error))
            for model in models
        ]
    for model in models:
        choices.refuse_unknown(model, configs[model.entry.name])
        unread.refuse(model, configs[model.entry.name])
    results: dict[str, Result] = {}
    options = [] if folder.is_relative_to(paths.MODELS) else ["--models", str(folder)]

    def finished(name: str, result: Result) -> None:
        wider = ["--widen", widen_for] if widen_for and result.widened else []
        repeat = shlex.join(["walproof", "check", name, *options, *wider])
        results[name] = msgspec.structs.replace(result, repeat=repeat)
        count = f"[{len(results)}/{len(models)}]"
        progress.say(f"check {count} {name}: {result.outcome}, {result.seconds:.1f} s")

    jobs = min(where.jobs or parallel.cores(), len(models)) or 1
    holding = sum(model.entry.expected == "holds" for model in models)
    session = _Session(
        folder.absolute() if options else folder.relative_to(paths.MODELS),
        configs,
        jar if tlc_jar else None,
        timeout,
        to_widen * jobs / max(jobs, holding),
    )
    progress.say(f"check: {len(models)} model(s) on {where.scheduler or f'{jobs} worker(s)'}")
    largest_first = [model.entry.name for model in sorted(models, key=cost, reverse=True)]
    lost = spread.run(session, largest_first, finished, where, jobs=jobs, in_threads=True)
    return [
        results.get(name)
        or Result(name=name, outcome="not-run", seconds=0, cause=lost.get(name, spread.NO_WORKER))
        for name in (model.entry.name for model in models)
    ]


@dataclass(frozen=True)
class _Session:
    """Its tasks are the models' names. It has no path of ours, which may differ on a worker."""

    folder: Path
    configs: Mapping[str, Config]
    tlc_jar: Path | None
    timeout: float | None
    # How long each model's bounds are raised for.
    to_widen: float

    @contextlib.contextmanager
    def open(self, _cancelled: threading.Event, cores: int) -> Iterator[Callable[[str], Result]]:
        models = {model.entry.name: model for model in _load(paths.MODELS / self.folder)}
        jar = tlc.jar(self.tlc_jar)

        def check(name: str) -> Result:
            model = models[name]
            seconds = self.timeout or _SECONDS[model.entry.tier]
            result, held = _check(model, self.configs, jar, cores, seconds), [_job(model)]

            def wider(values: Mapping[str, str], left: float) -> Result:
                raised = replace(_job(model), config=widen.with_values(model.config, values))
                [asked] = tlc_config.read(jar, [raised])
                if any(asked.values.get(each) != value for each, value in values.items()):
                    cause = f"its config must give {' and '.join(values)} as plain `NAME = VALUE`"
                    return Result(name=name, outcome="not-run", seconds=0, cause=cause)
                progress.say(f"check {name}: with {', '.join(map(' = '.join, values.items()))}")
                limit = min(left, self.timeout or left)
                found = _check(model, {**self.configs, name: asked}, jar, cores, limit, raised)
                held.extend([raised] if found.outcome == "holds" else [])
                return found

            if result.outcome == "holds" and self.to_widen:
                result = widen.widened(result, self.configs[name], wider, self.to_widen)
            if result.outcome != "holds" or not _is_own(model):
                return result
            if cause := unused.why_no_verdict(model, self.configs[name], held, jar, seconds):
                return msgspec.structs.replace(
                    result, outcome="inconclusive", cause=cause, surprise=None
                )
            return result

        yield check


def _load(folder: Path) -> list[Model]:
    return (
        manifest.load(folder) if folder.is_relative_to(paths.MODELS) else manifest.load_own(folder)
    )


def printed_config(folder: Path, names: Sequence[str], tier: Tier | None) -> str:
    models = manifest.select(_load(folder), names, tier)
    if len(models) != 1:
        raise BadInput(f"--print-config takes the name of one model, and {len(models)} match")
    return f"\\* For {models[0].module.name}\n{models[0].config.rstrip()}"


def configs_of(models: Sequence[Model], jar: Path) -> dict[str, Config]:
    """By name, with those of the models that mend them."""
    jobs = {m.entry.name: _job(m) for m in (*(m.mended for m in models if m.mended), *models)}
    return dict(zip(jobs, tlc_config.read(jar, list(jobs.values())), strict=True)) if jobs else {}


def _job(model: Model) -> tlc.Job:
    # A user's module may extend any of ours.
    return tlc.Job(model.module, model.config, library=_our_folders() if _is_own(model) else ())


def cost(model: Model) -> int:
    """In states. A model that must fail has no recorded count."""
    return _STATES_IN_A_START + (model.entry.distinct_states or 0)


def _check(
    model: Model,
    configs: Mapping[str, Config],
    jar: Path,
    workers: int,
    seconds: float,
    wider: tlc.Job | None = None,
) -> Result:
    entry, asked = model.entry, configs[model.entry.name]
    must_hold = entry.expected == "holds"
    job = replace(
        wider or _job(model),
        # More workers can give a longer counterexample, and can miss a liveness violation
        # (tlaplus issue 971).
        workers=workers if must_hold and not asked.properties else 1,
        heap_mb=_HEAP_MB[entry.tier],
        brief=entry.tier == "quick" and _is_small(model) and not wider,
        options=("-coverage", "10000") if must_hold and not wider else (),
    )
    started = time.monotonic()

    def show_progress(text: str) -> None:
        found = re.search(r"([\d,]+) distinct states found.* ([\d,]+) states left", text)
        if found and found[2] != "0" and time.monotonic() - started > 30:
            progress.say(f"check {entry.name}: {found[1]} states, {found[2]} in the queue")

    run = tlc.check(jar, job, seconds, show_progress)
    if run.unreadable and _is_own(model):
        raise BadInput(_where_unreadable(model, run))
    if run.outcome == "holds" and (gap := asked.gap()):
        run = Run(
            cause=f"{model.config_file.name if model.settings is None else 'its config'} {gap}"
        )
    violated = (
        (run.violated or " or ".join(asked.properties)) if run.outcome == "violated" else None
    )
    timeline, frames = _told(model, run) if violated else ((), ())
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
        bounds=asked.bounds,
        actions=run.times_taken,
        rules=rules_of(model, configs) if violated else (),
        function=entry.function if violated else None,
        fix=entry.fix if violated else None,
        on_build=entry.on_build and f"walproof pg --bin DIR {entry.on_build}",
        timeline=timeline,
        frames=frames,
    )


def _is_own(model: Model) -> bool:
    return not model.manifest.is_relative_to(paths.MODELS)


def _where_unreadable(model: Model, run: Run) -> str:
    cause = (run.cause or "").removeprefix("TLC failed: ").partition(" Residual stack trace")[0]
    line = re.search(r"\bline (\d+)", cause)
    if run.unreadable == "config":
        return f"{model.place(int(line[1]) if line else None)}: {cause}"
    file = model.module
    if named := re.search(r"(?:of|in) module (\w+)", cause):
        beside = model.folder / f"{named[1]}.tla"
        file = beside if beside.is_file() else file
    return f"{file}{f':{line[1]}' if line else ''}: {cause}"


def _told(model: Model, run: Run) -> tuple[tuple[Event, ...], tuple[Frame, ...]]:
    def by(narrator: str | None) -> tuple[tuple[Event, ...], tuple[Frame, ...]]:
        timeline = narrate.timeline(narrator, run.behaviour, run.loops_to, layers.rows_of(narrator))
        return timeline, layers.frames(narrator, run.behaviour)

    try:
        return by(model.narrator)
    except (LookupError, TypeError, ValueError, StopIteration):
        # A user's variant may have states that the narrator does not know.
        if not _is_own(model):
            raise
        return by(None)


def _our_folders() -> list[Path]:
    return sorted({file.parent for file in paths.MODELS.glob("*/*.tla")})


def rules_of(model: Model, configs: Mapping[str, Config]) -> tuple[str, ...]:
    """The decisions that it leaves unmended, or else the rules that it replaces with variants."""
    own = configs[model.entry.name].replacements
    if model.mended:
        mends = configs[model.mended.entry.name].replacements
        constants = configs[model.entry.name].values
        own = {r: mend for r, mend in mends.items() if own.get(r) != mend and r not in constants}
    return tuple(rule for rule, variant in own.items() if not _is_bound(variant))


def _is_bound(operator: str) -> bool:
    """A module named MC… defines it, and no module of variants does."""

    def is_in(glob: str) -> bool:
        texts = (file.read_text("utf-8") for file in paths.MODELS.glob(glob))
        return any(re.search(rf"^{operator}\b", text, re.M) for text in texts)

    return is_in("*/MC*.tla") and not is_in("*/*Variants.tla")


def _is_small(model: Model) -> bool:
    if model.entry.distinct_states is None:
        return model.entry.expected == "violated"
    return model.entry.distinct_states < _BRIEF_STATES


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
