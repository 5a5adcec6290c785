"""The command line. Jobs are imported on use, so that each command starts quickly."""

import functools
import io
import signal
import sys
import traceback
from pathlib import Path
from typing import Annotated, Any

import typer

from walproof import describe, digest, paths, progress, proposals
from walproof.errors import BadInput, NoVerdict
from walproof.executor.session import Where
from walproof.models.manifest import Tier
from walproof.pg.request import Request
from walproof.report import printing, store
from walproof.report.printing import Format
from walproof.results import Output
from walproof.runs import Run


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


DEFAULT_OUT = Path("walproof-out")
Out = Annotated[Path, typer.Option(metavar="DIR", help="Where results and failures are saved.")]
Style = Annotated[Format, typer.Option("--format", help="How results are printed.")]
Seed = Annotated[int, typer.Option(metavar="N", min=0, help="Seeds the random choices.")]
Shard = Annotated[str | None, typer.Option(metavar="I/N", help="Run one of N shares.")]
Jobs = Annotated[int | None, typer.Option(metavar="N", min=1, help="How many to run side by side.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the workers of this Dask cluster.")
]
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

    examples = conform_job.DEFAULT_EXAMPLES
    jobs = [
        store.Job("check", describe.check, lambda: Output(check_job.run(paths.MODELS))),
        store.Job(
            "recordings",
            lambda: Run(job="recordings"),
            lambda: Output(trace_job.check_recordings(proposals.recordings())),
        ),
        store.Job(
            "conform", lambda: describe.conform(0, examples), lambda: Output(conform_job.run(out))
        ),
        store.Job("pg", lambda: describe.pg(Request()), lambda: pg_job.run(out, Request())),
    ]
    printing.finish_all(out, store.keep_all(out, jobs), style)


@app.command(
    epilog=_examples(
        "check dwb-wraparound",
        "check 'preflush-*' --format json",
        "check --tier deep --shard 1/4",
        "check --models my-models --widen 10m",
    )
)
def check(
    names: Annotated[list[str] | None, typer.Argument(help="Model names or globs.")] = None,
    tier: Annotated[Tier | None, typer.Option(help="The default is quick.")] = None,
    shard: Shard = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    models: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Your own models, in place of walproof's.")
    ] = None,
    tlc_jar: TlcJar = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0.001, help="The limit for each model.")
    ] = None,
    widen: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Raise the bounds for this long.")
    ] = None,
    print_config: Annotated[
        bool, typer.Option("--print-config", help="Print one model's TLC config, and run nothing.")
    ] = False,
    out: Out = DEFAULT_OUT,
    style: Style = Format.text,
) -> None:
    """Model-check the specs with TLC. Named models print their timelines."""
    from walproof.models import job

    if print_config:
        progress.show(job.printed_config(models or paths.MODELS, names or (), tier))
        return
    run = describe.check(names or (), tier, shard, models, tlc_jar, widen)
    where = Where(jobs, scheduler, run)
    arguments = models or paths.MODELS, names or (), tier, shard, tlc_jar, timeout, where, widen
    output = store.keep(out, run.job, lambda: run, lambda: Output(job.run(*arguments)))
    printing.finish(output, style, full=bool(names or models))


@app.command(
    epilog=_examples(
        "prove --apalache ~/apalache/bin/apalache-mc",
        "prove guard-double-writes-slot-reuse",
        "prove --models my-models",
    )
)
def prove(
    names: Annotated[list[str] | None, typer.Argument(help="Result names or globs.")] = None,
    models: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Your own variants, in place of walproof's.")
    ] = None,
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
    from walproof.proofs import job, scope

    arguments = out, names or (), apalache, tlc_jar, timeout, seed, models
    run = describe.prove(names or (), apalache, tlc_jar, seed, models)
    output = store.keep(out, run.job, lambda: run, lambda: Output(job.run(*arguments)))
    try:
        printing.finish(output, style, full=bool(names))
    finally:
        if style is Format.text and (proved := scope.of_what_is_proved(output.results, models)):
            progress.show(proved)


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

    examples = examples or job.DEFAULT_EXAMPLES
    arguments = out, seed, examples, impl, mutants, tlc_jar
    run = describe.conform(seed, examples, mutants, impl, tlc_jar)
    output = store.keep(out, run.job, lambda: run, lambda: Output(job.run(*arguments)))
    printing.finish(output, style)


@trace.command("check", epilog=_examples("trace check run.ndjson --format tap"))
def trace_check(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    tlc_jar: TlcJar = None,
    out: Out = DEFAULT_OUT,
    style: Style = Format.text,
) -> None:
    """Check saved traces: each step against its spec, and each state against the properties."""
    from walproof.traces import job

    run = describe.traces(files, tlc_jar)
    output = store.keep(out, run.job, lambda: run, lambda: Output(job.check(files, tlc_jar)))
    printing.finish(output, style)


@trace.command("show", epilog=_examples("trace show run.ndjson"))
def trace_show(file: Path, out: Out = DEFAULT_OUT, style: Style = Format.text) -> None:
    """Print a saved trace as a timeline, without checking it."""
    from walproof.traces import job

    with job.show(file) as (result, timeline):
        printing.show_timeline(result, timeline, style)


def _option(flag: str, purpose: str, metavar: str = "FILE") -> Any:
    return typer.Option(flag, metavar=metavar, help=purpose)


@app.command(
    epilog=_examples(
        "pg --bin ~/pg/bin",
        "pg -c wal_compression=lz4 --scenario 'storage-*'",
        "pg --bin ~/patched --base ~/unpatched --patch my.patch --sql my.sql",
    )
)
def pg(
    bin_dir: Annotated[
        Path | None, _option("--bin", "A bin folder, a prefix or a build tree.", "DIR")
    ] = None,
    settings: Annotated[list[str] | None, _option("-c", "A server setting.", "NAME=VALUE")] = None,
    standby: Annotated[
        list[str] | None, _option("--standby-c", "A setting for standbys alone.", "NAME=VALUE")
    ] = None,
    scenarios: Annotated[
        list[str] | None,
        _option("--scenario", "The default is all, unless a workload is given.", "GLOB|FILE.py"),
    ] = None,
    sql: Annotated[list[Path] | None, _option("--sql", "A workload: a psql script.")] = None,
    pgbench: Annotated[
        list[Path] | None, _option("--pgbench", "A workload: a pgbench script.")
    ] = None,
    commands: Annotated[
        list[str] | None, _option("--run", "A workload: any program, with PGHOST set.", "COMMAND")
    ] = None,
    regress: Annotated[
        list[Path] | None, _option("--regress", "A workload: a pg_regress directory.", "DIR")
    ] = None,
    tap: Annotated[
        list[Path] | None,
        _option("--tap", "A workload: a Perl test of servers.", "FILE"),
    ] = None,
    setup: Annotated[
        list[Path] | None, _option("--setup", "SQL that runs before the recording.")
    ] = None,
    verify: Annotated[
        list[Path] | None, _option("--verify", "SQL that must succeed after each recovery.")
    ] = None,
    decoder: Annotated[
        list[Path] | None, _option("--decoder", "Reads a patch's own files.", "FILE.py")
    ] = None,
    base: Annotated[
        Path | None, _option("--base", "The unpatched build, whose findings are set apart.", "DIR")
    ] = None,
    patch: Annotated[
        Path | None, _option("--patch", "A unified diff, whose functions must all run.")
    ] = None,
    budget: Annotated[
        str | None, _option("--budget", "Keep searching for this long, such as 30m.", "DURATION")
    ] = None,
    seed: Seed = 0,
    shard: Shard = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    out: Out = DEFAULT_OUT,
    style: Style = Format.text,
) -> None:
    """Crash-test a PostgreSQL build in a throw-away cluster."""
    from walproof.pg import job

    request = Request(
        bin_dir,
        settings or (),
        standby or (),
        scenarios or (),
        seed,
        sql=sql or (),
        pgbench=pgbench or (),
        run=commands or (),
        regress=regress or (),
        tap=tap or (),
        setup=setup or (),
        verify=verify or (),
        decoder=decoder or (),
        base=base,
        patch=patch,
        shard=shard,
        budget=budget,
    )
    run = functools.cache(lambda: describe.pg(request))
    output = store.keep(
        out, "pg", run, lambda: job.run(out, request, Where(jobs, scheduler, run()))
    )
    printing.finish(output, style)


@app.command(epilog=_examples("replay FAILURE --bin ~/mended/bin"))
def replay(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A failure that `pg` saved.")],
    bin_dir: Annotated[
        Path | None, typer.Option("--bin", metavar="DIR", help="A build in place of the saved one.")
    ] = None,
    out: Out = DEFAULT_OUT,
    style: Style = Format.text,
) -> None:
    """Repeat a saved failure: recover its crash image, or else run its scenario again."""
    from walproof.pg import replay

    run = describe.replay(folder, bin_dir)
    output = store.keep(out, run.job, lambda: run, lambda: replay.run(folder, bin_dir, out))
    printing.finish(output, style)


@app.command(epilog=_examples("bench dwb-vs-lz4 preflush", "bench --bin ~/pg/bin"))
def bench(
    names: Annotated[list[str] | None, typer.Argument(help="Benchmark names or globs.")] = None,
    bin_dir: Annotated[
        Path | None, typer.Option("--bin", metavar="DIR", help="A build to run pgbench on.")
    ] = None,
    base: Annotated[
        Path | None, _option("--base", "The unpatched build, to compare checkpoints with.", "DIR")
    ] = None,
    repeats: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="In place of each benchmark's own.")
    ] = None,
    out: Out = DEFAULT_OUT,
    style: Style = Format.text,
) -> None:
    """Measure what safety costs, and how fast the checks are. TMPDIR chooses the device."""
    from walproof.bench import job, postgres
    from walproof.report import plots

    every = (*job.BENCHMARKS, *postgres.BENCHMARKS)
    given = names or (), bin_dir, repeats
    run = describe.bench(*given, base)
    output = store.keep(
        out, run.job, lambda: run, lambda: Output(job.run(every, *given, base_dir=base))
    )
    plots.save(out, output.results)
    printing.finish(output, style)


@app.command(epilog=_examples("report --out results"))
def report(out: Out = DEFAULT_OUT, style: Style = Format.text) -> None:
    """Write report.html from the runs that are kept in --out, and sum them up."""
    printing.finish_report(out, style)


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
