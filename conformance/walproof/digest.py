"""Names the state of the specs, so that a proof's result can tell whether it still applies."""

import hashlib

import msgspec

from walproof import paths
from walproof.results import Result


def of_specs() -> str:
    files = [*paths.SPECS.rglob("*.tla"), *paths.PROOFS.glob("*.tla"), *paths.PROOFS.glob("*.toml")]
    for link in paths.MODELS.glob("*/*Link.tla"):
        files += [link, *link.parent.glob("MC*.tla"), *link.parent.glob("link-*.cfg")]
    digest = hashlib.sha256()
    for file in sorted(files):
        # As text, so that a checkout's line endings make no difference.
        digest.update(f"{file.relative_to(paths.ROOT)}\0{file.read_text('utf-8')}\0".encode())
    return digest.hexdigest()[:16]


def unless_stale(result: Result) -> Result:
    """A verdict on other specs is no verdict on these."""
    if result.specs_digest is None or result.specs_digest == of_specs():
        return result
    cause = (
        f"stale: {result.checker} gave `{result.outcome}` on the specs {result.specs_digest}, "
        f"which are now {of_specs()}"
    )
    return msgspec.structs.replace(result, outcome="inconclusive", stale=True, cause=cause)
