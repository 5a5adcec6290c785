"""Watches every server of a run for the functions and lines that a patch changes."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from elftools.common.exceptions import DWARFError, ELFError

from walproof.errors import NoVerdict
from walproof.pg.patch import build, gcov, targets
from walproof.pg.patch.breakpoints import Breakpoints
from walproof.pg.patch.diff import Patch


class Untraceable(NamedTuple):
    function: str
    reason: str


class PatchCoverage(msgspec.Struct, frozen=True):
    """A function is "name", or "name (file)" if the patch changes two of that name."""

    ran: tuple[str, ...]
    not_run: tuple[str, ...]
    untraceable: tuple[Untraceable, ...]
    # Added lines that have code, as "file:line".
    lines_run: tuple[str, ...] = ()
    lines_not_run: tuple[str, ...] = ()


def joined(parts: Sequence[PatchCoverage]) -> PatchCoverage:
    """What ran for one worker has run."""
    ran = dict.fromkeys(name for part in parts for name in part.ran)
    lines_run = dict.fromkeys(line for part in parts for line in part.lines_run)
    untraceable = {each.function: each for part in parts for each in part.untraceable}
    not_run = dict.fromkeys(name for part in parts for name in part.not_run)
    lines_not_run = dict.fromkeys(line for part in parts for line in part.lines_not_run)
    return PatchCoverage(
        tuple(ran),
        tuple(name for name in not_run if name not in ran and name not in untraceable),
        tuple(each for name, each in untraceable.items() if name not in ran),
        tuple(lines_run),
        tuple(line for line in lines_not_run if line not in lines_run),
    )


class Tracer:
    """Every server process needs `environment`, and must be able to enter `scratch`."""

    def __init__(self, patch: Patch, bin_dir: Path, pkglibdir: Path, scratch: Path) -> None:
        try:
            self._targets = list(targets.find(patch, build.server(bin_dir), pkglibdir))
        except (ELFError, DWARFError) as error:
            raise NoVerdict(f"--patch: cannot read the symbols of {bin_dir}: {error}") from error
        folder = Path(tempfile.mkdtemp(prefix="patch-", dir=scratch.absolute()))
        folder.chmod(0o755)
        self._counts = folder / "counts"
        self._counts.mkdir()
        self._counts.chmod(0o777)
        groups = (sites for t in self._targets for sites in (t.sites, *t.lines.values()))
        self._breakpoints = Breakpoints((site for sites in groups for site in sites), folder)
        self.environment = self._breakpoints.environment | gcov.environment(self._counts)

    def coverage(self) -> PatchCoverage:
        """What has run so far, in any process."""
        reached, refused = self._breakpoints.marks()
        uses = Counter(target.function for target in self._targets)
        ran, not_run, untraceable = [], [], []
        for target in self._targets:
            name = target.function + (f" ({target.file})" if uses[target.function] > 1 else "")
            if target.sites & reached:
                ran.append(name)
            elif target.sites & refused:
                untraceable.append(Untraceable(name, "the server could not set a breakpoint in it"))
            elif target.sites:
                not_run.append(name)
            else:
                untraceable.append(Untraceable(name, target.reason))
        lines = {
            (target.file, line): bool(sites & reached)
            for target in self._targets
            for line, sites in target.lines.items()
            if sites & reached or (sites and not sites & refused)
        }
        # gcov comes second, since it loses the counts of a process that crashes.
        for file in {target.file for target in self._targets} - {file for file, _ in lines}:
            added = {line for t in self._targets if t.file == file for line in t.lines}
            counted = gcov.lines(file, self._counts) if added else {}
            lines |= {(file, line): counted[line] for line in added & counted.keys()}
        return PatchCoverage(
            ran=tuple(ran),
            not_run=tuple(not_run),
            untraceable=tuple(untraceable),
            lines_run=tuple(f"{f}:{n}" for (f, n), run in sorted(lines.items()) if run),
            lines_not_run=tuple(f"{f}:{n}" for (f, n), run in sorted(lines.items()) if not run),
        )
