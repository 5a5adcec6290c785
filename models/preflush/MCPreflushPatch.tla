--------------------------- MODULE MCPreflushPatch ---------------------------
(***************************************************************************)
(* Bounds for PreflushPatch.  A config picks the kinds of fault.  Only     *)
(* those in which the primary loses WAL are counted; the rest can happen   *)
(* any number of times.                                                    *)
(***************************************************************************)
EXTENDS PreflushMends

CONSTANTS MaxPosition, MaxLosses, MaxInFlight

\* No other process can tell that a record is inserted until it is published, so nothing is hidden
\* by publishing each before the next.
BoundedWal == RecordEnd(Len(primary.wal)) <= MaxPosition /\ primary.published = Len(primary.wal)

BoundedLosses == primary.era <= MaxLosses

BoundedSocket(messages) == Len(messages) < MaxInFlight

\* Keeps a counterexample from releasing a commit while the walsender is still catching up.
ReleasesOnceCaughtUp ==
    primary'.released \notin {primary.released, NothingReleased} => sender.sent = SendRqstPtr
=============================================================================
