---------------------------- MODULE DwbLaterPatch ----------------------------
(***************************************************************************)
(* What is new in the later double-write patch, the one with               *)
(* io_torn_pages_protection: github.com/baotiao/postgres at 1e36e5396e,    *)
(* and at c0f8b95d8b for the page image.  Each operator here replaces the  *)
(* one of DwbPatch that its comment names first.                           *)
(*                                                                         *)
(* Simplified: a writer that finds the ring full leaves write_pos alone,   *)
(* and has not begun its I/O while it waits.  Recovery is DwbPatch's.      *)
(***************************************************************************)
EXTENDS DwbPatch

\* active_writers counts a writer from its choice of a slot to the end of its pwrite.
\* SleepIsOver: DWBufPostCheckpoint waits for that count, and no longer for 1 ms.
NoActiveWriters == \A w \in Processes : io[w].step \notin {"copy", "batch"}

\* DWBufPreCheckpoint: it sets checkpoint_start_pos, before the checkpoint has synced anything.
MoveRingStart == NoActiveWriters /\ dwb' = [DWBufFlush(dwb) EXCEPT !.startPos = dwb.writePos]

\* LeftOutOfBatch: phase 1 of BufferSync now copies a buffer under I/O too.
NoneLeftOut(p) == FALSE

\* DECISION.  A cycle may use as many slots as there are, counted from checkpoint_start_pos.
RingHasRoom == dwb.writePos - dwb.startPos < SlotCount

\* DECISION.  At 1e36e5396e a writer then waits.  At c0f8b95d8b it logs the page instead.
LogsImageIfFull == FALSE

\* TakeSlot: DWBufWritePage, up to its pwrite.
\* @type: (Str, Str, Int, $version, Int) => Bool;
TakeSlotIfRoom(w, step, p, version, lsn) ==
    LET s == SlotAt(dwb.writePos)
        write == [step |-> step, page |-> p, version |-> version, lsn |-> lsn, slot |-> s]
    IN  /\ ckpt.step # "reset"
        /\ IF RingHasRoom
           THEN /\ dwb' = [dwb EXCEPT !.writePos = @ + 1] /\ io' = [io EXCEPT ![w] = write]
                /\ IF dwb.writePos >= SlotCount THEN BeforeReuse(s) ELSE UNCHANGED data
           ELSE /\ LogsImageIfFull /\ UNCHANGED <<dwb, data>>
                /\ io' = [io EXCEPT ![w] = [write EXCEPT !.step = "image", !.slot = 0]]

\* log_newpage and XLogFlush, as README.dwbuf describes them.  In the patch's favour, the page is
\* taken to be locked meanwhile.  No WAL can be written during redo.
LogImage(w) ==
    LET log == [wal EXCEPT !.records = Append(@, Record(io[w].page, 0, io[w].version))]
        inPhase1 == w = Checkpointer /\ ckpt.step = "copy"
    IN  /\ io[w].step = "image" /\ server.phase # "redo"
        /\ wal' = XLogFlush(log, NextLsn)
        /\ io' = [io EXCEPT ![w] = IF inPhase1 THEN NoIo ELSE [@ EXCEPT !.step = "write"]]
        /\ UNCHANGED <<server, buf, data, dwb, ckpt, backup, count>>

\* StepAfterSync: DWBufFlushFile reads file_write_gen only after its fsync.
Publish == "publish"

\* It stores that in file_sync_gen.  Every writer whose pwrite to the file has ended, even since
\* the fsync, now takes the fast path of DWBufFlushFile.
PublishGeneration(w) ==
    LET Covered(v) == v = w \/ (io[v].step = "sync" /\ FileOf(io[v].slot) = FileOf(io[w].slot))
    IN  /\ io[w].step = "publish"
        /\ io' = [v \in Processes |-> IF Covered(v) THEN [io[v] EXCEPT !.step = "write"] ELSE io[v]]
        /\ UNCHANGED <<server, wal, buf, data, dwb, ckpt, backup, count>>

LaterNext == Next \/ \E w \in Processes : LogImage(w) \/ PublishGeneration(w)

\* The workload is finite, so it is fair enough that the server stops only when it must.
LaterSpec == Init /\ [][LaterNext]_vars /\ WF_vars(LaterNext)

CheckpointsFinish == []<>(ckpt = NoCheckpoint)
=============================================================================
