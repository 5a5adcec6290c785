-------------------------- MODULE StreamingControls --------------------------
(***************************************************************************)
(* Guards against an empty proof of StreamingCore: wrong rules, with which *)
(* an obligation must fail, and hard states that the lemmas allow.         *)
(***************************************************************************)
EXTENDS StreamingProof

SendAllInserted == primary.end
LeftUnsynced == wal.synced
ReportWritten == stream.written
KeepsNothing == 0
WriteAllReceived == stream.received
UpToBound == wal.bound
BoundWithoutConfirmation == Least(stream.written, Flushed)
AckOnReplyAlone == primary.heard
Unsaid == TRUE

\* Each denies that a state exists, so that the checker has to find one.
NoCommitAwaitsReplay == ~(standby.chosen /\ ~primary.up /\ applied.end < primary.acked)
NoLostWalInMemory == ~(primary.acked > 0 /\ stream.good < stream.received)
NoLostWalOnDisk == ~(primary.acked > wal.bound /\ wal.good < Flushed)
=============================================================================
