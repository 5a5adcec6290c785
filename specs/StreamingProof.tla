--------------------------- MODULE StreamingProof ---------------------------
(***************************************************************************)
(* The lemmas that make StreamingCore's properties inductive.  The first   *)
(* seven hold for all three protocols.  models/proofs/lemmas.toml explains *)
(* each.                                                                   *)
(***************************************************************************)
EXTENDS StreamingCore

\* @type: (Int, Int, Int) => Bool;
Between(low, n, high) == low <= n /\ n <= high

PositionsInOrder ==
    /\ Between(0, primary.flushed, primary.end) /\ Between(0, primary.acked, primary.flushed)
    /\ Between(0, wal.good, Least(primary.end, Most(wal.end, wal.synced)))
    /\ Between(0, applied.good, Least(primary.end, applied.end))
    /\ Between(0, stream.good, Least(primary.end, stream.end))
    /\ Between(0, stream.written, Least(wal.end, stream.received)) /\ stream.received <= stream.end

\* In particular, nothing is left unsynced for replay to read once the walreceiver has gone.
ProcessesAreOrderly ==
    /\ IF link.open THEN primary.up /\ stream.running ELSE link = NoLink /\ stream.end = stream.received
    /\ IF stream.running THEN standby.up /\ ~standby.chosen ELSE stream = NoStream
    /\ standby.up /\ ~stream.running => wal.synced = wal.end
    /\ standby.chosen => wal.synced = wal.end
    /\ standby.promoted => standby.chosen /\ applied.end = wal.end

ConfirmedWalIsFlushed ==
    /\ link.announced <= primary.flushed /\ stream.confirmed <= primary.flushed
    /\ ~stream.early => stream.end <= primary.flushed /\ stream.good = stream.end
    /\ Least(stream.confirmed, stream.end) <= stream.good /\ Least(stream.confirmed, stream.written) <= wal.good

LiveStreamIsThePrimarys == link.open => stream.good = stream.end /\ stream.written <= wal.good

\* The furthest that a commit has been acknowledged, or may yet be on the replies sent so far.
Promised == Most(primary.acked, Most(primary.heard, link.replied))

PromisedWalIsKept ==
    /\ IsOnStandbyDisk(Promised) /\ Least(Promised, stream.end) <= stream.good

ReadableWalIsFlushed ==
    /\ Readable <= wal.good /\ Readable <= primary.flushed
    /\ Between(0, standby.switchPoint, Readable) /\ (~standby.chosen => standby.switchPoint = 0)
    /\ standby.chosen => standby.switchPoint <= wal.end

ReplayFollowsPgWal ==
    /\ applied.end <= Flushed /\ Least(applied.end, Most(Readable, Promised)) <= applied.good
    /\ ~standby.chosen => applied.end <= Readable

-----------------------------------------------------------------------------

\* Today's protocol.
NothingIsSentEarly == ~stream.early

\* Today's protocol, and the staged one.
PgWalIsFlushed ==
    /\ wal.good = wal.end /\ wal.end <= primary.flushed /\ wal.synced <= wal.end
    /\ applied.good = applied.end /\ (stream.running => stream.written = wal.end)

\* The overlapped protocol.
BoundIsSafe ==
    /\ 0 <= wal.bound /\ IsOnStandbyDisk(wal.bound) /\ wal.bound <= primary.flushed
    /\ stream.running => wal.bound <= Least(stream.written, stream.good)
    /\ standby.chosen => standby.switchPoint = wal.bound

-----------------------------------------------------------------------------
\* Any state at all.

AnyState ==
    /\ \E up \in BOOLEAN : \E a, b, c, d \in Numbers :
           primary = [up |-> up, end |-> a, flushed |-> b, heard |-> c, acked |-> d]
    /\ \E open \in BOOLEAN : \E a, b \in Numbers : link = [open |-> open, announced |-> a, replied |-> b]
    /\ \E running, early \in BOOLEAN : \E a, b, c, d, e \in Numbers :
           stream = [running |-> running, early |-> early, end |-> a, good |-> b,
                     written |-> c, received |-> d, confirmed |-> e]
    /\ \E a, b, c, d \in Numbers : wal = [end |-> a, synced |-> b, good |-> c, bound |-> d]
    /\ \E a, b \in Numbers : applied = [end |-> a, good |-> b]
    /\ \E up, chosen, promoted \in BOOLEAN : \E a \in Numbers :
           standby = [up |-> up, chosen |-> chosen, switchPoint |-> a, promoted |-> promoted]

Shared ==
    /\ PositionsInOrder /\ ProcessesAreOrderly /\ ConfirmedWalIsFlushed /\ LiveStreamIsThePrimarys
    /\ PromisedWalIsKept /\ ReadableWalIsFlushed /\ ReplayFollowsPgWal

FlushFirst == Shared /\ NothingIsSentEarly /\ PgWalIsFlushed
Staged == Shared /\ PgWalIsFlushed
Overlapped == Shared /\ BoundIsSafe

Safety ==
    /\ AppliedIsFlushedOnPrimary /\ AppliedIsFlushedOnStandby /\ HandedOnIsFlushedOnPrimary
    /\ TimelinesAgreeUpToSwitchPoint /\ ReportedPositionsAreTrue /\ AcknowledgedCommitsAreOnPrimaryDisk
    /\ AcknowledgedCommitsAreOnStandbyDisks /\ AcknowledgedCommitsSurviveFailover
=============================================================================
