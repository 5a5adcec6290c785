"""`--base`: runs each scenario on the unpatched build, to set apart the findings that it shares."""

import functools
from collections.abc import Callable
from pathlib import Path

from walproof import progress
from walproof.cluster import installation
from walproof.cluster.node import Node, StartFailed
from walproof.cluster.settings import Settings
from walproof.errors import BadInput
from walproof.pg.finding import Finding, Known
from walproof.pg.harness import Harness
from walproof.pg.outcome import known, verdict
from walproof.pg.scenario import Scenario


class Baseline:
    def __init__(self, patched: Harness, folder: Path) -> None:
        installed = installation.identify(patched.box, installation.locate(folder, "--base"))
        self._harness = harness = Harness(
            patched.stack,
            patched.box,
            installed,
            cores=patched.cores,
            setup=patched.setup,
            verify=patched.verify,
            decoders=patched.decoders,
        )
        # What it did in the last scenario, for an account.
        self.words = "The base does not take these settings, so it was not run."
        self.has_verdict = False
        harness.checkers = patched.checkers
        harness.settings, harness.standby_settings = patched.settings, patched.standby_settings
        # The patch's own setting may be what makes the others safe, so none can be left out.
        self._comparable = self._takes({**patched.settings, **patched.standby_settings})

    def _takes(self, settings: Settings) -> bool:
        with Node(self._harness.box, self._harness.installed) as node:
            node.install(self._harness.empty_cluster)
            try:
                node.start({"fsync": "off", **settings})
            except StartFailed as error:
                progress.say(f"pg: only the base's known faults are set apart, as it says {error}")
                return False
        return True

    def excuse(
        self, scenario: Scenario, patched: Harness, label: str
    ) -> Callable[[Finding], Known | None]:
        """Every finding of the base's counts as known, so its search goes on past each."""
        version = self._harness.installed.version
        self._harness.seed, self._harness.deadline = patched.seed, patched.deadline
        self._harness.tried = patched.tried

        def as_the_bases(finding: Finding) -> Known:
            return known.match(finding, version) or Known(finding.id(), "the base has it too")

        if not self._comparable:
            return functools.partial(known.match, version=version)
        try:
            found = verdict.examined(self._harness, scenario, as_the_bases, label)
            shared, doubts = {finding.id() for finding in found.findings}, found.doubts
        except (verdict.NotRun, BadInput) as error:
            # As when the workload needs the patch. Nothing is then set apart for its sake.
            shared, doubts = set(), [str(error)]
        shown = "showed only other faults" if shared else "held"
        self.words = f"In the same scenario, the base, PostgreSQL {version}, {shown}."
        self.has_verdict = not doubts
        for doubt in doubts[:1]:
            self.words = f"The base, PostgreSQL {version}, gave no verdict here: {doubt}"
            progress.say(f"{label}: no verdict, as {doubt}")

        def excuse(finding: Finding) -> Known | None:
            # The base has its version's known faults, whether or not its own run met them.
            listed = known.match(finding, version)
            return listed or (as_the_bases(finding) if finding.id() in shared else None)

        return excuse
