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
(* Pages and Slots are only those that we follow.  Other pages add WAL,    *)
(* take slots and have the files synced.  So a large core, with all but    *)
(* one page and three slots hidden, is a small one (StorageReduction).     *)
(* To keep that true, a step treats each page and each slot on its own.    *)
(*                                                                         *)
(* models/proofs/scope.toml lists what is assumed and what is left out.    *)
(***************************************************************************)
EXTENDS CoreDisk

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
\* @typeAlias: slot = {file: {cached: $snapshot, durable: $snapshot, unsynced: Bool}, state: Str};
StorageCoreTypes == TRUE

VARIABLES
    \* @type: Str;
    phase,          \* "running", "down", "repair", "sync repairs", "clear copies" or "redo"
    \* @type: Set(Int);
    failed,         \* the pages on which recovery has given up

    \* ---- Positions in the WAL ----
    \* @type: Int;
    endLsn,         \* the insert position, over the records of all pages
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
    checkpoint,     \* "idle", "writing", "synced", or "panicking" after a failed fsync

    \* ---- The data files: for each page, the fields of a block of CoreDisk ----
    \* @type: Int -> Int;
    cached,
    \* @type: Int -> Int;
    oldest,
    \* @type: Int -> Int;
    newest,
    \* @type: Set(Int);
    unsynced,

    \* The double-write buffer.  `state` is "free", "claimed" or "written".  A slot that holds
    \* a page which we do not follow counts as free and empty.
    \* @type: Int -> $slot;
    slot,

    \* ---- Shared memory ----
    \* @type: Int -> Int;
    buffer,
    \* @type: Int -> {version: Int, redo: Int};
    writing,        \* FlushBuffer's snapshot, and the LSN of the redo point when it was taken
    \* @type: Set(Int);
    dirty,
    \* @type: Set(Int);
    justDirtied,
    \* @type: Set(Int);
    needed,
    \* @type: Set(Int);
    locked

Pages == 1..PageCount
\* Not just 1..0, as a witness from an empty range lets Apalache 0.62 prove anything.
Slots == IF SlotCount = 0 THEN {} ELSE 1..SlotCount

\* All integers.  TLC, which has to list them, replaces this with a few.
Numbers == Int

\* @type: ($position, $position) => Bool;
NoLater(a, b) == \A p \in Pages : a[p] <= b[p]

Data(p) == [cached |-> cached[p], oldest |-> oldest[p], newest |-> newest[p], unsynced |-> p \in unsynced]
Visible(p) == IF buffer[p] = None THEN cached[p] ELSE buffer[p]

NoWrite == [version |-> None, redo |-> 0]
BeingWritten(p) == writing[p] # NoWrite

\* @type: (Int, Int, Int) => $snapshot;
Snapshot(p, version, redo) == [page |-> p, version |-> version, redo |-> redo]
NoSnapshot == Snapshot(0, None, 0)
SnapshotOf(p) == Snapshot(p, writing[p].version, writing[p].redo)

CopyIn(s) == slot[s].file.cached
Claimed(s, p) == slot[s].state = "claimed" /\ CopyIn(s).page = p
\* @type: $snapshot => $slot;
FreeSlot(copy) == [file |-> SettledSlot(copy), state |-> "free"]

-----------------------------------------------------------------------------
\* The rules.  A variant replaces some; a negative control replaces one, and the proof must fail.

Acknowledgeable == durable
NeedsImage(p) == Mode = "full_pages" /\ Visible(p) <= redoPtr.at[p]
HintNeedsImage(p) == p \notin justDirtied /\ NeedsImage(p)
WalIsFlushedFor(p) == writing[p].version <= durable[p]
CleanedBy(pages) == pages \ justDirtied
DataAtCheckpoint(p) == Synced(Data(p))
KeptByCrash == durable

\* Page images do without these two rules, and so does PostgreSQL.
StartDropsCache == Mode = "double_writes"
PanicsAtOnce == Mode = "double_writes"

\* Rules 2 to 6 of the double-write buffer.
NeedsCopy(p) == Mode = "double_writes"
MayCopy(p) == WalIsFlushedFor(p)
CopyIsDurable(s) == ~slot[s].file.unsynced
MayFree(s) == slot[s].state = "written"
DataAtFreeing(p) == Synced(Data(p))
SlotReusable(s) == slot[s].state = "free"
DataAfterRepair(p) == Synced(Data(p))
CopyIsCurrent(s) == CopyIn(s).redo >= control.lsn

-----------------------------------------------------------------------------

status == <<phase, failed>>
\* @type: <<Int, $position, $position, $position, $position>>;
positions == <<endLsn, inserted, durable, acked, replayed>>
checkpoints == <<control, redoPtr, removed, checkpoint>>
data == <<cached, oldest, newest, unsynced>>
pool == <<buffer, writing, dirty, justDirtied, needed, locked>>
vars == <<status, positions, checkpoints, data, slot, pool>>

Origin == [p \in Pages |-> 0]

Init ==
    /\ phase = "running" /\ failed = {} /\ checkpoint = "idle" /\ removed = 0 /\ endLsn = 0
    /\ inserted = Origin /\ durable = Origin /\ acked = Origin /\ replayed = Origin
    /\ control = [lsn |-> 0, at |-> Origin, imaged |-> {}] /\ redoPtr = control
    /\ cached = Origin /\ oldest = Origin /\ newest = Origin /\ unsynced = {}
    /\ slot = [s \in Slots |-> FreeSlot(NoSnapshot)]
    /\ buffer = [p \in Pages |-> None] /\ writing = [p \in Pages |-> NoWrite]
    /\ dirty = {} /\ justDirtied = {} /\ needed = {} /\ locked = {}

\* @type: (Int => $summary) => Bool;
DataBecomes(New(_)) ==
    /\ cached' = [p \in Pages |-> New(p).cached] /\ oldest' = [p \in Pages |-> New(p).oldest]
    /\ newest' = [p \in Pages |-> New(p).newest] /\ unsynced' = {p \in Pages : New(p).unsynced}

\* Each slot becomes any of its choices.  Apalache could not refute "there is a function such that".
\* @type: (Int => Set($slot)) => Bool;
SlotsBecome(Choices(_)) ==
    /\ slot' \in [Slots -> UNION {Choices(s) : s \in Slots}]
    /\ \A s \in Slots : slot'[s] \in Choices(s)

Load(p, version) == buffer' = [buffer EXCEPT ![p] = version]
MarkDirty(p) == dirty' = dirty \cup {p} /\ justDirtied' = justDirtied \cup {p}

\* XLogInsert and PageSetLSN.  A record may always carry an image, as one that extends a file does.
Log(p, image) ==
    LET \* @type: $point => $point;
        Noted(point) == IF image /\ inserted[p] = point.at[p]
                        THEN [point EXCEPT !.imaged = @ \cup {p}] ELSE point
    IN  /\ inserted' = [inserted EXCEPT ![p] = @ + 1] /\ endLsn' = endLsn + 1
        /\ Load(p, IF Visible(p) = inserted[p] THEN inserted[p] + 1 ELSE Stale)
        /\ control' = Noted(control) /\ redoPtr' = Noted(redoPtr)
        /\ UNCHANGED <<durable, acked, replayed, removed, checkpoint>>

\* ---- Backends ----

\* ReadBuffer.
ReadPage(p) ==
    /\ phase = "running" /\ Visible(p) # Torn /\ Load(p, Visible(p))
    /\ UNCHANGED <<status, positions, checkpoints, data, slot, writing, dirty, justDirtied, needed, locked>>

\* InvalidateVictimBuffer.
EvictPage(p) ==
    /\ p \notin dirty /\ Load(p, None)
    /\ UNCHANGED <<status, positions, checkpoints, data, slot, writing, dirty, justDirtied, needed, locked>>

\* LockBuffer and MarkBufferDirty, which come before the record.
LockPage(p) ==
    /\ phase = "running" /\ Visible(p) # Torn
    /\ Load(p, Visible(p)) /\ MarkDirty(p) /\ locked' = locked \cup {p}
    /\ UNCHANGED <<status, positions, checkpoints, data, slot, writing, needed>>

LogChange(p) ==
    /\ p \in locked /\ locked' = locked \ {p}
    /\ \E image \in BOOLEAN : (NeedsImage(p) => image) /\ Log(p, image)
    /\ UNCHANGED <<status, data, slot, writing, dirty, justDirtied, needed>>

\* MarkBufferDirtyHint.
SetHint(p) ==
    /\ phase = "running" /\ Visible(p) # Torn /\ p \notin locked /\ MarkDirty(p)
    /\ IF HintNeedsImage(p) THEN p \notin dirty /\ Log(p, TRUE)
       ELSE Load(p, Visible(p)) /\ UNCHANGED <<positions, checkpoints>>
    /\ UNCHANGED <<status, data, slot, writing, needed, locked>>

\* The record of another page, or of a checkpoint.
LogOther ==
    /\ endLsn' = endLsn + 1
    /\ UNCHANGED <<status, inserted, durable, acked, replayed, checkpoints, data, slot, pool>>

\* XLogFlush.
FlushWal ==
    /\ durable' \in [Pages -> Numbers] /\ NoLater(durable, durable') /\ NoLater(durable', inserted)
    /\ UNCHANGED <<status, endLsn, inserted, acked, replayed, checkpoints, data, slot, pool>>

\* RecordTransactionCommit returns.
Commit ==
    /\ acked' \in [Pages -> Numbers] /\ NoLater(acked, acked') /\ NoLater(acked', Acknowledgeable)
    /\ UNCHANGED <<status, endLsn, inserted, durable, replayed, checkpoints, data, slot, pool>>

\* ---- Writing pages ----

\* FlushBuffer begins: StartBufferIO, PageSetChecksumCopy.
StartWrite(pages) ==
    /\ \A p \in pages : p \in dirty \ locked /\ ~BeingWritten(p)
    /\ writing' = [p \in Pages |-> IF p \in pages THEN [version |-> buffer[p], redo |-> redoPtr.lsn] ELSE writing[p]]
    /\ justDirtied' = justDirtied \ pages
    /\ UNCHANGED <<status, positions, checkpoints, data, slot, buffer, dirty, needed, locked>>

\* Each reusable slot may take a snapshot, or some other page.
CopyPages ==
    LET \* @type: (Int, $snapshot, Str) => $slot;
        With(s, copy, state) ==
            IF SlotReusable(s) THEN [file |-> WrittenSlot(slot[s].file, copy), state |-> state] ELSE slot[s]
        Choices(s) ==
            {slot[s], With(s, NoSnapshot, "free")} \cup
            {IF BeingWritten(p) /\ MayCopy(p) THEN With(s, SnapshotOf(p), "claimed") ELSE slot[s] : p \in Pages}
    IN  /\ phase \in {"running", "redo"} /\ SlotsBecome(Choices)
        /\ UNCHANGED <<status, positions, checkpoints, data, pool>>

AllCopiesSynced == [s \in Slots |-> [slot[s] EXCEPT !.file = SettledSlot(CopyIn(s))]]

SyncCopies == slot' = AllCopiesSynced /\ UNCHANGED <<status, positions, checkpoints, data, pool>>

\* FlushBuffer ends: smgrwritev, TerminateBufferIO.
WritePages(pages) ==
    LET New(p) == IF p \in pages THEN Written(Data(p), writing[p].version) ELSE Data(p) IN
    /\ \A p \in pages :
        /\ BeingWritten(p) /\ WalIsFlushedFor(p)
        /\ NeedsCopy(p) => \E s \in Slots : Claimed(s, p)
        /\ \A s \in Slots : Claimed(s, p) => CopyIsDurable(s)
    /\ DataBecomes(New)
    /\ slot' = [s \in Slots |-> IF \E p \in pages : Claimed(s, p)
                                THEN [slot[s] EXCEPT !.state = "written"] ELSE slot[s]]
    /\ dirty' = dirty \ CleanedBy(pages) /\ justDirtied' = justDirtied \ CleanedBy(pages)
    /\ needed' = {p \in needed \ CleanedBy(pages) : p \in pages => writing[p].redo # redoPtr.lsn}
    /\ writing' = [p \in Pages |-> IF p \in pages THEN NoWrite ELSE writing[p]]
    /\ UNCHANGED <<status, positions, checkpoints, buffer, locked>>

FreeSlots ==
    LET Choices(s) == {slot[s], IF MayFree(s) THEN [slot[s] EXCEPT !.state = "free"] ELSE slot[s]} IN
    /\ Mode = "double_writes" /\ phase \in {"running", "redo"}
    /\ DataBecomes(DataAtFreeing) /\ SlotsBecome(Choices)
    /\ UNCHANGED <<status, positions, checkpoints, pool>>

\* ---- Checkpoints ----

\* CreateCheckPoint and BufferSync.
BeginCheckpoint ==
    /\ phase = "running" /\ checkpoint = "idle" /\ checkpoint' = "writing"
    /\ redoPtr' = [lsn |-> endLsn, at |-> inserted, imaged |-> {}] /\ needed' = dirty
    /\ UNCHANGED <<status, positions, control, removed, data, slot, buffer, writing, dirty, justDirtied, locked>>

\* ProcessSyncRequests.
SyncData ==
    /\ checkpoint = "writing" /\ needed = {} /\ checkpoint' = "synced" /\ DataBecomes(DataAtCheckpoint)
    /\ UNCHANGED <<status, positions, control, redoPtr, removed, slot, pool>>

UpdateControlFile ==
    /\ checkpoint = "synced" /\ NoLater(redoPtr.at, durable) /\ checkpoint' = "idle"
    /\ control' = redoPtr
    /\ UNCHANGED <<status, positions, redoPtr, removed, data, slot, pool>>

\* RemoveOldXlogFiles.
RemoveOldWal ==
    /\ removed' \in Numbers /\ removed < removed' /\ removed' <= control.lsn
    /\ UNCHANGED <<status, positions, control, redoPtr, checkpoint, data, slot, pool>>

\* ---- Faults ----

\* Each of these pages ends up as any one thing that it could.  Those in `shown` stay in the cache.
LoseWrites(pages, shown) ==
    LET New(p) == IF p \notin pages THEN Data(p)
                  ELSE IF p \in shown THEN LeftInCache(Data(p), oldest'[p]) ELSE Settled(oldest'[p])
    IN  /\ oldest' \in [Pages -> Numbers] /\ \A p \in pages : CanSurvive(Data(p), oldest'[p])
        /\ DataBecomes(New)

\* The checkpointer's fsync fails, and the others work on until its PANIC, which is a Crash.
DataSyncFails ==
    /\ ~PanicsAtOnce /\ checkpoint = "writing" /\ needed = {} /\ checkpoint' = "panicking"
    /\ \E pages \in SUBSET Pages : LoseWrites(pages, pages)
    /\ UNCHANGED <<status, positions, control, redoPtr, removed, slot, pool>>

\* The OS evicts a page from its cache.  We assume that the PANIC comes sooner.
ForgetPage(p) ==
    LET New(q) == IF q = p THEN Uncached(Data(q)) ELSE Data(q) IN
    /\ checkpoint # "panicking" /\ DataBecomes(New)
    /\ UNCHANGED <<status, positions, checkpoints, slot, pool>>

\* A process crash loses no write, a power loss any, and a failed fsync those of one file.
Crash ==
    LET Choices(s) == {[slot[s] EXCEPT !.state = "free"]} \cup
                      {FreeSlot(copy) : copy \in SlotSurvivors(slot[s].file, NoSnapshot)} IN
    /\ phase' = "down" /\ checkpoint' = "idle"
    /\ buffer' = [p \in Pages |-> None] /\ writing' = [p \in Pages |-> NoWrite]
    /\ dirty' = {} /\ justDirtied' = {} /\ needed' = {} /\ locked' = {}
    /\ inserted' \in [Pages -> Numbers] /\ NoLater(KeptByCrash, inserted') /\ NoLater(inserted', inserted)
    /\ durable' \in [Pages -> Numbers] /\ NoLater(KeptByCrash, durable') /\ NoLater(durable', inserted')
    /\ endLsn' \in Numbers /\ (endLsn' > control.lsn \/ (endLsn' = control.lsn /\ inserted' = control.at))
    /\ control' = [control EXCEPT !.imaged = {p \in @ : inserted'[p] > control.at[p]}]
    /\ redoPtr' = control' /\ replayed' = control.at
    /\ \E pages \in SUBSET Pages, shown \in SUBSET Pages : LoseWrites(pages, shown)
    /\ SlotsBecome(Choices)
    /\ UNCHANGED <<failed, acked, removed>>

\* ---- Recovery ----

SyncDataDirectory ==
    LET New(p) == IF StartDropsCache THEN Uncached(Synced(Data(p))) ELSE Synced(Data(p)) IN
    /\ phase = "down" /\ phase' = "repair"
    /\ durable' = inserted /\ DataBecomes(New) /\ slot' = AllCopiesSynced
    /\ UNCHANGED <<failed, endLsn, inserted, acked, replayed, checkpoints, pool>>

NeedsRepair(p) == cached[p] = Torn /\ \E s \in Slots : CopyIn(s).page = p
Repairs(s, p) == CopyIn(s).page = p /\ CopyIsCurrent(s)

\* Any current copy will do.
RepairPages ==
    LET New(p) == IF NeedsRepair(p) THEN Written(Data(p), cached'[p]) ELSE Data(p) IN
    /\ phase = "repair" /\ phase' = "sync repairs" /\ cached' \in [Pages -> Numbers]
    /\ \A p \in Pages : NeedsRepair(p) => \E s \in Slots : Repairs(s, p) /\ cached'[p] = CopyIn(s).version
    /\ DataBecomes(New)
    /\ UNCHANGED <<failed, positions, checkpoints, slot, pool>>

RefuseRepair(p) ==
    /\ phase = "repair" /\ NeedsRepair(p) /\ \A s \in Slots : ~Repairs(s, p)
    /\ failed' = failed \cup {p} /\ UNCHANGED <<phase, positions, checkpoints, data, slot, pool>>

SyncRepairs ==
    /\ phase = "sync repairs" /\ phase' = "clear copies" /\ DataBecomes(DataAfterRepair)
    /\ UNCHANGED <<failed, positions, checkpoints, slot, pool>>

ClearCopies ==
    /\ phase = "clear copies" /\ phase' = "redo" /\ slot' = [s \in Slots |-> FreeSlot(NoSnapshot)]
    /\ UNCHANGED <<failed, positions, checkpoints, data, pool>>

\* XLogReadBufferForRedo, for the next record of page p.  Only of the first is it known whether it
\* has an image.
Redo(p) ==
    LET n == replayed[p] + 1
    IN  /\ phase = "redo" /\ n <= inserted[p]
        /\ \E image \in BOOLEAN :
            /\ n = control.at[p] + 1 => (image <=> p \in control.imaged)
            /\ IF ~image /\ Visible(p) = Torn
               THEN failed' = failed \cup {p} /\ UNCHANGED <<replayed, buffer, dirty, justDirtied>>
               ELSE /\ failed' = failed /\ replayed' = [replayed EXCEPT ![p] = n]
                    /\ IF ~image /\ Visible(p) >= n THEN Load(p, Visible(p)) /\ UNCHANGED <<dirty, justDirtied>>
                       ELSE Load(p, IF image \/ Visible(p) = n - 1 THEN n ELSE Stale) /\ MarkDirty(p)
        /\ UNCHANGED <<phase, endLsn, inserted, durable, acked, checkpoints, data, slot, writing, needed, locked>>

EndRedo ==
    /\ phase = "redo" /\ replayed = inserted /\ phase' = "running" /\ replayed' = Origin
    /\ UNCHANGED <<failed, endLsn, inserted, durable, acked, checkpoints, data, slot, pool>>

\* The reduction is checked line by line, which is much quicker than all at once.
Next ==
    \/ \E p \in Pages : ReadPage(p) \/ EvictPage(p) \/ LockPage(p)
    \/ \E p \in Pages : LogChange(p) \/ SetHint(p)
    \/ LogOther \/ FlushWal \/ Commit
    \/ \E pages \in SUBSET Pages : StartWrite(pages)
    \/ CopyPages
    \/ SyncCopies
    \/ \E pages \in SUBSET Pages : WritePages(pages)
    \/ FreeSlots
    \/ BeginCheckpoint \/ SyncData \/ UpdateControlFile \/ RemoveOldWal
    \/ DataSyncFails \/ \E p \in Pages : ForgetPage(p)
    \/ Crash
    \/ SyncDataDirectory \/ SyncRepairs \/ ClearCopies
    \/ RepairPages \/ \E p \in Pages : RefuseRepair(p)
    \/ EndRedo \/ \E p \in Pages : Redo(p)

Spec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
\* What is proved: the properties of StorageProperties, in these terms.  The core has no checkpoint
\* record, so RecoverySucceeds does not say that the control file names a durable one.

AckedCommitsSurvive == NoLater(acked, durable) /\ (phase = "running" => \A p \in Pages : acked[p] <= Visible(p))
NoTornPageServed == phase = "running" => \A p \in Pages : Visible(p) # Torn
NoStalePageServed == phase = "running" => \A p \in Pages : Visible(p) \in {Torn, inserted[p]}
RecoverySucceeds == failed = {} /\ removed <= control.lsn /\ NoLater(control.at, durable)

WalBeforeData ==
    /\ NoLater(newest, durable)
    /\ \A s \in Slots, p \in Pages : \A copy \in {CopyIn(s), slot[s].file.durable} :
           copy.page = p => copy.version <= durable[p]

\* What CoreDisk asks of its user: no write replaces an unsynced copy, and each is of a version.
DiskIsUsedAsChecked ==
    /\ \A s \in Slots : SlotReusable(s) /\ slot[s].file.unsynced /\ phase # "down" => CopyIn(s).page \notin Pages
    /\ \A p \in unsynced : cached[p] >= 0
=============================================================================
