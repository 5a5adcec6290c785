----------------------------- MODULE FailedSync ------------------------------
(***************************************************************************)
(* A failed fsync as PostgreSQL 19 meets it, under full_pages.             *)
(* StorageFaults has it as the engine does: the PANIC comes at once, and a *)
(* start reads the WAL from the disk.  PostgreSQL has neither rule, so     *)
(* here the failure and the PANIC are two steps, and the OS cache may go   *)
(* on showing WAL that the disk gave up.  For the WAL they stay one step,  *)
(* as XLogWrite keeps WALWriteLock through its PANIC.                      *)
(***************************************************************************)
EXTENDS MCStorage, TLC

CONSTANTS
    Syncers,        \* whose fsync of a data file may fail
    CacheKeeps      \* whether the OS cache may go on showing the lost writes, may forget them, or either

ASSUME Modes = {"full_pages"} /\ Syncers \subseteq {"checkpointer", "backend"} /\ CacheKeeps \subseteq BOOLEAN

\* ---- A data file ----

\* ProcessSyncRequests, or register_dirty_segment in a backend that finds the queue full.  The
\* reclaimer, which has nothing to do in this mode, stands for that backend.
ProcessOf(syncer) == IF syncer = "checkpointer" THEN "checkpoint" ELSE "reclaim"

DataSyncReturnsError(syncer) ==
    /\ Strikes("DataSyncFails") /\ Up
    /\ syncer = "checkpointer" => pc["checkpoint"] = "SyncData" /\ needed = {}
    /\ \E relation \in Relations, keeps \in CacheKeeps : DropUnsyncedData(relation, keeps)
    /\ pc' = [pc EXCEPT ![ProcessOf(syncer)] = "Panic"]
    /\ UNCHANGED <<shared, wal, written, durable, removed, copies, control, acked>>

\* data_sync_elevel, and the postmaster's SIGQUIT to the others
PanicEndsServer ==
    /\ \E process \in DOMAIN pc : pc[process] = "Panic"
    /\ Panic /\ UNCHANGED <<durable, removed, data, copies, control, acked, faults>>

\* ---- The WAL ----

\* issue_xlog_fsync.  The cache takes the records for written, so no later sync covers them.
WalSyncGivesUp ==
    /\ Strikes("WalSyncFails") /\ InsertAllowed /\ flushed < written
    /\ durable' \in durable..(written - 1)
    /\ wal' = [lsn \in 1..written |-> IF lsn > durable' THEN [givenUp |-> TRUE] @@ wal[lsn] ELSE wal[lsn]]
    /\ LoseMemory /\ UNCHANGED <<written, removed, data, copies, control, acked>>

HasGap == \E lsn \in (durable + 1)..written : "givenUp" \in DOMAIN wal[lsn]

\* In place of DurableAtStart and DurableAfterSync.  No recovery reads the gap once the
\* end-of-recovery checkpoint is on disk.
StartSyncsUpToGap == IF HasGap THEN durable ELSE written
SyncsUpToGap(lsn) == IF HasGap /\ pc["checkpoint"] # "UpdateControlFile" THEN durable ELSE lsn

NextInPostgres ==
    \/ Next \/ PowerLoss \/ WalSyncFails \/ WalSyncGivesUp \/ PanicEndsServer
    \/ \E syncer \in Syncers : DataSyncReturnsError(syncer)
=============================================================================
