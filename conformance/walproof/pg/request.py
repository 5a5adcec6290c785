"""The options of `walproof pg`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any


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
    tap: Sequence[Path] = ()
    setup: Sequence[Path] = ()
    verify: Sequence[Path] = ()
    decoder: Sequence[Path] = ()
    base: Path | None = None
    patch: Path | None = None
    shard: str | None = None
    budget: str | None = None
    # For `replay`: the sweeps of the user's workloads, in the place of those.
    only_sweeps: bool = False
    # For `replay`: what the search had tried, which decided the programs that it drew.
    tried: frozenset[str] = frozenset()

    def located(self) -> "Request":
        """So that it means the same in any folder, and on a machine with other servers."""
        from walproof.cluster import installation
        from walproof.pg.catalogue import is_file

        lists = ("sql", "pgbench", "regress", "tap", "setup", "verify", "decoder")
        files: dict[str, Any] = {n: [file.absolute() for file in getattr(self, n)] for n in lists}
        return replace(
            self,
            bin_dir=installation.locate(self.bin_dir),
            scenarios=[str(Path(s).absolute()) if is_file(s) else s for s in self.scenarios],
            base=self.base and self.base.absolute(),
            patch=self.patch and self.patch.absolute(),
            **files,
        )

    def file_options(self) -> list[str]:
        """Those that every scenario of the run depends on."""
        given = {"--setup": self.setup, "--verify": self.verify, "--decoder": self.decoder}
        return [
            w for flag, files in given.items() for f in files for w in (flag, str(f.absolute()))
        ]
