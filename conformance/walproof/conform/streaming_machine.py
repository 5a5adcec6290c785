"""Hypothesis chooses who runs, when either side or the link fails, and which sectors survive.

No rule here knows what the design allows. A rule asks for steps in an order that tends to get
somewhere; the engine may decline any of them, and TLC judges either answer.
"""

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from walproof.conform.probe import Command
from walproof.conform.sectors import masks
from walproof.conform.session import Session, Suite
from walproof.conform.streaming_setup import CHECKPOINT, EVERYTHING, RECORD_BYTES, init_command
from walproof.traces.streaming import (
    LEVELS,
    STANDBY,
    STREAMING,
    Protocol,
    StreamingConstants,
    StreamingState,
)
from walproof.traces.values import Argument

Insert = tuple[int, str]
Ending = tuple[list[Insert], bool, str, str, Command]

_BUFFER_SIZE = 3

# What a record goes through, from the primary's WAL buffer until its commit returns.
_ON_PRIMARY = ("PrimaryWrite", "PrimaryFlush")
_TO_STANDBY = ("SendWal", "AnnounceFlush", "ReceiveWal")
_TAIL = ("CompareTail", "CutTail")
_ON_STANDBY = ("StandbyWrite", "StandbyFlush", "SaveBound", "Replay")
_BACK = ("SendReply", "ReceiveReply", "ReleaseCommits")
_JOURNEY = (*_ON_PRIMARY, *_TO_STANDBY, *_TAIL, *_ON_STANDBY, *_BACK)
_REPEATED = ("SendWal", "ReceiveWal", "ReceiveReply", "Replay")
_ANY_TIME = (
    *_JOURNEY,
    *("StopSender", "StopReceiver", "Connect", "StandbyRestart"),
    *("Restartpoint", "FinishShutdown", "Promote"),
)
_PRIMARY_FAULTS = ("PrimaryPowerLoss", "PrimaryCrash")
_STANDBY_FAULTS = ("StandbyPowerLoss", "StandbyCrash")

levels = st.sampled_from(["on", "none", *LEVELS])
inserts = st.lists(st.tuples(st.integers(1, 2), levels), min_size=1, max_size=4)
batch_sizes = st.sampled_from([_BUFFER_SIZE + 1, 2, 1])
mostly = st.sampled_from([True, True, True, False])
stages = st.sampled_from(_JOURNEY[::-1])
faults = st.sampled_from([*_PRIMARY_FAULTS, "Disconnect", *_STANDBY_FAULTS])
standby_faults = st.sampled_from(_STANDBY_FAULTS)
fates = st.fixed_dictionaries(
    {
        "keep": st.sampled_from([0, 0, 0, 1, 2]),
        # Losing only the first sector makes a hole.
        "rest": st.just(EVERYTHING - 1) | masks,
        "files": st.just(EVERYTHING) | masks,
    }
)
endings = st.tuples(inserts, st.booleans(), faults, standby_faults, fates)
settings = st.fixed_dictionaries(
    {
        "standbySegmentBytes": st.sampled_from([RECORD_BYTES, 50, 100, 4096]),
        "sector": st.sampled_from([RECORD_BYTES, 64]),
        "pool": st.integers(1, 2),
        "fragment": st.sampled_from([4096, 7]),
        "slack": st.sampled_from([0, 20]),
    }
)


class StreamingMachine(RuleBasedStateMachine):
    def __init__(self, session: Session) -> None:
        super().__init__()
        assert isinstance(session.suite.constants, StreamingConstants)
        self.session, self.constants = session, session.suite.constants
        self.ending: Ending | None = None

    def take(self, action: str, **command: Argument) -> bool:
        try:
            return self.session.take(action, **command)
        except Exception:
            self.ending = None
            raise

    @property
    def state(self) -> StreamingState:
        state: StreamingState = self.session.state
        return state

    @initialize(rig=settings, early=mostly, new=st.booleans(), ending=endings)
    def create(self, rig: Command, early: bool, new: bool, ending: Ending) -> None:
        """A pair that is not new has recycled segments on both sides."""
        self.session.begin(init_command(self.constants, rig))
        self.ending = ending
        self.take("Connect", asksEarly=early)
        if not new:
            self._insert([(1, "none"), (2, "none")])
            self._carry()
            self._checkpoint()
            self._carry()
            self.take("Restartpoint")

    # ---- Work ----

    @rule(actions=st.lists(st.sampled_from(_ANY_TIME), min_size=1, max_size=6), most=batch_sizes)
    def interleave(self, actions: list[str], most: int) -> None:
        for action in actions:
            self.take(action, most=most, asksEarly=most > 1)

    @rule(records=inserts, most=batch_sizes, stage=stages, early=mostly)
    def commit(self, records: list[Insert], most: int, stage: str, early: bool) -> None:
        self._mend(early)
        self._insert(records)
        self._carry(stage, most)

    @rule(records=inserts, most=batch_sizes, written=st.booleans(), stage=stages)
    def send_ahead(self, records: list[Insert], most: int, written: bool, stage: str) -> None:
        self._catch_up()
        self._insert(records)
        if written:
            self.take("PrimaryWrite")
        self._carry(most=most, without=_ON_PRIMARY)
        self._carry(stage, most)

    @rule(records=inserts, slow=st.sampled_from([*_ON_STANDBY, *_ON_PRIMARY, *_TO_STANDBY]))
    def overtake(self, records: list[Insert], slow: str) -> None:
        """All the steps after a slow one are tried without it."""
        self._catch_up()
        self._insert(records)
        self._carry(without=(slow,))
        self._carry(without=(slow,))

    @rule(ahead=st.booleans())
    def commit_at_each_level(self, ahead: bool) -> None:
        self._catch_up()
        self._insert([(1, level) for level in LEVELS[-_BUFFER_SIZE:]])
        if ahead:
            self._hurry(without=_ON_PRIMARY)
        self._hurry()

    @rule(records=inserts, stage=stages, fault=standby_faults, fates=fates)
    def checkpoint(self, records: list[Insert], stage: str, fault: str, fates: Command) -> None:
        self._mend()
        self._insert(records)
        self._carry(stage)
        self._checkpoint()
        self._catch_up()
        self._checkpoint()
        if self.take("Restartpoint"):
            self._tear(records, fault, fates)

    @rule(records=inserts, stage=stages, slow=st.just("SaveBound") | stages)
    def shut_down(self, records: list[Insert], stage: str, slow: str) -> None:
        self._send_unflushed(records)
        self._carry(stage, without=(slow,))
        self.take("BeginShutdown")
        self._insert(records[:1])
        self.take("FinishShutdown")
        self._carry(without=(slow,))
        if not self.take("FinishShutdown"):
            self._carry()
            self.take("FinishShutdown")

    # ---- Faults ----

    @rule(records=inserts, stage=stages, fault=faults, fates=fates, mend=mostly, early=mostly)
    def fail(
        self, records: list[Insert], stage: str, fault: str, fates: Command, mend: bool, early: bool
    ) -> None:
        self._insert(records)
        self._carry(stage)
        self.take(fault, **fates)
        if mend:
            self._mend(early)

    @rule(lost=inserts, written=mostly, fault=faults, fates=fates, others=inserts, early=mostly)
    def diverge(
        self,
        lost: list[Insert],
        written: bool,
        fault: str,
        fates: Command,
        others: list[Insert],
        early: bool,
    ) -> None:
        self._send_unflushed(lost)
        if written:
            self.take("PrimaryWrite")
        self.take(fault, **fates)
        self._mend(early)
        self._insert(others)
        self._hurry()
        self._carry()

    @rule(lost=inserts, kept=st.integers(0, 2), fates=fates)
    def lose_power_in_cut(self, lost: list[Insert], kept: int, fates: Command) -> None:
        self._cut(lost, kept)
        self.take("StandbyPowerLoss", **fates)
        self._catch_up()

    @rule(
        lost=inserts,
        kept=st.integers(0, 2),
        then=st.lists(st.sampled_from([*_ON_STANDBY, "Restartpoint"]), max_size=3),
        fault=faults,
        fates=fates,
    )
    def interrupt_cut(
        self, lost: list[Insert], kept: int, then: list[str], fault: str, fates: Command
    ) -> None:
        self._cut(lost, kept)
        for action in then:
            self.take(action)
        self.take(fault, **fates)
        self._catch_up()

    @rule(first=st.sampled_from(_PRIMARY_FAULTS), steps=st.integers(0, 3), fates=fates)
    def interrupt_restart(self, first: str, steps: int, fates: Command) -> None:
        self.take(first, **fates)
        for action in ("PrimaryRestart", "PrimaryInsert", "PrimaryWrite")[:steps]:
            self.take(action, content=CHECKPOINT, level="none")
        self.take("PrimaryPowerLoss", **fates)

    @rule(records=inserts, fault=standby_faults, fates=fates)
    def tear_standby(self, records: list[Insert], fault: str, fates: Command) -> None:
        self._catch_up()
        self._tear(records, fault, fates)

    def teardown(self) -> None:
        """A promotion is for good, so it is how each run ends."""
        if self.ending:
            self._fail_over(*self.ending)

    def _fail_over(
        self, records: list[Insert], flushed: bool, fault: str, again: str, fates: Command
    ) -> None:
        self._send_unflushed([(1, "on"), *records])
        if flushed:
            self._carry(without=_TO_STANDBY)
        self.take("BeginPromotion")
        self.take(fault, **fates)
        for action in ("StandbyRestart", "StopReceiver", "Promote", "BeginPromotion", "Replay"):
            self.take(action)
        self.take(again, **fates)
        for action in ("StandbyRestart", "StopSender", "Connect", "BeginPromotion"):
            self.take(action, asksEarly=True)
        while not self.take("Promote") and self.take("Replay"):
            pass
        self.take("Connect", asksEarly=True)

    # ---- Ways to get on ----

    def _insert(self, records: list[Insert]) -> None:
        for content, level in records:
            self.take("PrimaryInsert", content=content, level=level)

    def _exhaust(self, action: str, most: int = _BUFFER_SIZE) -> bool:
        """Whether it was taken at all."""
        taken = self.take(action, most=most)
        while taken and action in _REPEATED and self.take(action, most=most):
            pass
        return taken

    def _carry(
        self, last: str = _JOURNEY[-1], most: int = _BUFFER_SIZE, without: tuple[str, ...] = ()
    ) -> None:
        for action in _JOURNEY[: _JOURNEY.index(last) + 1]:
            if action not in without:
                self._exhaust(action, most)

    def _hurry(self, last: str = "Replay", without: tuple[str, ...] = ()) -> None:
        """After each step, tries those that would tell of it."""
        for action in _JOURNEY[: _JOURNEY.index(last) + 1]:
            if action not in without and self._exhaust(action):
                for telling in ("SaveBound", *_BACK):
                    self.take(telling)

    def _catch_up(self) -> None:
        self._mend()
        for _ in range(3):
            if self.state.standby[STANDBY].applied != self.state.primary.wal:
                self._carry()

    def _send_unflushed(self, records: list[Insert]) -> None:
        self._catch_up()
        self._insert(records)
        self._carry(without=_ON_PRIMARY)

    def _tear(self, records: list[Insert], fault: str, fates: Command) -> None:
        """The standby fails with WAL unsynced. Power goes too, at once or while it is down."""
        self._insert((records * 5)[:5])
        self._carry("StandbyWrite")
        self.take(fault, **fates)
        if fault == "StandbyCrash":
            self.take("StandbyPowerLoss", **fates)
        self.take("StandbyRestart")
        self._exhaust("Replay")

    def _cut(self, lost: list[Insert], kept: int) -> None:
        """The primary keeps only `kept` of the records that it has sent ahead."""
        self._send_unflushed((lost * _BUFFER_SIZE)[:_BUFFER_SIZE])
        self.take("PrimaryWrite")
        self.take("PrimaryPowerLoss", keep=kept)
        self._mend()
        self._hurry("CutTail")
        self.take("StandbyWrite")

    def _checkpoint(self) -> None:
        for action in _ON_PRIMARY:
            self.take(action)
        redo = len(self.state.primary.wal)
        if self.take("PrimaryInsert", content=CHECKPOINT, level="none"):
            for action in (*_ON_PRIMARY, "RemoveOldWal"):
                self.take(action, redo=redo)

    def _mend(self, early: bool = True) -> None:
        if self.state.primary.state == "stopping":
            self.take("Disconnect")
            for action in (*_ON_PRIMARY, "StopSender", "StopReceiver", "Connect", "FinishShutdown"):
                self.take(action, asksEarly=early)
        if self.state.link[STANDBY].open:
            return
        # Like PostgreSQL, the engine takes no rows after a restart until it has made a checkpoint.
        if self.take("PrimaryRestart"):
            self._checkpoint()
        for action in ("StandbyRestart", "StopSender", "StopReceiver", "Connect"):
            self.take(action, asksEarly=early)


def _suite(protocol: Protocol, weight: float) -> Suite:
    constants = StreamingConstants(
        protocol,
        contents=frozenset({1, 2, CHECKPOINT}),
        wal_buffers=4,
        buffer_size=_BUFFER_SIZE,
        min_send=2,
        segment_size=2,
    )
    name = f"streaming-{protocol.replace('_', '-')}"
    return Suite(name, STREAMING, constants, StreamingMachine, weight=weight, rules_in_a_run=4)


SUITES = [_suite("flush_first", 0.2), _suite("staged", 0.2), _suite("overlapped", 0.5)]
