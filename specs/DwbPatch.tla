------------------------------ MODULE DwbPatch ------------------------------
(***************************************************************************)
(* The double-write buffer patch as posted: github.com/baotiao/postgres at *)
(* 59e27587ff, on PostgreSQL 19devel at 7467041cde.  It is a proof of      *)
(* concept.  DwbLaterPatch has what its author changed afterwards.         *)
(*                                                                         *)
(*   DwbPatchState     the variables and terms                             *)
(*   DwbPatchWrites    FlushBuffer, checkpoints, the ring of slots         *)
(*   DwbPatchRecovery  power loss, repair, redo                            *)
(*   this module       the workload, backups, and what must hold           *)
(*                                                                         *)
(* Each action names its C function.  DECISION marks an operator that a    *)
(* model may replace with a mend from models/dwb/DwbMends.tla.             *)
(* docs/reviews/doublewrite.md has the findings, and what is left out.     *)
(***************************************************************************)
EXTENDS DwbPatchWrites, DwbPatchRecovery

\* DECISION.  The buffer can be switched on in a cluster without checksums.
StartAccepts(checksums) == TRUE

\* DECISION.  The primary's WAL still says full_page_writes = on, so a standby needs no buffer.
StandbyAccepts(buffer) == TRUE

Init ==
    /\ \E checksums \in ChecksumSettings, buffer \in IF IsStandby THEN BufferSettings ELSE {TRUE} :
        /\ StartAccepts(checksums)
        /\ IsStandby => StandbyAccepts(buffer)
        /\ server = [phase |-> IF IsStandby THEN "redo" ELSE "open", checksums |-> checksums,
                     buffer |-> buffer, hash |-> NoHash]
    /\ wal = [records |-> <<>>, flushed |-> 0, replayed |-> 0, redo |-> 0, control |-> 0]
    /\ buf = [p \in Pages |-> NoBuffer]
    /\ data = [p \in Pages |-> Block(NewPage(p))]
    /\ dwb = [slots |-> [s \in Slots |-> Block(NoCopy)], writePos |-> 0, flushPos |-> 0, startPos |-> 0]
    /\ io = [w \in Processes |-> NoIo]
    /\ ckpt = NoCheckpoint
    /\ backup = NoBackup
    /\ count = [event \in Events |-> 0]

-----------------------------------------------------------------------------
\* The workload

\* DECISION.  GetFullPageWriteInfo says no even during a backup.  XLogInsertRecord notices and
\* has the record assembled again, but the answer is the same, and it accepts the second try.
GetFullPageWriteInfo == ~server.buffer

\* XLogInsert, for a record that turns page p into `version`.
XLogInsert(p, change, version) ==
    LET image == IF GetFullPageWriteInfo /\ Current(p).lsn <= wal.redo THEN version ELSE NoPage
    IN  [wal EXCEPT !.records = Append(@, Record(p, change, image))]

NextChange == count["update"] + 1
Updated(p) == Changed(Current(p), NextChange, NextLsn)

ChangeBuffer(p, version) ==
    /\ server.phase = "open" /\ Readable(p) /\ ~UnderIo(p) /\ Happens("update")
    /\ buf' = [buf EXCEPT ![p] = DirtyBuffer(version)]

\* heap_update, or any other logged change to one page.
Update(p) ==
    /\ ChangeBuffer(p, Updated(p))
    /\ wal' = XLogInsert(p, NextChange, Updated(p))
    /\ UNCHANGED <<server, data, dwb, io, ckpt, backup>>

\* visibilitymap_clear, which leaves the map page's LSN alone: redo of the heap record clears the
\* bit again regardless.  The commit follows at once, as a bit cleared ahead of its WAL is harmless.
ClearMapBit(p) ==
    /\ p \in MapPages /\ ChangeBuffer(p, Changed(Current(p), NextChange, Current(p).lsn))
    /\ wal' = [XLogFlush(wal, NextLsn) EXCEPT
                !.records = Append(@, [Record(p, NextChange, NoPage) EXCEPT !.setsLsn = FALSE])]
    /\ UNCHANGED <<server, data, dwb, io, ckpt, backup>>

\* DECISION.  BufferSync's memcpy runs with no content lock.
CopyAdmitsUpdates == TRUE

\* An update in the middle of that memcpy.  BufferGetLSN is called afterwards.
UpdateDuringCopy(p) ==
    /\ CopyAdmitsUpdates /\ ChangeBuffer(p, Updated(p))
    /\ CopyIntoBatch(p, Mixture(Current(p), Updated(p)), XLogInsert(p, NextChange, Updated(p)))
    /\ UNCHANGED <<server, backup>>

\* The buffer that the stalled checkpointer copied has been evicted.  Page p is read into it and
\* updated, and then the checkpointer reads the tag.
RetagDuringCopy(p) ==
    /\ ckpt.held.of \in Pages \ {p} /\ buf[ckpt.held.of] = NoBuffer /\ buf[p] = NoBuffer
    /\ ChangeBuffer(p, Updated(p))
    /\ LabelHeldCopy(p, Updated(p), XLogInsert(p, NextChange, Updated(p)))
    /\ UNCHANGED <<server, backup>>

\* RecordTransactionCommit.
Commit ==
    /\ server.phase = "open" /\ wal.flushed < Len(wal.records)
    /\ wal' = XLogFlush(wal, Len(wal.records))
    /\ UNCHANGED <<server, buf, data, dwb, io, ckpt, backup, count>>

\* MarkBufferDirtyHint and XLogSaveBufferForHint.  Only a clean buffer gets the record's LSN.
SetHint(p) ==
    LET logs == server.checksums /\ ~JustDirtied(p) /\ Current(p).lsn <= wal.redo
        hinted == [Current(p) EXCEPT !.hints = count["hint"] + 1, !.summed = FALSE,
                                     !.lsn = IF logs /\ ~buf[p].dirty THEN NextLsn ELSE @]
    IN  /\ server.phase = "open" /\ Readable(p) /\ Happens("hint")
        /\ buf' = [buf EXCEPT ![p] = DirtyBuffer(hinted)]
        /\ wal' = IF logs THEN XLogInsert(p, 0, hinted) ELSE wal
        /\ UNCHANGED <<server, data, dwb, io, ckpt, backup>>

\* XLogWalRcvFlush.  The primary has the buffer on, so the record has no image.
ReceiveWal(p) ==
    /\ IsStandby /\ Running /\ Happens("update")
    /\ wal' = [wal EXCEPT !.records = Append(@, Record(p, NextChange, NoPage))]
    /\ UNCHANGED <<server, buf, data, dwb, io, ckpt, backup>>

-----------------------------------------------------------------------------
\* An online backup

BackupIsRunning == backup.stage \in {"checkpoint", "reading"}

\* do_pg_backup_start.
StartBackup ==
    /\ server.phase = "open" /\ backup = NoBackup /\ Happens("backup")
    /\ StartCheckpoint(Len(wal.records))
    /\ backup' = [backup EXCEPT !.stage = "checkpoint", !.redo = Len(wal.records)]

\* sendFile.  A write may come between the two halves of a page.
BackUpHalfPage ==
    LET p == (backup.halvesRead \div 2) + 1
        now == data[p].cached
    IN  /\ backup.stage = "reading" /\ p \in Pages
        /\ backup' = [backup EXCEPT
                        !.halvesRead = @ + 1,
                        !.pages[p] = IF @ \in {NoPage, now} THEN now ELSE Mixture(now, @)]
        /\ UNCHANGED <<server, wal, buf, data, dwb, io, ckpt, count>>

\* sendDir.  basebackup.c does not exclude pg_dwbuf.
BackUpSlots ==
    /\ backup.stage = "reading" /\ ~backup.hasSlots
    /\ backup' = [backup EXCEPT !.hasSlots = TRUE, !.slots = [s \in Slots |-> dwb.slots[s].cached]]
    /\ UNCHANGED <<server, wal, buf, data, dwb, io, ckpt, count>>

\* do_pg_backup_stop.  From here on the spec follows a server restored from the backup.
RestoreBackup ==
    /\ backup.halvesRead = 2 * PageCount /\ backup.hasSlots
    /\ Stopped(backup.pages, backup.slots, wal.records, Len(wal.records), backup.redo)
    /\ backup' = [NoBackup EXCEPT !.stage = "restored"]
    /\ UNCHANGED count

-----------------------------------------------------------------------------
\* A server may rest when nothing is under way.  Stopping anywhere else is a deadlock.
Rest ==
    /\ \/ server.phase = "failed"
       \/ /\ server.phase = "open" \/ (IsStandby /\ Running /\ wal.replayed = Len(wal.records))
          /\ ckpt = NoCheckpoint /\ \A w \in Processes : io[w] = NoIo
    /\ UNCHANGED vars

Next ==
    \/ \E p \in Pages : Update(p) \/ ClearMapBit(p) \/ SetHint(p) \/ ReceiveWal(p)
    \/ Commit
    \/ \E w \in Writers, p \in Pages : Evict(w, p)
    \/ \E p \in Pages : DropCleanBuffer(p)
    \/ \E w \in Processes : WriteCopy(w) \/ SyncCopy(w) \/ WriteData(w)
    \/ BeginCheckpoint \/ BeginRestartpoint
    \/ \E p \in Pages : CopyBuffer(p) \/ SkipBusyBuffer(p) \/ CheckpointBuffer(p)
    \/ \E p \in Pages :
        UpdateDuringCopy(p) \/ StallAfterMemcpy(p) \/ ResumeCopy(p) \/ RetagDuringCopy(p)
    \/ FlushBatch \/ SyncDataFiles \/ CompleteCheckpoint \/ PostCheckpoint
    \/ StartBackup \/ BackUpSlots \/ BackUpHalfPage \/ RestoreBackup
    \/ PowerLoss
    \/ \E buffer \in BufferSettings : StartRecovery(buffer)
    \/ Redo \/ RepairOnRead \/ RedoFails \/ FinishRecovery
    \/ Rest

Spec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
\* What must hold.  A query may read any page once redo is over, or a standby is consistent.
\* Its backend has no recovery hash, so it gets Current(p) or an error.

Consistent ==
    IF IsStandby THEN server.phase = "redo" /\ wal.replayed >= wal.flushed
    ELSE server.phase \in {"recovered", "open"}

Served == IF Consistent THEN {p \in Pages : Readable(p)} ELSE {}

\* The changes to page p in the log up to an LSN.
Logged(p, lsn) == {wal.records[i].change : i \in {j \in 1..lsn : wal.records[j].page = p}} \ {0}
Applied == IF IsStandby THEN wal.replayed ELSE Len(wal.records)

RecoverySucceeds == server.phase # "failed"

\* Redo meets no torn page that it cannot repair, and leaves none for a query.
NoTornPageServed ==
    /\ RecoverySucceeds
    /\ Consistent => \A p \in Pages : Readable(p) /\ Current(p).whole

\* The next four are about damage that raises no error.
AckedCommitsSurvive == \A p \in Served : Logged(p, wal.flushed) \subseteq Current(p).changes

RecoveredIsPrefix == \A p \in Served : Current(p).changes = Logged(p, Applied)

\* No page is older than the last checkpoint left it.
NoStalePageServed ==
    \A p \in {q \in Served : Current(q).whole /\ Current(q).of = q} :
        Logged(p, wal.control) \subseteq Current(p).changes

NoForeignPageServed == \A p \in Served : Current(p).of = p

WalBeforeData ==
    /\ \A p \in Pages : \A v \in Versions(data[p]) : v.lsn <= wal.flushed
    /\ \A s \in Slots : \A copy \in Versions(dwb.slots[s]) : copy.version.lsn <= wal.flushed

BackupRestores == backup.stage = "restored" => NoTornPageServed /\ RecoveredIsPrefix
=============================================================================
