"""The report: one HTML file that needs nothing else. Jinja escapes all text from results."""

import base64
import hashlib
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from walproof import digest, paths, proposals
from walproof.models import manifest
from walproof.proofs import scope
from walproof.report import (
    current,
    findings,
    formats,
    mail,
    modules,
    own_runs,
    proofs,
    stories,
    verdicts,
)
from walproof.report.own_runs import Cause, OwnRun
from walproof.report.store import Stored
from walproof.results import Event, Result, Table, as_expected, has_verdict
from walproof.timeline.narrate import RESULT
from walproof.whole_file import write_whole

_PAGE = Path(__file__).with_name("page")
_MUTANT = "mutant-"
_FOLDED_GROUPS = {
    "rules": (("rule-", "guard-"), "Why each rule of the sound designs is needed"),
    "history": (("history-",), "Bugs that PostgreSQL has fixed, as the specs express them"),
    "witnesses": (("witness-",), "Hard cases that the models reach"),
    "others": (("",), "What the designs do not promise, and other expected violations"),
}


@dataclass(frozen=True)
class Group:
    anchor: str
    title: str
    findings: Sequence[Result]


def write(out: Path, runs: Sequence[Stored]) -> Path:
    file = out / "report.html"
    write_whole(out, file, render(runs))
    return file.resolve()


def render(runs: Sequence[Stored]) -> str:
    results = current.results_of(runs)
    every = proposals.load()
    models = manifest.load(paths.MODELS)
    specs = modules.Modules()
    documented = current.recorded_proofs()
    own = own_runs.of(runs)
    groups = _groups([result for result in results if result.job not in own_runs.JOBS], every)
    anchors = _anchors(own, groups)

    def story(told: Result | Cause) -> Result:
        result = stories.of_cause(told, models) if isinstance(told, Cause) else told
        return stories.whole(result, models)

    assets = {name: (_PAGE / f"report.{name}").read_text("utf-8") for name in ("css", "js")}
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "mail": mail.text,
        "inputs": formats.inputs,
        "summary": formats.summary,
        "anchor": lambda result: anchors[id(result)],
        "number": formats.number,
        "main_figures": formats.main_figures,
        "plot": _plot,
        "lanes": _lanes,
        "rows": _rows,
        "story": story,
        "rule": findings.rule,
        "linked": lambda text, family: proofs.linked(text, family, specs, models),
        "of_model": lambda name: [r for r in results if (r.job, r.name) == ("check", name)],
        "count": verdicts.count,
        "settings": own_runs.settings,
        "by_manager": formats.by_manager,
        "widening": formats.widening,
    }
    # The order of a state's subjects is the order of their rows.
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.tests |= {
        "as_expected": as_expected,
        "has_verdict": has_verdict,
        "told": lambda result: id(result) in anchors,
    }
    return environment.get_template("report.html").render(
        results=results,
        runs=runs,
        summary=formats.summary(results),
        specs=digest.of_specs(),
        documented_proofs=current.documented_proofs(),
        verdicts=[verdicts.of(each, results, models, documented) for each in every],
        own_runs=own,
        groups=groups,
        models={model.entry.name: model.entry for model in models},
        folded=_FOLDED_GROUPS,
        undecided=[result for result in results if not has_verdict(result)],
        coverage=_coverage(results),
        mutants=[
            result for result in results if result.name.startswith(_MUTANT) and not result.stale
        ],
        benchmarks=[result for result in results if result.ratio is not None and not result.stale],
        scopes=scope.load(),
        proofs=proofs.load(),
        modules=specs,
        assets=assets,
        hashes={
            name: _base64(hashlib.sha256(text.encode()).digest()) for name, text in assets.items()
        },
    )


def _anchors(own: Sequence[OwnRun], groups: Sequence[Group]) -> dict[int, str]:
    """By the identity of each cause or result that has a story. Several may have one name."""
    seen: Counter[str] = Counter()
    anchors = {}

    def add(name: str, *told: object) -> None:
        seen[name := re.sub(r"[^A-Za-z0-9_.-]+", "_", name)] += 1
        anchor = name if seen[name] == 1 else f"{name}~{seen[name]}"
        anchors.update({id(each): anchor for each in told if each})

    # The oldest first, so that a further run leaves the links to earlier ones as they are.
    for run in reversed(own):
        for cause in run.causes:
            add(f"finding-{cause.finding.id}", cause, cause.told_by)
        for result in run.other_stories:
            add(f"{result.job}-{result.name}", result)
    for result in (result for group in groups for result in group.findings):
        add(f"{result.job}-{result.name}", result)
    return anchors


def _groups(results: Sequence[Result], every: Sequence[proposals.Proposal]) -> list[Group]:
    """Each result that has a story comes in the first group that fits."""
    left = [r for r in results if has_verdict(r) and r.ratio is None]
    groups = []

    def add(anchor: str, title: str, findings: list[Result]) -> None:
        groups.append(Group(anchor, title, findings))
        left[:] = [result for result in left if not any(result is each for each in findings)]

    for each in every:
        faults = [result for result in left if verdicts.is_fault(each, result)]
        add(each.name, f"{each.title}, as posted", faults)
        on_build = [result for result in left if verdicts.is_on_build(each, result)]
        add(f"{each.name}-build", f"{each.title}, on a real build", on_build)
    add("unexpected", "Not as expected", [result for result in left if not as_expected(result)])
    groups.insert(0, groups.pop())
    for anchor, (prefixes, title) in _FOLDED_GROUPS.items():
        add(anchor, title, [r for r in left if r.timeline and r.name.startswith(prefixes)])
    return [group for group in groups if group.findings]


def _coverage(results: Sequence[Result]) -> dict[str, list[tuple[str, int, int]]]:
    """For each module, its actions, with how often they were taken and in how many models."""
    taken: dict[str, Counter[str]] = {}
    models: dict[str, Counter[str]] = {}
    for result in results:
        if result.module and result.actions and not result.stale:
            taken.setdefault(result.module, Counter()).update(result.actions)
            used = [action for action, times in result.actions.items() if times]
            models.setdefault(result.module, Counter()).update(used)
    return {
        module: [(action, times, models[module][action]) for action, times in sorted(each.items())]
        for module, each in taken.items()
    }


def _lanes(result: Result) -> list[str]:
    """The actors in order of appearance. A closing line spans them all."""
    actors = dict.fromkeys(event.actor for event in result.timeline)
    return [actor for actor in actors if actor not in (RESULT, "then", "")]


def _rows(result: Result) -> Iterator[tuple[Event, str, int | None]]:
    """Each event, with its name in a link and the frame that holds after it."""
    steps = [at if frame.step is None else frame.step for at, frame in enumerate(result.frames)]
    seen: Counter[str] = Counter()
    for event in result.timeline:
        seen[name := "end" if event.actor == RESULT else str(event.step)] += 1
        frames = bisect_right(steps, event.step)
        yield event, name + f".{seen[name]}" * (seen[name] > 1), frames - 1 if frames else None


def _plot(table: Table) -> str:
    from walproof.report import plots  # slow to import, and only benchmarks need it

    # As an image, whose text can never be taken for the page's.
    return f"data:image/svg+xml;base64,{_base64(plots.svg(table).encode())}"


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
