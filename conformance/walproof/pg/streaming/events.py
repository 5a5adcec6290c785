"""Turns observations and journals into a trace. The properties are all in the TLA+."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from walproof.crash.history import History
from walproof.errors import NoVerdict
from walproof.pg.io import layout
from walproof.pg.run.observer import DOWNSTREAM_FIRST, Observation
from walproof.pg.streaming.chains import Chain, Tree, View
from walproof.pg.streaming.node_wal import NodeWal
from walproof.pg.streaming.recovery_point import PageWrite
from walproof.traces.replication import REPLICATION, ReplicationConstants, ReplicationEvent, Runs
from walproof.traces.values import Step, Trace

_DOWN = ("Crash", "PowerLoss", "FinishShutdown")
_STANDBYS = ("standby", "cascade")
_WHOLE_WAL_FIELDS = ("wal", "synced")


@dataclass(frozen=True)
class _Wal:
    written: Chain
    synced: Chain
    # Written since the observation before.
    page: PageWrite | None


def decode(
    seen: Sequence[Observation],
    lives: Mapping[str, Sequence[History]],
    sizes: layout.Layout,
    constants: ReplicationConstants,
) -> Trace:
    control = bytes(lives["primary"][0].start.file(layout.CONTROL_FILE))
    tree = Tree(sizes, layout.checkpoint_and_redo(control)[1])
    wals = {node: NodeWal(tree, of, node in _STANDBYS) for node, of in lives.items()}
    states = _wal_at_each(seen, wals)
    if not tree.commits and any(each.action == "Acknowledge" for each in seen):
        raise NoVerdict("the WAL cannot be decoded: no commit record was found in it")
    drafter = _Drafter(tree)
    for observation, state, inserted in zip(seen, states, _inserted(seen, states), strict=True):
        drafter.take(observation, state, inserted)
    first = Step(action="Init", state=ReplicationEvent("primary"))
    return Trace(REPLICATION, constants, [first, *_in_pieces(tree, drafter.drafts)])


def _wal_at_each(seen: Sequence[Observation], wals: Mapping[str, NodeWal]) -> list[dict[str, _Wal]]:
    states = []
    for observation in seen:
        state = {}
        for node, place in observation.places.items():
            page = wals[node].advance(place)
            state[node] = _Wal(wals[node].written.chain, wals[node].synced.chain, page)
        states.append(state)
    return states


def _inserted(seen: Sequence[Observation], states: Sequence[Mapping[str, _Wal]]) -> list[Chain]:
    """At each observation, all that the primary writes or sends in the run that it last began."""
    own = [(n, each.action) for n, each in enumerate(seen) if each.node == "primary"]
    starts = [number for number, action in own if action == "Start"]
    inserted = []
    for start, end in zip(starts, [*starts[1:], len(seen)], strict=True):
        last = next((n for n, action in own if action in _DOWN and start < n < end), end - 1)
        written = states[last]["primary"].written
        sent = [wal.written for wal in states[last].values() if written.is_prefix_of(wal.written)]
        inserted += [max(sent, key=lambda chain: chain.end)] * (end - start)
    return inserted


class _Drafter:
    """Drafts events whose fields are still chains. It leaves out those that tell nothing new."""

    def __init__(self, tree: Tree) -> None:
        self.drafts: list[tuple[str, dict[str, Any]]] = []
        self._tree = tree
        self._archive = View(tree)
        self._applied: dict[str, Chain] = {}
        self._promoted: str | None = None
        self._told: dict[tuple[str, str], dict[str, Any]] = {}

    def take(self, seen: Observation, state: Mapping[str, _Wal], inserted: Chain) -> None:
        for node in reversed(DOWNSTREAM_FIRST):
            if wal := state.get(node):
                whole = inserted if node == "primary" else wal.written
                ends = wal.written.end, wal.synced.end
                self._update("Wal", node, ends, wal=whole, synced=wal.synced)
        # Positions are on the timeline that the standbys follow.
        timeline = state[self._promoted].written if self._promoted else inserted
        for node, wal in state.items():
            if wal.page:
                lsn, point = map(timeline.up_to, wal.page)
                self._update("WritePage", node, tuple(wal.page), position=lsn, consistent=point)
        node, lsns = seen.node, seen.lsns
        positions = [timeline.up_to(lsn) for lsn in lsns]
        match seen.action:
            case "Apply":
                self._apply(node, lsns[0], state[node].written, timeline)
            case "Reply":
                # The standby's word stands until it is next asked.
                if lsns[2] > self._applied.get(node, self._tree.root).end:
                    self._apply(node, lsns[2], state[node].written, timeline)
                write, flush, apply = positions
                self._update("Reply", node, lsns, write=write, flush=flush, apply=apply)
            case "Slot":
                self._update("Slot", node, lsns, position=positions[0], removed=positions[1])
            case "Archive":
                self._archive.update(seen.details["files"])
                self._update("Archive", node, (self._archive.chain.end,), wal=self._archive.chain)
            case "Acknowledge":
                self._acknowledge(seen.details["xid"], seen.details["level"], inserted)
            case _:
                located = {"position": positions[0]} if lsns else {}
                self._add(seen.action, node, lsns, **seen.details, **located)
                self._follow(seen.action, node)

    def _follow(self, action: str, node: str) -> None:
        if action == "BeginPromotion":
            self._promoted = node
        if action in (*_DOWN, "Disconnect"):
            self._told.pop(("Reply", node), None)
        if action in _DOWN:
            self._told.pop(("Apply", node), None)
            self._applied.pop(node, None)

    def _apply(self, node: str, lsn: int, written: Chain, timeline: Chain) -> None:
        """A standby may apply what it has not written, and write over what it has applied."""
        before = self._applied.get(node, self._tree.root)
        source = timeline if written.is_prefix_of(timeline) else written
        if lsn <= before.end or not before.is_prefix_of(source):
            source = before
        applied = self._applied[node] = source.up_to(lsn)
        self._update("Apply", node, (applied.end,), wal=applied)

    def _acknowledge(self, xid: int, level: str, inserted: Chain) -> None:
        records = [chain for chain in self._tree.commits[xid] if chain.is_prefix_of(inserted)]
        if records:
            [record] = records
            self._add("Acknowledge", "primary", (record.end,), level=level, commit=record)
        else:
            # No piece has the number 0.
            self._add("Acknowledge", "primary", (), level=level, position=1, content=0)

    def _update(self, action: str, node: str, lsns: tuple[int, ...], **fields: Chain) -> None:
        if self._told.get((action, node)) != (news := {**fields, "lsns": lsns}):
            self._told[action, node] = news
            self._add(action, node, lsns, **fields)

    def _add(self, action: str, node: str, lsns: tuple[int, ...], **fields: Any) -> None:
        self.drafts.append((action, {"node": node, "lsns": lsns, **fields}))


def _in_pieces(
    tree: Tree, drafts: Sequence[tuple[str, Mapping[str, Any]]]
) -> list[Step[ReplicationEvent]]:
    """A piece ends at each record that some event names. The others need not be told apart."""
    named = {value for _, draft in drafts for value in draft.values() if isinstance(value, Chain)}
    runs: dict[Chain, Runs] = {tree.root: ()}
    number = 0
    for chain in tree.chains:
        runs[chain] = before = runs[chain.parent]
        if chain in named:
            number += 1
            joins = before and before[-1][1] == number - 1
            runs[chain] = (
                (*before[:-1], (before[-1][0], number)) if joins else (*before, (number, number))
            )

    def position(chain: Chain) -> int:
        return sum(last - first + 1 for first, last in runs[chain])

    steps = []
    for action, draft in drafts:
        fields = dict(draft)
        if commit := fields.pop("commit", None):
            fields |= {"position": commit, "content": runs[commit][-1][1]}
        for name, value in fields.items():
            if isinstance(value, Chain):
                fields[name] = runs[value] if name in _WHOLE_WAL_FIELDS else position(value)
        steps.append(Step(action=action, state=ReplicationEvent(**fields)))
    return steps
