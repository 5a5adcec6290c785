"""Hypothesis chooses who runs, when either side or the link fails, and which sectors survive.

No rule here knows what the design allows. A rule asks for steps in an order that tends to get
somewhere; the engine may decline any of them, and TLC judges either answer.
"""

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from walproof.conform.probe import Command
from walproof.conform.sectors import masks
from walproof.conform.session import Session, Suite
from walproof.traces.streaming import STREAMING, StreamingConstants, StreamingState

Insert = tuple[int, bool]

# The content by which the probe knows a checkpoint record. The others are rows.
CHECKPOINT = 3
_CONTENTS = frozenset({1, 2, CHECKPOINT})
_BUFFER_SIZE = 3

# What a record goes through, from the primary's WAL buffer until its commit returns.
_JOURNEY = (
    *("PrimaryWrite", "PrimaryFlush", "SendWal", "AnnounceFlush", "ReceiveWal"),
    *("StandbyWrite", "StandbyFlush", "SendReply", "ReceiveReply", "ReleaseCommits", "Replay"),
)
_ANY_TIME = (*_JOURNEY, "StopSender", "StopReceiver", "Connect", "StandbyRestart")
_PRIMARY_FAULTS = ("PrimaryPowerLoss", "PrimaryCrash")

inserts = st.lists(st.tuples(st.integers(1, 2), st.booleans()), min_size=1, max_size=4)
batch_sizes = st.sampled_from([_BUFFER_SIZE + 1, 2, 1])
mostly = st.sampled_from([True, True, True, False])
stages = st.sampled_from(_JOURNEY[::-1])
faults = st.sampled_from([*_PRIMARY_FAULTS, "Disconnect", "StandbyPowerLoss", "StandbyCrash"])
fates = st.fixed_dictionaries({"keep": st.integers(0, 2), "rest": masks})
settings = st.fixed_dictionaries(
    {
        "segment": st.sampled_from([4096, 100, 64]),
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
        self.take = session.take

    @property
    def state(self) -> StreamingState:
        state: StreamingState = self.session.state
        return state

    @initialize(rig=settings, early=mostly)
    def create(self, rig: Command, early: bool) -> None:
        self.rig = rig
        self._begin(early)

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

    @rule(records=inserts, most=batch_sizes, then=st.sampled_from(_JOURNEY[:5]))
    def send_ahead(self, records: list[Insert], most: int, then: str) -> None:
        self._send_unflushed(records, most)
        self._carry(then, most)

    @rule(records=inserts, slow=st.sampled_from(["StandbyFlush", *_JOURNEY[:-2]]))
    def overtake(self, records: list[Insert], slow: str) -> None:
        """All the steps after a slow one are tried without it."""
        self._mend(early=True)
        self._carry("Replay")
        self._insert([*records, (1, True)])
        self._carry("Replay", without=slow)
        self._carry("Replay", without=slow)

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

    @rule(
        lost=inserts,
        written=mostly,
        fault=st.sampled_from(_PRIMARY_FAULTS),
        fates=fates,
        others=inserts,
    )
    def diverge(
        self, lost: list[Insert], written: bool, fault: str, fates: Command, others: list[Insert]
    ) -> None:
        self._mend(early=True)
        self._carry("Replay")
        self._send_unflushed(lost)
        if written:
            self.take("PrimaryWrite")
        self.take(fault, **fates)
        self._restart_primary()
        self._insert(others)
        self._mend(early=True)
        self._carry("Replay")

    @rule(first=st.sampled_from(_PRIMARY_FAULTS), steps=st.integers(0, 3), fates=fates)
    def interrupt_restart(self, first: str, steps: int, fates: Command) -> None:
        self.take(first, **fates)
        self._restart_primary(steps)
        self.take("PrimaryPowerLoss", **fates)

    @rule(records=inserts, crash_first=st.booleans(), fates=fates, replays=st.integers(0, 9))
    def tear_standby(
        self, records: list[Insert], crash_first: bool, fates: Command, replays: int
    ) -> None:
        self._mend(early=True)
        self._carry("Replay")
        self._insert(records)
        self._carry("StandbyWrite")
        if crash_first:
            self.take("StandbyCrash")
        self.take("StandbyPowerLoss", **fates)
        self.take("StandbyRestart")
        for _ in range(replays):
            if not self.take("Replay"):
                break

    @rule(records=inserts, stage=stages, ahead=mostly, fault=faults, fates=fates)
    def fail_over(
        self, records: list[Insert], stage: str, ahead: bool, fault: str, fates: Command
    ) -> None:
        self._mend(early=True)
        self._insert(records)
        self._carry(stage)
        if ahead:
            self._send_unflushed(records)
        self.take("Promote")
        self.take(fault, **fates)
        self.take("StandbyRestart")
        self.take("StopReceiver")
        while not self.take("Promote") and self.take("Replay"):
            pass
        self.take("StopSender")
        self.take("Connect", asksEarly=True)
        # The spec says no more of a promoted standby, so the run goes on with a new pair.
        self._begin(early=True)

    # ---- Ways to get on ----

    def _begin(self, early: bool) -> None:
        constants = {"protocol": self.constants.protocol, "buffer": self.constants.buffer_size}
        self.session.begin({**constants, **self.rig})
        self.take("Connect", asksEarly=early)

    def _insert(self, records: list[Insert]) -> None:
        for content, waits in records:
            self.take("PrimaryInsert", content=content, waits=waits)

    def _exhaust(self, action: str, most: int = _BUFFER_SIZE) -> None:
        while self.take(action, most=most):
            pass

    def _carry(self, last: str, most: int = _BUFFER_SIZE, without: str = "") -> None:
        for action in _JOURNEY[: _JOURNEY.index(last) + 1]:
            if action == without:
                continue
            if action in ("SendWal", "ReceiveWal", "ReceiveReply", "Replay"):
                self._exhaust(action, most)
            else:
                self.take(action)

    def _send_unflushed(self, records: list[Insert], most: int = _BUFFER_SIZE) -> None:
        self._insert(records)
        self._exhaust("SendWal", most)
        self._exhaust("ReceiveWal")
        self.take("StandbyWrite")

    def _restart_primary(self, steps: int = 4) -> None:
        """Like PostgreSQL, the engine takes no rows until it has flushed a checkpoint record."""
        for action in ("PrimaryRestart", "PrimaryInsert", "PrimaryWrite", "PrimaryFlush")[:steps]:
            self.take(action, content=CHECKPOINT, waits=False)

    def _mend(self, early: bool) -> None:
        if self.state.link.open:
            return
        if not self.state.primary.running:
            self._restart_primary()
        for action in ("StandbyRestart", "StopSender", "StopReceiver", "Connect"):
            self.take(action, asksEarly=early)


SUITES = [
    Suite(
        "streaming-flush-first",
        STREAMING,
        StreamingConstants("flush_first", _BUFFER_SIZE, _CONTENTS),
        StreamingMachine,
        weight=0.1,
    ),
    Suite(
        "streaming-staged",
        STREAMING,
        StreamingConstants("staged", _BUFFER_SIZE, _CONTENTS),
        StreamingMachine,
        weight=0.1,
    ),
]
