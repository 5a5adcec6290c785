-------------------------------- MODULE MCDwb --------------------------------
(***************************************************************************)
(* Bounds for DwbPatch.  They limit the workload and the faults, and never *)
(* eviction, recovery or the end-of-recovery checkpoint.                   *)
(***************************************************************************)
EXTENDS DwbMends

CONSTANTS Updates, Hints, Checkpoints, Backups, Crashes

WithinBounds(event) ==
    count[event] < CASE event = "update" -> Updates
                     [] event = "hint" -> Hints
                     [] event = "checkpoint" -> Checkpoints
                     [] event = "backup" -> Backups
                     [] event = "crash" -> Crashes

\* Power fails only after: update, evict, update the same page, commit.
UpdateEvictUpdateCrash(event) ==
    /\ WithinBounds(event)
    /\ event = "crash" =>
        /\ wal.flushed = 2 /\ dwb.writePos = 1
        /\ data[1].cached.lsn = 1 /\ Current(1).lsn = 2

\* The next three narrow the workload, so that a long counterexample is found in seconds.

\* Updates, then hints, then checkpoints, then crashes.  Writes interleave freely.
InOrder(event) ==
    /\ WithinBounds(event)
    /\ event # "update" => count["update"] = Updates
    /\ event \in {"checkpoint", "crash"} => count["hint"] = Hints
    /\ event = "crash" => count["checkpoint"] = Checkpoints

\* Each update waits until the one before it has been written.
OneUpdateAtATime(event) ==
    /\ WithinBounds(event)
    /\ event = "update" => \A p \in Pages : ~buf[p].dirty
    /\ event = "crash" => count["update"] = Updates

\* Three such updates, two checkpoints, and the other updates from the second checkpoint on.
TwoCheckpointCycles(event) ==
    /\ OneUpdateAtATime(event)
    /\ event = "checkpoint" => count["update"] = 3
    /\ event = "update" /\ count["update"] >= 3 => count["checkpoint"] = 2
=============================================================================
