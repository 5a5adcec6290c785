----------------------------- MODULE MCStorage -----------------------------
(***************************************************************************)
(* Bounds for the storage design.  They limit new work and faults, never   *)
(* a step that finishes work or recovers.                                  *)
(***************************************************************************)
EXTENDS StorageProperties

CONSTANTS
    MaxChanges,         \* changes, truncations and drops in the log
    MaxCheckpoints,     \* checkpoint records in the log before no more is requested
    MaxFaults,
    Extras              \* the optional steps and the faults that this model has

InLog(Counts(_)) == Cardinality({lsn \in DOMAIN wal : Counts(wal[lsn])})
RoomForChange == InLog(IsCommit) + Cardinality(Locked \ {0}) < MaxChanges

\* Segments so small that WAL is removed record by record.
AllThatIsRemovable == {Removable}

\* A reduction that hides no violation.  No other step reads `acked`, and each safety property
\* only gets stricter as it grows, so it is enough to acknowledge as early as possible.
AckAtOnce == Open /\ Commits # {} => acked' > acked

WithinBounds(step) ==
    CASE step = "LockPage" -> RoomForChange
      [] step = "BeginCheckpoint" -> InLog(LAMBDA r : r.kind = "checkpoint") < MaxCheckpoints
      [] step \in {"Truncate", "Drop"} -> step \in Extras /\ RoomForChange
      [] step \in {"ReadPage", "SetHint", "StartBackup", "Restartpoint"} -> step \in Extras
      [] OTHER -> step \in Extras /\ faults < MaxFaults
=============================================================================
