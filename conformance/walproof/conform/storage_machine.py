"""Hypothesis chooses who runs, how far, when the power fails and which sectors survive.

No rule here knows what the design allows. A rule asks a process for the step that its program
counter names; the engine may decline, and TLC judges either answer.
"""

from collections.abc import Sequence
from functools import partial
from typing import TypeVar

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from walproof.conform import storage_setup as setup
from walproof.conform.sectors import masks
from walproof.conform.session import Session, Suite
from walproof.traces.storage import STORAGE, StorageConstants, StorageState
from walproof.traces.values import Argument

Choice = TypeVar("Choice")
Fates = dict[str, int]

# Damage to the medium may cost anything, as long as no wrong rows are served.
_AFTER_DECAY = ("AckedCommitsSurvive", "NoTornPageServed", "RecoverySucceeds")

pages = st.integers(1, setup.PROTECTED.page_count)
picks = st.integers(0, 11)
blocks = [f"page{n}" for n in range(1, 5)] + [f"slot{n}" for n in range(1, 5)]
fates = st.fixed_dictionaries(
    {"keep": st.integers(0, 4), "rest": masks} | dict.fromkeys(blocks, masks)
)
faults = st.sampled_from(["PowerLoss"] * 4 + ["ProcessCrash"] * 2 + ["Decay"])
# How far recovery gets before other rules have their turn: mostly to its end.
recovery_steps = st.sampled_from([0, 200, 200, 200, 200]) | st.integers(0, 12)


def _pick(options: Sequence[Choice], pick: int) -> Choice:
    return options[pick % len(options)]


def _is_up(machine: "StorageMachine") -> bool:
    return machine.can_go_on and machine.state.phase != "down"


def _is_running(machine: "StorageMachine") -> bool:
    return machine.can_go_on and machine.state.phase == "running"


def _has_something_to_lose(machine: "StorageMachine") -> bool:
    state = machine.state
    return (
        state.phase != "running"
        or bool(state.dirty)
        or any(block.unsynced or block.cached.rows for block in state.data)
    )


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

    @precondition(lambda self: _is_running(self) and _has_something_to_lose(self))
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

    @precondition(_is_running)
    @rule(
        who=picks,
        first=pages,
        count=st.integers(1, 3),
        hint=st.booleans(),
        steps=st.integers(1, 5) | st.just(5),
    )
    def change_and_write(self, who: int, first: int, count: int, hint: bool, steps: int) -> None:
        """What the other rules reach only by luck: neighbours on their way to disk together."""
        for page in range(first, min(first + count, self.constants.page_count + 1)):
            if not (hint and self.take("SetHint", page=page)):
                self._change_now(page)
        if count > 1 and who < 6:
            self._flush_wal()
        writer = _pick(self.writers, who)
        if writer == "checkpointer":
            self.take("BeginCheckpoint")
        for _ in range(steps):
            if not (self._write_step(writer, first, True) or self._finish_others()):
                break

    @precondition(lambda self: _is_running(self) and self.constants.combine_in_place)
    @rule(
        changed=st.permutations([1, 2, 3, 4]),
        flushed=st.integers(0, 4),
        victim=st.sampled_from([4, 2, 3, 1]),
        meddler=st.sampled_from(["LockPage", "SetHint"]),
    )
    def evict_among_neighbors(
        self, changed: list[int], flushed: int, victim: int, meddler: str
    ) -> None:
        """Only the first changes have their WAL flushed. A backend then wants the victim."""
        for done, page in enumerate(changed, 1):
            self._change_now(page)
            if done == flushed:
                self._flush_wal()
        self._write_step("evictor1", victim, eager=True)
        self.take(meddler, by="backend2", page=victim)

    @precondition(lambda self: _is_running(self) and self.constants.combine_in_place)
    @rule(page=pages, pick=picks)
    def write_during_redo(self, page: int, pick: int) -> None:
        """Redo comes to a page's next record while the page is on its way to disk."""
        for _ in range(2):
            self._change_now(page)
        self._flush_wal()
        self.take("ProcessCrash")
        for _ in range(30):
            if page not in self.state.dirty:
                self._recover(pick, 1)
        self._write_step("evictor1", page, eager=True)
        self._recover(pick, 200)

    @precondition(lambda self: _is_up(self) and self.state.mode == "double_writes")
    @rule(written=st.lists(pages, max_size=2))
    def reclaim(self, written: list[int]) -> None:
        """With pages, a step of the reclaimer follows each one's write."""
        for page in written or [0]:
            if page:
                self._write_through(page)
            self.take(self.state.pc["reclaim"])

    @precondition(
        lambda self: (
            _is_running(self) and len(self.state.slot_state) > self.constants.slots_per_extent + 1
        )
    )
    @rule(first=st.integers(1, 2), steps=st.integers(2, 4))
    def write_around_a_busy_slot(self, first: int, steps: int) -> None:
        """Leaves one slot open before an extent in use, so a batch's slots are not neighbours."""
        extent = self.constants.slots_per_extent
        for writes, action in (
            (0, "NoteSlots"),
            (0, "FreeSlots"),
            (extent, "NoteSlots"),
            (1, "FreeSlots"),
        ):
            for _ in range(writes):
                self._write_through(4)
            self.take(action)
        for _ in range(extent - 1):
            self._write_through(4)
        for page in (first, first + 1):
            self._change_now(page)
        self._flush_wal()
        for _ in range(steps):
            self._write_step("evictor1", first, eager=True)

    @precondition(lambda self: _is_up(self) and _has_something_to_lose(self))
    @rule(steps=st.integers(1, 4) | st.just(40))
    def checkpoint(self, steps: int) -> None:
        self._run_checkpoint(steps)

    @precondition(_is_running)
    @rule(
        steps=st.sampled_from([12, 1, 2, 3]),
        overlap=st.integers(0, 2),
        dirtied=st.booleans(),
        then=recovery_steps,
    )
    def back_up(self, steps: int, overlap: int, dirtied: bool, then: int) -> None:
        for _ in range(steps):
            action = self.state.pc["backup"]
            if action == "Done":
                # WAL from after the backup, for the standby to replay.
                for page in range(1, overlap % 2 + 2):
                    self._change_now(page)
                    self._run_checkpoint(40 if dirtied else 0)
                self._flush_wal()
                if self.take("RestoreBackup"):
                    self._recover(overlap, then, restartpoints=dirtied)
                return
            if action == "BackUpPage" and dirtied:
                self._begin_write_of(len(self.state.backup.pages) + 1)
            if not self.take(action, overlap=overlap):
                self._run_checkpoint(40)

    # ---- Faults and recovery ----

    @precondition(_has_something_to_lose)
    @rule(fault=faults, fates=fates, pick=picks, then=recovery_steps)
    def fail(self, fault: str, fates: Fates, pick: int, then: int) -> None:
        self._strike(fault, fates, pick)
        self._recover(pick, then)

    @precondition(_is_running)
    @rule(
        page=pages,
        passed=st.sampled_from([1, 2, 0, 3]),
        fates=fates,
        pick=picks,
        then=recovery_steps,
    )
    def fail_sync(self, page: int, passed: int, fates: Fates, pick: int, then: int) -> None:
        """Follows a change to disk, lets some of the syncs on its way pass, and fails the next."""
        self._change_now(page)
        self.take("WriteWal")
        for _ in range(12):
            if (due := self._syncs_due()) and (passed := passed - 1) < 0:
                fault, during, by = _pick(due, pick)
                unaware = fault == "DataSyncFails" and fates["keep"] % 2 == 0
                self.take(fault, during=during, by=by, unaware=unaware, **fates)
                self._recover(pick, then)
                return
            if self.state.flushed < self.state.written:
                self.take("SyncWal")
            elif not ((pick % 2 and self.take("NoteSlots")) or self._checkpoint_step()):
                return

    @precondition(_is_running)
    @rule(page=pages, writes=st.integers(1, 3), fault=faults, fates=fates, pick=picks)
    def rewrite_and_fail(self, page: int, writes: int, fault: str, fates: Fates, pick: int) -> None:
        """Leaves several versions of a page unsynced, with their copies, for a fault to meet."""
        for _ in range(writes):
            self._write_through(page)
        if fault == "Decay" and pick % 2:
            self._run_checkpoint(40)
        elif pick % 4 == 3:
            self.take("Truncate", page=page)
        self._strike(fault, fates, pick)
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
        # Between the write and the sync is where a commit could return too early.
        self.take("Commit")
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

    def _change_now(self, page: int) -> None:
        if not self.take("LockPage", by="backend1", page=page) and self._make_room():
            self.take("LockPage", by="backend1", page=page)
        self.take("LogChange", by="backend1")

    def _begin_write_of(self, page: int) -> None:
        self._change_now(page)
        while self.state.pc["evictor2"] != "WritePages" and self._write_step("evictor2", page):
            pass

    def _write_through(self, page: int) -> None:
        self._begin_write_of(page)
        self._write_step("evictor2", page)

    def _checkpoint_step(self) -> bool:
        if self.state.needed:
            return self._write_step("checkpointer", min(self.state.needed)) or self._finish_others()
        return any(map(self.take, (self.state.pc["checkpoint"], "WriteWal", "SyncWal")))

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
                if self.state.control.standby and restartpoints:
                    self._run_checkpoint(40)
                elif self.state.control.standby and self.state.dirty:
                    self._write_step("evictor1", min(self.state.dirty))
            elif not (self._make_room() if action == "Redo" else self._checkpoint_step()):
                break

    def _syncs_due(self) -> list[tuple[str, str, str]]:
        """Steps that are about to sync something, as (fault, step, actor)."""
        state, pc = self.state, self.state.pc
        due = [("CopySyncFails", "SyncCopies", w) for w in self.writers if pc[w] == "SyncCopies"]
        if any(block.unsynced for block in state.data):
            if pc["reclaim"] == "FreeSlots":
                due.append(("DataSyncFails", "FreeSlots", ""))
            if pc["checkpoint"] == "SyncData" and not state.needed:
                due.append(("DataSyncFails", "SyncData", ""))
        if state.flushed < state.written and state.phase != "down":
            due.append(("WalSyncFails", "SyncWal", ""))
        return due if self.can_go_on else []

    def _strike(self, fault: str, fates: Fates, pick: int) -> None:
        if fault == "Decay":
            self._decay(fates, pick)
        else:
            self.take(fault, **fates)

    def _decay(self, fates: Fates, pick: int) -> None:
        """Damages a page, if possible one that has a copy, and sometimes a slot."""
        self.take("PowerLoss", **fates)
        if self.constants.checksums:
            self.session.excused = _AFTER_DECAY
            copied = [slot.cached.page for slot in self.state.copies if slot.cached.page]
            self.take("Decay", damaged=_pick(copied or [1], pick))
            if 1 <= fates["keep"] <= len(self.state.copies):
                self.take("Decay", slot=fates["keep"])


# Hypothesis makes near copies of each run, so many short ones reach more than a few long ones.
_suite = partial(Suite, kind=STORAGE, machine=StorageMachine, rules_in_a_run=12)

SUITES = [
    _suite("storage", constants=setup.PROTECTED),
    _suite("storage-in-place", constants=setup.IN_PLACE, weight=0.08),
    _suite("storage-no-checksums", constants=setup.NO_CHECKSUMS, weight=0.15),
    _suite("storage-atomic-device", constants=setup.ATOMIC_DEVICE, weight=0.15),
    _suite("storage-unprotected", constants=setup.UNPROTECTED, sound=False, weight=0.15),
]
