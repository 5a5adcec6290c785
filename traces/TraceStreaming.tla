--------------------------- MODULE TraceStreaming ---------------------------
(***************************************************************************)
(* Binds the lines of a streaming trace to the actions of the design.      *)
(* A trace has one standby, whole records and no archive.                  *)
(***************************************************************************)
EXTENDS StreamingProperties, TraceLines

ASSUME Standbys = {Relay}

\* Every variable.  primaryDisk counts the records on that disk, so that a position which an
\* implementation only believes to be written or flushed does not pass.
Observed ==
    [primary |-> primary, sender |-> sender, link |-> link, receiver |-> receiver,
     standby |-> standby, promotion |-> promotion, archive |-> archive,
     acknowledged |-> acknowledged,
     primaryDisk |-> [cached |-> primary.written, durable |-> primary.flushed]]

\* The invariants that hold whatever fails.
Violated ==
    LET holds == [WellFormed |-> WellFormed,
                  AppliedIsFlushedOnPrimary |-> AppliedIsFlushedOnPrimary,
                  AppliedIsFlushedOnStandby |-> AppliedIsFlushedOnStandby,
                  StandbyWalIsFlushedOnPrimary |-> StandbyWalIsFlushedOnPrimary,
                  TimelinesAgreeUpToSwitchPoint |-> TimelinesAgreeUpToSwitchPoint,
                  ReportedPositionsAreTrue |-> ReportedPositionsAreTrue,
                  SlotsKeepWhatIsNeeded |-> SlotsKeepWhatIsNeeded,
                  AcknowledgedCommitsAreOnPrimaryDisk |-> AcknowledgedCommitsAreOnPrimaryDisk,
                  AcknowledgedCommitsAreOnStandbyDisks |-> AcknowledgedCommitsAreOnStandbyDisks,
                  AcknowledgedCommitsSurviveFailover |-> AcknowledgedCommitsSurviveFailover]
    IN  {name \in DOMAIN holds : ~holds[name]}

Take(line) ==
    LET args == line.args
        s == Relay
        Is(action) == line.action = action
    IN  \/ /\ Is("PrimaryInsert") /\ args.level \in Levels \cup {"none"}
           /\ PrimaryInsert(args.content, args.level)
        \/ Is("PrimaryWrite") /\ PrimaryWrite
        \/ Is("PrimaryFlush") /\ PrimaryFlush
        \/ Is("ReleaseCommits") /\ ReleaseCommits
        \* The spec has no checkpoints, so the line says where the last one's redo point is.
        \/ Is("RemoveOldWal") /\ RemoveOldWal /\ primary'.removed <= args.redo
        \/ Is("BeginShutdown") /\ BeginShutdown
        \/ Is("FinishShutdown") /\ FinishShutdown
        \/ Is("Connect") /\ Connect(s, args.asksEarly)
        \/ Is("SendWal") /\ \E count \in 1..Min(args.most, BufferSize) : SendWal(s, count)
        \/ Is("AnnounceFlush") /\ AnnounceFlush(s)
        \/ Is("ReceiveReply") /\ ReceiveReply(s)
        \/ Is("StopSender") /\ StopSender(s)
        \/ Is("ReceiveWal") /\ ReceiveWal(s)
        \/ Is("CompareTail") /\ CompareTail(s)
        \/ Is("CutTail") /\ CutTail(s)
        \/ Is("StandbyWrite") /\ StandbyWrite(s)
        \/ Is("StandbyFlush") /\ StandbyFlush(s)
        \/ Is("SaveBound") /\ SaveBound(s)
        \/ Is("SendReply") /\ SendReply(s)
        \/ Is("StopReceiver") /\ StopReceiver(s)
        \/ Is("Replay") /\ Replay(s)
        \* It changes no variable, and shows only in where replay starts after a crash.
        \/ Is("Restartpoint") /\ ~line.blocked /\ Recovering(s) /\ UNCHANGED vars
        \/ Is("BeginPromotion") /\ BeginPromotion(s)
        \/ Is("Promote") /\ Promote(s)
        \/ Is("Disconnect") /\ Disconnect(s)
        \/ Is("PrimaryCrash") /\ PrimaryCrash
        \/ Is("PrimaryPowerLoss") /\ PrimaryPowerLoss
        \/ Is("PrimaryRestart") /\ PrimaryRestart
        \/ Is("StandbyCrash") /\ StandbyCrash(s)
        \/ Is("StandbyPowerLoss") /\ StandbyPowerLoss(s)
        \/ Is("StandbyRestart") /\ StandbyRestart(s)

Stay(line) == UNCHANGED vars
Matches(state) == IF Observed' = state THEN TRUE ELSE Offer(Observed')

TraceInit == Init /\ NotStarted
TraceNext == FollowLine(Take, Stay, Matches)
TraceReport == ReportAwake(Violated)
=============================================================================
