"""Names the state of the specs, so that a stored result can tell whether it still applies."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import msgspec

from walproof import paths
from walproof.results import Result


def of_specs() -> str:
    """All that a proof rests on."""
    files = [*paths.SPECS.rglob("*.tla"), *paths.PROOFS.glob("*.tla"), *paths.PROOFS.glob("*.toml")]
    for link in paths.MODELS.glob("*/*Link.tla"):
        files += [link, *link.parent.glob("MC*.tla"), *link.parent.glob("link-*.cfg")]
    return _of(files)


def of_specs_and_models() -> str:
    """All that TLC reads, for any job."""
    folders = paths.SPECS, paths.MODELS, paths.TRACES
    modules = [file for folder in folders for file in folder.rglob("*.tla")]
    return _of([*modules, *paths.MODELS.rglob("*.cfg")])


def _of(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in sorted(files):
        # As text, so that a checkout's line endings make no difference.
        digest.update(f"{file.relative_to(paths.ROOT)}\0{file.read_text('utf-8')}\0".encode())
    return digest.hexdigest()[:16]


def unless_stale(result: Result, then: str | None, now: str) -> Result:
    """A verdict on other specs is no verdict on these."""
    if then in (None, now):
        return result
    who = result.checker or "the run"
    cause = f"stale: {who} gave `{result.outcome}` on the specs {then}, which are now {now}"
    return msgspec.structs.replace(result, outcome="inconclusive", stale=True, cause=cause)
