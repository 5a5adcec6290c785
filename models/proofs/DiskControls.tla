---------------------------- MODULE DiskControls ----------------------------
(***************************************************************************)
(* Guards against an empty DiskProof: disks that are kinder than Disk.     *)
(***************************************************************************)
EXTENDS DiskProof

\* @type: ($summary, Int) => $summary;
KeepsOnlyLastWrite(b, v) == [Settled(v) EXCEPT !.unsynced = TRUE]
\* @type: ($summary, Int) => Bool;
NeverTears(b, v) == b.oldest <= v /\ v <= b.newest
AtAnyTime == TRUE

\* It denies that a state exists, so that the checker has to find one.
NoWritesOverATear == ~(block.durable = Torn /\ \E u, v \in block.unsynced : u # v)
=============================================================================
