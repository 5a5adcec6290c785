"""Hypothesis chooses who runs, how far, when the power fails and which sectors survive.

No rule here knows what the design allows. A rule asks a process for the step that its program
counter names; the engine may decline, and TLC judges either answer.
"""

from collections.abc import Sequence
from typing import TypeVar

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from walproof.conform import storage_setup as setup
from walproof.conform.session import Session, Suite
from walproof.traces.storage import STORAGE, StorageConstants, StorageState
from walproof.traces.values import Argument

Choice = TypeVar("Choice")
Fates = dict[str, int]

_ALL_SECTORS = 2**64 - 1
# Damage to the medium may cost anything, as long as no wrong rows are served.
_AFTER_DECAY = ("AckedCommitsSurvive", "NoTornPageServed", "RecoverySucceeds")

pages = st.integers(1, setup.PROTECTED.page_count)
picks = st.integers(0, 11)
masks = st.sampled_from([0, 1, _ALL_SECTORS]) | st.integers(0, _ALL_SECTORS)
blocks = [f"page{n}" for n in range(1, 5)] + [f"slot{n}" for n in range(1, 4)]
fates = st.fixed_dictionaries(
    {"keep": st.integers(0, 4), "rest": masks} | dict.fromkeys(blocks, masks)
)
# How far recovery gets before other rules have their turn: mostly to its end.
recovery_steps = st.sampled_from([0, 200, 200, 200, 200]) | st.integers(0, 12)


def _pick(options: Sequence[Choice], pick: int) -> Choice:
    return options[pick % len(options)]


def _is_up(machine: "StorageMachine") -> bool:
    return machine.can_go_on and machine.state.phase != "down"


def _is_running(machine: "StorageMachine") -> bool:
    return machine.can_go_on and machine.state.phase == "running"


class StorageMachine(RuleBasedStateMachine):
    def __init__(self, session: Session) -> None:
        super().__init__()
        assert isinstance(session.suite.constants, StorageConstants)
        self.session, self.constants = session, session.suite.constants
        self.take = session.take
        self.writers = ["checkpointer", *sorted(self.constants.evictors)]

    @property
    def state(self) -> StorageState:
        state: StorageState = self.session.state
        return state

    @property
    def can_go_on(self) -> bool:
        return self.state.phase != "failed"

    @initialize(
        pick=picks,
        compression=st.integers(0, 3),
        segment=st.sampled_from([4096, 300, 64]),
        sector=picks,
    )
    def create(self, pick: int, compression: int, segment: int, sector: int) -> None:
        mode, slots = self._settings(pick)
        self.session.begin(
            setup.init_command(
                self.constants,
                # The refusal of double_writes without checksums is tested at restarts.
                mode=mode if self.constants.checksums else "full_pages",
                slots=slots,
                compression=compression,
                segment=segment,
                sector=_pick(setup.sector_sizes(self.constants), sector),
            )
        )

    # ---- Backends ----

    @precondition(_is_running)
    @rule(who=picks, changed=st.lists(pages, min_size=1, max_size=3), finish=st.booleans())
    def change(self, who: int, changed: list[int], finish: bool) -> None:
        backend = _pick(sorted(self.constants.backends), who)
        for page in changed:
            if self.state.pc[backend] == "LogChange":
                self.take("LogChange", by=backend)
            if not self.take("LockPage", by=backend, page=page):
                self._make_room()
        if finish:
            self.take("LogChange", by=backend)

    @precondition(_is_up)
    @rule(action=st.sampled_from(["SetHint", "ReadPage", "EvictPage"]), page=pages)
    def touch(self, action: str, page: int) -> None:
        self.take(action, page=page)

    @precondition(_is_up)
    @rule(actions=st.sets(st.integers(0, 2), min_size=1))
    def commit(self, actions: set[int]) -> None:
        for index in sorted(actions):
            self.take(("WriteWal", "SyncWal", "Commit")[index])

    @precondition(_is_running)
    @rule(action=st.sampled_from(["Truncate", "Drop"]), page=pages)
    def cut(self, action: str, page: int) -> None:
        self.take(action, page=page)

    # ---- Writers, checkpoints, backups ----

    @precondition(_is_up)
    @rule(who=picks, pick=picks, eager=st.booleans(), steps=st.integers(1, 6))
    def write(self, who: int, pick: int, eager: bool, steps: int) -> None:
        for _ in range(steps):
            page = _pick(sorted(self.state.dirty) or [1], pick)
            if not self._write_step(_pick(self.writers, who), page, eager):
                break

    @precondition(_is_up)
    @rule()
    def reclaim(self) -> None:
        self.take(self.state.pc["reclaim"])

    @precondition(_is_up)
    @rule(steps=st.integers(1, 4) | st.just(40))
    def checkpoint(self, steps: int) -> None:
        self._run_checkpoint(steps)

    @precondition(_is_running)
    @rule(
        steps=st.integers(1, 8),
        overlap=st.integers(0, 2),
        dirtied=st.booleans(),
        then=recovery_steps,
    )
    def back_up(self, steps: int, overlap: int, dirtied: bool, then: int) -> None:
        for _ in range(steps):
            action = self.state.pc["backup"]
            if action == "Done":
                if self.take("RestoreBackup") or (self._flush_wal() and self.take("RestoreBackup")):
                    self._recover(overlap, then, restartpoints=dirtied)
                return
            if action == "BackUpPage" and dirtied:
                self._begin_write_of(len(self.state.backup.pages) + 1)
            if not self.take(action, overlap=overlap):
                self._run_checkpoint(40)

    # ---- Faults and recovery ----

    @rule(fates=fates, pick=picks, then=recovery_steps)
    def lose_power(self, fates: Fates, pick: int, then: int) -> None:
        self.take("PowerLoss", **fates)
        self._recover(pick, then)

    @precondition(_is_up)
    @rule(pick=picks, then=recovery_steps)
    def crash(self, pick: int, then: int) -> None:
        self.take("ProcessCrash")
        self._recover(pick, then)

    @precondition(lambda self: _is_up(self) and bool(self._syncs_due()))
    @rule(fates=fates, pick=picks, then=recovery_steps)
    def fail_sync(self, fates: Fates, pick: int, then: int) -> None:
        fault, during, by = _pick(self._syncs_due(), pick)
        if self.take(fault, during=during, by=by, **fates):
            self._recover(pick, then)

    @precondition(lambda self: self.constants.checksums and bool(self.state.control.checkpoint))
    @rule(damaged=pages, slot=st.integers(0, 3), pick=picks)
    def decay(self, damaged: int, slot: int, pick: int) -> None:
        self.take("PowerLoss")
        self.session.excused = _AFTER_DECAY
        self.take("Decay", damaged=damaged)
        if 1 <= slot <= len(self.state.copies):
            self.take("Decay", slot=slot)
        self._recover(pick, 200)

    @precondition(lambda self: self.can_go_on and self.state.phase != "running")
    @rule(pick=picks, steps=recovery_steps, restartpoints=st.booleans())
    def recover(self, pick: int, steps: int, restartpoints: bool) -> None:
        self._recover(pick, max(1, steps), restartpoints)

    # ---- Ways to get a process on ----

    def _settings(self, pick: int) -> tuple[str, int]:
        modes, counts = sorted(self.constants.modes), sorted(self.constants.slot_counts)
        return _pick(modes, pick), _pick(counts, pick // len(modes))

    def _flush_wal(self) -> bool:
        self.take("WriteWal")
        return self.take("SyncWal")

    def _write_step(self, writer: str, page: int, eager: bool = False) -> bool:
        command: dict[str, Argument] = {"by": writer, "page": page, "eager": eager}
        return self.take(self.state.pc[writer], **command)

    def _finish_others(self) -> bool:
        """One step of whatever may be in the way."""
        busy = [w for w in self.writers if self.state.pc[w] != "StartWrite"]
        return (
            any(self.take("LogChange", by=b) for b, page in self.state.locked.items() if page)
            or any(self._write_step(writer, 1) for writer in busy)
            or (bool(busy) and self.take(self.state.pc["reclaim"]))
        )

    def _make_room(self) -> bool:
        cached = [p for p, page in enumerate(self.state.buffer, 1) if page.kind != "none"]
        clean = [page for page in cached if page not in self.state.dirty]
        if clean:
            return self.take("EvictPage", page=clean[0])
        return self._finish_others() or any(self._write_step("evictor1", p, True) for p in cached)

    def _begin_write_of(self, page: int) -> None:
        if self.take("LockPage", by="backend1", page=page):
            self.take("LogChange", by="backend1")
        while self.state.pc["evictor2"] != "WritePages" and self._write_step("evictor2", page):
            pass

    def _checkpoint_step(self) -> bool:
        if self.state.needed:
            return self._write_step("checkpointer", min(self.state.needed)) or self._finish_others()
        return self.take(self.state.pc["checkpoint"]) or self._flush_wal()

    def _run_checkpoint(self, steps: int) -> None:
        for _ in range(steps):
            if not self._checkpoint_step() or self.state.pc["checkpoint"] == "BeginCheckpoint":
                break

    def _recover(self, pick: int, steps: int, restartpoints: bool = False) -> None:
        for attempt in range(steps):
            action = self.state.pc["startup"]
            if self.state.phase in ("running", "failed"):
                break
            if action == "StartServer":
                mode, slots = self._settings(pick + attempt)
                if not self.take(action, mode=mode, slots=slots) and attempt > len(
                    self.constants.modes
                ):
                    break
            elif (
                self.state.phase == "finishing"
                and self.state.control.checkpoint <= self.state.replayed
            ):
                self._checkpoint_step()
            elif self.take(action):
                if restartpoints and self.state.control.standby:
                    self._run_checkpoint(40)
            elif not (self._make_room() if action == "Redo" else self._checkpoint_step()):
                break

    def _syncs_due(self) -> list[tuple[str, str, str]]:
        """Steps that are about to sync something, as (fault, step, actor)."""
        state = self.state
        due = [
            ("CopySyncFails", "SyncCopies", w) for w in self.writers if state.pc[w] == "SyncCopies"
        ]
        if any(block.unsynced for block in state.data):
            steps = {"SyncData", "FreeSlots"}.intersection(state.pc.values())
            due += [
                ("DataSyncFails", step, "")
                for step in sorted(steps)
                if not (step == "SyncData" and state.needed)
            ]
        if state.flushed < state.written:
            due.append(("WalSyncFails", "SyncWal", ""))
        return due


SUITES = [
    Suite("storage", STORAGE, setup.PROTECTED, StorageMachine),
    Suite("storage-no-checksums", STORAGE, setup.NO_CHECKSUMS, StorageMachine, weight=0.2),
    Suite("storage-atomic-device", STORAGE, setup.ATOMIC_DEVICE, StorageMachine, weight=0.2),
    Suite(
        "storage-unprotected", STORAGE, setup.UNPROTECTED, StorageMachine, sound=False, weight=0.2
    ),
]
