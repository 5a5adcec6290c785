------------------------------- MODULE Storage -------------------------------
(***************************************************************************)
(* How pages and WAL reach the disk, and how recovery gets them back, for  *)
(* each value of io_torn_pages_protection.  Written from PostgreSQL        *)
(* 19devel at b1187266e0; double_writes is our own design.  Faults are in  *)
(* StorageFaults, and what must hold is in StorageProperties.              *)
(*                                                                         *)
(* Simplified: a change is its own transaction and touches one page; the   *)
(* pool has no replacement policy; every start recovers; one timeline.     *)
(* Wider than PostgreSQL: a writer holds no content lock once it has its   *)
(* snapshot, so rows as well as hints may change during a write.           *)
(*                                                                         *)
(* To break it, replace one of the operators under "The rules" in a        *)
(* model's config, as the rule- and history- models do.                    *)
(*                                                                         *)
(* A label is one atomic step, and one function of the engine.  After an   *)
(* edit, `make generate` renews the translation at the end of this file,   *)
(* and repeats there the type comments, which are for Apalache.            *)
(***************************************************************************)
EXTENDS StorageValues

\* The say of the workload.  A model replaces this to bound it; steps that heal never ask.
Requested(step) == TRUE

(* --algorithm Storage {
variables
    \* ---- Settings and progress of this start ----
    \* io_torn_pages_protection, or "" while the server is down.
    \* @type: Str;
    mode \in {m \in Modes : ModeIsUsable(m)},
    \* A doublewrite slot is "free", "claimed" by a batch, "written" once that is in its data file,
    \* and "syncing" once a sync of the data files has it in view.
    \* @type: Int -> Str;
    slotState \in {FreeSlotsFor(mode, n) : n \in SlotCounts},
    \* "running", "down", "recovering", "finishing" (the end-of-recovery checkpoint), or "failed".
    \* @type: Str;
    phase = "running",

    \* ---- The WAL ----
    \* Every record, recycled or not.  Len(wal) is the insert position.
    \* @type: Seq($walRecord);
    wal = <<>>,
    \* How much of it the OS has been handed, and so survives a process crash.
    \* @type: Int;
    written = 0,
    \* How much the server believes is durable.
    \* @type: Int;
    flushed = 0,
    \* How much is, and so survives a power loss.
    \* @type: Int;
    durable = 0,
    \* How many records at the front are in recycled segments.  A rename can be lost, hence a block.
    \* @type: { cached: Int, durable: Int, unsynced: Set(Int) };
    removed = Block(0),
    \* The last record whose commit a client was told of.  Only the properties depend on it.
    \* @type: Int;
    acked = 0,

    \* ---- The other files ----
    \* Each page's block in its data file.
    \* @type: Int -> { cached: $page, durable: $page, unsynced: Set($page) };
    data = [p \in Pages |-> Block(IF p \in InitialPages THEN EmptyPage ELSE Blank)],
    \* Each slot's block in the double-write file, which keeps its old size until repair is over.
    \* @type: Int -> { cached: $copy, durable: $copy, unsynced: Set($copy) };
    copies = Filled(Block(NoCopy), SizeOf(slotState)),
    \* pg_control, which is always synced and never torn.
    \* @type: $control;
    control = NewControl(mode),

    \* ---- Shared memory ----
    \* Each page's shared buffer, or NoPage.
    \* @type: Int -> $page;
    buffer = Filled(NoPage, PageCount),
    \* The pages with BM_DIRTY.
    \* @type: Set(Int);
    dirty = {},
    \* Those that were changed since a writer last took their snapshot (BM_JUST_DIRTIED).
    \* @type: Set(Int);
    justDirtied = {},
    \* Those that BufferSync has yet to write (BM_CHECKPOINT_NEEDED).
    \* @type: Set(Int);
    needed = {},
    \* The page that each backend has locked for a change, or 0.
    \* @type: Str -> Int;
    locked = [b \in Backends |-> 0],
    \* The snapshots that each writer is taking to disk.
    \* @type: Str -> $batch;
    batch = [w \in Writers |-> NoBatch],
    \* RedoRecPtr, the redo point of the latest checkpoint to have begun.
    \* @type: Int;
    redoPtr = 0,
    \* The record of the checkpoint under way, or 0 until it has one.
    \* @type: Int;
    checkpointLsn = 0,
    \* The last record that redo has applied, or 0 outside recovery.
    \* @type: Int;
    replayed = 0,
    \* The pages that redo found missing, which a later truncation must explain (invalid_page_tab).
    \* @type: Set(Int);
    invalid = {},
    \* The label of the base backup, and the pages that it has read so far.
    \* @type: $backup;
    backup = NoBackup,

    \* How many faults have struck.  Only the models' bounds read it.
    \* @type: Int;
    faults = 0;

define {
    Cached == {p \in Pages : buffer[p] # NoPage}
    Locked == {locked[b] : b \in Backends}
    BeingWritten == UNION {PagesOf(batch[w]) : w \in Writers}
    Visible(p) == IF p \in Cached THEN buffer[p] ELSE data[p].cached
    HasRoomFor(p) == p \in Cached \/ Cardinality(Cached) < PoolSize
    Up == phase \notin {"down", "failed"}
    InsertAllowed == phase \in {"running", "finishing"}                 \* XLogInsertAllowed
    BackupRunning == pc["backup"] \notin {"StartBackup", "Done"}
    Checkpoints(from, to) == {i \in from..to : wal[i].kind = "checkpoint"}
    Detected(page) == Checksums /\ page = Torn                          \* PageIsVerified
    FreeSlotsFor(m, n) == Filled("free", IF m = "double_writes" THEN n ELSE 0)
    Relabel(from, to) == [s \in DOMAIN slotState |-> IF slotState[s] = from THEN to ELSE slotState[s]]
    Cut(pages) == [p \in Pages |-> IF p \in pages /\ data[p].cached # Blank
                                   THEN Write(data[p], Blank) ELSE data[p]]

    \* A sync promises nothing for a segment whose new name is still volatile.
    DurableAfterSync(lsn) == IF removed.unsynced = {} THEN lsn ELSE durable

    \* ---- The rules: WAL and checkpoints ----

    Acknowledgeable == flushed

    \* A page's first change after the redo point carries its image.  Backups need that in
    \* every mode, since they may read a page half-written (doublewrite rule 7).
    ImagesRequired == mode = "full_pages" \/ BackupRunning
    \* @type: $page => Bool;
    NeedsImage(page) == ImagesRequired /\ page.lsn <= redoPtr

    \* With checksums, even a write of nothing but hints can tear (XLogHintBitIsNeeded).
    HintNeedsImage(page) == Checksums /\ NeedsImage(page)

    \* XLogNeedsFlush.  It must choose its branch by the same test as XLogFlush.
    NeedsFlush(lsn) ==
        IF InsertAllowed THEN lsn > flushed ELSE control.standby /\ lsn > control.minRecovery

    \* UpdateMinRecoveryPoint: a standby is not consistent again until it has replayed this far.
    MinRecoveryCovering(lsn) == IF control.standby /\ lsn > control.minRecovery
                                THEN Max({lsn, replayed}) ELSE control.minRecovery

    \* The WAL must be flushed this far before any of a batch is written, even as a copy (rule 2).
    \* @type: Seq($page) => Int;
    FlushTarget(images) == Max({images[i].lsn : i \in DOMAIN images})

    \* TerminateBufferIO: a page that was changed during its write stays dirty.
    CleanedBy(pages) == pages \ justDirtied

    \* The checkpoint's sync of the data files (ProcessSyncRequests).
    DataAtCheckpoint == SyncAll(data)

    \* durable_rename: the folder is synced before the recycled segment is used.
    Recycled(n) == Sync(Write(removed, n))

    \* The WAL may be removed up to here.  Where it is cut depends on the segments' size.
    Removable == IF pc["backup"] = "StartBackup" THEN control.redo ELSE backup.label.redo
    RemovalPoints == removed.cached..Removable

    \* SyncDataDirectory: after a process crash, what a start reads may be only in the OS cache.
    DurableAtStart == written

    \* After a failed fsync a page may be nowhere else, and yet clean.  PostgreSQL never drops the
    \* cache, and under full_pages it need not: an image makes redo write that page again.
    StartDropsCache == {mode, control.mode} # {"full_pages"}
    DataAtStart == [p \in Pages |-> IF StartDropsCache THEN DropCache(Sync(data[p])) ELSE Sync(data[p])]

    \* ---- The rules: write combining ----
    \* A batch takes no page that is locked for a change or already being written, and never waits
    \* for one.  StorageCombining replaces MayLock and EagerBatch with those of the posted patch.

    \* A writer has its snapshots, so it keeps nobody from a page.
    MayLock(p) == TRUE

    Writable == (dirty \ Locked) \ BeingWritten

    \* A batch must fit the double-write buffer, or it would wait for ever.
    BatchLimit == IF mode = "double_writes" THEN Min({CombineLimit, SizeOf(slotState)})
                  ELSE CombineLimit

    RunFrom(p, followers) ==
        {q \in From(p) : q < p + BatchLimit /\ (p + 1)..q \subseteq followers}

    \* The checkpointer combines the pages that it needs.  An evictor writes its victim alone, or,
    \* from a bulk-write ring, eagerly with those after it that need no WAL flush.
    EagerBatch(p) == RunFrom(p, {q \in Writable : ~NeedsFlush(buffer[q].lsn)})
    Batches(w) ==
        IF w = "checkpointer" THEN {RunFrom(p, Writable \cap needed) : p \in Writable \cap needed}
        ELSE UNION {{{p}, EagerBatch(p)} : p \in Writable}

    \* ---- The rules: the double-write buffer ----

    \* Every write can tear, even one of nothing but hints, so every page gets a copy.
    \* @type: (Int, $page) => Bool;
    NeedsCopy(p, image) == TRUE

    \* 1. The copy is the snapshot, checksum and all, and the same bytes go to the data file.
    \* @type: ($batch, Int) => $page;
    ImageForCopy(b, i) == b.images[i]
    \* @type: ($batch, Int) => $page;
    ImageForData(b, i) == b.images[i]

    \* 3. The copy is durable before the data write starts.
    CopiesBeforeDataWrite == SyncAll(copies)

    \* 4. A slot may take a new copy only once the page that it protects is durable at home.
    SlotReusable(s) == slotState[s] = "free"

    \* 5. Recovery repairs every torn page, from all slots of the buffer as it was sized
    \*    before the crash, and syncs before it clears them.
    SlotsToScan == DOMAIN copies
    CopiesOf(p) == {s \in SlotsToScan : copies[s].cached.page = p}
    PagesToRepair == {p \in Pages : Detected(data[p].cached) /\ CopiesOf(p) # {}}
    DataAfterRepair == SyncAll(data)

    \* 6. A snapshot from before the redo point may lack changes that redo will not bring back.
    \*    Its tag is the shared redo point, read with the snapshot, not a backend's cached one.
    \* @type: $copy => Bool;
    CopyIsCurrent(copy) == copy.redo >= control.redo

    \* 7. Only checksums reveal a tear.  WAL without images is replayed only under protection.
    ModeIsUsable(m) == m = "double_writes" => Checksums
    MayReplay(m, walMode) ==
        walMode \in {"double_writes", "atomic_writes"} => m \in {"double_writes", "atomic_writes"}

    \* 11. A write to a slot takes with it the copies packed behind.  So an extent is filled in
    \*     order, and begun again only once all its slots are reusable.
    SlotIsOpen(s) == \/ SlotReusable(s) /\ copies[s].cached = NoCopy
                     \/ \A t \in DOMAIN slotState : SameExtent(s, t) => SlotReusable(t)

    \* 12. A copy begins a new block if the one before it is synced, so a write to these slots touches
    \*     no synced copy before them.  A device may spoil all of a block that it is writing.
    \* @type: Set(Int) => Set(Int);
    SyncedCopiesTouchedBy(slots) == {}

    \* ---- Used by the steps below ----

    \* The places in the batch of the pages that get a copy.
    \* @type: $batch => Seq(Int);
    ToCopy(b) == SelectSeq(AsSequence([i \in DOMAIN b.images |-> i]),
                           LAMBDA i : mode = "double_writes" /\ NeedsCopy(b.first + i - 1, b.images[i]))

    LowestSlots(n) ==
        SubSeq(SelectSeq(AsSequence([s \in DOMAIN slotState |-> s]), SlotIsOpen), 1, n)

    \* What a write to these slots does to another.
    \* @type: (Int, Set(Int)) => { cached: $copy, durable: $copy, unsynced: Set($copy) };
    Beside(s, slots) ==
        IF copies[s].cached # NoCopy /\ \E t \in slots : t < s /\ SameExtent(s, t) THEN Write(copies[s], NoCopy)
        ELSE IF s \in SyncedCopiesTouchedBy(slots) THEN [copies[s] EXCEPT !.unsynced = {NoCopy}]
        ELSE copies[s]

    CurrentCopies(p) == {s \in CopiesOf(p) : CopyIsCurrent(copies[s].cached)}
    NewestCopy(p) ==
        LET newest == Max({copies[s].cached.image.lsn : s \in CurrentCopies(p)})
        IN  copies[Min({s \in CurrentCopies(p) : copies[s].cached.image.lsn = newest})].cached

    ModeAt(lsn) == IF Checkpoints(control.redo + 1, lsn) = {} THEN control.mode
                   ELSE wal[Max(Checkpoints(control.redo + 1, lsn))].mode
    MayStart(m) ==
        /\ ModeIsUsable(m)
        /\ \A lsn \in (control.redo + 1)..Len(wal) :
               wal[lsn].kind # "checkpoint" => MayReplay(m, ModeAt(lsn))

    Restartpoints == IF phase = "recovering" /\ control.standby /\ invalid = {}
                     THEN Checkpoints(control.checkpoint + 1, replayed) ELSE {}
    Commits == {lsn \in (acked + 1)..Acknowledgeable : IsCommit(wal[lsn])}
}

macro MarkDirty(p) { dirty := dirty \cup {p}; justDirtied := justDirtied \cup {p} }

\* ReadBuffer fails on a page that it sees is torn, and waits for an evictor if the pool is full.
macro AwaitReadable(p) { await HasRoomFor(p) /\ MayLock(p) /\ ~Detected(Visible(p)) }

macro FlushAllWal() { written := Len(wal); flushed := Len(wal); durable := DurableAfterSync(Len(wal)) }

\* smgrtruncate: DropRelationBuffers, then ftruncate.
macro CutOff(pages) {
    await pages \cap (Locked \cup BeingWritten) = {};
    buffer := [q \in Pages |-> IF q \in pages THEN NoPage ELSE buffer[q]];
    dirty := dirty \ pages; justDirtied := justDirtied \ pages; needed := needed \ pages;
    data := Cut(pages)
}

macro NextWriteStep() {
    if (ToCopy(batch[self]) # <<>>) { goto CopyPages } else { goto WritePages }
}

macro NextRedoStep() { if (replayed < Len(wal)) { goto Redo } else { goto EndRedo } }

\* ---------------------------------- Backends ----------------------------------

process (Backend \in Backends) {
  LockPage: while (TRUE) {              \* ReadBuffer, LockBuffer, MarkBufferDirty
        await phase = "running" /\ Requested("LockPage");
        with (p \in Pages \ Locked) {
            AwaitReadable(p); buffer[p] := Visible(p); locked[self] := p; MarkDirty(p)
        };
  LogChange:                            \* XLogInsert, PageSetLSN; a blank page extends the relation
        \* One step, as XLogInsertRecord looks at the redo point again under its lock.
        with (p = locked[self], page = WithRow(buffer[p], Len(wal) + 1)) {
            wal := Append(wal, IF buffer[p] = Blank THEN Record("init", p, NoPage)
                               ELSE Record("change", p, IF NeedsImage(buffer[p]) THEN page ELSE NoPage));
            buffer[p] := page
        };
        locked[self] := 0
    }
}

\* Any backend may take each of the next steps at any time.

process (Reading = "read") {
  ReadPage: while (TRUE) {              \* ReadBuffer
        await phase = "running" /\ Requested("ReadPage");
        with (p \in Pages \ Cached) { AwaitReadable(p); buffer[p] := Visible(p) }
    }
}

process (Evicting = "evict") {
  EvictPage: while (TRUE) {             \* InvalidateVictimBuffer
        with (p \in (Cached \ dirty) \ Locked) { buffer[p] := NoPage }
    }
}

\* One step, as DELAY_CHKPT_START keeps BufferSync from seeing the record without the dirty flag.
process (Hinting = "hint") {
  SetHint: while (TRUE) {               \* MarkBufferDirtyHint, XLogSaveBufferForHint
        await phase = "running" /\ Requested("SetHint");
        with (p \in Pages \ Locked, hinted = [Visible(p) EXCEPT !.hint = TRUE],
              image = [hinted EXCEPT !.lsn = Len(wal) + 1]) {
            AwaitReadable(p);
            await Visible(p).kind = "page" /\ ~Visible(p).hint;
            if (p \notin justDirtied /\ HintNeedsImage(hinted)) {
                wal := Append(wal, Record("hint", p, image));
                buffer[p] := IF p \in dirty THEN hinted ELSE image
            } else { buffer[p] := hinted };
            MarkDirty(p)
        }
    }
}

process (Committing = "commit") {
  Commit: while (TRUE) {                \* RecordTransactionCommit, for a whole group
        await phase = "running" /\ Commits # {};
        acked := Max(Commits)
    }
}

\* One step each: no checkpoint may count on buffers that are gone while their file is still whole.
\* RelationTruncate sees to that with DELAY_CHKPT_START and DELAY_CHKPT_COMPLETE.  A drop needs
\* neither in PostgreSQL, where the relation is never read again; here it may be.
process (Truncating = "truncate") {
  Truncate: while (TRUE) {              \* RelationTruncate
        await phase = "running" /\ Requested("Truncate");
        with (p \in Pages) {
            wal := Append(wal, Record("truncate", p, NoPage)); FlushAllWal(); CutOff(From(p))
        }
    }
}

process (Dropping = "drop") {
  Drop: while (TRUE) {                  \* mdunlink, which empties the file and unlinks it later
        await phase = "running" /\ Requested("Drop");
        with (relation \in Relations) {
            wal := Append(wal, Record("drop", Min(relation), NoPage)); FlushAllWal(); CutOff(relation)
        }
    }
}

process (WritingWal = "write-wal") {
  WriteWal: while (TRUE) {              \* XLogWrite
        await written < Len(wal);
        written := Len(wal)
    }
}

process (SyncingWal = "sync-wal") {
  SyncWal: while (TRUE) {               \* issue_xlog_fsync
        await InsertAllowed /\ flushed < written;
        flushed := written; durable := DurableAfterSync(written)
    }
}

\* ---------------------------------- Writing pages: FlushBuffer ----------------------------------

process (Writer \in Writers) {
  StartWrite: while (TRUE) {            \* StartBufferIO, PageSetChecksumCopy
        with (pages \in Batches(self),
              images = AsSequence([i \in 1..Cardinality(pages) |-> buffer[Min(pages) + i - 1]])) {
            batch[self] := [first |-> Min(pages), images |-> images, redo |-> redoPtr, slots |-> <<>>];
            justDirtied := justDirtied \ pages;
            if (~NeedsFlush(FlushTarget(images))) { NextWriteStep() }
        };
  FlushWal:                             \* XLogFlush
        with (lsn = FlushTarget(batch[self].images)) {
            if (~InsertAllowed) { control.minRecovery := MinRecoveryCovering(lsn) }
            else if (lsn > flushed) { FlushAllWal() }
        };
        NextWriteStep();
  CopyPages:                            \* all slots at once, so that writers cannot deadlock
        await Cardinality({s \in DOMAIN slotState : SlotIsOpen(s)}) >= Len(ToCopy(batch[self]));
        with (b = batch[self], places = ToCopy(b), slots = LowestSlots(Len(places)),
              nth = [s \in {slots[i] : i \in DOMAIN slots} |-> places[CHOOSE i \in DOMAIN slots : slots[i] = s]]) {
            copies := [s \in DOMAIN copies |->
                          IF s \notin DOMAIN nth THEN Beside(s, DOMAIN nth)
                          ELSE Write(copies[s], Copy(b.first + nth[s] - 1, ImageForCopy(b, nth[s]), b.redo))];
            slotState := [s \in DOMAIN slotState |-> IF s \in DOMAIN nth THEN "claimed" ELSE slotState[s]];
            batch[self].slots := slots
        };
  SyncCopies:                           \* one fsync for the batch
        copies := CopiesBeforeDataWrite;
  WritePages:                           \* smgrwritev, TerminateBufferIO
        with (b = batch[self], pages = PagesOf(b), cleaned = CleanedBy(pages)) {
            data := [p \in Pages |-> IF p \in pages THEN Write(data[p], ImageForData(b, p - b.first + 1))
                                     ELSE data[p]];
            slotState := [s \in DOMAIN slotState |->
                             IF \E i \in DOMAIN b.slots : b.slots[i] = s THEN "written" ELSE slotState[s]];
            \* BufferSync is done with a page once it is clean, or written from a snapshot taken
            \* since the redo point.
            needed := needed \ (IF b.redo = redoPtr THEN pages ELSE cleaned);
            dirty := dirty \ cleaned; justDirtied := justDirtied \ cleaned;
            batch[self] := NoBatch
        }
    }
}

\* A writer that finds the buffer full takes these steps itself.  An fsync covers only the writes
\* that came before it, so the slots are noted first.
process (Reclaimer = "reclaim") {
  NoteSlots: while (TRUE) {
        await \E s \in DOMAIN slotState : slotState[s] = "written";
        slotState := Relabel("written", "syncing");
  FreeSlots:
        data := SyncAll(data);
        slotState := Relabel("syncing", "free")
    }
}

\* ---------------------------------- CreateCheckPoint, CreateRestartPoint ----------------------------------

process (Checkpoint = "checkpoint") {
  BeginCheckpoint: while (TRUE) {
        if (Restartpoints # {}) {
            await Requested("Restartpoint");
            checkpointLsn := Max(Restartpoints);
            redoPtr := wal[checkpointLsn].redo
        } else {
            await \/ phase = "running" /\ Requested("BeginCheckpoint")
                  \/ phase = "finishing" /\ control.checkpoint <= replayed;
            redoPtr := Len(wal)
        };
        needed := dirty;                \* BufferSync
  SyncData:
        await needed = {};
        data := DataAtCheckpoint;
        if (checkpointLsn # 0) { goto UpdateControlFile };
  LogCheckpoint:
        wal := Append(wal, CheckpointRecord(redoPtr, mode));
        checkpointLsn := Len(wal);
  UpdateControlFile:                    \* one sector, written and synced
        await flushed >= checkpointLsn;
        control := [checkpoint |-> checkpointLsn, redo |-> redoPtr, mode |-> wal[checkpointLsn].mode,
                    standby |-> control.standby,
                    minRecovery |-> IF control.standby THEN Max({control.minRecovery, checkpointLsn}) ELSE 0];
        checkpointLsn := 0;
  RemoveOldWal:                         \* RemoveOldXlogFiles
        with (n \in RemovalPoints) { if (n > removed.cached) { removed := Recycled(n) } }
    }
}

\* ---------------------------------- StartupXLOG ----------------------------------

process (Startup = "startup") {
  StartServer: while (TRUE) {
        await phase = "down";
        with (m \in Modes, n \in SlotCounts) { await MayStart(m); mode := m; slotState := FreeSlotsFor(m, n) };
        phase := "recovering"; flushed := written; redoPtr := control.redo; replayed := control.redo;
  SyncDataDirectory:
        durable := DurableAtStart; removed := Sync(removed);
        data := DataAtStart; copies := SyncAll(copies);
  RepairPages:
        await Up;
        if (\E p \in PagesToRepair : CurrentCopies(p) = {}) { phase := "failed"; goto RepairPages }
        else { data := [p \in Pages |-> IF p \in PagesToRepair THEN Write(data[p], NewestCopy(p).image)
                                        ELSE data[p]] };
  SyncRepairs:
        data := DataAfterRepair;
  ClearCopies:                          \* which also gives the buffer its new size
        copies := Filled(Block(NoCopy), SizeOf(slotState));
        NextRedoStep();
  Redo:                                 \* ApplyWalRecord, XLogReadBufferForRedo
        await Up;
        with (lsn = replayed + 1, r = wal[lsn]) {
            if (PagesCut(r) # {}) {     \* smgr_redo
                control.minRecovery := MinRecoveryCovering(lsn);
                CutOff(PagesCut(r));
                invalid := invalid \ PagesCut(r)
            } else if (r.kind # "checkpoint") {
                await HasRoomFor(r.page) /\ MayLock(r.page);
                with (p = r.page, page = Visible(p)) {
                    if (r.image # NoPage) { buffer[p] := r.image; MarkDirty(p) }
                    else if (r.kind = "init") { buffer[p] := WithRow(Blank, lsn); MarkDirty(p) }
                    else if (Detected(page)) { phase := "failed" }
                    else if (page = Blank) { invalid := invalid \cup {p} }
                    else if (page.lsn >= lsn) { buffer[p] := page }
                    else { buffer[p] := WithRow(page, lsn); MarkDirty(p) }
                }
            };
            if (phase # "failed") { replayed := lsn }
        };
        NextRedoStep();
  EndRedo:                              \* XLogCheckInvalidPages; for a standby, promotion
        await Up /\ pc["checkpoint"] = "BeginCheckpoint";
        if (invalid # {}) { phase := "failed"; goto EndRedo }
        else { phase := "finishing"; control.standby := FALSE };
  OpenForWrites:                        \* the checkpoint has recorded this start's mode
        \* PostgreSQL opens a promoted standby without one, so there it must log the mode instead.
        await control.checkpoint > replayed /\ pc["checkpoint"] = "BeginCheckpoint";
        phase := "running"; replayed := 0
    }
}

\* ---------------------------------- do_pg_backup_start, do_pg_backup_stop ----------------------------------

process (BaseBackup = "backup") {
  StartBackup:
    await phase = "running" /\ pc["checkpoint"] = "BeginCheckpoint" /\ Requested("StartBackup");
    backup.label := control;
  WriteLabel:                           \* after a checkpoint that began once images were forced
    await control.checkpoint > backup.label.checkpoint;
    backup.label := control;
  BackUpPage:                           \* a read beside a write may get some sectors of each
    with (p = Len(backup.pages) + 1,
          writes = {batch[w].images[p - batch[w].first + 1] :
                       w \in {x \in Writers : pc[x] = "WritePages" /\ p \in PagesOf(batch[x])}},
          page \in Outcomes([Block(data[p].cached) EXCEPT !.unsynced = writes], PageTears, Torn)) {
        backup.pages := Append(backup.pages, page)
    };
    if (Len(backup.pages) < PageCount) { goto BackUpPage };
  StopBackup:
    backup.label.standby := TRUE || backup.label.minRecovery := Len(wal)
}
} *)
\* BEGIN TRANSLATION
VARIABLES
    \* @type: Str;
    mode,
    \* @type: Int -> Str;
    slotState,
    \* @type: Str;
    phase,
    \* @type: Seq($walRecord);
    wal,
    \* @type: Int;
    written,
    \* @type: Int;
    flushed,
    \* @type: Int;
    durable,
    \* @type: { cached: Int, durable: Int, unsynced: Set(Int) };
    removed,
    \* @type: Int;
    acked,
    \* @type: Int -> { cached: $page, durable: $page, unsynced: Set($page) };
    data,
    \* @type: Int -> { cached: $copy, durable: $copy, unsynced: Set($copy) };
    copies,
    \* @type: $control;
    control,
    \* @type: Int -> $page;
    buffer,
    \* @type: Set(Int);
    dirty,
    \* @type: Set(Int);
    justDirtied,
    \* @type: Set(Int);
    needed,
    \* @type: Str -> Int;
    locked,
    \* @type: Str -> $batch;
    batch,
    \* @type: Int;
    redoPtr,
    \* @type: Int;
    checkpointLsn,
    \* @type: Int;
    replayed,
    \* @type: Set(Int);
    invalid,
    \* @type: $backup;
    backup,
    \* @type: Int;
    faults,
    \* @type: Str -> Str;
    pc

(* define statement *)
Cached == {p \in Pages : buffer[p] # NoPage}
Locked == {locked[b] : b \in Backends}
BeingWritten == UNION {PagesOf(batch[w]) : w \in Writers}
Visible(p) == IF p \in Cached THEN buffer[p] ELSE data[p].cached
HasRoomFor(p) == p \in Cached \/ Cardinality(Cached) < PoolSize
Up == phase \notin {"down", "failed"}
InsertAllowed == phase \in {"running", "finishing"}
BackupRunning == pc["backup"] \notin {"StartBackup", "Done"}
Checkpoints(from, to) == {i \in from..to : wal[i].kind = "checkpoint"}
Detected(page) == Checksums /\ page = Torn
FreeSlotsFor(m, n) == Filled("free", IF m = "double_writes" THEN n ELSE 0)
Relabel(from, to) == [s \in DOMAIN slotState |-> IF slotState[s] = from THEN to ELSE slotState[s]]
Cut(pages) == [p \in Pages |-> IF p \in pages /\ data[p].cached # Blank
                               THEN Write(data[p], Blank) ELSE data[p]]


DurableAfterSync(lsn) == IF removed.unsynced = {} THEN lsn ELSE durable



Acknowledgeable == flushed



ImagesRequired == mode = "full_pages" \/ BackupRunning

\* @type: $page => Bool;
NeedsImage(page) == ImagesRequired /\ page.lsn <= redoPtr


HintNeedsImage(page) == Checksums /\ NeedsImage(page)


NeedsFlush(lsn) ==
    IF InsertAllowed THEN lsn > flushed ELSE control.standby /\ lsn > control.minRecovery


MinRecoveryCovering(lsn) == IF control.standby /\ lsn > control.minRecovery
                            THEN Max({lsn, replayed}) ELSE control.minRecovery



\* @type: Seq($page) => Int;
FlushTarget(images) == Max({images[i].lsn : i \in DOMAIN images})


CleanedBy(pages) == pages \ justDirtied


DataAtCheckpoint == SyncAll(data)


Recycled(n) == Sync(Write(removed, n))


Removable == IF pc["backup"] = "StartBackup" THEN control.redo ELSE backup.label.redo
RemovalPoints == removed.cached..Removable


DurableAtStart == written



StartDropsCache == {mode, control.mode} # {"full_pages"}
DataAtStart == [p \in Pages |-> IF StartDropsCache THEN DropCache(Sync(data[p])) ELSE Sync(data[p])]






MayLock(p) == TRUE

Writable == (dirty \ Locked) \ BeingWritten


BatchLimit == IF mode = "double_writes" THEN Min({CombineLimit, SizeOf(slotState)})
              ELSE CombineLimit

RunFrom(p, followers) ==
    {q \in From(p) : q < p + BatchLimit /\ (p + 1)..q \subseteq followers}



EagerBatch(p) == RunFrom(p, {q \in Writable : ~NeedsFlush(buffer[q].lsn)})
Batches(w) ==
    IF w = "checkpointer" THEN {RunFrom(p, Writable \cap needed) : p \in Writable \cap needed}
    ELSE UNION {{{p}, EagerBatch(p)} : p \in Writable}





\* @type: (Int, $page) => Bool;
NeedsCopy(p, image) == TRUE



\* @type: ($batch, Int) => $page;
ImageForCopy(b, i) == b.images[i]

\* @type: ($batch, Int) => $page;
ImageForData(b, i) == b.images[i]


CopiesBeforeDataWrite == SyncAll(copies)


SlotReusable(s) == slotState[s] = "free"



SlotsToScan == DOMAIN copies
CopiesOf(p) == {s \in SlotsToScan : copies[s].cached.page = p}
PagesToRepair == {p \in Pages : Detected(data[p].cached) /\ CopiesOf(p) # {}}
DataAfterRepair == SyncAll(data)




\* @type: $copy => Bool;
CopyIsCurrent(copy) == copy.redo >= control.redo


ModeIsUsable(m) == m = "double_writes" => Checksums
MayReplay(m, walMode) ==
    walMode \in {"double_writes", "atomic_writes"} => m \in {"double_writes", "atomic_writes"}



SlotIsOpen(s) == \/ SlotReusable(s) /\ copies[s].cached = NoCopy
                 \/ \A t \in DOMAIN slotState : SameExtent(s, t) => SlotReusable(t)




\* @type: Set(Int) => Set(Int);
SyncedCopiesTouchedBy(slots) == {}





\* @type: $batch => Seq(Int);
ToCopy(b) == SelectSeq(AsSequence([i \in DOMAIN b.images |-> i]),
                       LAMBDA i : mode = "double_writes" /\ NeedsCopy(b.first + i - 1, b.images[i]))

LowestSlots(n) ==
    SubSeq(SelectSeq(AsSequence([s \in DOMAIN slotState |-> s]), SlotIsOpen), 1, n)



\* @type: (Int, Set(Int)) => { cached: $copy, durable: $copy, unsynced: Set($copy) };
Beside(s, slots) ==
    IF copies[s].cached # NoCopy /\ \E t \in slots : t < s /\ SameExtent(s, t) THEN Write(copies[s], NoCopy)
    ELSE IF s \in SyncedCopiesTouchedBy(slots) THEN [copies[s] EXCEPT !.unsynced = {NoCopy}]
    ELSE copies[s]

CurrentCopies(p) == {s \in CopiesOf(p) : CopyIsCurrent(copies[s].cached)}
NewestCopy(p) ==
    LET newest == Max({copies[s].cached.image.lsn : s \in CurrentCopies(p)})
    IN  copies[Min({s \in CurrentCopies(p) : copies[s].cached.image.lsn = newest})].cached

ModeAt(lsn) == IF Checkpoints(control.redo + 1, lsn) = {} THEN control.mode
               ELSE wal[Max(Checkpoints(control.redo + 1, lsn))].mode
MayStart(m) ==
    /\ ModeIsUsable(m)
    /\ \A lsn \in (control.redo + 1)..Len(wal) :
           wal[lsn].kind # "checkpoint" => MayReplay(m, ModeAt(lsn))

Restartpoints == IF phase = "recovering" /\ control.standby /\ invalid = {}
                 THEN Checkpoints(control.checkpoint + 1, replayed) ELSE {}
Commits == {lsn \in (acked + 1)..Acknowledgeable : IsCommit(wal[lsn])}


vars == << mode, slotState, phase, wal, written, flushed, durable, removed, acked, data, copies,
           control, buffer, dirty, justDirtied, needed, locked, batch, redoPtr, checkpointLsn,
           replayed, invalid, backup, faults, pc >>

ProcSet == (Backends) \cup {"read"} \cup {"evict"} \cup {"hint"} \cup {"commit"} \cup {"truncate"} \cup {"drop"} \cup {"write-wal"} \cup {"sync-wal"} \cup (Writers) \cup {"reclaim"} \cup {"checkpoint"} \cup {"startup"} \cup {"backup"}

Init == (* Global variables *)
        /\ mode \in {m \in Modes : ModeIsUsable(m)}
        /\ slotState \in {FreeSlotsFor(mode, n) : n \in SlotCounts}
        /\ phase = "running"
        /\ wal = <<>>
        /\ written = 0
        /\ flushed = 0
        /\ durable = 0
        /\ removed = Block(0)
        /\ acked = 0
        /\ data = [p \in Pages |-> Block(IF p \in InitialPages THEN EmptyPage ELSE Blank)]
        /\ copies = Filled(Block(NoCopy), SizeOf(slotState))
        /\ control = NewControl(mode)
        /\ buffer = Filled(NoPage, PageCount)
        /\ dirty = {}
        /\ justDirtied = {}
        /\ needed = {}
        /\ locked = [b \in Backends |-> 0]
        /\ batch = [w \in Writers |-> NoBatch]
        /\ redoPtr = 0
        /\ checkpointLsn = 0
        /\ replayed = 0
        /\ invalid = {}
        /\ backup = NoBackup
        /\ faults = 0
        /\ pc = [self \in ProcSet |-> CASE self \in Backends -> "LockPage"
                                        [] self = "read" -> "ReadPage"
                                        [] self = "evict" -> "EvictPage"
                                        [] self = "hint" -> "SetHint"
                                        [] self = "commit" -> "Commit"
                                        [] self = "truncate" -> "Truncate"
                                        [] self = "drop" -> "Drop"
                                        [] self = "write-wal" -> "WriteWal"
                                        [] self = "sync-wal" -> "SyncWal"
                                        [] self \in Writers -> "StartWrite"
                                        [] self = "reclaim" -> "NoteSlots"
                                        [] self = "checkpoint" -> "BeginCheckpoint"
                                        [] self = "startup" -> "StartServer"
                                        [] self = "backup" -> "StartBackup"]

LockPage(self) == /\ pc[self] = "LockPage"
                  /\ phase = "running" /\ Requested("LockPage")
                  /\ \E p \in Pages \ Locked:
                       /\ HasRoomFor(p) /\ MayLock(p) /\ ~Detected(Visible(p))
                       /\ buffer' = [buffer EXCEPT ![p] = Visible(p)]
                       /\ locked' = [locked EXCEPT ![self] = p]
                       /\ dirty' = (dirty \cup {p})
                       /\ justDirtied' = (justDirtied \cup {p})
                  /\ pc' = [pc EXCEPT ![self] = "LogChange"]
                  /\ UNCHANGED << mode, slotState, phase, wal, written, flushed, durable, removed,
                                  acked, data, copies, control, needed, batch, redoPtr,
                                  checkpointLsn, replayed, invalid, backup, faults >>

LogChange(self) == /\ pc[self] = "LogChange"
                   /\ LET p == locked[self] IN
                        LET page == WithRow(buffer[p], Len(wal) + 1) IN
                          /\ wal' = Append(wal, IF buffer[p] = Blank THEN Record("init", p, NoPage)
                                                ELSE Record("change", p, IF NeedsImage(buffer[p]) THEN page ELSE NoPage))
                          /\ buffer' = [buffer EXCEPT ![p] = page]
                   /\ locked' = [locked EXCEPT ![self] = 0]
                   /\ pc' = [pc EXCEPT ![self] = "LockPage"]
                   /\ UNCHANGED << mode, slotState, phase, written, flushed, durable, removed, acked,
                                   data, copies, control, dirty, justDirtied, needed, batch, redoPtr,
                                   checkpointLsn, replayed, invalid, backup, faults >>

Backend(self) == LockPage(self) \/ LogChange(self)

ReadPage == /\ pc["read"] = "ReadPage"
            /\ phase = "running" /\ Requested("ReadPage")
            /\ \E p \in Pages \ Cached:
                 /\ HasRoomFor(p) /\ MayLock(p) /\ ~Detected(Visible(p))
                 /\ buffer' = [buffer EXCEPT ![p] = Visible(p)]
            /\ pc' = [pc EXCEPT !["read"] = "ReadPage"]
            /\ UNCHANGED << mode, slotState, phase, wal, written, flushed, durable, removed, acked,
                            data, copies, control, dirty, justDirtied, needed, locked, batch,
                            redoPtr, checkpointLsn, replayed, invalid, backup, faults >>

Reading == ReadPage

EvictPage == /\ pc["evict"] = "EvictPage"
             /\ \E p \in (Cached \ dirty) \ Locked:
                  buffer' = [buffer EXCEPT ![p] = NoPage]
             /\ pc' = [pc EXCEPT !["evict"] = "EvictPage"]
             /\ UNCHANGED << mode, slotState, phase, wal, written, flushed, durable, removed, acked,
                             data, copies, control, dirty, justDirtied, needed, locked, batch,
                             redoPtr, checkpointLsn, replayed, invalid, backup, faults >>

Evicting == EvictPage

SetHint == /\ pc["hint"] = "SetHint"
           /\ phase = "running" /\ Requested("SetHint")
           /\ \E p \in Pages \ Locked:
                LET hinted == [Visible(p) EXCEPT !.hint = TRUE] IN
                  LET image == [hinted EXCEPT !.lsn = Len(wal) + 1] IN
                    /\ HasRoomFor(p) /\ MayLock(p) /\ ~Detected(Visible(p))
                    /\ Visible(p).kind = "page" /\ ~Visible(p).hint
                    /\ IF p \notin justDirtied /\ HintNeedsImage(hinted)
                          THEN /\ wal' = Append(wal, Record("hint", p, image))
                               /\ buffer' = [buffer EXCEPT ![p] = IF p \in dirty THEN hinted ELSE image]
                          ELSE /\ buffer' = [buffer EXCEPT ![p] = hinted]
                               /\ wal' = wal
                    /\ dirty' = (dirty \cup {p})
                    /\ justDirtied' = (justDirtied \cup {p})
           /\ pc' = [pc EXCEPT !["hint"] = "SetHint"]
           /\ UNCHANGED << mode, slotState, phase, written, flushed, durable, removed, acked, data,
                           copies, control, needed, locked, batch, redoPtr, checkpointLsn, replayed,
                           invalid, backup, faults >>

Hinting == SetHint

Commit == /\ pc["commit"] = "Commit"
          /\ phase = "running" /\ Commits # {}
          /\ acked' = Max(Commits)
          /\ pc' = [pc EXCEPT !["commit"] = "Commit"]
          /\ UNCHANGED << mode, slotState, phase, wal, written, flushed, durable, removed, data,
                          copies, control, buffer, dirty, justDirtied, needed, locked, batch,
                          redoPtr, checkpointLsn, replayed, invalid, backup, faults >>

Committing == Commit

Truncate == /\ pc["truncate"] = "Truncate"
            /\ phase = "running" /\ Requested("Truncate")
            /\ \E p \in Pages:
                 /\ wal' = Append(wal, Record("truncate", p, NoPage))
                 /\ written' = Len(wal')
                 /\ flushed' = Len(wal')
                 /\ durable' = DurableAfterSync(Len(wal'))
                 /\ (From(p)) \cap (Locked \cup BeingWritten) = {}
                 /\ buffer' = [q \in Pages |-> IF q \in (From(p)) THEN NoPage ELSE buffer[q]]
                 /\ dirty' = dirty \ (From(p))
                 /\ justDirtied' = justDirtied \ (From(p))
                 /\ needed' = needed \ (From(p))
                 /\ data' = Cut((From(p)))
            /\ pc' = [pc EXCEPT !["truncate"] = "Truncate"]
            /\ UNCHANGED << mode, slotState, phase, removed, acked, copies, control, locked, batch,
                            redoPtr, checkpointLsn, replayed, invalid, backup, faults >>

Truncating == Truncate

Drop == /\ pc["drop"] = "Drop"
        /\ phase = "running" /\ Requested("Drop")
        /\ \E relation \in Relations:
             /\ wal' = Append(wal, Record("drop", Min(relation), NoPage))
             /\ written' = Len(wal')
             /\ flushed' = Len(wal')
             /\ durable' = DurableAfterSync(Len(wal'))
             /\ relation \cap (Locked \cup BeingWritten) = {}
             /\ buffer' = [q \in Pages |-> IF q \in relation THEN NoPage ELSE buffer[q]]
             /\ dirty' = dirty \ relation
             /\ justDirtied' = justDirtied \ relation
             /\ needed' = needed \ relation
             /\ data' = Cut(relation)
        /\ pc' = [pc EXCEPT !["drop"] = "Drop"]
        /\ UNCHANGED << mode, slotState, phase, removed, acked, copies, control, locked, batch,
                        redoPtr, checkpointLsn, replayed, invalid, backup, faults >>

Dropping == Drop

WriteWal == /\ pc["write-wal"] = "WriteWal"
            /\ written < Len(wal)
            /\ written' = Len(wal)
            /\ pc' = [pc EXCEPT !["write-wal"] = "WriteWal"]
            /\ UNCHANGED << mode, slotState, phase, wal, flushed, durable, removed, acked, data,
                            copies, control, buffer, dirty, justDirtied, needed, locked, batch,
                            redoPtr, checkpointLsn, replayed, invalid, backup, faults >>

WritingWal == WriteWal

SyncWal == /\ pc["sync-wal"] = "SyncWal"
           /\ InsertAllowed /\ flushed < written
           /\ flushed' = written
           /\ durable' = DurableAfterSync(written)
           /\ pc' = [pc EXCEPT !["sync-wal"] = "SyncWal"]
           /\ UNCHANGED << mode, slotState, phase, wal, written, removed, acked, data, copies,
                           control, buffer, dirty, justDirtied, needed, locked, batch, redoPtr,
                           checkpointLsn, replayed, invalid, backup, faults >>

SyncingWal == SyncWal

StartWrite(self) == /\ pc[self] = "StartWrite"
                    /\ \E pages \in Batches(self):
                         LET images == AsSequence([i \in 1..Cardinality(pages) |-> buffer[Min(pages) + i - 1]]) IN
                           /\ batch' = [batch EXCEPT ![self] = [first |-> Min(pages), images |-> images, redo |-> redoPtr, slots |-> <<>>]]
                           /\ justDirtied' = justDirtied \ pages
                           /\ IF ~NeedsFlush(FlushTarget(images))
                                 THEN /\ IF ToCopy(batch'[self]) # <<>>
                                            THEN /\ pc' = [pc EXCEPT ![self] = "CopyPages"]
                                            ELSE /\ pc' = [pc EXCEPT ![self] = "WritePages"]
                                 ELSE /\ pc' = [pc EXCEPT ![self] = "FlushWal"]
                    /\ UNCHANGED << mode, slotState, phase, wal, written, flushed, durable, removed,
                                    acked, data, copies, control, buffer, dirty, needed, locked,
                                    redoPtr, checkpointLsn, replayed, invalid, backup, faults >>

FlushWal(self) == /\ pc[self] = "FlushWal"
                  /\ LET lsn == FlushTarget(batch[self].images) IN
                       IF ~InsertAllowed
                          THEN /\ control' = [control EXCEPT !.minRecovery = MinRecoveryCovering(lsn)]
                               /\ UNCHANGED << written, flushed, durable >>
                          ELSE /\ IF lsn > flushed
                                     THEN /\ written' = Len(wal)
                                          /\ flushed' = Len(wal)
                                          /\ durable' = DurableAfterSync(Len(wal))
                                     ELSE /\ TRUE
                                          /\ UNCHANGED << written, flushed, durable >>
                               /\ UNCHANGED control
                  /\ IF ToCopy(batch[self]) # <<>>
                        THEN /\ pc' = [pc EXCEPT ![self] = "CopyPages"]
                        ELSE /\ pc' = [pc EXCEPT ![self] = "WritePages"]
                  /\ UNCHANGED << mode, slotState, phase, wal, removed, acked, data, copies, buffer,
                                  dirty, justDirtied, needed, locked, batch, redoPtr, checkpointLsn,
                                  replayed, invalid, backup, faults >>

CopyPages(self) == /\ pc[self] = "CopyPages"
                   /\ Cardinality({s \in DOMAIN slotState : SlotIsOpen(s)}) >= Len(ToCopy(batch[self]))
                   /\ LET b == batch[self] IN
                        LET places == ToCopy(b) IN
                          LET slots == LowestSlots(Len(places)) IN
                            LET nth == [s \in {slots[i] : i \in DOMAIN slots} |-> places[CHOOSE i \in DOMAIN slots : slots[i] = s]] IN
                              /\ copies' = [s \in DOMAIN copies |->
                                               IF s \notin DOMAIN nth THEN Beside(s, DOMAIN nth)
                                               ELSE Write(copies[s], Copy(b.first + nth[s] - 1, ImageForCopy(b, nth[s]), b.redo))]
                              /\ slotState' = [s \in DOMAIN slotState |-> IF s \in DOMAIN nth THEN "claimed" ELSE slotState[s]]
                              /\ batch' = [batch EXCEPT ![self].slots = slots]
                   /\ pc' = [pc EXCEPT ![self] = "SyncCopies"]
                   /\ UNCHANGED << mode, phase, wal, written, flushed, durable, removed, acked, data,
                                   control, buffer, dirty, justDirtied, needed, locked, redoPtr,
                                   checkpointLsn, replayed, invalid, backup, faults >>

SyncCopies(self) == /\ pc[self] = "SyncCopies"
                    /\ copies' = CopiesBeforeDataWrite
                    /\ pc' = [pc EXCEPT ![self] = "WritePages"]
                    /\ UNCHANGED << mode, slotState, phase, wal, written, flushed, durable, removed,
                                    acked, data, control, buffer, dirty, justDirtied, needed, locked,
                                    batch, redoPtr, checkpointLsn, replayed, invalid, backup, faults >>

WritePages(self) == /\ pc[self] = "WritePages"
                    /\ LET b == batch[self] IN
                         LET pages == PagesOf(b) IN
                           LET cleaned == CleanedBy(pages) IN
                             /\ data' = [p \in Pages |-> IF p \in pages THEN Write(data[p], ImageForData(b, p - b.first + 1))
                                                         ELSE data[p]]
                             /\ slotState' = [s \in DOMAIN slotState |->
                                                 IF \E i \in DOMAIN b.slots : b.slots[i] = s THEN "written" ELSE slotState[s]]
                             /\ needed' = needed \ (IF b.redo = redoPtr THEN pages ELSE cleaned)
                             /\ dirty' = dirty \ cleaned
                             /\ justDirtied' = justDirtied \ cleaned
                             /\ batch' = [batch EXCEPT ![self] = NoBatch]
                    /\ pc' = [pc EXCEPT ![self] = "StartWrite"]
                    /\ UNCHANGED << mode, phase, wal, written, flushed, durable, removed, acked,
                                    copies, control, buffer, locked, redoPtr, checkpointLsn,
                                    replayed, invalid, backup, faults >>

Writer(self) == StartWrite(self) \/ FlushWal(self) \/ CopyPages(self) \/ SyncCopies(self)
                   \/ WritePages(self)

NoteSlots == /\ pc["reclaim"] = "NoteSlots"
             /\ \E s \in DOMAIN slotState : slotState[s] = "written"
             /\ slotState' = Relabel("written", "syncing")
             /\ pc' = [pc EXCEPT !["reclaim"] = "FreeSlots"]
             /\ UNCHANGED << mode, phase, wal, written, flushed, durable, removed, acked, data,
                             copies, control, buffer, dirty, justDirtied, needed, locked, batch,
                             redoPtr, checkpointLsn, replayed, invalid, backup, faults >>

FreeSlots == /\ pc["reclaim"] = "FreeSlots"
             /\ data' = SyncAll(data)
             /\ slotState' = Relabel("syncing", "free")
             /\ pc' = [pc EXCEPT !["reclaim"] = "NoteSlots"]
             /\ UNCHANGED << mode, phase, wal, written, flushed, durable, removed, acked, copies,
                             control, buffer, dirty, justDirtied, needed, locked, batch, redoPtr,
                             checkpointLsn, replayed, invalid, backup, faults >>

Reclaimer == NoteSlots \/ FreeSlots

BeginCheckpoint == /\ pc["checkpoint"] = "BeginCheckpoint"
                   /\ IF Restartpoints # {}
                         THEN /\ Requested("Restartpoint")
                              /\ checkpointLsn' = Max(Restartpoints)
                              /\ redoPtr' = wal[checkpointLsn'].redo
                         ELSE /\ \/ phase = "running" /\ Requested("BeginCheckpoint")
                                 \/ phase = "finishing" /\ control.checkpoint <= replayed
                              /\ redoPtr' = Len(wal)
                              /\ UNCHANGED checkpointLsn
                   /\ needed' = dirty
                   /\ pc' = [pc EXCEPT !["checkpoint"] = "SyncData"]
                   /\ UNCHANGED << mode, slotState, phase, wal, written, flushed, durable, removed,
                                   acked, data, copies, control, buffer, dirty, justDirtied, locked,
                                   batch, replayed, invalid, backup, faults >>

SyncData == /\ pc["checkpoint"] = "SyncData"
            /\ needed = {}
            /\ data' = DataAtCheckpoint
            /\ IF checkpointLsn # 0
                  THEN /\ pc' = [pc EXCEPT !["checkpoint"] = "UpdateControlFile"]
                  ELSE /\ pc' = [pc EXCEPT !["checkpoint"] = "LogCheckpoint"]
            /\ UNCHANGED << mode, slotState, phase, wal, written, flushed, durable, removed, acked,
                            copies, control, buffer, dirty, justDirtied, needed, locked, batch,
                            redoPtr, checkpointLsn, replayed, invalid, backup, faults >>

LogCheckpoint == /\ pc["checkpoint"] = "LogCheckpoint"
                 /\ wal' = Append(wal, CheckpointRecord(redoPtr, mode))
                 /\ checkpointLsn' = Len(wal')
                 /\ pc' = [pc EXCEPT !["checkpoint"] = "UpdateControlFile"]
                 /\ UNCHANGED << mode, slotState, phase, written, flushed, durable, removed, acked,
                                 data, copies, control, buffer, dirty, justDirtied, needed, locked,
                                 batch, redoPtr, replayed, invalid, backup, faults >>

UpdateControlFile == /\ pc["checkpoint"] = "UpdateControlFile"
                     /\ flushed >= checkpointLsn
                     /\ control' = [checkpoint |-> checkpointLsn, redo |-> redoPtr, mode |-> wal[checkpointLsn].mode,
                                    standby |-> control.standby,
                                    minRecovery |-> IF control.standby THEN Max({control.minRecovery, checkpointLsn}) ELSE 0]
                     /\ checkpointLsn' = 0
                     /\ pc' = [pc EXCEPT !["checkpoint"] = "RemoveOldWal"]
                     /\ UNCHANGED << mode, slotState, phase, wal, written, flushed, durable, removed,
                                     acked, data, copies, buffer, dirty, justDirtied, needed, locked,
                                     batch, redoPtr, replayed, invalid, backup, faults >>

RemoveOldWal == /\ pc["checkpoint"] = "RemoveOldWal"
                /\ \E n \in RemovalPoints:
                     IF n > removed.cached
                        THEN /\ removed' = Recycled(n)
                        ELSE /\ TRUE
                             /\ UNCHANGED removed
                /\ pc' = [pc EXCEPT !["checkpoint"] = "BeginCheckpoint"]
                /\ UNCHANGED << mode, slotState, phase, wal, written, flushed, durable, acked, data,
                                copies, control, buffer, dirty, justDirtied, needed, locked, batch,
                                redoPtr, checkpointLsn, replayed, invalid, backup, faults >>

Checkpoint == BeginCheckpoint \/ SyncData \/ LogCheckpoint \/ UpdateControlFile \/ RemoveOldWal

StartServer == /\ pc["startup"] = "StartServer"
               /\ phase = "down"
               /\ \E m \in Modes:
                    \E n \in SlotCounts:
                      /\ MayStart(m)
                      /\ mode' = m
                      /\ slotState' = FreeSlotsFor(m, n)
               /\ phase' = "recovering"
               /\ flushed' = written
               /\ redoPtr' = control.redo
               /\ replayed' = control.redo
               /\ pc' = [pc EXCEPT !["startup"] = "SyncDataDirectory"]
               /\ UNCHANGED << wal, written, durable, removed, acked, data, copies, control, buffer,
                               dirty, justDirtied, needed, locked, batch, checkpointLsn, invalid,
                               backup, faults >>

SyncDataDirectory == /\ pc["startup"] = "SyncDataDirectory"
                     /\ durable' = DurableAtStart
                     /\ removed' = Sync(removed)
                     /\ data' = DataAtStart
                     /\ copies' = SyncAll(copies)
                     /\ pc' = [pc EXCEPT !["startup"] = "RepairPages"]
                     /\ UNCHANGED << mode, slotState, phase, wal, written, flushed, acked, control,
                                     buffer, dirty, justDirtied, needed, locked, batch, redoPtr,
                                     checkpointLsn, replayed, invalid, backup, faults >>

RepairPages == /\ pc["startup"] = "RepairPages"
               /\ Up
               /\ IF \E p \in PagesToRepair : CurrentCopies(p) = {}
                     THEN /\ phase' = "failed"
                          /\ pc' = [pc EXCEPT !["startup"] = "RepairPages"]
                          /\ data' = data
                     ELSE /\ data' = [p \in Pages |-> IF p \in PagesToRepair THEN Write(data[p], NewestCopy(p).image)
                                                      ELSE data[p]]
                          /\ pc' = [pc EXCEPT !["startup"] = "SyncRepairs"]
                          /\ phase' = phase
               /\ UNCHANGED << mode, slotState, wal, written, flushed, durable, removed, acked,
                               copies, control, buffer, dirty, justDirtied, needed, locked, batch,
                               redoPtr, checkpointLsn, replayed, invalid, backup, faults >>

SyncRepairs == /\ pc["startup"] = "SyncRepairs"
               /\ data' = DataAfterRepair
               /\ pc' = [pc EXCEPT !["startup"] = "ClearCopies"]
               /\ UNCHANGED << mode, slotState, phase, wal, written, flushed, durable, removed,
                               acked, copies, control, buffer, dirty, justDirtied, needed, locked,
                               batch, redoPtr, checkpointLsn, replayed, invalid, backup, faults >>

ClearCopies == /\ pc["startup"] = "ClearCopies"
               /\ copies' = Filled(Block(NoCopy), SizeOf(slotState))
               /\ IF replayed < Len(wal)
                     THEN /\ pc' = [pc EXCEPT !["startup"] = "Redo"]
                     ELSE /\ pc' = [pc EXCEPT !["startup"] = "EndRedo"]
               /\ UNCHANGED << mode, slotState, phase, wal, written, flushed, durable, removed,
                               acked, data, control, buffer, dirty, justDirtied, needed, locked,
                               batch, redoPtr, checkpointLsn, replayed, invalid, backup, faults >>

Redo == /\ pc["startup"] = "Redo"
        /\ Up
        /\ LET lsn == replayed + 1 IN
             LET r == wal[lsn] IN
               /\ IF PagesCut(r) # {}
                     THEN /\ control' = [control EXCEPT !.minRecovery = MinRecoveryCovering(lsn)]
                          /\ (PagesCut(r)) \cap (Locked \cup BeingWritten) = {}
                          /\ buffer' = [q \in Pages |-> IF q \in (PagesCut(r)) THEN NoPage ELSE buffer[q]]
                          /\ dirty' = dirty \ (PagesCut(r))
                          /\ justDirtied' = justDirtied \ (PagesCut(r))
                          /\ needed' = needed \ (PagesCut(r))
                          /\ data' = Cut((PagesCut(r)))
                          /\ invalid' = invalid \ PagesCut(r)
                          /\ phase' = phase
                     ELSE /\ IF r.kind # "checkpoint"
                                THEN /\ HasRoomFor(r.page) /\ MayLock(r.page)
                                     /\ LET p == r.page IN
                                          LET page == Visible(p) IN
                                            IF r.image # NoPage
                                               THEN /\ buffer' = [buffer EXCEPT ![p] = r.image]
                                                    /\ dirty' = (dirty \cup {p})
                                                    /\ justDirtied' = (justDirtied \cup {p})
                                                    /\ UNCHANGED << phase, invalid >>
                                               ELSE /\ IF r.kind = "init"
                                                          THEN /\ buffer' = [buffer EXCEPT ![p] = WithRow(Blank, lsn)]
                                                               /\ dirty' = (dirty \cup {p})
                                                               /\ justDirtied' = (justDirtied \cup {p})
                                                               /\ UNCHANGED << phase, invalid >>
                                                          ELSE /\ IF Detected(page)
                                                                     THEN /\ phase' = "failed"
                                                                          /\ UNCHANGED << buffer,
                                                                                          dirty,
                                                                                          justDirtied,
                                                                                          invalid >>
                                                                     ELSE /\ IF page = Blank
                                                                                THEN /\ invalid' = (invalid \cup {p})
                                                                                     /\ UNCHANGED << buffer,
                                                                                                     dirty,
                                                                                                     justDirtied >>
                                                                                ELSE /\ IF page.lsn >= lsn
                                                                                           THEN /\ buffer' = [buffer EXCEPT ![p] = page]
                                                                                                /\ UNCHANGED << dirty,
                                                                                                                justDirtied >>
                                                                                           ELSE /\ buffer' = [buffer EXCEPT ![p] = WithRow(page, lsn)]
                                                                                                /\ dirty' = (dirty \cup {p})
                                                                                                /\ justDirtied' = (justDirtied \cup {p})
                                                                                     /\ UNCHANGED invalid
                                                                          /\ phase' = phase
                                ELSE /\ TRUE
                                     /\ UNCHANGED << phase, buffer, dirty, justDirtied, invalid >>
                          /\ UNCHANGED << data, control, needed >>
               /\ IF phase' # "failed"
                     THEN /\ replayed' = lsn
                     ELSE /\ TRUE
                          /\ UNCHANGED replayed
        /\ IF replayed' < Len(wal)
              THEN /\ pc' = [pc EXCEPT !["startup"] = "Redo"]
              ELSE /\ pc' = [pc EXCEPT !["startup"] = "EndRedo"]
        /\ UNCHANGED << mode, slotState, wal, written, flushed, durable, removed, acked, copies,
                        locked, batch, redoPtr, checkpointLsn, backup, faults >>

EndRedo == /\ pc["startup"] = "EndRedo"
           /\ Up /\ pc["checkpoint"] = "BeginCheckpoint"
           /\ IF invalid # {}
                 THEN /\ phase' = "failed"
                      /\ pc' = [pc EXCEPT !["startup"] = "EndRedo"]
                      /\ UNCHANGED control
                 ELSE /\ phase' = "finishing"
                      /\ control' = [control EXCEPT !.standby = FALSE]
                      /\ pc' = [pc EXCEPT !["startup"] = "OpenForWrites"]
           /\ UNCHANGED << mode, slotState, wal, written, flushed, durable, removed, acked, data,
                           copies, buffer, dirty, justDirtied, needed, locked, batch, redoPtr,
                           checkpointLsn, replayed, invalid, backup, faults >>

OpenForWrites == /\ pc["startup"] = "OpenForWrites"
                 /\ control.checkpoint > replayed /\ pc["checkpoint"] = "BeginCheckpoint"
                 /\ phase' = "running"
                 /\ replayed' = 0
                 /\ pc' = [pc EXCEPT !["startup"] = "StartServer"]
                 /\ UNCHANGED << mode, slotState, wal, written, flushed, durable, removed, acked,
                                 data, copies, control, buffer, dirty, justDirtied, needed, locked,
                                 batch, redoPtr, checkpointLsn, invalid, backup, faults >>

Startup == StartServer \/ SyncDataDirectory \/ RepairPages \/ SyncRepairs \/ ClearCopies \/ Redo
              \/ EndRedo \/ OpenForWrites

StartBackup == /\ pc["backup"] = "StartBackup"
               /\ phase = "running" /\ pc["checkpoint"] = "BeginCheckpoint" /\ Requested("StartBackup")
               /\ backup' = [backup EXCEPT !.label = control]
               /\ pc' = [pc EXCEPT !["backup"] = "WriteLabel"]
               /\ UNCHANGED << mode, slotState, phase, wal, written, flushed, durable, removed,
                               acked, data, copies, control, buffer, dirty, justDirtied, needed,
                               locked, batch, redoPtr, checkpointLsn, replayed, invalid, faults >>

WriteLabel == /\ pc["backup"] = "WriteLabel"
              /\ control.checkpoint > backup.label.checkpoint
              /\ backup' = [backup EXCEPT !.label = control]
              /\ pc' = [pc EXCEPT !["backup"] = "BackUpPage"]
              /\ UNCHANGED << mode, slotState, phase, wal, written, flushed, durable, removed, acked,
                              data, copies, control, buffer, dirty, justDirtied, needed, locked,
                              batch, redoPtr, checkpointLsn, replayed, invalid, faults >>

BackUpPage == /\ pc["backup"] = "BackUpPage"
              /\ LET p == Len(backup.pages) + 1 IN
                   LET writes == {batch[w].images[p - batch[w].first + 1] :
                                     w \in {x \in Writers : pc[x] = "WritePages" /\ p \in PagesOf(batch[x])}} IN
                     \E page \in Outcomes([Block(data[p].cached) EXCEPT !.unsynced = writes], PageTears, Torn):
                       backup' = [backup EXCEPT !.pages = Append(backup.pages, page)]
              /\ IF Len(backup'.pages) < PageCount
                    THEN /\ pc' = [pc EXCEPT !["backup"] = "BackUpPage"]
                    ELSE /\ pc' = [pc EXCEPT !["backup"] = "StopBackup"]
              /\ UNCHANGED << mode, slotState, phase, wal, written, flushed, durable, removed, acked,
                              data, copies, control, buffer, dirty, justDirtied, needed, locked,
                              batch, redoPtr, checkpointLsn, replayed, invalid, faults >>

StopBackup == /\ pc["backup"] = "StopBackup"
              /\ backup' = [backup EXCEPT !.label.standby = TRUE,
                                          !.label.minRecovery = Len(wal)]
              /\ pc' = [pc EXCEPT !["backup"] = "Done"]
              /\ UNCHANGED << mode, slotState, phase, wal, written, flushed, durable, removed, acked,
                              data, copies, control, buffer, dirty, justDirtied, needed, locked,
                              batch, redoPtr, checkpointLsn, replayed, invalid, faults >>

BaseBackup == StartBackup \/ WriteLabel \/ BackUpPage \/ StopBackup

Next == Reading \/ Evicting \/ Hinting \/ Committing \/ Truncating \/ Dropping \/ WritingWal
           \/ SyncingWal \/ Reclaimer \/ Checkpoint \/ Startup \/ BaseBackup
           \/ (\E self \in Backends: Backend(self))
           \/ (\E self \in Writers: Writer(self))

Spec == Init /\ [][Next]_vars

\* END TRANSLATION
=============================================================================
