"""Translates a server's lines into the spec's terms: bytes into records, and CRCs into contents."""

from collections.abc import Sequence
from typing import Any

from walproof.conform import server_log as logged
from walproof.conform.server_log import Frame, Line
from walproof.conform.server_order import Event
from walproof.errors import NoVerdict
from walproof.traces.server import MAX_RECORDS, PrimarySide, ServerState, StandbySide
from walproof.traces.streaming import Message, Receiver, Records, Report, Sender, Waiter
from walproof.traces.values import Argument, Step

# No state of the spec has this position.
_INSIDE_A_RECORD = -1


class _Ruler:
    """Counts the records of one WAL up to a byte position."""

    def __init__(self, wal: Sequence[Frame]) -> None:
        self._counts = {0: 0} | {end: count for count, (end, _) in enumerate(wal, 1)}

    def __call__(self, position: int) -> int:
        return self._counts.get(position, _INSIDE_A_RECORD)

    def report(self, report: logged.Report) -> Report:
        return Report(*map(self, report))


def _wal(primary: logged.Primary) -> tuple[Frame, ...]:
    return primary.files + primary.unwritten


class Translator:
    def __init__(self, primary_log: Sequence[Line]) -> None:
        self._contents: dict[Frame, int] = {}
        # A standby hears of positions past its own WAL. They are those of its connection's primary.
        last = {line.connection: line.primary for line in primary_log if line.primary}
        self._upstream = {connection: _Ruler(_wal(primary)) for connection, primary in last.items()}

    def step(self, event: Event) -> Step[Any]:
        parts: dict[str, Any] = {}
        for line in event.lines:
            upstream = self._upstream.get(line.connection, _Ruler(()))
            if line.primary:
                parts["primary"] = (self._primary(line.primary),)
            if line.standby:
                parts["standby"] = (self._standby(line.standby, upstream),)
            if message := line.message:
                records = self._records(message.records)
                parts["message"] = (
                    Message(upstream(message.start), records, upstream(message.flush)),
                )
            if line.reply:
                parts["reply"] = (upstream.report(line.reply),)
        state = ServerState(**parts)
        return Step(action=event.action, args=_arguments(event, state), state=state)

    def _records(self, frames: Sequence[Frame]) -> Records:
        records = tuple(self._contents.setdefault(f, len(self._contents) + 1) for f in frames)
        if len(self._contents) > MAX_RECORDS:
            raise NoVerdict(f"the run has more than the {MAX_RECORDS} records that can be checked")
        return records

    def _primary(self, side: logged.Primary) -> PrimarySide:
        at = _Ruler(_wal(side))
        return PrimarySide(
            state=side.state,
            wal=self._records(_wal(side)),
            files=self._records(side.files),
            written=at(side.written),
            flushed=at(side.flushed),
            waiting=frozenset(Waiter(at(position), level) for position, level in side.waiting),
            slot=() if side.state == "stopped" else (at(side.slot),),
            sender=Sender(
                running=side.streaming,
                early=side.early,
                sent=at(side.sent),
                announced=at(side.announced),
                reported=at.report(side.reported),
            ),
        )

    def _standby(self, side: logged.Standby, upstream: _Ruler) -> StandbySide:
        at = _Ruler(side.files)
        files, replayed = self._records(side.files), at(side.replayed)
        return StandbySide(
            state=side.state,
            files=files,
            flushed=at(side.flushed),
            bound=at(side.bound),
            applied=files[:replayed] if replayed != _INSIDE_A_RECORD else (_INSIDE_A_RECORD,),
            chosen=side.chosen,
            switch_point=at(side.switch_point),
            receiver=Receiver(
                running=side.streaming,
                early=side.early,
                written=at(side.written),
                buffer=self._records(side.buffer),
                confirmed=upstream(side.confirmed),
                # The engine cuts a tail in one step.
                cutting=False,
                reported=at.report(side.reported),
            ),
        )


def _arguments(event: Event, state: ServerState) -> dict[str, Argument]:
    """These only narrow TLC's choice of step. It still compares the state that the step leaves."""
    if event.action == "Connect":
        return {"asksEarly": True}
    if event.action == "SendWal":
        return {"most": sum(len(message.records) for message in state.message)}
    line = event.lines[0] if event.lines else None
    if event.action == "PrimaryInsert":
        wal, waiting = state.primary[0].wal, state.primary[0].waiting
        level = next((each.level for each in waiting if each.position == len(wal)), "none")
        return {"content": wal[-1] if wal else 0, "level": level}
    if line and line.primary and line.commit:
        return {"position": _Ruler(_wal(line.primary))(line.commit[0]), "level": line.commit[1]}
    return {}
