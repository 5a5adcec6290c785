-------------------------- MODULE MCStandbyStorage --------------------------
(***************************************************************************)
(* Bounds for StandbyStorage.  They limit new work and faults, never a     *)
(* step that finishes work or recovers.                                    *)
(***************************************************************************)
EXTENDS StandbyStorage

CONSTANTS
    MaxChanges,         \* changes and hints in the primary's log
    MaxCheckpoints,     \* checkpoint records there before no more is requested
    MaxFaults,          \* of the standby
    MaxPrimaryFaults,
    Extras              \* the optional steps and the faults that this model has

InLog(kinds) == Cardinality({lsn \in DOMAIN PrimaryLog : PrimaryLog[lsn].kind \in kinds})
RoomForChange == InLog({"change", "hint"}) < MaxChanges

\* For the steps of both specs.  Storage's PowerLoss and ProcessCrash count the standby's faults.
WithinBounds(step) ==
    CASE step \in {"none", "Restartpoint", "StandbyPowerLoss", "StandbyCrash"} -> TRUE
      [] step = "PrimaryChange" -> RoomForChange
      [] step = "PrimaryHint" -> step \in Extras /\ RoomForChange
      [] step = "PrimaryBeginCheckpoint" -> InLog({"checkpoint"}) < MaxCheckpoints
      [] step \in {"PowerLoss", "ProcessCrash"} -> step \in Extras /\ faults < MaxFaults
      [] step \in {"PrimaryPowerLoss", "PrimaryCrash"} -> step \in Extras /\ origin.faults < MaxPrimaryFaults
      [] OTHER -> step \in Extras

OneMessage(messages) == messages = <<>>

\* Replies matter only to a commit that waits for one.
FlushIfAwaited(report) ==
    [Stream!NoReply EXCEPT !.flush = IF "on" \in Extras THEN report.flush ELSE 0]

AllThatIsRemovable == {Removable}

\* A reduction that hides no violation where no commit waits.  Once its promotion has begun, the
\* standby never hears from the primary again, so states that differ only on that side count as one.
WithoutOldPrimary ==
    IF promotion.node # S \/ "on" \in Extras THEN <<vars, streamVars, ownVars>>
    ELSE <<vars, setting, standby[S].state, Len(standby[S].applied),
           Decoded(standby[S].wal, records), Decoded(standby[S].synced, records)>>
=============================================================================
