--------------------------- MODULE StorageFaults ---------------------------
(***************************************************************************)
(* What can go wrong under the storage design, at any step, recovery       *)
(* included.  Module Disk says what each fault does to a block.            *)
(***************************************************************************)
EXTENDS Storage

shared == <<phase, mode, slotState, flushed, buffer, dirty, justDirtied, needed, locked, batch,
            redoPtr, checkpointLsn, replayed, invalid, backup>>
memory == <<shared, pc>>

FirstStep(process) ==
    CASE process \in Backends -> "LockPage"
      [] process \in Writers -> "StartWrite"
      [] process = "reclaim" -> "NoteSlots"
      [] process = "checkpoint" -> "BeginCheckpoint"
      [] process = "startup" -> "StartServer"
      [] process = "backup" -> "StartBackup"
      [] OTHER -> pc[process]

LoseMemory ==
    /\ phase' = "down" /\ mode' = "" /\ slotState' = NoSlots /\ flushed' = 0
    /\ buffer' = Filled(NoPage, PageCount) /\ dirty' = {} /\ justDirtied' = {} /\ needed' = {}
    /\ locked' = [b \in Backends |-> 0] /\ batch' = [w \in Writers |-> NoBatch]
    /\ redoPtr' = 0 /\ checkpointLsn' = 0 /\ replayed' = 0 /\ invalid' = {} /\ backup' = NoBackup
    /\ pc' = [process \in DOMAIN pc |-> FirstStep(process)]

Strikes(fault) == Requested(fault) /\ faults' = faults + 1

KeepWalUpTo(n) == wal' = SubSeq(wal, 1, n) /\ written' = n

\* Reading stops at the first record that lost a sector, whatever survived after it.
DropUnsyncedWal == \E n \in durable..written : KeepWalUpTo(n) /\ durable' = n

DropUnsyncedData(pages, cacheUnaware) ==
    LET Left(p) == {IF cacheUnaware THEN Stranded(data[p], v) ELSE Block(v) :
                        v \in Outcomes(data[p], PageTears, Torn)}
    IN  \E kept \in Combinations([p \in Pages |-> IF p \in pages THEN Left(p) ELSE {data[p]}],
                                 PageCount) :
            data' = AsFunction(kept)

\* Wider than the engine, where a copy that is lost hides those packed behind it.
DropUnsyncedCopies ==
    \E kept \in Combinations([s \in DOMAIN copies |-> Outcomes(copies[s], LAMBDA u, v : u # v, NoCopy)],
                             SizeOf(copies)) :
        copies' = Settled(kept)

PowerLoss ==
    /\ Strikes("PowerLoss")
    /\ LoseMemory /\ DropUnsyncedWal /\ DropUnsyncedData(Pages, FALSE) /\ DropUnsyncedCopies
    /\ \E n \in Versions(removed) : removed' = Block(n)
    /\ UNCHANGED <<control, acked>>

Panic == LoseMemory /\ KeepWalUpTo(written)

ProcessCrash ==
    /\ Strikes("ProcessCrash") /\ phase # "down"
    /\ Panic
    /\ UNCHANGED <<durable, removed, data, copies, control, acked>>

\* The rule for a failed fsync: the writes are gone, and only recovery can make them again.
\* The failure and the PANIC are one step, which is a rule too: syncs of the data files take a
\* lock and keep it through the PANIC, as a second syncer would be told that all is well.
AfterFailedSync == Panic

DataSyncFails ==
    /\ Strikes("DataSyncFails")
    /\ (pc["checkpoint"] = "SyncData" /\ needed = {}) \/ pc["reclaim"] = "FreeSlots"
    /\ \E relation \in Relations, cacheUnaware \in BOOLEAN : DropUnsyncedData(relation, cacheUnaware)
    /\ AfterFailedSync
    /\ UNCHANGED <<durable, removed, copies, control, acked>>

\* For these two files an unaware cache is not modelled apart: nothing reads them between the
\* PANIC and the start, which drops the cache first.
CopySyncFails ==
    /\ Strikes("CopySyncFails") /\ \E w \in Writers : pc[w] = "SyncCopies"
    /\ DropUnsyncedCopies /\ AfterFailedSync
    /\ UNCHANGED <<durable, removed, data, control, acked>>

\* The log may span segments, and those after the one that failed are still unsynced.
WalSyncFails ==
    /\ Strikes("WalSyncFails") /\ InsertAllowed /\ flushed < written
    /\ \E n \in durable..written : KeepWalUpTo(n) /\ durable' \in durable..n
    /\ LoseMemory
    /\ UNCHANGED <<removed, data, copies, control, acked>>

\* The server is lost, and a standby takes its place: the backup, and the WAL flushed since.
RestoreBackup ==
    /\ Strikes("RestoreBackup") /\ pc["backup"] = "Done" /\ flushed >= backup.label.minRecovery
    /\ LoseMemory /\ KeepWalUpTo(flushed)
    /\ data' = Settled(backup.pages) /\ copies' = NoSlots /\ control' = backup.label
    /\ UNCHANGED <<durable, removed, acked>>

\* Damage to the medium.  No design survives it; the rule is never to hide it.
Decay ==
    /\ Strikes("Decay") /\ phase = "down"
    /\ \/ \E p \in Pages : data' = [data EXCEPT ![p] = Block(Torn)] /\ UNCHANGED copies
       \/ \E s \in DOMAIN copies :     \* a scan finds no copy that is packed behind a damaged one
              /\ copies' = [t \in DOMAIN copies |-> IF s <= t /\ SameExtent(s, t) THEN Block(NoCopy) ELSE copies[t]]
              /\ UNCHANGED data
    /\ UNCHANGED <<memory, wal, written, durable, removed, control, acked>>

Fault == \/ PowerLoss \/ ProcessCrash \/ DataSyncFails \/ CopySyncFails \/ WalSyncFails
         \/ RestoreBackup \/ Decay

NextOrFault == Next \/ Fault
=============================================================================
