--------------------------- MODULE DwbPatchState ---------------------------
(***************************************************************************)
(* The state of a server that runs the double-write patch, and the terms   *)
(* in which DwbPatch describes it.                                         *)
(*                                                                         *)
(* An LSN is the number of a WAL record.  A change is a transaction of one *)
(* record, acknowledged once that record is flushed.  A page's contents    *)
(* are the set of changes made to it.                                      *)
(***************************************************************************)
EXTENDS Disk, Sequences

CONSTANTS
    PageCount,
    MapPages,           \* the pages that belong to a visibility map
    SlotCount,          \* DWBufCtl->num_slots
    SlotsPerFile,
    Writers,            \* whoever evicts: backends, the bgwriter, the startup process
    IsStandby,
    ChecksumSettings,   \* the values of data_checksums that initdb may be given
    BufferSettings      \* of double_write_buffer, for a standby or a restart

VARIABLES
    server,     \* phase, settings, and the startup process's recovery hash
    wal,        \* the records, and positions in them
    buf,        \* shared buffers
    data,       \* the data files: a Disk block for each page
    dwb,        \* pg_dwbuf: a Disk block for each slot; write_pos and flush_pos
    io,         \* how far each process is in writing a page
    ckpt,       \* how far the checkpointer is in a checkpoint
    backup,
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

NewPage(p) == [of |-> p, lsn |-> 0, changes |-> {}, hints |-> 0, whole |-> TRUE, summed |-> TRUE]
NoPage == NewPage(0)

Changed(v, change, lsn) == [v EXCEPT !.changes = @ \cup {change}, !.lsn = lsn, !.summed = FALSE]

\* Stands for every mixture of two versions.  It is the one that misleads redo most: the new
\* header, with its LSN, over the old rows.
Mixture(old, new) == [new EXCEPT !.changes = old.changes, !.whole = FALSE, !.summed = FALSE]

PageSetChecksumCopy(v) == [v EXCEPT !.summed = TRUE]

\* The checksum covers the block number but not the relation.  The pages here have one block number,
\* in different relations, so it cannot tell them apart.
PageIsVerified(v) == server.checksums => v.summed

-----------------------------------------------------------------------------
\* Buffers.  A clean buffer that equals the data file counts as absent: no reader can tell.

NoBuffer == [version |-> NoPage, dirty |-> FALSE]
DirtyBuffer(v) == [version |-> v, dirty |-> TRUE]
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

Record(p, change, image) == [page |-> p, change |-> change, image |-> image, setsLsn |-> TRUE]
NextLsn == Len(wal.records) + 1
XLogFlush(log, lsn) == [log EXCEPT !.flushed = Max(@, lsn)]

\* A hint's record has change 0.  Without an image, redo reads no page for it.
RedoReads(record) == record.change # 0 /\ record.image = NoPage

-----------------------------------------------------------------------------
\* A slot that fails its CRC is as good as empty.
NoCopy == [page |-> 0, lsn |-> 0, version |-> NoPage]

SlotAt(position) == (position % SlotCount) + 1
FileOf(s) == (s - 1) \div SlotsPerFile
SyncAll(blocks) == [i \in DOMAIN blocks |-> Sync(blocks[i])]

NoHash == [p \in Pages |-> 0]

\* `needed` is BM_CHECKPOINT_NEEDED, and `toCopy` what is left of BufferSync's first loop.
\* `copiedAt` is write_pos just after that loop copied a page, or 0.  The patch does not keep it.
\* `held` is dwb_buf, while the checkpointer is stalled in that loop.
NoCheckpoint == [step |-> "idle", needed |-> {}, toCopy |-> {}, copiedAt |-> [p \in Pages |-> 0],
                 held |-> NoPage]

NoBackup == [stage |-> "none", redo |-> 0, halvesRead |-> 0, pages |-> [p \in Pages |-> NoPage],
             hasSlots |-> FALSE, slots |-> [s \in Slots |-> NoCopy]]

\* The phases are "open", "down", "redo", "recovered" (until the end-of-recovery checkpoint is
\* over) and "failed".  A standby stays in "redo".
Running == server.phase \in {"open", "redo", "recovered"}
=============================================================================
