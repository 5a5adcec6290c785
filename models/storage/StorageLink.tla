----------------------------- MODULE StorageLink -----------------------------
(***************************************************************************)
(* Reads each state of the storage design as one of StorageCore, which is  *)
(* what Apalache proves.  TLC checks that each step is then one of the     *)
(* core's, or none.  This link is checked at bounds, and is no proof.      *)
(***************************************************************************)
EXTENDS MCStorage, Integers

\* It follows from the other variables, and only saves working it out again.
VARIABLE core

Core == INSTANCE StorageProof WITH
    Mode <- CHOOSE m \in Modes : TRUE,
    SlotCount <- IF Modes = {"double_writes"} THEN Max(SlotCounts) ELSE 0,
    phase <- core.phase, failed <- core.failed, endLsn <- core.endLsn,
    inserted <- core.inserted, durable <- core.durable, acked <- core.acked,
    replayed <- core.replayed, control <- core.control, redoPtr <- core.redoPtr, removed <- core.removed,
    checkpoint <- core.checkpoint, slot <- core.slot, buffer <- core.buffer,
    cached <- core.cached, oldest <- core.oldest, newest <- core.newest, unsynced <- core.unsynced,
    writing <- core.writing, dirty <- core.dirty, justDirtied <- core.justDirtied,
    needed <- core.needed, locked <- core.locked

FewNumbers == -3..8

RecordsOf(p) == {lsn \in DOMAIN wal : wal[lsn].page = p}
Count(n, p) == Cardinality({lsn \in RecordsOf(p) : lsn <= n})
Position(n) == [p \in Pages |-> Count(n, p)]

Version(p, page) ==
    CASE page = NoPage -> Core!None
      [] page = Torn -> Core!Torn
      [] OTHER -> IF page.lsn <= Len(wal) /\ page.rows = RowsAt(page.lsn, p) THEN Count(page.lsn, p) ELSE Core!Stale

Point(lsn) ==
    LET Later(p) == {i \in RecordsOf(p) : i > lsn}
    IN  [lsn |-> lsn, at |-> Position(lsn),
         imaged |-> {p \in Pages : Later(p) # {} /\ ~ReadsPage(wal[Min(Later(p))])}]

\* Where there is an unsynced write, the core allows a tear in any case.
Survivors(p) == {Version(p, page) : page \in Versions(data[p]) \ (IF data[p].unsynced = {} THEN {} ELSE {Torn})}

SnapshotOf(copy) ==
    IF copy = NoCopy THEN Core!NoSnapshot ELSE Core!Snapshot(copy.page, Version(copy.page, copy.image), copy.redo)

Slot(s) ==
    [file |-> [cached |-> SnapshotOf(copies[s].cached), durable |-> SnapshotOf(copies[s].durable),
               unsynced |-> copies[s].unsynced # {}],
     state |-> IF s \notin DOMAIN slotState THEN "free" ELSE IF slotState[s] = "syncing" THEN "written" ELSE slotState[s]]

Writing(p) ==
    IF p \notin BeingWritten THEN Core!NoWrite
    ELSE LET b == batch[CHOOSE w \in Writers : p \in PagesOf(batch[w])]
         IN  [version |-> Version(p, b.images[p - b.first + 1]), redo |-> b.redo]

Phase ==
    CASE phase \in {"running", "finishing"} -> "running"
      [] phase = "down" -> phase
      [] OTHER -> CASE pc["startup"] = "SyncDataDirectory" -> "down"
                    [] pc["startup"] = "RepairPages" -> "repair"
                    [] pc["startup"] = "SyncRepairs" -> "sync repairs"
                    [] pc["startup"] = "ClearCopies" -> "clear copies"
                    [] OTHER -> "redo"

AsCore == [
    phase |-> Phase, failed |-> IF phase = "failed" THEN Pages ELSE {}, endLsn |-> Len(wal),
    inserted |-> Position(Len(wal)), durable |-> Position(durable), acked |-> Position(acked),
    replayed |-> Position(IF Phase = "running" THEN 0 ELSE IF phase = "down" THEN control.redo ELSE replayed),
    control |-> Point(control.redo), redoPtr |-> Point(IF phase = "down" THEN control.redo ELSE redoPtr),
    removed |-> removed.cached,
    checkpoint |-> CASE pc["checkpoint"] = "SyncData" -> "writing"
                     [] pc["checkpoint"] \in {"LogCheckpoint", "UpdateControlFile"} -> "synced"
                     [] OTHER -> "idle",
    cached |-> [p \in Pages |-> Version(p, data[p].cached)], oldest |-> [p \in Pages |-> Min(Survivors(p))],
    newest |-> [p \in Pages |-> Max(Survivors(p))], unsynced |-> {p \in Pages : data[p].unsynced # {}},
    slot |-> [s \in DOMAIN copies |-> Slot(s)],
    buffer |-> [p \in Pages |-> Version(p, buffer[p])], writing |-> [p \in Pages |-> Writing(p)],
    dirty |-> dirty, justDirtied |-> justDirtied, needed |-> needed, locked |-> Locked \ {0}]

\* The core leaves this out: such a hint logs an image, but may not stamp the page with its LSN.
HintImageDuringWrite == Len(wal') > Len(wal) /\ wal'[Len(wal')].kind = "hint" /\ wal'[Len(wal')].page \in dirty

LinkInit == Init /\ core = AsCore
LinkNext == NextOrFault /\ ~HintImageDuringWrite /\ core' = AsCore'

RefinesCore == Core!Init /\ [][Core!Next]_core
LemmasHold == IF Modes = {"full_pages"} THEN Core!FullPages ELSE Core!DoubleWrites
=============================================================================
