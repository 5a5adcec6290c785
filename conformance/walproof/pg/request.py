"""The options of `walproof pg`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Request:
    bin_dir: Path | None = None
    settings: Sequence[str] = ()
    standby_settings: Sequence[str] = ()
    scenarios: Sequence[str] = ()
    seed: int = 0
    # The workloads.
    sql: Sequence[Path] = ()
    pgbench: Sequence[Path] = ()
    run: Sequence[str] = ()
    regress: Sequence[Path] = ()
    setup: Sequence[Path] = ()
    verify: Sequence[Path] = ()
    decoder: Sequence[Path] = ()
    base: Path | None = None
    patch: Path | None = None

    def file_options(self) -> list[str]:
        """Those that every scenario of the run depends on."""
        given = {"--setup": self.setup, "--verify": self.verify, "--decoder": self.decoder}
        return [
            w for flag, files in given.items() for f in files for w in (flag, str(f.absolute()))
        ]
