-------------------------- MODULE StorageCombining --------------------------
(***************************************************************************)
(* The storage design with the write combining patch's way of writing.     *)
(* CombiningPatch has the patch's pins and locks one at a time.  Here a    *)
(* batch is gathered in one step, and meets the rest of the design:        *)
(* recovery, backups, truncation and the double-write buffer.              *)
(*                                                                         *)
(* Each operator replaces the rule of Storage that its comment names.      *)
(***************************************************************************)
EXTENDS StorageProperties

\* MayLock: a writer keeps its locks until CompleteWriteBuffers, against changes, hints and redo.
NotBeingWritten(p) == p \notin BeingWritten

\* EagerBatch: GatherContiguousDirtyBuffers goes left as far as it can, and then right.
NeighborsOnBothSides(victim) ==
    LET allowPendingWal == NeedsFlush(buffer[victim].lsn)
        willing == {q \in Writable : allowPendingWal \/ ~NeedsFlush(buffer[q].lsn)}
    IN  RunFrom(Min({q \in RelationOf(victim) : victim \in RunFrom(q, willing) /\ q \in willing}), willing)
=============================================================================
