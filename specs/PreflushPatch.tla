---------------------------- MODULE PreflushPatch ----------------------------
(***************************************************************************)
(* "Changes for sending of WAL records before flush", a proof of concept   *)
(* by Rahila Syed and Melih Mutlu, on PostgreSQL 19devel at b1187266e0.    *)
(* Its mail lists a robust apply bound as still to do; this spec shows     *)
(* which cases that bound has to cover.                                    *)
(*                                                                         *)
(* Actions bear the names of the C functions.  PATCH marks what the diff   *)
(* changes, and DECISION an operator that a mend replaces.  The rest       *)
(* follows the unpatched source.                                           *)
(*                                                                         *)
(*   PreflushPatchState     the variables                                  *)
(*   PreflushPatchPrimary   backends, walsender, pg_receivewal, shutdown   *)
(*   PreflushPatchStandby   walreceiver, replay, archiver, cascading       *)
(*   this module            faults, fairness and properties                *)
(*                                                                         *)
(* Simplified: a message that crosses a segment boundary is two messages;  *)
(* keepalives change nothing, so they are no steps; a promoted standby     *)
(* does no more; the wire format is left out.                              *)
(***************************************************************************)
EXTENDS PreflushPatchStandby

Disconnect ==
    /\ "disconnect" \in Faults /\ sender.connected
    /\ sender' = NoSender
    /\ UNCHANGED <<primary, receiver, standby, copies, acknowledged>>

PrimaryGoesDown(kept, durable) ==
    /\ kept < Len(primary.wal) => MayLoseWal
    /\ primary' = Stopped(kept, durable)
    /\ sender' = NoSender
    /\ UNCHANGED <<receiver, standby, copies, acknowledged>>

PrimaryCrash ==
    /\ "primary crash" \in Faults /\ PrimaryIsUp
    /\ PrimaryGoesDown(primary.written, primary.flushed)

PrimaryPowerLoss ==
    /\ "primary power loss" \in Faults /\ (PrimaryIsUp \/ primary.flushed < primary.written)
    /\ \E kept \in primary.flushed..primary.written : PrimaryGoesDown(kept, kept)

\* DECISION. flushedUpto lives in shared memory.
BoundAfterCrash == 0

StandbyGoesDown(wal, disk) ==
    /\ standby' = [standby EXCEPT
        !.state = "down", !.wal = wal, !.disk = disk, !.flushedUpto = BoundAfterCrash,
        !.source = "start-up", !.applied = <<>>, !.reload = FALSE]
    /\ receiver' = NoReceiver
    /\ sender' = NoSender
    /\ UNCHANGED <<primary, copies, acknowledged>>

StandbyCrash ==
    /\ "standby crash" \in Faults /\ Recovering
    /\ StandbyGoesDown(standby.wal, standby.disk)

\* Each unsynced write survives, or leaves what was there before.
StandbyPowerLoss ==
    LET unsynced == {p \in DOMAIN standby.wal : standby.wal[p] # At(standby.disk, p)}
    IN  /\ "standby power loss" \in Faults
        /\ Recovering \/ (standby.state = "down" /\ unsynced # {})
        /\ \E kept \in SUBSET unsynced :
            LET left == Overlay(standby.disk, standby.wal, kept) IN StandbyGoesDown(left, left)

\* StartupXLOG, which calls SyncDataDirectory after a crash, and CreateOverwriteContrecordRecord.
PrimaryRestart ==
    LET wal == IF Len(primary.wal) \in FirstHalves
               THEN Append(primary.wal, OverwriteContrecord(primary.era)) ELSE primary.wal
    IN  /\ primary.state = "down"
        /\ primary' = [primary EXCEPT
            !.state = "running", !.wal = wal,
            !.published = Len(wal), !.written = Len(wal), !.flushed = Len(wal)]
        /\ UNCHANGED <<sender, receiver, standby, copies, acknowledged>>

StandbyRestart ==
    /\ standby.state = "down"
    /\ standby' = [standby EXCEPT !.state = "recovering", !.disk = standby.wal]
    /\ UNCHANGED <<primary, sender, receiver, copies, acknowledged>>

-----------------------------------------------------------------------------

Fault == Disconnect \/ PrimaryCrash \/ PrimaryPowerLoss \/ StandbyCrash \/ StandbyPowerLoss

Flushing == WaitXLogInsertionsToFinish \/ XLogWrite \/ XLogFlush
Receiving == XLogWalRcvWrite \/ XLogWalRcvFlush \/ XLogWalRcvClose \/ WalRcvDie
Replaying == ApplyWalRecord \/ WaitForWALToBecomeAvailable \/ RequestXLogStreaming

Next ==
    \/ XLogInsert \/ Flushing \/ AdvanceXLInsertBuffer \/ SyncRepWaitForLSN
    \/ XLogSendPhysical \/ ProcessWALDataMsg \/ ShutdownXLOG \/ WalSndDone
    \/ Receiving \/ XLogWalRcvSendReply
    \/ Replaying \/ RestoreArchivedFile \/ FinishWalRecovery
    \/ PgarchArchiveXlog \/ XLogSendCascading
    \/ Fault \/ PrimaryRestart \/ StandbyRestart

Spec == Init /\ [][Next]_vars

\* Every process does what it can, and servers are restarted.  Nobody has to write more WAL.
\* The walsender is woken by each flush, and the walreceiver repeats its reply at intervals.
SlowFlushSpec ==
    /\ Spec
    /\ WF_vars(XLogSendPhysical) /\ WF_vars(Receiving) /\ WF_vars(XLogWalRcvSendReply)
    /\ WF_vars(Replaying) /\ WF_vars(SyncRepWaitForLSN \/ WalSndDone)
    /\ WF_vars(PrimaryRestart \/ StandbyRestart)

\* And the primary's flush comes in the end.
FairSpec == SlowFlushSpec /\ WF_vars(Flushing)

-----------------------------------------------------------------------------
\* Safety.  Unpatched PostgreSQL keeps each of these.

FlushedOnPrimary == UpTo(primary.wal, primary.flushed)
Promoted == standby.state = "promoted"

\* What the patch sets out to keep true.
AppliedIsFlushedOnPrimary == ~Promoted => IsPrefix(standby.applied, FlushedOnPrimary)

\* Weaker, and its failure is for good: the two servers have different records at one position.
SameHistory == AgreeUpTo(standby.applied, primary.wal, Min(Replayed, primary.flushed))
NoDivergence == ~Promoted => SameHistory

\* pg_rewind, and a server that follows the new timeline, take this for granted.
SameWalBeforeSwitchPoint == Promoted => SameHistory

\* No lost record is applied after one that the primary wrote since.
NoSplicedWal == \A p \in 2..Replayed : Era(standby.applied[p - 1]) <= Era(standby.applied[p])

\* WAL before data, on the standby.
AppliedIsSyncedOnStandby == ~Promoted => IsPrefix(standby.applied, standby.disk)

\* remote_write does not promise this if the standby loses power.
AckedCommitsSurviveFailover ==
    Promoted => \A level \in Levels : AgreeUpTo(standby.applied, primary.wal, acknowledged[level])

SlotIsFlushedOnPrimary == sender.replied <= primary.flushed

HandedOn == {copies.receivewal, copies.archive, copies.cascade}
HandedOnIsFlushedOnPrimary == \A copy \in HandedOn : IsPrefix(copy, FlushedOnPrimary)

\* Weaker, and its failure is for good.
NoLostWalHandedOn == \A copy \in HandedOn : IsPrefix(copy, primary.wal)

ReceiverDoesNotPanic == receiver.state # "panicked"

-----------------------------------------------------------------------------
\* Liveness, once faults and writes have stopped.

Calm == <>[][~(Fault \/ XLogInsert \/ ShutdownXLOG)]_vars

FlushedIsApplied == Calm => []<>(Promoted \/ Replayed = Len(primary.wal))

CommitsReturn ==
    Calm => []<>(Promoted \/ \A level \in Levels : acknowledged[level] = Len(primary.wal))

ShutdownFinishes == Calm => []<>(primary.state # "stopping")

\* It has only so much to say, so it must sleep, however long a flush takes.
WalSenderRests == Calm => <>[][~XLogSendPhysical]_vars
=============================================================================
