--------------------------- MODULE TraceStreaming ---------------------------
(***************************************************************************)
(* Binds the lines of a streaming trace to the actions of the design.      *)
(***************************************************************************)
EXTENDS StreamingProperties, TraceLines

\* Every variable.  The last two count the records on each disk, so that a position which an
\* implementation only believes to be written or flushed does not pass.
Observed ==
    [primary |-> primary, sender |-> sender, link |-> link, receiver |-> receiver,
     standby |-> standby, acknowledged |-> acknowledged,
     primaryDisk |-> [cached |-> primary.written, durable |-> primary.flushed],
     standbyDisk |-> [cached |-> Len(standby.wal), durable |-> standby.flushed]]

Violated ==
    LET holds == [WellFormed |-> WellFormed,
                  AppliedIsFlushedOnPrimary |-> AppliedIsFlushedOnPrimary,
                  StandbyWalIsFlushedOnPrimary |-> StandbyWalIsFlushedOnPrimary,
                  ReportedPositionsAreTrue |-> ReportedPositionsAreTrue,
                  AcknowledgedCommitsAreOnBothDisks |-> AcknowledgedCommitsAreOnBothDisks,
                  AcknowledgedCommitsSurviveFailover |-> AcknowledgedCommitsSurviveFailover]
    IN  {name \in DOMAIN holds : ~holds[name]}

Take(line) ==
    LET args == line.args
        Is(action) == line.action = action
    IN  \/ Is("PrimaryInsert") /\ args.content \in Contents /\ PrimaryInsert(args.content, args.waits)
        \/ Is("PrimaryWrite") /\ PrimaryWrite
        \/ Is("PrimaryFlush") /\ PrimaryFlush
        \/ Is("ReleaseCommits") /\ ReleaseCommits
        \/ Is("Connect") /\ Connect(args.asksEarly)
        \/ Is("SendWal") /\ \E count \in 1..Min(args.most, BufferSize) : SendWal(count)
        \/ Is("AnnounceFlush") /\ AnnounceFlush
        \/ Is("ReceiveReply") /\ ReceiveReply
        \/ Is("StopSender") /\ StopSender
        \/ Is("ReceiveWal") /\ ReceiveWal
        \/ Is("StandbyWrite") /\ StandbyWrite
        \/ Is("StandbyFlush") /\ StandbyFlush
        \/ Is("SendReply") /\ SendReply
        \/ Is("StopReceiver") /\ StopReceiver
        \/ Is("Replay") /\ Replay
        \/ Is("Promote") /\ Promote
        \/ Is("Disconnect") /\ Disconnect
        \/ Is("PrimaryCrash") /\ PrimaryCrash
        \/ Is("PrimaryPowerLoss") /\ PrimaryPowerLoss
        \/ Is("PrimaryRestart") /\ PrimaryRestart
        \/ Is("StandbyCrash") /\ StandbyCrash
        \/ Is("StandbyPowerLoss") /\ StandbyPowerLoss
        \/ Is("StandbyRestart") /\ StandbyRestart

Stay(line) == UNCHANGED vars
Matches(state) == IF Observed' = state THEN TRUE ELSE Offer(Observed')

TraceInit == Init /\ NotStarted
TraceNext == FollowLine(Take, Stay, Matches)
TraceReport == ReportAwake(Violated)
=============================================================================
