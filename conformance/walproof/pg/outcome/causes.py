"""Groups a scenario's findings by cause, the worst first."""

import re
from collections.abc import Iterable
from typing import get_args

from walproof.pg.finding import Finding, short_digest
from walproof.results import Harm

_SILENT = ("AckedCommitsSurvive", "RecoveredIsPrefix")
_NAMED = re.compile(r"(the (?:unlogged )?(?:\w+ index|table|sequence)) .*")
_COMPARED = re.compile(r"^the [\w ]+ differs from a (clean )?replay[^:]*")

# The first whose pattern matches `_traits` fails in a like way.
_MODELS = {
    "WalBeforeCopy": "rule-dw2-wal-before-copy",
    "CopyIsValid": "rule-dw1-checksummed-copy",
    "silent.*CopyOutlivesWrite": "rule-dw6-refuse-old-copy",
    "CopyOutlivesWrite": "rule-dw4-slot-reuse",
    "ControlBeforeRecycling": "rule-keep-wal-from-redo",
    "CheckpointSkipsNoPage.*failed sync": "rule-drop-cache-at-start",
    "DataBeforeControl|old lost write of": "rule-checkpoint-syncs-data",
    "AckedCommitsSurvive.*(lost|torn) write of pg_wal": "rule-commit-after-flush",
    "NoTornPageServed.*backup": "rule-dw7-backup-images",
    "no checksums.*torn write of main": "rule-dw7-checksums",
    "NoTornPageServed.*(after a clean restart|still torn)": "rule-dw5-sync-repairs",
    "TearIsRepairable|NoTornPageServed.*torn write of main.*no page images": "storage-off",
}


def harm(finding: Finding) -> Harm:
    if finding.rule:
        return "broken rule"
    return "silent loss" if finding.property in _SILENT else "error"


def grouped(findings: Iterable[Finding]) -> dict[str, list[Finding]]:
    """By the cause's id. A broken rule goes with the damage that a crash aimed at it has done."""
    worst_first = sorted(findings, key=lambda each: get_args(Harm).index(harm(each)))
    groups: dict[str, list[Finding]] = {}
    for finding in worst_first:
        root = finding.due_to or finding.id()
        shown_by = next((each for each in worst_first if each.due_to == root), finding)
        shown_by = shown_by if finding.rule else finding
        groups.setdefault(_id(shown_by), []).append(finding)
    return groups


def model(findings: list[Finding]) -> str | None:
    traits = _traits(findings)
    return next((name for pattern, name in _MODELS.items() if re.search(pattern, traits)), None)


def _traits(findings: list[Finding]) -> str:
    first = findings[0]
    when = first.crash.when if first.crash else None
    words = [harm(first), *(f.property for f in findings), when or "", *first.mechanism]
    return " ".join([*words, first.summary(), *first.facts & {"no page images"}])


def _id(finding: Finding) -> str:
    """Symptoms vary with the workload, so they count only where no lost write tells more."""
    if finding.known or finding.rule:
        return finding.due_to or finding.id()
    if finding.due_to:
        return f"{finding.due_to}-{harm(finding).replace(' ', '-')}"
    words = [*finding.mechanism]
    if finding.crash and finding.crash.image.losses and finding.mechanism:
        words += [finding.crash.when or ""] * (harm(finding) == "error")
    else:
        words.append(_NAMED.sub(r"\1", _COMPARED.sub("", finding.kind_of_symptom())))
    name = "SilentLoss" if harm(finding) == "silent loss" else finding.property
    return f"{name}-{short_digest(' '.join(words))}"
