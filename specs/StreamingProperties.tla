------------------------- MODULE StreamingProperties -------------------------
(***************************************************************************)
(* What must hold of Streaming.  WAL is compared by content, since a       *)
(* restarted primary can put other records at the same positions.          *)
(***************************************************************************)
EXTENDS Streaming

FlushedOnPrimary == UpTo(primary.wal, primary.flushed)
FlushedOnStandby == UpTo(standby.wal, standby.flushed)
Promoted == standby.state = "promoted"

AppliedIsFlushedOnPrimary == ~Promoted => IsPrefix(standby.applied, FlushedOnPrimary)

\* Start-up, archiving and cascading all read the standby's pg_wal.
StandbyWalIsFlushedOnPrimary == IsPrefix(standby.wal, FlushedOnPrimary)

\* A flush position stays true for ever.  A crash of the standby may undo the other two, and it
\* closes the connection.
IsTrue(report) ==
    /\ AgreeUpTo(FlushedOnStandby, primary.wal, report.flush)
    /\ link.open => /\ AgreeUpTo(standby.wal, primary.wal, report.write)
                    /\ AgreeUpTo(standby.applied, primary.wal, report.apply)

ReportedPositionsAreTrue ==
    /\ IsTrue(sender.reported)
    /\ \A i \in DOMAIN link.toPrimary : IsTrue(link.toPrimary[i])
    /\ \A i \in DOMAIN link.toStandby : link.toStandby[i].flush <= primary.flushed
    /\ receiver.confirmed <= primary.flushed

AcknowledgedCommitsAreOnBothDisks ==
    \A commit \in acknowledged :
        HasCommit(FlushedOnPrimary, commit) /\ HasCommit(FlushedOnStandby, commit)

AcknowledgedCommitsSurviveFailover ==
    Promoted => \A commit \in acknowledged : HasCommit(standby.applied, commit)

\* What an implementation can assert.
WellFormed ==
    /\ primary.flushed <= primary.written /\ primary.written <= Len(primary.wal)
    /\ primary.waiting \subseteq DOMAIN primary.wal
    /\ Len(standby.applied) <= standby.flushed /\ standby.flushed <= Len(standby.wal)
    /\ Len(receiver.buffer) <= BufferSize
    /\ link.open => sender.running /\ receiver.running /\ sender.early = receiver.early
    /\ link.toStandby # <<>> => Head(link.toStandby).start = Received

\* Liveness, under FairSpec.
FlushedWalIsApplied == <>[](Promoted \/ standby.applied = FlushedOnPrimary)
WaitingCommitsReturn == <>[](Promoted \/ primary.waiting = {})
=============================================================================
