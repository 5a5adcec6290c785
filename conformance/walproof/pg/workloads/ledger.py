"""What the clients did, and whether a recovered database is explained by it.

Each client changes only rows of its own, one transaction after another. So the table's content
follows from how many commits of each client have survived, however the clients interleaved.
"""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from walproof.pg.finding import Finding, Probe
from walproof.pg.workloads import other_state

# The rows that are there before any client starts carry this in place of a transaction's stamp.
LOADED = 0


@dataclass(frozen=True)
class SideTable:
    """A table that one transaction filled with the keys below `rows`. With no rows it is gone."""

    name: str
    stamp: int
    rows: int


@dataclass(frozen=True)
class Commit:
    client: int
    # Names the transaction, and marks each row that it writes.
    stamp: int
    written: frozenset[int]
    deleted: frozenset[int]
    # Points in the recording: one not after COMMIT was sent, one not before its reply came.
    sent: int
    acknowledged: int
    # What it makes of a side table. Only one client touches those.
    side: SideTable | None = None


@dataclass(frozen=True)
class Contents:
    """The stamps in the table `commits`, and the key and stamp of each row in `items`."""

    commits: Sequence[int]
    items: Sequence[tuple[int, int]]
    side: frozenset[SideTable] = frozenset()
    # What was durable outside the tables, and is gone.
    broken_promises: Sequence[str] = ()


@dataclass(frozen=True)
class Ledger:
    loaded_keys: Sequence[int]
    # Each client's commits are in its own order.
    commits: Sequence[Commit]

    def judge(self, point: int, found: Contents) -> Finding | None:
        """Holds what was `found` after a power loss at `point` against the clients' record."""
        present = set(found.commits)
        acknowledged = [commit for commit in self.commits if commit.acknowledged <= point]
        if lost := [commit for commit in acknowledged if commit.stamp not in present]:
            first = min(lost, key=lambda commit: commit.acknowledged)
            counts = f"{len(lost)} of {len(acknowledged)} acknowledged commits"
            cause = f"{counts} missing; the first is transaction {first.stamp}"
            return Finding("AckedCommitsSurvive", cause, first, probe=_times(first.stamp, 1))
        if found.broken_promises:
            return other_state.finding(found.broken_promises)
        return (
            self._judge_commits(point, found.commits)
            or self._judge_items(point, found)
            or self._judge_side_tables(point, found)
        )

    def side_tables(self) -> set[str]:
        return {commit.side.name for commit in self.commits if commit.side}

    def after_power_loss(self, point: int) -> "Ledger":
        """The same promises, at every point of a recording of the recovery."""
        commits = [
            replace(
                commit, sent=-1, acknowledged=0 if commit.acknowledged <= point else sys.maxsize
            )
            for commit in self.commits
            if commit.sent < point
        ]
        return Ledger(self.loaded_keys, commits)

    def _judge_side_tables(self, point: int, found: Contents) -> Finding | None:
        present = set(found.commits)
        last = {c.side.name: c for c in self.commits if c.side and c.stamp in present}
        wanted = {c.side for c in last.values() if c.side and c.side.rows}
        if wanted == found.side:
            return None
        name = min(table.name for table in wanted ^ found.side)

        def state(tables: Iterable[SideTable]) -> str:
            parts = [f"{t.rows} rows of transaction {t.stamp}" for t in tables if t.name == name]
            return " and ".join(sorted(parts)) or "nothing"

        harmed = last.get(name)
        lost = harmed and harmed.acknowledged <= point
        cause = f"{name} holds {state(found.side)}, but should hold {state(wanted)}"
        [right] = [f"{t.rows}|{t.stamp}|{t.stamp}" for t in wanted if t.name == name] or [""]
        asked = f"SELECT count(*), min(stamp), max(stamp) FROM {name}"
        probe = Probe(sql=asked if right else f"SELECT to_regclass('{name}')", expected=(right,))
        property = "AckedCommitsSurvive" if lost else "RecoveredIsPrefix"
        return Finding(property, cause, harmed, probe=probe)

    def _judge_commits(self, point: int, stamps: Sequence[int]) -> Finding | None:
        present = Counter(stamps)
        possible = Counter(commit.stamp for commit in self.commits if commit.sent < point)
        if unexplained := present - possible:
            stamp = min(unexplained)
            how = "twice" if stamp in possible else "though its COMMIT had not been sent"
            probe = _times(stamp, possible[stamp])
            return Finding("RecoveredIsPrefix", f"transaction {stamp} is there {how}", probe=probe)
        gaps: dict[int, Commit] = {}
        for commit in self.commits:
            if commit.stamp not in present:
                gaps.setdefault(commit.client, commit)
            elif gap := gaps.get(commit.client):
                cause = f"transaction {commit.stamp} is there without the earlier {gap.stamp}"
                return Finding("RecoveredIsPrefix", cause, gap, probe=_times(gap.stamp, 1))
        return None

    def _judge_items(self, point: int, found: Contents) -> Finding | None:
        present = set(found.commits)
        expected = dict.fromkeys(self.loaded_keys, LOADED)
        last_change: dict[int, Commit] = {}
        for commit in self.commits:
            if commit.stamp in present:
                expected.update(dict.fromkeys(commit.written, commit.stamp))
                for key in commit.deleted:
                    expected.pop(key, None)
                last_change.update(dict.fromkeys(commit.written | commit.deleted, commit))
        wanted, rows = Counter(expected.items()), Counter(found.items)
        if wanted == rows:
            return None
        keys = sorted({key for key, _ in (wanted - rows) + (rows - wanted)})
        key, harmed = keys[0], last_change.get(keys[0])
        stamps = [stamp for found_key, stamp in found.items if found_key == key]
        cause = f"{_describe(key, stamps, harmed, expected)} (wrong rows: {len(keys)})"
        writers = "coalesce('written by ' || string_agg(stamp::text, ' '), 'no row')"
        right = f"written by {expected[key]}" if key in expected else "no row"
        probe = Probe(sql=f"SELECT {writers} FROM items WHERE key + 0 = {key}", expected=(right,))
        # A client's stamps rise, so a row with only older ones has lost its last change.
        if harmed and harmed.acknowledged <= point and max(stamps, default=0) < harmed.stamp:
            return Finding("AckedCommitsSurvive", cause, harmed, probe=probe)
        return Finding("RecoveredIsPrefix", cause, harmed, probe=probe)


def _times(stamp: int, times: int) -> Probe:
    return Probe(
        sql=f"SELECT count(*) FROM commits WHERE stamp + 0 = {stamp}", expected=(str(times),)
    )


def _describe(
    key: int, stamps: Sequence[int], last: Commit | None, expected: Mapping[int, int]
) -> str:
    def version(stamp: int) -> str:
        return "as it was loaded" if stamp == LOADED else f"as transaction {stamp} wrote it"

    found = " and ".join(map(version, stamps)) or "missing"
    found = f"there {len(stamps)} times, {found}" if len(stamps) > 1 else found
    found = "back" if last and key not in expected and len(stamps) == 1 else found
    if last:
        did = f"transaction {last.stamp} {'wrote' if key in expected else 'deleted'} it"
        because = f"{did} and committed"
    else:
        because = (
            f"no transaction that committed has {'changed' if key in expected else 'added'} it"
        )
    return f"the row of items with key = {key} is {found}, although {because}"
