--------------------------- MODULE ReplayStreaming ---------------------------
(***************************************************************************)
(* Bounds for the models whose every transition is replayed on the engine, *)
(* and the choices that the spec leaves open and the engine has made.      *)
(***************************************************************************)
EXTENDS StreamingFaults

CONSTANTS
    MaxRecords,
    Allowed     \* the commit levels, faults and optional steps that can happen

WithinBounds(step) ==
    step \in Allowed /\ (step \in Levels \cup {"none"} => Len(primary.wal) < MaxRecords)

OneInFlight(messages) == messages = <<>>

\* Steps only compare contents.  The last record differs from the standby's, and the others may.
UnlikeTail ==
    LET position == Len(primary.wal) + 1
        held == At(standby[Relay].wal, position)
    IN  IF held = Hole THEN {1} ELSE IF position < MaxRecords THEN {1, 2} ELSE {3 - held}

\* The engine erases all of a stale tail in one step.  Power loss can still undo any part of that.
AllAtOnce(positions) == {positions}

\* These models have no checkpoints, and so no restartpoints.
FromTheStart(applied) == {0}

\* With only these steps a longer tail is within reach: one that is cut in part, or gets a hole.
TailSteps ==
    \/ Workload \/ Interruption \/ PrimaryRestart
    \/ \E s \in Standbys :
        \/ \E count \in 1..BufferSize : SendWal(s, count)
        \/ ReceiveWal(s) \/ CompareTail(s) \/ CutTail(s) \/ StandbyWrite(s) \/ StandbyFlush(s)
        \/ StopSender(s) \/ StopReceiver(s) \/ StandbyRestart(s) \/ Connecting(s)
=============================================================================
