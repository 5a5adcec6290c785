"""Where the project's sources and the user's cache are."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from walproof.errors import NoVerdict

PACKAGE = Path(__file__).resolve().parent
# A wheel holds the checkout's folders under data/.
ROOT = PACKAGE / "data" if (PACKAGE / "data").is_dir() else PACKAGE.parents[1]
SPECS = ROOT / "specs"
MODELS = ROOT / "models"
PROOFS = MODELS / "proofs"
PROOF_RESULTS = PROOFS / "results.json"
TRACES = ROOT / "traces"
DOCS = ROOT / "docs"
IMPL = ROOT / "impl"
CONFORMANCE = ROOT / "conformance"


def cache(name: str) -> Path:
    """A folder for things that can be fetched or built again."""
    with blaming_the_cache("~/.cache/walproof"):
        base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    folder = base / "walproof" / name
    with blaming_the_cache(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextlib.contextmanager
def blaming_the_cache(folder: Path | str) -> Iterator[None]:
    try:
        yield
    # A user may have no home at all.
    except (OSError, RuntimeError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise NoVerdict(
            f"cannot write to the cache {folder}: {cause}; set XDG_CACHE_HOME to a writable folder"
        ) from error
