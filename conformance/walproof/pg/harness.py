"""What all scenarios of one `walproof pg` share."""

import contextlib
import functools
import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from walproof.cluster.installation import Installation
from walproof.cluster.sandbox import Sandbox, joined
from walproof.cluster.settings import Settings
from walproof.crash.image import Image
from walproof.pg import agent
from walproof.pg.checkers.rmgrs import Rmgrs
from walproof.pg.io import formats
from walproof.pg.run import base_cluster
from walproof.pg.run.base_cluster import BaseCluster
from walproof.pg.scenario import Scenario
from walproof.tools import parallel
from walproof.traces.checker import MANY_STEPS, Checkers
from walproof.traces.values import Trace


@dataclass
class Harness:
    """What it starts on demand ends with `stack`."""

    stack: contextlib.ExitStack
    box: Sandbox
    installed: Installation
    settings: Settings = field(default_factory=dict)
    standby_settings: Settings = field(default_factory=dict)
    seed: int = 0
    setup: Sequence[Path] = ()
    # The text of each --verify script.
    verify: tuple[str, ...] = ()
    decoders: Sequence[formats.Format] = field(default_factory=formats.known)
    # For each server that is recorded, or that recovers a crash image.
    environment: Mapping[str, str] = field(default_factory=dict)
    # The command line, without its seed and its choice of scenarios.
    command: Sequence[str] = ()
    # Those of its options that name the user's files.
    file_options: Sequence[str] = ()
    # For a search: the holds that it has tried, and when a further run of a scenario is to stop.
    tried: frozenset[str] = frozenset()
    deadline: float | None = None
    # How many crash images are recovered side by side.
    cores: int = field(default_factory=parallel.cores)
    # The files whose first sync has had a crash image of its own.
    synced_paths: set[str] = field(default_factory=set)
    # The kinds of place inside an operation at which it has ended the WAL.
    wal_ends: set[str] = field(default_factory=set)
    _bases: dict[tuple[bool, ...], BaseCluster] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.environment = joined(agent.environment(self.box), self.environment)
        self.rmgrs = self.stack.enter_context(Rmgrs(self.box, self.installed))

    @functools.cached_property
    def checkers(self) -> Checkers:
        return self.stack.enter_context(Checkers())

    @functools.cached_property
    def _checkers_of_long_traces(self) -> Checkers:
        return self.stack.enter_context(Checkers(brief=False))

    def checkers_for(self, trace: Trace) -> Checkers:
        return self.checkers if len(trace.steps) < MANY_STEPS else self._checkers_of_long_traces

    @functools.cached_property
    def empty_cluster(self) -> Image:
        return base_cluster.create(self.box, self.installed)

    @functools.cached_property
    def known_settings(self) -> dict[str, list[str] | None]:
        return base_cluster.known_settings(self.box, self.installed, self.empty_cluster)

    def is_out_of_time(self) -> bool:
        is_late = self.deadline is not None and time.time() > self.deadline
        return is_late or self.box.cancelled.is_set()

    def try_settings(self) -> None:
        """Raises BadInput unless a server starts with them."""
        given = self.box, self.installed, self.empty_cluster
        if self.settings:
            base_cluster.try_settings(*given, self.settings, "-c")
        if self.standby_settings:
            both = {**self.settings, **self.standby_settings}
            base_cluster.try_settings(*given, both, "--standby-c")

    def base(self, scenario: Scenario) -> BaseCluster:
        """One with several databases is never aged."""
        aged = scenario.aged and not scenario.templates and not self.setup
        kind = scenario.tables, scenario.templates, scenario.checksums, scenario.segment_edge, aged
        if kind not in self._bases:
            self._bases[kind] = base_cluster.prepare(
                self.box,
                self.installed,
                self.empty_cluster,
                self.settings,
                self.setup,
                with_tables=scenario.tables,
                templates=scenario.templates,
                checksums=scenario.checksums,
                segment_edge=scenario.segment_edge,
                aged=aged,
            )
        return self._bases[kind]

    def repeat(self, scenario: Scenario) -> str:
        choice = scenario.options or ("--scenario", scenario.name)
        return shlex.join([*self.command, "--seed", str(self.seed), *choice])
