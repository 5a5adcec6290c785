------------------------- MODULE MCStorageCombining -------------------------
(***************************************************************************)
(* The bounds and variants of the storage design, for StorageCombining.    *)
(***************************************************************************)
EXTENDS StorageVariants, StorageCombining

\* The patch answers a failed smgrwritev with an ERROR, and the design has only a PANIC for it.
\* Here the write stops within its first page, the batch stays dirty, and its slots count as written.
WriteFails(w) ==
    /\ pc[w] = "WritePages" /\ faults < MaxFaults /\ faults' = faults + 1
    /\ data' = [data EXCEPT ![batch[w].first] = Write(@, Torn)]
    /\ slotState' = [s \in DOMAIN slotState |->
                        IF s \in Elements(batch[w].slots) THEN "written" ELSE slotState[s]]
    /\ justDirtied' = justDirtied \cup PagesOf(batch[w])
    /\ batch' = [batch EXCEPT ![w] = NoBatch] /\ pc' = [pc EXCEPT ![w] = "StartWrite"]
    /\ UNCHANGED <<mode, phase, wal, written, flushed, durable, removed, acked, copies, control, buffer,
                   dirty, needed, locked, redoPtr, checkpointLsn, replayed, invalid, backup>>

NextOrWriteError == NextOrFault \/ \E w \in Evictors : WriteFails(w)
=============================================================================
