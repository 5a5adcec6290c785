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

\* An old copy takes long to arrange, so this guides the search: three updates, a checkpoint, and
\* two more during a second one.  Each update waits until the one before it has been written.
TwoCheckpointCycles(event) ==
    /\ WithinBounds(event)
    /\ CASE event = "update" ->
                /\ \A p \in Pages : ~buf[p].dirty
                /\ count["update"] >= 3 => count["checkpoint"] = 2
         [] event = "checkpoint" -> count["update"] = 3
         [] OTHER -> count["update"] = Updates

\* For BlockNumber.
OneRelation(p) == p - 1
OneRelationEach(p) == 0
=============================================================================
