"""`walproof pg`: one result for each scenario, the distinct findings, and what was exercised."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from walproof import progress, results
from walproof.cluster import installation, sandbox
from walproof.cluster.sandbox import Sandbox
from walproof.cluster.settings import as_arguments, parse
from walproof.errors import BadInput, NoVerdict
from walproof.pg import catalogue, patch, user_files
from walproof.pg.finding import Finding, Known
from walproof.pg.harness import Harness
from walproof.pg.io import formats
from walproof.pg.outcome import coverage, known, verdict
from walproof.pg.outcome.baseline import Baseline
from walproof.pg.outcome.verdict import NotRun, Verdict
from walproof.pg.request import Request
from walproof.pg.scenario import Scenario
from walproof.pg.workloads import own
from walproof.results import Output, Result


def run(out: Path, request: Request) -> Output:
    chosen = _chosen(request)
    changes = patch.read(request.patch) if request.patch else None

    def test_all(box: Sandbox) -> Output:
        with _harness(box, request) as harness:
            baseline = Baseline(harness, request.base) if request.base else None
            tracer = None
            if changes:
                installed = harness.installed
                tracer = patch.Tracer(changes, installed.bin, installed.libraries(box), box.root)
                harness.environment = tracer.environment
            verdicts, replayed = [], set[tuple[int, int]]()
            for number, scenario in enumerate(chosen, 1):
                if box.cancelled.is_set():
                    break
                label = f"pg [{number}/{len(chosen)}] {scenario.name}"
                verdicts.append(_test(harness, baseline, scenario, out, replayed, label))
            of_patch = [coverage.of_patch(tracer.coverage())] if tracer else []
            return Output(
                [*(each.result for each in verdicts), *of_patch],
                _distinct(finding for each in verdicts for finding in each.findings),
                coverage.of_wal(harness, replayed),
            )

    return sandbox.within(test_all)


def _chosen(request: Request) -> list[Scenario]:
    given = own.scenarios(request)
    chosen = [
        *(catalogue.select(request.scenarios) if request.scenarios or not given else ()),
        *given,
    ]
    if request.standby_settings and not any(each.streaming or each.standby for each in chosen):
        raise BadInput(
            "--standby-c would be dropped, as none of the chosen scenarios has a standby"
        )
    if request.verify and not any(each.images for each in chosen):
        raise BadInput(
            "--verify would be dropped, as none of the chosen scenarios has crash images"
        )
    return chosen


@contextlib.contextmanager
def _harness(box: Sandbox, request: Request) -> Iterator[Harness]:
    settings, for_standby = parse(request.settings), parse(request.standby_settings, "--standby-c")
    setup = [user_files.must_exist(file, "--setup") for file in request.setup]
    verify = tuple(user_files.text(file, "--verify") for file in request.verify)
    decoders = formats.known(request.decoder)
    installed = installation.identify(box, installation.locate(request.bin_dir))
    progress.say(f"pg: PostgreSQL {installed.version} in {installed.source}")
    command = ["walproof", "pg", "--bin", str(installed.source), *as_arguments(settings)]
    command += [*as_arguments(for_standby, "--standby-c"), *request.file_options()]
    command += ["--base", str(request.base.absolute())] if request.base else []
    with contextlib.ExitStack() as stack:
        harness = Harness(
            stack, box, installed, settings, for_standby, request.seed, setup, verify, decoders
        )
        harness.command = [*command, "--seed", str(request.seed)]
        harness.file_options = request.file_options()
        harness.try_settings()
        yield harness


def _test(
    harness: Harness,
    baseline: Baseline | None,
    scenario: Scenario,
    out: Path,
    replayed: set[tuple[int, int]],
    label: str,
) -> Verdict:
    started = time.monotonic()
    excuse: Callable[[Finding], Known | None]
    try:
        if baseline:
            excuse = baseline.excuse(scenario, f"{label}, on the base")
        else:
            excuse = functools.partial(known.match, version=harness.installed.version)
        found = verdict.examined(harness, scenario, excuse, label)
        replayed |= found.replayed
        result, findings = verdict.merged(harness, scenario, found, out)
    except (NotRun, NoVerdict) as error:
        outcome: results.Outcome = "not-run" if isinstance(error, NotRun) else "inconclusive"
        result, findings = (
            Result(name=scenario.name, outcome=outcome, seconds=0, cause=str(error)),
            [],
        )
    seconds = round(time.monotonic() - started, 2)
    progress.say(f"{label}: {'a known fault' if result.known else result.outcome}, {seconds:.1f} s")
    result = msgspec.structs.replace(result, seconds=seconds, repeat=harness.repeat(scenario))
    return Verdict(result, findings)


def _distinct(findings: Iterable[results.Finding]) -> list[results.Finding]:
    """One for each cause, with all the scenarios that show it. Known ones come last."""
    by_id: dict[str, results.Finding] = {}
    for finding in findings:
        first = by_id.setdefault(finding.id, finding)
        scenarios = tuple(dict.fromkeys([*first.scenarios, *finding.scenarios]))
        by_id[finding.id] = msgspec.structs.replace(first, scenarios=scenarios)
    return sorted(by_id.values(), key=lambda finding: bool(finding.known))
