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

\* For BlockNumber.
OneRelation(p) == p - 1
OneRelationEach(p) == 0

\* For SleepIsOver: the sleep does all that its comment hopes for.
CopiesAreWritten == \A w \in Processes : io[w].step # "copy"
=============================================================================
