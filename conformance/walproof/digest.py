"""Names the state of what results rest on, so that a stored one can tell whether it applies."""

import contextlib
import functools
import hashlib
import tomllib
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from walproof import paths
from walproof.models import manifest
from walproof.runs import Run, Source
from walproof.tools import tla_modules

_ON_A_BUILD = ("pg", "replay", "bench")
_ABOUT_MODELS = ("choices.toml", "bounds.toml")
_IN_THE_SERVER = ("recorder", "agent", "tracer")
_OF_THE_ENGINE = ("include", "src", "sim", "server")
# The folders of the package that only some jobs run. Every job rests on all the others.
_RUN_ONLY_BY = {
    "bench": ("bench",),
    "cluster": _ON_A_BUILD,
    "conform": ("conform", "bench"),
    "crash": _ON_A_BUILD,
    "models": ("check", "own-models", "prove", "own-proofs", "conform", "bench"),
    "pg": _ON_A_BUILD,
    "proofs": ("prove", "own-proofs"),
    "report": (),
}


def of_specs() -> str:
    """The specs, and all else that any result of `prove` rests on."""
    files = [*paths.SPECS.rglob("*.tla"), *paths.PROOFS.glob("*.tla"), paths.PROOFS / "proofs.toml"]
    for link in paths.MODELS.glob("*/*Link.tla"):
        files += [link, *link.parent.glob("MC*.tla")]
    return _of(files, _configs(_links("link-*")))


def of_proof(name: str) -> str:
    """Of the files that were read for the result of `prove` that has this name."""
    kind, _, subject = name.partition("-")
    specs = list(paths.SPECS.glob("*.tla"))
    if kind == "types":
        return _of(tla_modules.closure([subject], specs_for_apalache()))
    if kind == "bounded":
        links = _links(f"link-{subject}")
        beside = [file for link in links for file in link.folder.glob("*.tla")]
        roots = [link.module.stem for link in links]
        return _of(tla_modules.closure(roots, [*specs, *beside]), _configs(links))
    designs = tomllib.loads((paths.PROOFS / "proofs.toml").read_text("utf-8-sig"))["design"]
    named = [each for each in designs if f"{subject}-".startswith(f"{each['name']}-")]
    if len(named) != 1 or named[0].keys() & {"like", "module"}:
        return _of([paths.PROOFS / "proofs.toml", *proof_modules()])
    [design] = named
    own = [c for c in design.pop("control", []) if name == f"guard-{design['name']}-{c['name']}"]
    return _of(proof_modules(design["family"]), repr([design, own]))


def _configs(models: Iterable[manifest.Model]) -> str:
    return "".join(model.config for model in models)


def _links(glob: str) -> list[manifest.Model]:
    folders = sorted({link.parent for link in paths.MODELS.glob("*/*Link.tla")})
    models = (m for at in folders for m in _models(at, (at / "manifest.toml").read_bytes()))
    return [model for model in models if fnmatchcase(model.entry.name, glob)]


@functools.cache
def _models(folder: Path, _manifest: bytes) -> list[manifest.Model]:
    """A report asks for each recorded proof."""
    return manifest.load(folder)


def proof_modules(family: str = "") -> list[Path]:
    """Those of models/proofs/, and the specs that they use."""
    own = list(paths.PROOFS.glob(f"{family}*.tla"))
    return tla_modules.closure([file.stem for file in own], [*specs_for_apalache(), *own])


def specs_for_apalache() -> list[Path]:
    """specs/typed/ adds wrappers that declare types, and replaces modules of the same name."""
    return [*paths.SPECS.glob("*.tla"), *paths.SPECS.glob("typed/*.tla")]


def of_specs_and_models() -> str:
    """All the modules that TLC reads, for any job."""
    folders = paths.SPECS, paths.MODELS, paths.TRACES
    return _of(file for folder in folders for file in folder.rglob("*.tla"))


def _of(files: Iterable[Path], settings: str = "") -> str:
    digest = hashlib.sha256(settings.encode())
    for file in sorted(files):
        # As text, so that a checkout's line endings make no difference.
        digest.update(f"{file.relative_to(paths.ROOT)}\0{file.read_text('utf-8')}\0".encode())
    return digest.hexdigest()[:16]


def of_run(run: Run) -> dict[str, str]:
    """Of each thing that it rests on besides the specs, under a name that the user knows."""
    outside = {source.path: _of_sources([source]) for source in run.sources}
    return {name: _of_sources(each) for name, each in _our_sources(run).items()} | outside


def of_everything(run: Run) -> dict[str, str]:
    """Two machines that agree on this give the run the same meaning."""
    parts = {unquote(name): state for name, state in of_run(run).items()}
    return parts | {"the specs": of_specs_and_models()}


def _our_sources(run: Run) -> dict[str, list[Source]]:
    job, c = run.job, ("*.c", "*.h", "*.txt", "*.toml")
    harness = [
        Source.of(part, "*.py", "*.toml", "*.sql", "*.json")
        for part in sorted(paths.PACKAGE.iterdir())
        if (part.suffix == ".py" or (part / "__init__.py").is_file())
        and job in _RUN_ONLY_BY.get(part.name, (job,))
    ]
    harness += [Source.of(paths.TRACES, "*.java"), Source.of(paths.MODELS, "*.java")]
    ours = {"the harness": harness}
    if job in _ON_A_BUILD:
        harness += [Source.of(paths.CONFORMANCE / name, *c) for name in _IN_THE_SERVER]
    if job == "conform":
        harness += [Source.of(paths.CONFORMANCE / name, *c) for name in ("probe", "mutants")]
    if job == "bench":
        harness += [Source.of(paths.CONFORMANCE / name, *c) for name in ("bench", "limiter")]
    if job in ("conform", "bench") and "impl" not in run.options:
        ours["the engine"] = [Source.of(paths.IMPL / part, *c) for part in _OF_THE_ENGINE]
    if job in ("check", "own-models"):
        ours["a manifest"] = [Source.of(paths.MODELS, "manifest.toml", *_ABOUT_MODELS)]
    if job == "own-proofs":
        ours["a manifest"] = [Source.of(paths.PROOFS, "proofs.toml")]
    if job == "recordings":
        ours["a recording"] = [Source.of(paths.TRACES, "*.ndjson")]
    return ours


def _of_sources(sources: Iterable[Source]) -> str:
    """It leaves out where they are, so that a result outlives a move of the checkout."""
    digest = hashlib.sha256()
    for source in sources:
        top = source.located()
        within = {file for pattern in source.patterns for file in top.rglob(pattern)}
        for file in [top, *sorted(within)]:
            # What cannot be read counts as absent. A pipe must be left for the job to read.
            with contextlib.suppress(OSError):
                if file.is_file():
                    with file.open("rb") as opened:
                        content = hashlib.file_digest(opened, "sha256").digest()
                    digest.update(bytes(file.relative_to(top)) + b"\0" + content)
    return digest.hexdigest()[:16]
