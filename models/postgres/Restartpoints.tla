---------------------------- MODULE Restartpoints ----------------------------
(***************************************************************************)
(* A standby's restartpoints, its minimum recovery point, and a promotion  *)
(* that does not wait for a restartpoint.  The WAL here is what has been   *)
(* replayed, and each replay step chooses the next record.  Timelines are  *)
(* left out, and the promoted server only checkpoints.                     *)
(***************************************************************************)
EXTENDS Checkpointing

ASSUME Pages = {"table"} /\ Backends = {"startup"}

P == "table"

\* own.inRecovery: pg_control says DB_IN_ARCHIVE_RECOVERY.  own.minRecovery: its minRecoveryPoint.
\* own.restartpoint: the record of the restartpoint under way, or 0.  own.removed: the WAL that is gone.
Init == InitWith([inRecovery |-> TRUE, minRecovery |-> 0, restartpoint |-> 0, removed |-> 0])

\* ---- The rules ----

\* XLogFlush, which in recovery is UpdateMinRecoveryPoint.
Covering(lsn) == IF own.inRecovery /\ lsn > own.minRecovery THEN Len(wal') ELSE own.minRecovery

\* A truncation cannot be taken back, any more than a write can.
MinRecoveryAtTruncation == Covering(NextLsn)

\* The WAL is removed up to the restartpoint's redo point, even after a promotion.
RestartpointIsRecorded == control.redo < checkpoint.redo

\* ---- The startup process ----

Replaying == own.inRecovery /\ At("startup", "idle")
Arrives(record) == Replaying /\ InsertAndFlush(record)

\* ApplyWalRecord.  The primary logs an image after its own redo point.
ReplayChange ==
    LET page == With(buffer[P], NextLsn, NextLsn)
        primarysRedo == Max({0} \cup {wal[lsn].redo : lsn \in Lsns({"checkpoint"})})
    IN  /\ RoomForChange /\ buffer[P] # Absent
        /\ Arrives([Record("change", P) EXCEPT !.item = NextLsn, !.needs = buffer[P].items,
                                               !.image = IF buffer[P].lsn <= primarysRedo THEN page ELSE NoImage])
        /\ buffer' = [buffer EXCEPT ![P] = page] /\ dirty' = {P}
        /\ UNCHANGED <<server, needed, files, backend, own>>

\* RecoveryRestartPoint
ReplayCheckpoint ==
    /\ RoomForCheckpoint /\ Arrives([Record("checkpoint", "") EXCEPT !.redo = Len(wal)])
    /\ UNCHANGED <<server, pool, files, backend, own>>

\* smgr_redo, up to DropRelationBuffers
ReplayTruncate ==
    /\ RoomForChange /\ buffer[P] # Absent /\ Arrives(Record("truncate", P))
    /\ own' = [own EXCEPT !.minRecovery = MinRecoveryAtTruncation]
    /\ Discard(P, Absent) /\ Goto("startup", "RedoTruncateFile") /\ UNCHANGED <<server, files>>

\* mdtruncate
RedoTruncateFile ==
    /\ At("startup", "RedoTruncateFile") /\ Finish("startup") /\ WriteOut(P, Absent) /\ requests' = {P}
    /\ UNCHANGED <<log, server, pool, own>>

\* The end of StartupXLOG.  It asks for a checkpoint, and does not wait for it.
Promote ==
    /\ Replaying /\ own' = [own EXCEPT !.inRecovery = FALSE]
    /\ UNCHANGED <<log, server, pool, files, backend>>

WriteReplayedPage ==
    /\ FlushBuffer(P) /\ own' = [own EXCEPT !.minRecovery = Covering(buffer[P].lsn)]
    /\ UNCHANGED <<server, backend>>

\* ---- CreateRestartPoint, which shares BufferSync and ProcessSyncRequests ----

BeginRestartpoint ==
    /\ own.inRecovery /\ checkpoint.step = "idle" /\ Lsns({"checkpoint"}) # {}
    /\ LET last == Max(Lsns({"checkpoint"}))
       IN  /\ wal[last].redo > control.redo /\ own' = [own EXCEPT !.restartpoint = last]
           /\ checkpoint' = [checkpoint EXCEPT !.step = "BufferSync", !.redo = wal[last].redo]
    /\ UNCHANGED <<log, fullPageWrites, control, pool, files, backend>>

RecordRestartpoint ==
    /\ checkpoint.step = "NoteCompleteDelays" /\ own.restartpoint > 0
    /\ checkpoint' = [checkpoint EXCEPT !.step = "EndCheckpoint"]
    /\ control' = IF RestartpointIsRecorded THEN [control EXCEPT !.redo = checkpoint.redo] ELSE control
    /\ own' = [own EXCEPT !.minRecovery = IF own.inRecovery THEN Max({@, own.restartpoint}) ELSE @,
                          !.restartpoint = 0]
    /\ UNCHANGED <<log, fullPageWrites, pool, files, backend>>

\* RemoveOldXlogFiles, which ends a checkpoint too
RemoveOldWal ==
    /\ Step("EndCheckpoint", "idle") /\ own' = [own EXCEPT !.removed = checkpoint.redo]
    /\ UNCHANGED <<log, pool, files, backend>>

\* ---- CreateCheckPoint, after the promotion ----

RequestFirstCheckpoint ==
    /\ ~own.inRecovery /\ checkpoint.redo < Len(wal) - 1 /\ Step("idle", "BeginCheckpoint")
    /\ UNCHANGED <<log, pool, files, backend, own>>
GoOnToLogCheckpoint == own.restartpoint = 0 /\ NoteCompleteDelays

\* ---- After the crash ----

\* With recovery_target = 'immediate', or by a promotion that comes before more WAL does.
EndRecoveryEarly ==
    /\ ~Running /\ own.inRecovery /\ own' = [own EXCEPT !.inRecovery = FALSE]
    /\ \E n \in own.minRecovery..Len(wal) : wal' = SubSeq(wal, 1, n) /\ flushed' = n
    /\ UNCHANGED <<server, pool, files, backend>>

Next ==
    \/ ReplayChange \/ ReplayCheckpoint \/ ReplayTruncate \/ RedoTruncateFile \/ Promote \/ WriteReplayedPage
    \/ BeginRestartpoint \/ BufferSync \/ ProcessSyncRequests \/ RecordRestartpoint \/ RemoveOldWal
    \/ RequestFirstCheckpoint \/ BeginCheckpoint \/ NoteStartDelays \/ GoOnToLogCheckpoint
    \/ LogCheckpoint \/ UpdateControlFile
    \/ PowerLoss \/ EndRecoveryEarly

RecoveryFindsItsWal == ~Running => own.removed <= control.redo

TypeOK ==
    /\ SharedTypeOK
    /\ own \in [inRecovery : BOOLEAN, minRecovery : 0..Len(wal), restartpoint : Nat, removed : Nat]

\* ---- Wrong rules, for the models that must fail ----

Unmoved == own.minRecovery
OnlyInRecovery == own.inRecovery /\ control.redo < checkpoint.redo
=============================================================================
