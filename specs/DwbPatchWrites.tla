--------------------------- MODULE DwbPatchWrites ---------------------------
(***************************************************************************)
(* How the patch writes pages: FlushBuffer, BufferSync and dwbuf.c.        *)
(* DECISION marks an operator that a model may replace with a mend.        *)
(***************************************************************************)
EXTENDS DwbPatchState

\* DECISION.  DWBufFlush returns early unless write_pos has moved.  But write_pos counts the slots
\* that were taken, and some of those may not be written yet.
\* @type: $dwb => $dwb;
DWBufFlush(d) ==
    IF d.writePos <= d.flushPos THEN d
    ELSE [d EXCEPT !.slots = SyncAll(@), !.flushPos = d.writePos]

\* DECISION.  A slot is used again whatever has become of the page that it protects.
BeforeReuse(s) == UNCHANGED data

\* DWBufWritePage, up to its pwrite.
TakeSlot(w, step, p, version, lsn) ==
    LET s == SlotAt(dwb.writePos)
        taken == [dwb EXCEPT !.writePos = @ + 1]
    IN  /\ ckpt.step # "reset"      \* DWBufCtl->resetting
        /\ IF dwb.writePos >= SlotCount
           THEN dwb' = DWBufFlush(taken) /\ BeforeReuse(s)
           ELSE dwb' = taken /\ UNCHANGED data
        /\ io' = [io EXCEPT ![w] =
                    [step |-> step, page |-> p, version |-> version, lsn |-> lsn, slot |-> s]]

\* DWBufWritePage's pwrite.
WriteCopy(w) ==
    LET copy == [page |-> io[w].page, lsn |-> io[w].lsn, version |-> io[w].version]
    IN  /\ io[w].step \in {"copy", "batch"}
        /\ dwb' = [dwb EXCEPT !.slots[io[w].slot] = Write(@, copy)]
        /\ io' = [io EXCEPT ![w] = IF @.step = "batch" THEN NoIo ELSE [@ EXCEPT !.step = "sync"]]
        /\ UNCHANGED <<server, wal, buf, data, ckpt, backup, count>>

-----------------------------------------------------------------------------
\* FlushBuffer

\* DECISION.  A slot is labelled with the page's LSN, which does not tell when it was copied.
\* @type: $version => Int;
SlotLsn(v) == v.lsn

\* DECISION.  DWBufCheckpointWritesDone() is one flag for all pages, local to the checkpointer.
CheckpointSkipsCopy(p) == TRUE

\* From StartBufferIO to the choice of a slot.
FlushBuffer(w, p) ==
    LET version == PageSetChecksumCopy(buf[p].version)
        lsn == SlotLsn(version)
        batchSlot == IF ckpt.copiedAt[p] = 0 THEN 0 ELSE SlotAt(ckpt.copiedAt[p] - 1)
    IN  /\ io[w] = NoIo /\ buf[p].dirty /\ ~UnderIo(p)
        /\ wal' = XLogFlush(wal, lsn)
        /\ IF server.buffer /\ ~(w = Checkpointer /\ CheckpointSkipsCopy(p))
           THEN TakeSlot(w, "copy", p, version, lsn)
           ELSE /\ io' = [io EXCEPT ![w] = [step |-> "write", page |-> p, version |-> version,
                                            lsn |-> lsn, slot |-> batchSlot]]
                /\ UNCHANGED <<data, dwb>>
        /\ UNCHANGED <<server, buf, backup, count>>

\* GetVictimBuffer or BgBufferSync.
Evict(w, p) == FlushBuffer(w, p) /\ UNCHANGED ckpt

StepAfterSync == "write"

\* DWBufFlushFile.
SyncCopy(w) ==
    /\ io[w].step = "sync"
    /\ dwb' = [dwb EXCEPT !.slots =
                [s \in Slots |-> IF FileOf(s) = FileOf(io[w].slot) THEN Sync(@[s]) ELSE @[s]]]
    /\ io' = [io EXCEPT ![w].step = StepAfterSync]
    /\ UNCHANGED <<server, wal, buf, data, ckpt, backup, count>>

\* smgrwrite and TerminateBufferIO.  A hint set meanwhile keeps both of the buffer's flags.
WriteData(w) ==
    LET p == io[w].page
    IN  /\ io[w].step = "write"
        /\ data' = [data EXCEPT ![p] = Write(@, io[w].version)]
        /\ io' = [io EXCEPT ![w] = NoIo]
        /\ buf' = IF JustDirtied(p) THEN buf ELSE [buf EXCEPT ![p] = NoBuffer]
        /\ ckpt' = IF JustDirtied(p) /\ w # Checkpointer THEN ckpt
                   ELSE [ckpt EXCEPT !.needed = @ \ {p}, !.toCopy = @ \ {p}, !.copiedAt[p] = 0]
        /\ UNCHANGED <<server, wal, dwb, backup, count>>

\* GetVictimBuffer takes a clean buffer without writing it.
DropCleanBuffer(p) ==
    /\ buf[p] # NoBuffer /\ ~buf[p].dirty
    /\ buf' = [buf EXCEPT ![p] = NoBuffer]
    /\ UNCHANGED <<server, wal, data, dwb, io, ckpt, backup, count>>

-----------------------------------------------------------------------------
\* CreateCheckPoint and CreateRestartPoint

DWBufPreCheckpoint == dwb' = DWBufFlush(dwb)

\* The redo point, DWBufPreCheckpoint, and BufferSync's marking of the dirty buffers.
StartCheckpoint(redo) ==
    LET dirty == {p \in Pages : buf[p].dirty}
        batches == server.buffer /\ dirty # {}
    IN  /\ ckpt = NoCheckpoint
        /\ wal' = [wal EXCEPT !.redo = redo]
        /\ DWBufPreCheckpoint
        /\ ckpt' = [ckpt EXCEPT !.step = IF batches THEN "copy" ELSE "write", !.needed = dirty,
                                !.toCopy = IF batches THEN dirty ELSE {}]
        /\ UNCHANGED <<server, buf, data, io>>

BeginCheckpoint ==
    /\ \/ server.phase = "open" /\ Happens("checkpoint")
       \/ server.phase = "recovered" /\ UNCHANGED count
    /\ StartCheckpoint(Len(wal.records))
    /\ UNCHANGED backup

\* The primary may have had a redo point anywhere in what has been replayed.
BeginRestartpoint ==
    /\ IsStandby /\ server.phase = "redo" /\ Happens("checkpoint")
    /\ \E redo \in (wal.control + 1)..wal.replayed : StartCheckpoint(redo)
    /\ UNCHANGED backup

\* DECISION.  BufferSync's copy keeps the pd_checksum that the page had when it was read in.
BatchImage(v) == v

\* DECISION.  Nor is WAL flushed for it.
FlushForBatch(log, lsn) == log

\* Phase 1 leaves out a buffer that someone else is writing.
LeftOutOfBatch(p) == UnderIo(p)

NextToCopy(p) ==
    ckpt.step = "copy" /\ io[Checkpointer] = NoIo /\ p \in ckpt.toCopy /\ p = First(ckpt.toCopy)

\* BufferSync's phase 1, for one page whose memcpy gave `version`.
CopyIntoBatch(p, version, log) ==
    /\ NextToCopy(p) /\ ~LeftOutOfBatch(p)
    /\ wal' = FlushForBatch(log, SlotLsn(version))
    /\ TakeSlot(Checkpointer, "batch", p, BatchImage(version), SlotLsn(version))
    /\ ckpt' = [ckpt EXCEPT !.toCopy = @ \ {p}, !.copiedAt[p] = dwb.writePos + 1]

CopyBuffer(p) == CopyIntoBatch(p, buf[p].version, wal) /\ UNCHANGED <<server, buf, backup, count>>

\* DECISION.  Phase 1 does not pin the buffer, and reads its tag and LSN after the memcpy.
CopyAdmitsEviction == TRUE

\* The checkpointer loses the CPU between the two.
StallAfterMemcpy(p) ==
    /\ CopyAdmitsEviction /\ NextToCopy(p) /\ ~UnderIo(p)
    /\ ckpt' = [ckpt EXCEPT !.step = "stalled", !.toCopy = @ \ {p}, !.held = buf[p].version]
    /\ UNCHANGED <<server, wal, buf, data, dwb, io, backup, count>>

\* It goes on, and finds that the buffer holds `version` of page p.
LabelHeldCopy(p, version, log) ==
    /\ ckpt.step = "stalled"
    /\ wal' = FlushForBatch(log, SlotLsn(version))
    /\ TakeSlot(Checkpointer, "batch", p, BatchImage(ckpt.held), SlotLsn(version))
    /\ ckpt' = [ckpt EXCEPT !.step = "copy", !.held = NoPage]

ResumeCopy(p) ==
    /\ p = ckpt.held.of /\ LabelHeldCopy(p, Current(p), wal)
    /\ UNCHANGED <<server, buf, backup, count>>

SkipBusyBuffer(p) ==
    /\ NextToCopy(p) /\ LeftOutOfBatch(p)
    /\ ckpt' = [ckpt EXCEPT !.toCopy = @ \ {p}]
    /\ UNCHANGED <<server, wal, buf, data, dwb, io, backup, count>>

\* The DWBufFlush that ends phase 1.
FlushBatch ==
    /\ ckpt.step = "copy" /\ ckpt.toCopy = {} /\ io[Checkpointer] = NoIo
    /\ dwb' = DWBufFlush(dwb)
    /\ ckpt' = [ckpt EXCEPT !.step = "write"]
    /\ UNCHANGED <<server, wal, buf, data, io, backup, count>>

\* Phase 2: SyncOneBuffer.
CheckpointBuffer(p) ==
    /\ ckpt.step = "write" /\ p \in ckpt.needed /\ p = First(ckpt.needed)
    /\ FlushBuffer(Checkpointer, p)
    /\ UNCHANGED ckpt

\* ProcessSyncRequests.
SyncDataFiles ==
    /\ ckpt.step = "write" /\ ckpt.needed = {}
    /\ data' = SyncAll(data)
    /\ ckpt' = [ckpt EXCEPT !.step = "control"]
    /\ UNCHANGED <<server, wal, buf, dwb, io, backup, count>>

\* The checkpoint record and UpdateControlFile.  Then DWBufPostCheckpoint sets `resetting`.
CompleteCheckpoint ==
    /\ ckpt.step = "control"
    /\ wal' = [XLogFlush(wal, IF IsStandby THEN wal.redo ELSE Len(wal.records))
                EXCEPT !.control = wal.redo]
    /\ ckpt' = [ckpt EXCEPT !.step = "reset"]
    /\ UNCHANGED <<server, buf, data, dwb, io, backup, count>>

\* DECISION.  pg_usleep(1000) ends whatever the other processes are doing.
SleepIsOver == TRUE

Rewound == [dwb EXCEPT !.writePos = 0, !.flushPos = 0, !.startPos = 0]

\* DECISION.  Every slot is free again, even if its page was written after ProcessSyncRequests.
ResetPositions == dwb' = Rewound /\ UNCHANGED data

\* The rest of DWBufPostCheckpoint.  It stores a batch number and an LSN in each file's header,
\* which recovery does not use.
PostCheckpoint ==
    /\ ckpt.step = "reset" /\ SleepIsOver
    /\ IF server.buffer THEN ResetPositions ELSE UNCHANGED <<dwb, data>>
    /\ ckpt' = NoCheckpoint
    /\ server' = [server EXCEPT !.phase = IF @ = "recovered" THEN "open" ELSE @]
    /\ backup' = [backup EXCEPT !.stage = IF @ = "checkpoint" THEN "reading" ELSE @]
    /\ UNCHANGED <<wal, buf, io, count>>
=============================================================================
