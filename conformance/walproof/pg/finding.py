"""What a checker returns, and what all the checkers of one scenario have returned."""

import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import psycopg

from walproof.cluster.settings import Settings
from walproof.crash.image import Image
from walproof.results import BrokenRule, Event, Frame
from walproof.traces.values import Trace

if TYPE_CHECKING:
    from walproof.pg.case import Case
    from walproof.pg.workloads.ledger import Commit

# How the server reports a page that fails its checksum or header check, with block and path.
INVALID_PAGE = re.compile(
    r'invalid pages? (?:in block|among blocks) ([0-9]+)[.0-9]* of relation "?([\w/.]+)'
)

# SQLSTATE classes: internal errors and corruption, files that cannot be read, and SIGFPE.
_DAMAGE = ("XX", "58", "22P01")
# These say nothing about the data: insufficient resources, a cancelled statement.
_NO_EVIDENCE = ("53", "57014")


class Known(NamedTuple):
    """Why a finding is not the tested build's own."""

    id: str
    summary: str


@dataclass(frozen=True)
class Crash:
    """A crash image that did not recover as it should."""

    image: Image
    case: "Case"
    # What it was compared with.
    reference: Image | None
    log: str
    # How far the server had come. None if it did not start.
    when: str | None
    # All that the server was started with, and the one that replayed the reference.
    settings: Settings = field(default_factory=dict)
    settings_of_replay: Settings = field(default_factory=dict)


AFTER_A_RESTART = "after a clean restart"


@dataclass(frozen=True)
class Probe:
    """What shows the damage in psql, on the recovered server."""

    database: str = "postgres"
    sql: str = "SELECT"
    # What its last query may give. An error is damage in any case.
    expected: tuple[str, ...] = ()
    # Whether it is instead to give the same as after a replay of the WAL from the start.
    compared: bool = False
    # A relation for pg_checksums.
    filenode: str = ""


@dataclass(frozen=True)
class Finding:
    property: str
    cause: str
    # The commit that was harmed, if one is known.
    commit: "Commit | None" = None
    # Set if this is a broken rule, as against damage that a server showed.
    rule: BrokenRule | None = None
    crash: Crash | None = None
    timeline: tuple[Event, ...] = ()
    frames: tuple[Frame, ...] = ()
    # How the image came about, for the account and for the list of known faults.
    how: str = ""
    facts: frozenset[str] = frozenset()
    known: Known | None = None
    probe: Probe | None = None
    # The SQL so far. If one session of psql can run it, `setup` is the SQL that comes before.
    workload: str = ""
    setup: str | None = None
    # The id of the broken rule that it follows from.
    due_to: str | None = None
    # It takes time, and so is left to the findings that are saved. It fills in the fields below.
    explain: "Callable[[Finding], Finding] | None" = None
    # Its id as it was first seen, since a smaller image may show it in other words.
    first_id: str = ""
    # The kinds of loss that the damage needs, and what else sets its cause apart.
    mechanism: tuple[str, ...] = ()
    # A heading, and then C functions.
    stack: tuple[str, ...] = ()
    control: str = ""
    # The servers' own, for one without a crash image.
    settings: Settings | None = None
    # For one that the scenario went on past: the generated program that showed it, and its logs.
    program: str = ""
    logs: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of_error(cls, message: str, probe: Probe | None = None) -> "Finding":
        torn = INVALID_PAGE.search(message)
        return cls("NoTornPageServed" if torn else "RecoverySucceeds", message, probe=probe)

    def summary(self) -> str:
        return self.cause.partition("\n")[0]

    def symptom(self) -> str:
        """The cause, but for which server showed it, and when."""
        return re.sub(r"^(the|a) (primary|standby|server)[^:\n]* fails[^:\n]*: ", "", self.cause)

    def kind_of_symptom(self) -> str:
        """The same whatever the page, the transaction or the run."""
        words = "" if self.property == "NoTornPageServed" else self.symptom().partition("\n")[0]
        kind = re.sub(r"[0-9A-F]*[0-9][0-9A-F,]*", "", words)
        return kind + "".join(each for each in _KINDS_OF_PAGE if each in self.facts)

    def id(self) -> str:
        """Of its symptom. A search goes on past those that it has seen, and past the base's."""
        if self.known:
            return self.known.id
        return f"{self.property}-{short_digest(self.kind_of_symptom())}"


def short_digest(words: str) -> str:
    return hashlib.sha256(words.encode()).hexdigest()[:8]


# Facts of the page that is at fault, which set a cause apart from others with the same words.
OF_A_MAP, SKIPPED_WAL, RENAMING = _KINDS_OF_PAGE = "visibility map", "skipped WAL", "renaming WAL"


def shows_damage(error: psycopg.Error) -> bool:
    """Whether no sound server gives this error, whatever the statement."""
    return error.sqlstate.startswith(_DAMAGE) if error.sqlstate else _lost_connection(error)


def _lost_connection(error: psycopg.Error) -> bool:
    return isinstance(error, psycopg.OperationalError)


def is_no_evidence(error: psycopg.Error) -> bool:
    return (error.sqlstate or "").startswith(_NO_EVIDENCE)


@dataclass
class Examination:
    # Says which findings are known. The search goes on past those.
    excuse: Callable[[Finding], Known | None] = lambda _finding: None
    findings: list[Finding] = field(default_factory=list)
    # What was not checked, or did not happen. With one of these a scenario cannot hold.
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # What the same scenario did on the base.
    on_the_base: str = ""
    # The server's words, if it would not run with the scenario's settings.
    refusal: str | None = None
    crash_images: int = 0
    io_events: int = 0
    steps: int = 0
    frames: tuple[Frame, ...] = ()
    # The kinds of WAL record that were replayed after a crash.
    replayed: set[tuple[int, int]] = field(default_factory=set)
    # How many holds were judged, and all that a search counts as having been reached.
    holds: int = 0
    reached: set[str] = field(default_factory=set)
    # The states of indexes that have passed their check.
    sound_indexes: set[object] = field(default_factory=set)
    # To be saved with a finding, by file name.
    traces: dict[str, Trace] = field(default_factory=dict)
    logs: dict[str, str] = field(default_factory=dict)

    def add(self, finding: Finding) -> Finding:
        """Returns it with its excuse. Of each cause, only the first is kept."""
        finding = replace(finding, known=finding.known or self.excuse(finding))
        if all((finding.id(), finding.due_to) != (f.id(), f.due_to) for f in self.findings):
            self.findings.append(finding)
        return finding

    def blame(self, damage: Finding, rule_id: str) -> None:
        """The same symptom may come of several broken rules."""
        self.findings = [each for each in self.findings if each.crash is not damage.crash]
        self.add(replace(damage, due_to=rule_id))

    def doubt(self, why: str) -> None:
        if why not in self.doubts:
            self.doubts.append(why)

    def new(self) -> list[Finding]:
        """Those that are not known, with damage before broken rules."""
        return sorted((f for f in self.findings if not f.known), key=lambda f: bool(f.rule))

    def has_damage(self) -> bool:
        return any(not finding.rule for finding in self.new())

    def absorb(self, other: "Examination") -> None:
        for finding in other.findings:
            self.add(finding)
        self.doubts += other.doubts
        self.notes += [note for note in other.notes if note not in self.notes]
        self.crash_images += other.crash_images
        self.io_events += other.io_events
        self.replayed |= other.replayed
        self.reached |= other.reached
        self.steps += other.steps
        self.holds += other.holds
        self.traces |= other.traces
