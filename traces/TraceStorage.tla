---------------------------- MODULE TraceStorage ----------------------------
(***************************************************************************)
(* Binds the lines of a storage trace to the actions of the design.        *)
(***************************************************************************)
EXTENDS StorageProperties, TraceLines

\* Every variable but the count of faults.  Left out within them: records in recycled segments,
\* and the program counters of processes that have only one step.
Observed ==
    [mode |-> mode, phase |-> phase, wal |-> SubSeq(wal, removed.cached + 1, Len(wal)),
     written |-> written, flushed |-> flushed, durable |-> durable, removed |-> removed,
     acked |-> acked, data |-> data, copies |-> copies, slotState |-> slotState,
     control |-> control, buffer |-> buffer, dirty |-> dirty, justDirtied |-> justDirtied,
     needed |-> needed, locked |-> locked, batch |-> batch, redoPtr |-> redoPtr,
     checkpointLsn |-> checkpointLsn, replayed |-> replayed, invalid |-> invalid,
     backup |-> backup,
     pc |-> [process \in Backends \cup Writers \cup {"reclaim", "checkpoint", "startup", "backup"}
                 |-> pc[process]]]

Violated ==
    LET holds == [AckedCommitsSurvive |-> AckedCommitsSurvive, WalBeforeData |-> WalBeforeData,
                  NoTornPageServed |-> NoTornPageServed, NoStalePageServed |-> NoStalePageServed,
                  RecoverySucceeds |-> RecoverySucceeds, FlushChecksAgree |-> FlushChecksAgree,
                  StandbyIsConsistent |-> StandbyIsConsistent]
    IN  {name \in DOMAIN holds : ~holds[name]}

\* The algorithm chooses pages and settings freely.  Here each choice is pinned to the line's.
Take(line) ==
    LET args == line.args
        Is(action) == line.action = action
        ByBackend(action) == Is(action) /\ args.by \in Backends
        ByWriter(action) == Is(action) /\ args.by \in Writers
        OnPage(action) == Is(action) /\ args.page \in Pages
    IN  \/ ByBackend("LockPage") /\ LockPage(args.by) /\ locked'[args.by] = args.page
        \/ ByBackend("LogChange") /\ LogChange(args.by)
        \/ OnPage("ReadPage") /\ ReadPage /\ buffer'[args.page] # buffer[args.page]
        \/ OnPage("EvictPage") /\ EvictPage /\ buffer'[args.page] # buffer[args.page]
        \/ OnPage("SetHint") /\ SetHint /\ buffer'[args.page] # buffer[args.page]
        \/ Is("Truncate") /\ Truncate /\ wal'[Len(wal')].page = args.page
        \/ Is("Drop") /\ Drop /\ args.page \in PagesCut(wal'[Len(wal')])
        \/ Is("Commit") /\ Commit
        \/ Is("WriteWal") /\ WriteWal
        \/ Is("SyncWal") /\ SyncWal
        \/ /\ ByWriter("StartWrite") /\ StartWrite(args.by) /\ batch'[args.by].first = args.page
           /\ args.by \in Evictors =>
                  PagesOf(batch'[args.by]) = IF args.eager THEN EagerBatch(args.page) ELSE {args.page}
        \/ ByWriter("FlushWal") /\ FlushWal(args.by)
        \/ ByWriter("CopyPages") /\ CopyPages(args.by)
        \/ ByWriter("SyncCopies") /\ SyncCopies(args.by)
        \/ ByWriter("WritePages") /\ WritePages(args.by)
        \/ Is("NoteSlots") /\ NoteSlots
        \/ Is("FreeSlots") /\ FreeSlots
        \/ Is("BeginCheckpoint") /\ BeginCheckpoint
        \/ Is("SyncData") /\ SyncData
        \/ Is("LogCheckpoint") /\ LogCheckpoint
        \/ Is("UpdateControlFile") /\ UpdateControlFile
        \/ Is("RemoveOldWal") /\ RemoveOldWal
        \/ /\ Is("StartServer") /\ StartServer
           /\ mode' = args.mode /\ slotState' = FreeSlotsFor(args.mode, args.slots)
        \/ Is("SyncDataDirectory") /\ SyncDataDirectory
        \/ Is("RepairPages") /\ RepairPages
        \/ Is("SyncRepairs") /\ SyncRepairs
        \/ Is("ClearCopies") /\ ClearCopies
        \/ Is("Redo") /\ Redo
        \/ Is("EndRedo") /\ EndRedo
        \/ Is("OpenForWrites") /\ OpenForWrites
        \/ Is("StartBackup") /\ StartBackup
        \/ Is("WriteLabel") /\ WriteLabel
        \/ Is("BackUpPage") /\ BackUpPage
        \/ Is("StopBackup") /\ StopBackup
        \/ Is("PowerLoss") /\ PowerLoss
        \/ Is("ProcessCrash") /\ ProcessCrash
        \/ Is("DataSyncFails") /\ DataSyncFails
        \/ Is("CopySyncFails") /\ CopySyncFails
        \/ Is("WalSyncFails") /\ WalSyncFails
        \/ Is("RestoreBackup") /\ RestoreBackup
        \/ Is("Decay") /\ Decay

Stay(line) == UNCHANGED vars
Matches(state) == IF Observed' = state THEN TRUE ELSE Offer(Observed')

TraceInit == Init /\ NotStarted
TraceNext == FollowLine(Take, Stay, Matches)
TraceReport == ReportAwake(Violated)
=============================================================================
