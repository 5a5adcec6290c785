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
    server,     \* The phase, the settings, and the slot that the recovery hash has for each page.
    \* @type: $wal;
    wal,        \* The records, and how far they are flushed, replayed and checkpointed.
    \* @type: Int -> { version: $version, dirty: Bool };
    buf,        \* Each page's shared buffer.
    \* @type: Int -> $pageBlock;
    data,       \* The data files, as a Disk block for each page.
    \* @type: $dwb;
    dwb,        \* pg_dwbuf, as a Disk block for each slot, and the positions in DWBufCtl.
    \* @type: Str -> { step: Str, page: Int, version: $version, lsn: Int, slot: Int };
    io,         \* How far each process is in writing a page.
    \* @type: { step: Str, needed: Set(Int), toCopy: Set(Int), copiedAt: Int -> Int, held: $version };
    ckpt,       \* How far the checkpointer is in a checkpoint.
    \* @type: $backup;
    backup,     \* What an online backup has read so far.
    \* @type: Str -> Int;
    count       \* How often each outside event has happened.  It also numbers the changes.

vars == <<server, wal, buf, data, dwb, io, ckpt, backup, count>>

Pages == 1..PageCount
Slots == 1..SlotCount
Checkpointer == "checkpointer"
Processes == Writers \cup {Checkpointer}

Max(a, b) == IF a > b THEN a ELSE b
First(set) == CHOOSE a \in set : \A b \in set : a <= b

\* Models bound the workload and the faults by replacing this.
Allowed(event) == TRUE
Events == {"update", "hint", "checkpoint", "backup", "crash"}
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
\* DwbLaterPatch adds "publish" and "image".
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
\* A slot that fails its CRC is as good as empty.  Only DwbLaterPatch moves `startPos`.
\* @typeAlias: copy = { page: Int, lsn: Int, version: $version };
\* @typeAlias: dwb = { slots: Int -> { cached: $copy, durable: $copy, unsynced: Set($copy) },
\*                     writePos: Int, flushPos: Int, startPos: Int };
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

-----------------------------------------------------------------------------
\* @type: $version => Bool;
IsVersion(v) ==
    /\ v.of \in 0..PageCount /\ v.lsn \in Nat /\ v.changes \subseteq 1..count["update"]
    /\ v.hints \in 0..count["hint"] /\ v.whole \in BOOLEAN /\ v.summed \in BOOLEAN
\* @type: $copy => Bool;
IsCopy(copy) == copy.page \in 0..PageCount /\ copy.lsn \in Nat /\ IsVersion(copy.version)

TypeOK ==
    /\ server \in [phase : {"open", "down", "redo", "recovered", "failed"}, checksums : BOOLEAN,
                   buffer : BOOLEAN, hash : [Pages -> 0..SlotCount]]
    /\ {wal.flushed, wal.replayed, wal.redo, wal.control} \subseteq 0..Len(wal.records)
    /\ \A lsn \in DOMAIN wal.records : LET record == wal.records[lsn] IN
        /\ record.page \in Pages /\ record.change \in 0..count["update"]
        /\ IsVersion(record.image) /\ record.setsLsn \in BOOLEAN
    /\ \A p \in Pages :
        /\ IsVersion(buf[p].version) /\ buf[p].dirty \in BOOLEAN /\ IsVersion(backup.pages[p])
        /\ \A v \in Versions(data[p]) : IsVersion(v)
    /\ \A s \in Slots : IsCopy(backup.slots[s]) /\ \A copy \in Versions(dwb.slots[s]) : IsCopy(copy)
    /\ {dwb.flushPos, dwb.startPos} \subseteq 0..dwb.writePos
    /\ \A w \in Processes :
        /\ io[w].step \in {"idle", "copy", "sync", "write", "batch", "publish", "image"}
        /\ io[w].page \in 0..PageCount /\ io[w].slot \in 0..SlotCount
        /\ IsVersion(io[w].version) /\ io[w].lsn \in Nat
    /\ ckpt.step \in {"idle", "copy", "stalled", "write", "control", "reset"}
    /\ ckpt.needed \cup ckpt.toCopy \subseteq Pages /\ ckpt.copiedAt \in [Pages -> Nat] /\ IsVersion(ckpt.held)
    /\ backup.stage \in {"none", "checkpoint", "reading", "restored"} /\ backup.redo \in Nat
    /\ backup.halvesRead \in 0..(2 * PageCount) /\ backup.hasSlots \in BOOLEAN
    /\ count \in [Events -> Nat]
=============================================================================
