--------------------------- MODULE DwbPatchState ---------------------------
(***************************************************************************)
(* The state of a server that runs the double-write patch, and the terms   *)
(* in which DwbPatch describes it.                                         *)
(*                                                                         *)
(* An LSN is the number of a WAL record.  A change is a transaction of one *)
(* record, acknowledged once that record is flushed.  A page's contents    *)
(* are the set of changes made to it.                                      *)
(***************************************************************************)
EXTENDS Disk, Sequences, Casts

CONSTANTS
    \* @type: Int;
    PageCount,
    \* @type: Set(Int);
    MapPages,           \* the pages that belong to a visibility map
    \* @type: Int;
    SlotCount,          \* DWBufCtl->num_slots
    \* @type: Int;
    SlotsPerFile,
    \* @type: Set(Str);
    Writers,            \* whoever evicts: backends, the bgwriter, the startup process
    \* @type: Bool;
    IsStandby,
    \* @type: Set(Bool);
    ChecksumSettings,   \* the values of data_checksums that initdb may be given
    \* @type: Set(Bool);
    BufferSettings      \* of double_write_buffer, for a standby or a restart

VARIABLES
    \* @type: { phase: Str, checksums: Bool, buffer: Bool, hash: Int -> Int };
    server,     \* phase, settings, and the startup process's recovery hash
    \* @type: $wal;
    wal,        \* the records, and positions in them
    \* @type: Int -> { version: $version, dirty: Bool };
    buf,        \* shared buffers
    \* @type: Int -> $pageBlock;
    data,       \* the data files: a Disk block for each page
    \* @type: $dwb;
    dwb,        \* pg_dwbuf: a Disk block for each slot; write_pos and flush_pos
    \* @type: Str -> { step: Str, page: Int, version: $version, lsn: Int, slot: Int };
    io,         \* how far each process is in writing a page
    \* @type: { step: Str, needed: Set(Int), toCopy: Set(Int), copiedAt: Int -> Int, held: $version };
    ckpt,       \* how far the checkpointer is in a checkpoint
    \* @type: $backup;
    backup,
    \* @type: Str -> Int;
    count       \* how often each outside event has happened; numbers the changes

vars == <<server, wal, buf, data, dwb, io, ckpt, backup, count>>

Pages == 1..PageCount
Slots == 1..SlotCount
Checkpointer == "checkpointer"
Processes == Writers \cup {Checkpointer}

Max(a, b) == IF a > b THEN a ELSE b
First(set) == CHOOSE a \in set : \A b \in set : a <= b

\* Models bound the workload and the faults by replacing this.
Allowed(event) == TRUE
Happens(event) == Allowed(event) /\ count' = [count EXCEPT ![event] = @ + 1]

-----------------------------------------------------------------------------
\* Versions of a page.  `summed`: pd_checksum matches the bytes.  `whole`: they are no mixture.

\* @typeAlias: version =
\*     { of: Int, lsn: Int, changes: Set(Int), hints: Int, whole: Bool, summed: Bool };
\* @typeAlias: pageBlock = { cached: $version, durable: $version, unsynced: Set($version) };
\* @type: Int => $version;
NewPage(p) == [of |-> p, lsn |-> 0, changes |-> {}, hints |-> 0, whole |-> TRUE, summed |-> TRUE]
NoPage == NewPage(0)

\* @type: ($version, Int, Int) => $version;
Changed(v, change, lsn) == [v EXCEPT !.changes = @ \cup {change}, !.lsn = lsn, !.summed = FALSE]

\* Stands for every mixture of two versions.  It is the one that misleads redo most: the new
\* header, with its LSN, over the old rows.
\* @type: ($version, $version) => $version;
Mixture(old, new) == [new EXCEPT !.changes = old.changes, !.whole = FALSE, !.summed = FALSE]

\* @type: $version => $version;
PageSetChecksumCopy(v) == [v EXCEPT !.summed = TRUE]

\* The checksum covers the block number but not the relation.  The pages here have one block number,
\* in different relations, so it cannot tell them apart.
\* @type: $version => Bool;
PageIsVerified(v) == server.checksums => v.summed

-----------------------------------------------------------------------------
\* Buffers.  A clean buffer that equals the data file counts as absent: no reader can tell.

NoBuffer == [version |-> NoPage, dirty |-> FALSE]
DirtyBuffer(v) == [version |-> v, dirty |-> TRUE]
\* @type: ($version, $pageBlock) => { version: $version, dirty: Bool };
CleanBuffer(v, block) == IF v = block.cached THEN NoBuffer ELSE [version |-> v, dirty |-> FALSE]

\* What ReadBuffer finds, and whether it accepts that without repair.
Current(p) == IF buf[p] = NoBuffer THEN data[p].cached ELSE buf[p].version
Readable(p) == buf[p] # NoBuffer \/ PageIsVerified(data[p].cached)

\* `step` is what comes next: "copy", "sync" and "write" in FlushBuffer, "batch" in BufferSync.
NoIo == [step |-> "idle", page |-> 0, version |-> NoPage, lsn |-> 0, slot |-> 0]

\* BM_IO_IN_PROGRESS.  The writer also holds a share lock, which admits hints but no change.
UnderIo(p) == \E w \in Processes : io[w].page = p /\ io[w].step # "batch"

\* BM_JUST_DIRTIED, which FlushBuffer clears as it starts.
JustDirtied(p) ==
    /\ buf[p].dirty
    /\ \A w \in Processes :
        io[w].page = p /\ io[w].step # "batch" => io[w].version.hints # buf[p].version.hints

-----------------------------------------------------------------------------
\* WAL.  `redo` is RedoRecPtr, and `control` the redo point in pg_control.  On a standby, which
\* loses no record, `flushed` is minRecoveryPoint: that is what XLogFlush advances there.

\* @typeAlias: record = { page: Int, change: Int, image: $version, setsLsn: Bool };
\* @typeAlias: wal = { records: Seq($record), flushed: Int, replayed: Int, redo: Int, control: Int };
Record(p, change, image) == [page |-> p, change |-> change, image |-> image, setsLsn |-> TRUE]
NextLsn == Len(wal.records) + 1
\* @type: ($wal, Int) => $wal;
XLogFlush(log, lsn) == [log EXCEPT !.flushed = Max(@, lsn)]

\* A hint's record has change 0.  Without an image, redo reads no page for it.
\* @type: $record => Bool;
RedoReads(record) == record.change # 0 /\ record.image = NoPage

-----------------------------------------------------------------------------
\* A slot that fails its CRC is as good as empty.
\* @typeAlias: copy = { page: Int, lsn: Int, version: $version };
\* @typeAlias: dwb = { slots: Int -> { cached: $copy, durable: $copy, unsynced: Set($copy) },
\*                     writePos: Int, flushPos: Int };
NoCopy == [page |-> 0, lsn |-> 0, version |-> NoPage]

SlotAt(position) == (position % SlotCount) + 1
FileOf(s) == (s - 1) \div SlotsPerFile
\* @type: (Int -> $block) => (Int -> $block);
SyncAll(blocks) == [i \in DOMAIN blocks |-> Sync(blocks[i])]

NoHash == [p \in Pages |-> 0]

\* `needed` is BM_CHECKPOINT_NEEDED, and `toCopy` what is left of BufferSync's first loop.
\* `copiedAt` is write_pos just after that loop copied a page, or 0.  The patch does not keep it.
\* `held` is dwb_buf, while the checkpointer is stalled in that loop.
NoCheckpoint == [step |-> "idle", needed |-> {}, toCopy |-> {}, copiedAt |-> [p \in Pages |-> 0],
                 held |-> NoPage]

\* @typeAlias: backup = { stage: Str, redo: Int, halvesRead: Int, pages: Int -> $version,
\*                        hasSlots: Bool, slots: Int -> $copy };
NoBackup == [stage |-> "none", redo |-> 0, halvesRead |-> 0, pages |-> [p \in Pages |-> NoPage],
             hasSlots |-> FALSE, slots |-> [s \in Slots |-> NoCopy]]

\* The phases are "open", "down", "redo", "recovered" (until the end-of-recovery checkpoint is
\* over) and "failed".  A standby stays in "redo".
Running == server.phase \in {"open", "redo", "recovered"}
=============================================================================
