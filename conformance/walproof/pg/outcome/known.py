"""The faults that PostgreSQL itself is known to have, from known_faults.toml."""

import functools
import re
from pathlib import Path

import msgspec

from walproof.pg.finding import Finding, Known

_FILE = Path(__file__).with_name("known_faults.toml")


class Fault(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The file's own comment says what these mean."""

    id: str
    summary: str
    versions: dict[int, int | bool]
    commit: str | None = None
    cause: str
    facts: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    reproducer: str

    def is_in(self, version: str) -> bool:
        found = re.match(r"([0-9]+)(?:\.([0-9]+))?", version)
        assert found
        last = self.versions.get(int(found[1]), False)
        # A development version counts as minor release -1.
        return last is True or (last is not False and int(found[2] or -1) <= last)

    def explains(self, finding: Finding) -> bool:
        if not (shows := re.search(self.cause, finding.symptom(), re.DOTALL)):
            return False
        file = re.escape(shows.groupdict().get("file", ""))

        def is_fact(pattern: str) -> bool:
            return any(re.fullmatch(pattern.replace("<file>", file), f) for f in finding.facts)

        return all(map(is_fact, self.facts)) and not any(map(is_fact, self.unless))


@functools.cache
def faults() -> list[Fault]:
    return msgspec.toml.decode(_FILE.read_bytes(), type=dict[str, list[Fault]], strict=False)[
        "fault"
    ]


def match(finding: Finding, version: str) -> Known | None:
    for fault in faults():
        if fault.is_in(version) and fault.explains(finding):
            fix = f" (fixed by {fault.commit})" if fault.commit else ""
            return Known(fault.id, f"{fault.id}: {fault.summary}{fix}")
    return None
