--------------------------- MODULE MCPreflushPatch ---------------------------
(***************************************************************************)
(* Bounds for PreflushPatch.  A config picks the kinds of fault, and each  *)
(* can then happen any number of times.                                    *)
(***************************************************************************)
EXTENDS PreflushPatch

CONSTANTS MaxRecords, MaxInFlight

BoundedSocket(messages) == Len(messages) < MaxInFlight

\* A new record differs from a lost one that the standby still holds at that position.
NextContent ==
    IF HasCommit(standby.wal, [position |-> Len(primary.wal) + 1, content |-> 1]) THEN 2 ELSE 1

\* Every record is a synchronous commit.
BoundedWorkload ==
    Len(primary'.wal) > Len(primary.wal) =>
        /\ Len(primary.wal) < MaxRecords
        /\ primary'.wal = Append(primary.wal, NextContent)
        /\ Len(primary'.wal) \in primary'.waiting

\* With only flushed WAL sent, the patch's other changes never come into play.
UnpatchedSendRqstPtr == primary.flushed
=============================================================================
