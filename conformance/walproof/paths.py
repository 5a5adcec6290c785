"""Where the project's sources and the user's cache are."""

import os
from pathlib import Path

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
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = base / "walproof" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
