----------------------------- MODULE MCCombining -----------------------------
(***************************************************************************)
(* Bounds for CombiningPatch.  They limit the workload and the faults, and *)
(* never eviction, reading or a step of work that has begun.               *)
(***************************************************************************)
EXTENDS CombiningPatch

CONSTANTS Changes, SecondPages, Hints, Checkpoints, WriteErrors, PowerFails

WithinBounds(event) ==
    CASE event = "change" -> count[event] < Changes
      [] event = "second page" -> count[event] < SecondPages
      [] event = "hint" -> count[event] < Hints
      [] event = "checkpoint" -> count[event] < Checkpoints
      [] event = "write error" -> count[event] < WriteErrors
      [] event = "power loss" -> PowerFails
=============================================================================
