"""For each command, what makes its run the same run, and which outside files it depends on."""

from collections.abc import Sequence
from pathlib import Path

from walproof.executor import shards
from walproof.pg.request import Request
from walproof.runs import Run, Source, options


def check(
    names: Sequence[str] = (),
    tier: str | None = None,
    shard: str | None = None,
    models: Path | None = None,
    tlc_jar: Path | None = None,
    widen: str | None = None,
) -> Run:
    own = [Source.of(models, "*.tla", "*.cfg", "manifest.toml")] if models else []
    return Run(
        job="own-models" if models else "check",
        names=tuple(names),
        options=options(
            tier=None if tier == "quick" else tier,
            shard=_shard(shard),
            models=models,
            widen=widen,
            tlc_jar=tlc_jar,
        ),
        sources=(*own, *_files(tlc_jar)),
    )


def prove(
    names: Sequence[str],
    apalache: Path | None,
    tlc_jar: Path | None,
    seed: int,
    models: Path | None = None,
) -> Run:
    from walproof.tools.apalache import locate

    own = [Source.of(models, "*.tla", "proofs.toml")] if models else []
    return Run(
        job="own-proofs" if models else "prove",
        names=tuple(names),
        seed=seed,
        options=options(apalache=locate(apalache), models=models, tlc_jar=tlc_jar),
        sources=(*own, *_files(tlc_jar)),
    )


def conform(
    seed: int,
    examples: int,
    mutants: bool = False,
    impl: Path | None = None,
    tlc_jar: Path | None = None,
) -> Run:
    engine = [Source.of(impl, "*.c", "*.h")] if impl else []
    return Run(
        job="conform",
        seed=seed,
        options=options(examples=examples, mutants=mutants, impl=impl, tlc_jar=tlc_jar),
        sources=(*engine, *_files(tlc_jar)),
    )


def traces(files: Sequence[Path], tlc_jar: Path | None = None) -> Run:
    from walproof.traces.job import located

    found = [located(file).resolve() for file in files]
    return Run(
        job="trace",
        names=tuple(map(str, found)),
        options=options(tlc_jar=tlc_jar),
        sources=_files(*found, tlc_jar),
    )


def pg(request: Request) -> Run:
    from walproof.cluster import installation, sandbox
    from walproof.cluster.settings import parse

    parsed, for_standby = parse(request.settings), parse(request.standby_settings, "--standby-c")
    folder = installation.locate(request.bin_dir)
    scripts = {
        name: getattr(request, name)
        for name in ("sql", "pgbench", "tap", "setup", "verify", "decoder")
    }
    own = [Path(name) for name in request.scenarios if name.lower().endswith(".py")]
    names = [str(Path(n).absolute()) if Path(n) in own else n for n in request.scenarios]
    own += [Path(word) for command in request.run for word in command.split()[:1] if "/" in word]
    tools = [folder / name for name in ("initdb", "pg_checksums", "psql", "pgbench")]
    builds = [folder, *([installation.locate(request.base, "--base")] if request.base else [])]
    preloaded = parsed.get("shared_preload_libraries", "").split(",")
    own += [Path(name.strip(' "')) for name in preloaded if "/" in name]
    return Run(
        job="pg",
        build=str(folder),
        version=sandbox.within(lambda box: installation.version_of(box, folder)),
        settings=dict(parsed),
        standby_settings=dict(for_standby),
        names=tuple(names),
        seed=request.seed,
        options=options(
            **scripts,
            run=request.run,
            regress=request.regress,
            base=request.base,
            patch=request.patch,
            shard=_shard(request.shard),
            budget=request.budget,
        ),
        sources=(
            *_files(*map(installation.server_of, builds), *tools, request.patch, *own),
            *(Source.of(at, "*.so") for at in map(installation.modules_of, builds) if at),
            *_files(*(file for files in scripts.values() for file in files)),
            *(Source.of(suite, "*.sql", "*.data", "*_schedule") for suite in request.regress),
        ),
    )


def replay(folder: Path, bin_dir: Path | None) -> Run:
    return Run(
        job="replay",
        build=str(bin_dir.resolve()) if bin_dir else None,
        options=options(failure=folder),
        sources=(*_files(folder), *_programs(bin_dir)),
    )


def bench(
    names: Sequence[str], bin_dir: Path | None, repeats: int | None, base: Path | None = None
) -> Run:
    return Run(
        job="bench",
        build=str(bin_dir.resolve()) if bin_dir else None,
        names=tuple(names),
        options=options(repeats=repeats, base=base),
        sources=_programs(bin_dir) + _programs(base),
    )


def _shard(given: str | None) -> str | None:
    return None if given is None else "/".join(map(str, shards.parse(given)))


def _programs(bin_dir: Path | None) -> tuple[Source, ...]:
    return _files(bin_dir / "postgres", bin_dir / "initdb") if bin_dir else ()


def _files(*paths: Path | None) -> tuple[Source, ...]:
    return tuple(Source.of(path) for path in paths if path)
