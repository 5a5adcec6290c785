----------------------------- MODULE MCStreaming -----------------------------
(***************************************************************************)
(* Bounds for Streaming, broken rules, and witnesses.  The WAL and the     *)
(* sockets are bounded.  That leaves finitely many states, so safety is    *)
(* checked for any number of faults, and liveness for any finite number.   *)
(***************************************************************************)
EXTENDS StreamingProperties

CONSTANTS
    MaxRecords,
    MaxInFlight,    \* messages, each way
    AllWait,        \* whether every record is a synchronous commit
    AlwaysEarly     \* whether the standby asks for early sending on every connection

BoundedSocket(messages) == Len(messages) < MaxInFlight

\* No action looks at a record's content, so one choice is enough if it tells a new record from
\* a lost one that the standby still holds at that position.
NextContent ==
    LET held == standby.wal \o receiver.buffer
    IN  IF HasCommit(held, [position |-> Len(primary.wal) + 1, content |-> 1]) THEN 2 ELSE 1

\* Constrains PrimaryInsert alone, which has no fairness, so it cannot hide a stall.
BoundedWorkload ==
    Len(primary'.wal) > Len(primary.wal) =>
        /\ Len(primary.wal) < MaxRecords
        /\ primary'.wal = Append(primary.wal, NextContent)
        /\ AllWait => Len(primary'.wal) \in primary'.waiting

\* Leaves Connect one of its two choices whenever it is enabled.
BoundedChoices == BoundedWorkload /\ (AlwaysEarly /\ link'.open => sender'.early)

\* Each of these replaces one rule.
SendEarlyUnasked == Len(primary.wal)
AnyMessageFits(end) == TRUE
NeverAnnounce == FALSE
ReadRegardless(message) == TRUE
WriteAllReceived == Received
KeepBuffer == receiver.buffer
ReportBufferAsWritten ==
    [write |-> Received, flush |-> standby.flushed, apply |-> Len(standby.applied)]
ReleaseOnceWritten == Min(primary.flushed, sender.reported.write)
PromoteAtOnce == TRUE

\* Each of these denies that a situation arises, so its counterexample shows the way there.
NoBackPressureOnEarlyWal ==
    ~ /\ Received > primary.flushed
      /\ link.toStandby # <<>> /\ ~BufferHasRoom(Head(link.toStandby))
NoFailoverAfterCommit == ~(Promoted /\ ~primary.running /\ acknowledged # {})
=============================================================================
