"""The command line. Jobs are imported on use, so that each command starts quickly."""

import io
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NoReturn

import msgspec
import typer

from walproof import digest, paths, progress, proposals
from walproof.errors import BadInput, NoVerdict
from walproof.models.manifest import Tier
from walproof.report import formats, store
from walproof.results import Result, exit_code


def _examples(*commands: str) -> str:
    # The mark keeps the lines from being filled.
    return "\b\nExamples:\n" + "\n".join(f"  walproof {command}" for command in commands)


app = typer.Typer(
    help="Checks PostgreSQL's storage and streaming designs, and real builds, for crash safety.",
    epilog=_examples("all", "check dwb-wraparound", "pg --bin ~/pg/bin")
    + "\n\nExit: 0 as expected, 1 violated or unexpected, 2 bad input, 3 no verdict.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
trace = typer.Typer(help="Work with saved traces.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(trace, name="trace")


class Format(StrEnum):
    text = "text"
    json = "json"
    tap = "tap"


DEFAULT_OUT = Path("walproof-out")
Out = Annotated[Path, typer.Option(metavar="DIR", help="Where results and failures are saved.")]
Style = Annotated[Format, typer.Option("--format", help="How results are printed.")]
Seed = Annotated[int, typer.Option(metavar="N", min=0, help="Seeds the random choices.")]
TlcJar = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A TLC to use in place of the pinned one.")
]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        progress.show(f"walproof {metadata.version('walproof')}, specs {digest.of_specs()}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command("all", epilog=_examples("all --out results"))
def run_all(out: Out = DEFAULT_OUT, style: Style = Format.text) -> None:
    """Run check, conform and pg with their defaults, and write the report."""
    from walproof.conform import job as conform_job
    from walproof.models import job as check_job
    from walproof.pg import job as pg_job
    from walproof.traces import job as trace_job

    jobs: dict[str, Callable[[], list[Result]]] = {
        "check": lambda: check_job.run(paths.MODELS),
        "recordings": lambda: trace_job.check_recordings(proposals.recordings()),
        "conform": lambda: conform_job.run(out),
        "pg": lambda: pg_job.run(out, None, (), (), 0),
    }
    with store.pending(out, "recordings"), store.pending(out, "conform"), store.pending(out, "pg"):
        results = [
            msgspec.structs.replace(result, job=name)
            for name, job in jobs.items()
            for result in _run(name, out, job)
        ]
    _finish_with_report(results, out, style)


@app.command(
    epilog=_examples(
        "check dwb-wraparound",
        "check 'preflush-*' --format json",
        "check --tier deep --shard 1/4",
        "check --models my-models",
    )
)
def check(
    names: Annotated[list[str] | None, typer.Argument(help="Model names or globs.")] = None,
    tier: Annotated[Tier | None, typer.Option(help="The default is quick.")] = None,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Run one of N shares.")] = None,
    models: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Your own models, in place of walproof's.")
    ] = None,
    tlc_jar: TlcJar = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0.001, help="The limit for each model.")
    ] = None,
    out: Out = DEFAULT_OUT,
    style: Style = Format.text,
) -> None:
    """Model-check the specs with TLC. Named models print their timelines."""
    from walproof.models import job

    arguments = models or paths.MODELS, names or (), tier, shard, tlc_jar, timeout
    results = _run("own-models" if models else "check", out, lambda: job.run(*arguments))
    _finish(results, style, full=bool(names or models))


@app.command(
    epilog=_examples(
        "prove --apalache ~/apalache/bin/apalache-mc", "prove guard-double-writes-slot-reuse"
    )
)
def prove(
    names: Annotated[list[str] | None, typer.Argument(help="Result names or globs.")] = None,
    apalache: Annotated[
        Path | None, typer.Option(metavar="PATH", help="apalache-mc, if it is not on PATH.")
    ] = None,
    tlc_jar: TlcJar = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0.001, help="The limit for each obligation.")
    ] = 1800,
    seed: Seed = 0,
    out: Out = DEFAULT_OUT,
    style: Style = Format.text,
) -> None:
    """Check the inductive invariants. Named guards print their counterexamples."""
    from walproof.proofs import job

    arguments = out, names or (), apalache, tlc_jar, timeout, seed
    _finish(_run("prove", out, lambda: job.run(*arguments)), style, full=bool(names))


@app.command(epilog=_examples("conform --seed 1 --examples 1000", "conform --mutants"))
def conform(
    seed: Seed = 0,
    examples: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Runs of the main state machine.")
    ] = None,
    mutants: Annotated[
        bool, typer.Option("--mutants", help="Also check that engines with a bug are rejected.")
    ] = False,
    impl: Annotated[
        Path | None, typer.Option(metavar="DIR", help="An engine to test in place of impl/.")
    ] = None,
    tlc_jar: TlcJar = None,
    out: Out = DEFAULT_OUT,
    style: Style = Format.text,
) -> None:
    """Hold the C engine against the specs, in both directions."""
    from walproof.conform import job

    runs = examples or job.DEFAULT_EXAMPLES
    _finish(_run("conform", out, lambda: job.run(out, seed, runs, impl, mutants, tlc_jar)), style)


@trace.command("check", epilog=_examples("trace check run.ndjson --format tap"))
def trace_check(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    tlc_jar: TlcJar = None,
    out: Out = DEFAULT_OUT,
    style: Style = Format.text,
) -> None:
    """Check saved traces: each step against its spec, and each state against the properties."""
    from walproof.traces import job

    _finish(_run("trace", out, lambda: job.check(files, tlc_jar)), style)


@trace.command("show", epilog=_examples("trace show run.ndjson"))
def trace_show(file: Path, out: Out = DEFAULT_OUT, style: Style = Format.text) -> None:
    """Print a saved trace as a timeline, without checking it."""
    from walproof.traces import job

    progress.show(formats.as_timeline(job.show(file), style.value))


@app.command(
    epilog=_examples("pg --bin ~/pg/bin", "pg -c wal_compression=lz4 --scenario 'storage-*'")
)
def pg(
    bin_dir: Annotated[
        Path | None, typer.Option("--bin", metavar="DIR", help="The folder with initdb.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("-c", metavar="NAME=VALUE", help="A server setting.")
    ] = None,
    standby: Annotated[
        list[str] | None,
        typer.Option("--standby-c", metavar="NAME=VALUE", help="A setting for standbys alone."),
    ] = None,
    scenarios: Annotated[
        list[str] | None, typer.Option("--scenario", metavar="GLOB", help="The default is all.")
    ] = None,
    seed: Seed = 0,
    out: Out = DEFAULT_OUT,
    style: Style = Format.text,
) -> None:
    """Crash-test a PostgreSQL build in a throw-away cluster."""
    from walproof.pg import job

    arguments = out, bin_dir, settings or (), scenarios or (), seed, standby or ()
    _finish(_run("pg", out, lambda: job.run(*arguments)), style)


@app.command(epilog=_examples("replay FAILURE --bin ~/mended/bin"))
def replay(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A failure that `pg` saved.")],
    bin_dir: Annotated[
        Path | None, typer.Option("--bin", metavar="DIR", help="A build in place of the saved one.")
    ] = None,
    out: Out = DEFAULT_OUT,
    style: Style = Format.text,
) -> None:
    """Repeat a saved failure: recover its crash image, or run its streaming scenario."""
    from walproof.pg import replay

    _finish(_run("replay", out, lambda: replay.run(folder, bin_dir, out)), style)


@app.command(epilog=_examples("bench dwb-vs-lz4 preflush", "bench --bin ~/pg/bin"))
def bench(
    names: Annotated[list[str] | None, typer.Argument(help="Benchmark names or globs.")] = None,
    bin_dir: Annotated[
        Path | None, typer.Option("--bin", metavar="DIR", help="A build to run pgbench on.")
    ] = None,
    repeats: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="In place of each benchmark's own.")
    ] = None,
    out: Out = DEFAULT_OUT,
    style: Style = Format.text,
) -> None:
    """Measure what safety costs, and how fast the checks are. TMPDIR chooses the device."""
    from walproof.bench import job
    from walproof.pg import benchmarks
    from walproof.report import plots

    every = (*job.BENCHMARKS, *benchmarks.BENCHMARKS)
    results = _run("bench", out, lambda: job.run(every, names or (), bin_dir, repeats))
    plots.save(out, results)
    _finish(results, style)


@app.command(epilog=_examples("report --out results"))
def report(out: Out = DEFAULT_OUT, style: Style = Format.text) -> None:
    """Write report.html from the latest results in --out, and sum them up."""
    results = store.load(out)
    if style is Format.text:
        progress.show(store.documented_proofs())
    _finish_with_report(results, out, style)


def _run(name: str, out: Path, job: Callable[[], list[Result]]) -> list[Result]:
    specs = store.digest_for(name)
    with store.pending(out, name):
        try:
            results = job()
        except NoVerdict as error:
            results = [Result(name=name, outcome="not-run", seconds=0, cause=str(error))]
    store.save(out, name, results, specs)
    return results


def _finish_with_report(results: Sequence[Result], out: Path, style: Format) -> NoReturn:
    from walproof.report import html

    try:
        _finish(results, style, full=False)
    finally:
        where = f"Report: {html.write(out, store.load(out))}"
        (progress.show if style is Format.text else progress.say)(where)


def _finish(results: Sequence[Result], style: Format, full: bool = True) -> NoReturn:
    if style is Format.json:
        progress.show(formats.as_json(results))
    elif style is Format.tap:
        progress.show(formats.as_tap(results))
    else:
        progress.show(formats.as_text(results, full))
    raise typer.Exit(exit_code(results))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Unwind on these signals too, so that servers are stopped and scratch files removed.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        app()
    except BadInput as error:
        progress.say(f"walproof: {error}")
        sys.exit(2)
    except (NoVerdict, OSError) as error:
        progress.say(f"walproof: no verdict: {error}")
        sys.exit(3)
    except Exception:
        # Python's own status would be 1, which claims a violation.
        traceback.print_exc()
        progress.say("walproof: no verdict: internal error")
        sys.exit(3)
