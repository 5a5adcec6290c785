----------------------------- MODULE StorageCore -----------------------------
(***************************************************************************)
(* The storage design, cut down to what its proofs need.  TLC checks, at   *)
(* small bounds, that every step of Storage is one of these or none.       *)
(*                                                                         *)
(* The WAL has no bound, because its records are counted and not listed.   *)
(* Version n of a page has the first n records that concern it, and a      *)
(* position in the WAL says for each page how many lie before it.  Any     *)
(* such counts pass for a position, which allows more than a real WAL.     *)
(* So does a write, which may combine any pages.                           *)
(*                                                                         *)
(* Left out: truncation, backups, standbys, a change of mode or of the     *)
(* buffer's size, and running without checksums.  Under full_pages, so is  *)
(* a hint that needs an image while its page is being written.             *)
(***************************************************************************)
EXTENDS Integers

CONSTANTS
    \* @type: Str;
    Mode,           \* "full_pages" or "double_writes"
    \* @type: Int;
    PageCount,
    \* @type: Int;
    SlotCount       \* 0 under full_pages

\* @typeAlias: position = Int -> Int;
\* @typeAlias: point = {lsn: Int, at: $position, imaged: Set(Int)};
\* @typeAlias: snapshot = {page: Int, version: Int, redo: Int};
StorageCoreTypes == TRUE

VARIABLES
    \* @type: Str;
    phase,          \* "running", "down", "repair", "sync repairs", "clear copies", "redo", "failed"

    \* ---- Positions in the WAL ----
    \* @type: $position;
    inserted,
    \* @type: $position;
    durable,
    \* @type: $position;
    acked,
    \* @type: $position;
    replayed,

    \* The control file's redo point, that of the latest checkpoint begun, and the end of the WAL
    \* that is removed.  `imaged` are the pages whose first record after the point has an image.
    \* @type: $point;
    control,
    \* @type: $point;
    redoPtr,
    \* @type: Int;
    removed,
    \* @type: Str;
    checkpoint,     \* "idle", "writing" or "synced"

    \* The data files: what a read returns, and what a power loss can leave.
    \* @type: Int -> {cached: Int, oldest: Int, newest: Int, mayTear: Bool};
    data,

    \* The double-write buffer.  `state` is "free", "claimed" or "written".
    \* @type: Int -> {cached: $snapshot, durable: $snapshot, unsynced: Bool, state: Str};
    slot,

    \* ---- Shared memory ----
    \* @type: Int -> Int;
    buffer,
    \* @type: Int -> $snapshot;
    writing,
    \* @type: Set(Int);
    dirty,
    \* @type: Set(Int);
    justDirtied,
    \* @type: Set(Int);
    needed,
    \* @type: Set(Int);
    locked

Pages == 1..PageCount
Slots == 1..SlotCount

\* All integers.  TLC, which has to list them, replaces this with a few.
Numbers == Int

\* What a page can be other than a version.
Torn == -1
Stale == -2     \* whole, but with a record missing
None == -3

\* `redo` is the LSN of the redo point when the snapshot was taken.
\* @type: (Int, Int, Int) => $snapshot;
Snapshot(p, version, redo) == [page |-> p, version |-> version, redo |-> redo]
NoSnapshot == Snapshot(0, None, 0)

\* @type: ($position, $position) => Bool;
NoLater(a, b) == \A p \in Pages : a[p] <= b[p]

Visible(p) == IF buffer[p] = None THEN data[p].cached ELSE buffer[p]
BeingWritten(p) == writing[p] # NoSnapshot

Settled(v) == [cached |-> v, oldest |-> v, newest |-> v, mayTear |-> v = Torn]
CanSurvive(p, v) == IF v = Torn THEN data[p].mayTear ELSE data[p].oldest <= v /\ v <= data[p].newest
Written(p, v) ==
    [cached  |-> v,
     oldest  |-> IF data[p].oldest = Torn \/ v < data[p].oldest THEN v ELSE data[p].oldest,
     newest  |-> IF v > data[p].newest THEN v ELSE data[p].newest,
     mayTear |-> TRUE]
AllSynced == [p \in Pages |-> Settled(data[p].cached)]

\* @type: ($snapshot, Str) => {cached: $snapshot, durable: $snapshot, unsynced: Bool, state: Str};
SettledSlot(copy, state) == [cached |-> copy, durable |-> copy, unsynced |-> FALSE, state |-> state]
Claimed(s, p) == slot[s].state = "claimed" /\ slot[s].cached.page = p

-----------------------------------------------------------------------------
\* The rules.  A negative control replaces one, and the proof must then fail.

Acknowledgeable == durable
NeedsImage(p) == Mode = "full_pages" /\ Visible(p) <= redoPtr.at[p]
HintNeedsImage(p) == p \notin justDirtied /\ NeedsImage(p)
WalIsFlushedFor(p) == writing[p].version <= durable[p]
CleanedBy(pages) == pages \ justDirtied
DataAtCheckpoint == AllSynced
KeptByCrash == durable

\* Rules 2 to 6 of the double-write buffer.
MayCopy(p) == WalIsFlushedFor(p)
CopyIsDurable(s) == ~slot[s].unsynced
SlotReusable(s) == slot[s].state = "free"
DataAfterRepair == AllSynced
CopyIsCurrent(s) == slot[s].cached.redo >= control.lsn

-----------------------------------------------------------------------------

\* @type: <<$position, $position, $position, $position>>;
positions == <<inserted, durable, acked, replayed>>
checkpoints == <<control, redoPtr, removed, checkpoint>>
pool == <<buffer, writing, dirty, justDirtied, needed, locked>>
vars == <<phase, positions, checkpoints, data, slot, pool>>

Origin == [p \in Pages |-> 0]

Init ==
    /\ phase = "running" /\ checkpoint = "idle" /\ removed = 0
    /\ inserted = Origin /\ durable = Origin /\ acked = Origin /\ replayed = Origin
    /\ control = [lsn |-> 0, at |-> Origin, imaged |-> {}] /\ redoPtr = control
    /\ data = [p \in Pages |-> Settled(0)]
    /\ slot = [s \in Slots |-> SettledSlot(NoSnapshot, "free")]
    /\ buffer = [p \in Pages |-> None] /\ writing = [p \in Pages |-> NoSnapshot]
    /\ dirty = {} /\ justDirtied = {} /\ needed = {} /\ locked = {}

Load(p, version) == buffer' = [buffer EXCEPT ![p] = version]
MarkDirty(p) == dirty' = dirty \cup {p} /\ justDirtied' = justDirtied \cup {p}

\* XLogInsert and PageSetLSN.  A record may always carry an image, as one that extends a file does.
Log(p, image) ==
    LET \* @type: $point => $point;
        Noted(point) == IF image /\ inserted[p] = point.at[p]
                        THEN [point EXCEPT !.imaged = @ \cup {p}] ELSE point
    IN  /\ inserted' = [inserted EXCEPT ![p] = @ + 1]
        /\ Load(p, IF Visible(p) = inserted[p] THEN inserted[p] + 1 ELSE Stale)
        /\ control' = Noted(control) /\ redoPtr' = Noted(redoPtr)
        /\ UNCHANGED <<durable, acked, replayed, removed, checkpoint>>

\* ---- Backends ----

\* ReadBuffer.
ReadPage(p) ==
    /\ phase = "running" /\ Visible(p) # Torn /\ Load(p, Visible(p))
    /\ UNCHANGED <<phase, positions, checkpoints, data, slot, writing, dirty, justDirtied, needed, locked>>

\* InvalidateVictimBuffer.
EvictPage(p) ==
    /\ p \notin dirty /\ Load(p, None)
    /\ UNCHANGED <<phase, positions, checkpoints, data, slot, writing, dirty, justDirtied, needed, locked>>

\* LockBuffer and MarkBufferDirty, which come before the record.
LockPage(p) ==
    /\ phase = "running" /\ Visible(p) # Torn
    /\ Load(p, Visible(p)) /\ MarkDirty(p) /\ locked' = locked \cup {p}
    /\ UNCHANGED <<phase, positions, checkpoints, data, slot, writing, needed>>

LogChange(p) ==
    /\ p \in locked /\ locked' = locked \ {p}
    /\ \E image \in BOOLEAN : (NeedsImage(p) => image) /\ Log(p, image)
    /\ UNCHANGED <<phase, data, slot, writing, dirty, justDirtied, needed>>

\* MarkBufferDirtyHint.
SetHint(p) ==
    /\ phase = "running" /\ Visible(p) # Torn /\ p \notin locked /\ MarkDirty(p)
    /\ IF HintNeedsImage(p) THEN p \notin dirty /\ Log(p, TRUE)
       ELSE Load(p, Visible(p)) /\ UNCHANGED <<positions, checkpoints>>
    /\ UNCHANGED <<phase, data, slot, writing, needed, locked>>

\* XLogFlush.
FlushWal ==
    /\ durable' \in [Pages -> Numbers] /\ NoLater(durable, durable') /\ NoLater(durable', inserted)
    /\ UNCHANGED <<phase, inserted, acked, replayed, checkpoints, data, slot, pool>>

\* RecordTransactionCommit returns.
Commit ==
    /\ acked' \in [Pages -> Numbers] /\ NoLater(acked, acked') /\ NoLater(acked', Acknowledgeable)
    /\ UNCHANGED <<phase, inserted, durable, replayed, checkpoints, data, slot, pool>>

\* ---- Writing pages ----

\* FlushBuffer begins: StartBufferIO, PageSetChecksumCopy.
StartWrite(pages) ==
    /\ \A p \in pages : p \in dirty \ locked /\ ~BeingWritten(p)
    /\ writing' = [p \in Pages |-> IF p \in pages THEN Snapshot(p, buffer[p], redoPtr.lsn) ELSE writing[p]]
    /\ justDirtied' = justDirtied \ pages
    /\ UNCHANGED <<phase, positions, checkpoints, data, slot, buffer, dirty, needed, locked>>

\* Slot s takes the page into[s], unless that is 0.
CopyPages ==
    /\ Mode = "double_writes"
    /\ \E into \in [Slots -> 0..PageCount] :
        /\ \A s \in Slots : into[s] # 0 => BeingWritten(into[s]) /\ MayCopy(into[s]) /\ SlotReusable(s)
        /\ slot' = [s \in Slots |->
                       IF into[s] = 0 THEN slot[s]
                       ELSE [slot[s] EXCEPT !.cached = writing[into[s]], !.unsynced = TRUE, !.state = "claimed"]]
    /\ UNCHANGED <<phase, positions, checkpoints, data, pool>>

SyncCopies ==
    /\ slot' = [s \in Slots |-> SettledSlot(slot[s].cached, slot[s].state)]
    /\ UNCHANGED <<phase, positions, checkpoints, data, pool>>

\* FlushBuffer ends: smgrwritev, TerminateBufferIO.
WritePages(pages) ==
    /\ \A p \in pages :
        /\ BeingWritten(p) /\ WalIsFlushedFor(p)
        /\ Mode = "double_writes" => \E s \in Slots : Claimed(s, p) /\ CopyIsDurable(s)
    /\ data' = [p \in Pages |-> IF p \in pages THEN Written(p, writing[p].version) ELSE data[p]]
    /\ slot' = [s \in Slots |-> IF \E p \in pages : Claimed(s, p)
                                THEN [slot[s] EXCEPT !.state = "written"] ELSE slot[s]]
    /\ dirty' = dirty \ CleanedBy(pages) /\ justDirtied' = justDirtied \ CleanedBy(pages)
    /\ needed' = {p \in needed \ CleanedBy(pages) : p \in pages => writing[p].redo # redoPtr.lsn}
    /\ writing' = [p \in Pages |-> IF p \in pages THEN NoSnapshot ELSE writing[p]]
    /\ UNCHANGED <<phase, positions, checkpoints, buffer, locked>>

FreeSlots(slots) ==
    /\ phase \in {"running", "redo"} /\ \A s \in slots : slot[s].state = "written"
    /\ data' = AllSynced
    /\ slot' = [s \in Slots |-> IF s \in slots THEN [slot[s] EXCEPT !.state = "free"] ELSE slot[s]]
    /\ UNCHANGED <<phase, positions, checkpoints, pool>>

\* ---- Checkpoints ----

\* CreateCheckPoint and BufferSync.  The LSN stays the same only if nothing at all was inserted.
BeginCheckpoint ==
    /\ phase = "running" /\ checkpoint = "idle" /\ checkpoint' = "writing"
    /\ \E lsn \in Numbers :
        /\ lsn > redoPtr.lsn \/ (lsn = redoPtr.lsn /\ inserted = redoPtr.at)
        /\ redoPtr' = [lsn |-> lsn, at |-> inserted, imaged |-> {}]
    /\ needed' = dirty
    /\ UNCHANGED <<phase, positions, control, removed, data, slot, buffer, writing, dirty, justDirtied, locked>>

\* ProcessSyncRequests.
SyncData ==
    /\ checkpoint = "writing" /\ needed = {} /\ checkpoint' = "synced"
    /\ data' = DataAtCheckpoint
    /\ UNCHANGED <<phase, positions, control, redoPtr, removed, slot, pool>>

UpdateControlFile ==
    /\ checkpoint = "synced" /\ NoLater(redoPtr.at, durable) /\ checkpoint' = "idle"
    /\ control' = redoPtr
    /\ UNCHANGED <<phase, positions, redoPtr, removed, data, slot, pool>>

\* RemoveOldXlogFiles.
RemoveOldWal ==
    /\ removed' \in Numbers /\ removed < removed' /\ removed' <= control.lsn
    /\ UNCHANGED <<phase, positions, control, redoPtr, checkpoint, data, slot, pool>>

\* ---- Crashes and recovery ----

\* What is unsynced in these pages and slots ends up as any one thing that it could.
Settle(pages, slots) ==
    /\ \E left \in [Pages -> Numbers] :
        /\ \A p \in Pages : IF p \in pages THEN CanSurvive(p, left[p]) ELSE left[p] = 0
        /\ data' = [p \in Pages |-> IF p \in pages THEN Settled(left[p]) ELSE data[p]]
    /\ \E lost \in SUBSET slots : \E torn \in SUBSET lost :
        slot' = [s \in Slots |->
                    IF s \notin slots \/ ~slot[s].unsynced THEN [slot[s] EXCEPT !.state = "free"]
                    ELSE SettledSlot(IF s \in torn THEN NoSnapshot
                                     ELSE IF s \in lost THEN slot[s].durable ELSE slot[s].cached, "free")]

\* A process crash settles nothing, a power loss everything, and a failed fsync one file.
Crash ==
    /\ phase' = "down" /\ checkpoint' = "idle"
    /\ buffer' = [p \in Pages |-> None] /\ writing' = [p \in Pages |-> NoSnapshot]
    /\ dirty' = {} /\ justDirtied' = {} /\ needed' = {} /\ locked' = {}
    /\ inserted' \in [Pages -> Numbers] /\ NoLater(KeptByCrash, inserted') /\ NoLater(inserted', inserted)
    /\ durable' \in [Pages -> Numbers] /\ NoLater(KeptByCrash, durable') /\ NoLater(durable', inserted')
    /\ control' = [control EXCEPT !.imaged = {p \in @ : inserted'[p] > control.at[p]}]
    /\ redoPtr' = control' /\ replayed' = control.at
    /\ \E pages \in SUBSET Pages, slots \in SUBSET Slots : Settle(pages, slots)
    /\ UNCHANGED <<acked, removed>>

SyncDataDirectory ==
    /\ phase = "down" /\ phase' = "repair"
    /\ durable' = inserted /\ Settle(Pages, Slots)
    /\ UNCHANGED <<inserted, acked, replayed, checkpoints, pool>>

\* Any current copy will do.
RepairPages ==
    LET Repairs(s, p) == slot[s].cached.page = p /\ CopyIsCurrent(s)
        torn == {p \in Pages : data[p].cached = Torn /\ \E s \in Slots : slot[s].cached.page = p}
    IN  /\ phase = "repair"
        /\ IF \E p \in torn : \A s \in Slots : ~Repairs(s, p) THEN phase' = "failed" /\ UNCHANGED data
           ELSE /\ phase' = "sync repairs"
                /\ \E from \in [Pages -> 0..SlotCount] :
                    /\ \A p \in Pages : IF p \in torn THEN from[p] # 0 /\ Repairs(from[p], p) ELSE from[p] = 0
                    /\ data' = [p \in Pages |->
                                   IF p \in torn THEN Written(p, slot[from[p]].cached.version) ELSE data[p]]
        /\ UNCHANGED <<positions, checkpoints, slot, pool>>

SyncRepairs ==
    /\ phase = "sync repairs" /\ phase' = "clear copies" /\ data' = DataAfterRepair
    /\ UNCHANGED <<positions, checkpoints, slot, pool>>

ClearCopies ==
    /\ phase = "clear copies" /\ phase' = "redo"
    /\ slot' = [s \in Slots |-> SettledSlot(NoSnapshot, "free")]
    /\ UNCHANGED <<positions, checkpoints, data, pool>>

\* XLogReadBufferForRedo, for the next record of page p.  Only of the first is it known whether it
\* has an image.
Redo(p) ==
    LET n == replayed[p] + 1
    IN  /\ phase = "redo" /\ n <= inserted[p]
        /\ \E image \in BOOLEAN :
            /\ n = control.at[p] + 1 => (image <=> p \in control.imaged)
            /\ IF ~image /\ Visible(p) = Torn
               THEN phase' = "failed" /\ UNCHANGED <<replayed, buffer, dirty, justDirtied>>
               ELSE /\ phase' = phase /\ replayed' = [replayed EXCEPT ![p] = n]
                    /\ IF ~image /\ Visible(p) >= n THEN Load(p, Visible(p)) /\ UNCHANGED <<dirty, justDirtied>>
                       ELSE Load(p, IF image \/ Visible(p) = n - 1 THEN n ELSE Stale) /\ MarkDirty(p)
        /\ UNCHANGED <<inserted, durable, acked, checkpoints, data, slot, writing, needed, locked>>

EndRedo ==
    /\ phase = "redo" /\ replayed = inserted /\ phase' = "running" /\ replayed' = Origin
    /\ UNCHANGED <<inserted, durable, acked, checkpoints, data, slot, pool>>

Next ==
    \/ \E p \in Pages : ReadPage(p) \/ EvictPage(p) \/ LockPage(p) \/ LogChange(p) \/ SetHint(p) \/ Redo(p)
    \/ \E pages \in SUBSET Pages : StartWrite(pages) \/ WritePages(pages)
    \/ \E slots \in SUBSET Slots : FreeSlots(slots)
    \/ FlushWal \/ Commit \/ CopyPages \/ SyncCopies
    \/ BeginCheckpoint \/ SyncData \/ UpdateControlFile \/ RemoveOldWal
    \/ Crash \/ SyncDataDirectory \/ RepairPages \/ SyncRepairs \/ ClearCopies \/ EndRedo

Spec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
\* What is proved: the properties of StorageProperties, in these terms.  The core has no checkpoint
\* record, so RecoverySucceeds does not say that the control file names a durable one.

AckedCommitsSurvive == NoLater(acked, durable) /\ (phase = "running" => \A p \in Pages : acked[p] <= Visible(p))
NoTornPageServed == phase = "running" => \A p \in Pages : Visible(p) # Torn
NoStalePageServed == phase = "running" => \A p \in Pages : Visible(p) \in {Torn, inserted[p]}
RecoverySucceeds == phase # "failed" /\ removed <= control.lsn /\ NoLater(control.at, durable)

WalBeforeData ==
    /\ \A p \in Pages : data[p].newest <= durable[p]
    /\ \A s \in Slots, p \in Pages : \A copy \in {slot[s].cached, slot[s].durable} :
           copy.page = p => copy.version <= durable[p]
=============================================================================
