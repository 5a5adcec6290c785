---------------------------- MODULE TraceStorage ----------------------------
(***************************************************************************)
(* Binds the lines of a storage trace to the actions of the design.        *)
(***************************************************************************)
EXTENDS StorageCombining, TraceLines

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

\* In place of StartDropsCache: the engine does so even where it need not.
InEveryMode == TRUE

\* The algorithm chooses pages and settings freely.  Here each choice is pinned to the line's.
Take(line) ==
    \E action \in {line.action}, args \in {line.args} :
        CASE action = "LockPage" ->
                 args.by \in Backends /\ LockPage(args.by) /\ locked'[args.by] = args.page
          [] action = "LogChange" -> args.by \in Backends /\ LogChange(args.by)
          [] action = "ReadPage" ->
                 args.page \in Pages /\ ReadPage /\ buffer'[args.page] # buffer[args.page]
          [] action = "EvictPage" ->
                 args.page \in Pages /\ EvictPage /\ buffer'[args.page] # buffer[args.page]
          [] action = "SetHint" ->
                 args.page \in Pages /\ SetHint /\ buffer'[args.page] # buffer[args.page]
          [] action = "Truncate" -> Truncate /\ wal'[Len(wal')].page = args.page
          [] action = "Drop" -> Drop /\ args.page \in PagesCut(wal'[Len(wal')])
          [] action = "Commit" -> Commit
          [] action = "WriteWal" -> WriteWal
          [] action = "SyncWal" -> SyncWal
          [] action = "StartWrite" ->
                 /\ args.by \in Writers /\ args.page \in Writable /\ StartWrite(args.by)
                 /\ IF args.by \notin Evictors THEN batch'[args.by].first = args.page
                    ELSE PagesOf(batch'[args.by]) = IF args.eager THEN EagerBatch(args.page) ELSE {args.page}
          [] action = "FlushWal" -> args.by \in Writers /\ FlushWal(args.by)
          [] action = "CopyPages" -> args.by \in Writers /\ CopyPages(args.by)
          [] action = "SyncCopies" -> args.by \in Writers /\ SyncCopies(args.by)
          [] action = "WritePages" -> args.by \in Writers /\ WritePages(args.by)
          [] action = "NoteSlots" -> NoteSlots
          [] action = "FreeSlots" -> FreeSlots
          [] action = "BeginCheckpoint" -> BeginCheckpoint
          [] action = "SyncData" -> SyncData
          [] action = "LogCheckpoint" -> LogCheckpoint
          [] action = "UpdateControlFile" -> UpdateControlFile
          [] action = "RemoveOldWal" -> RemoveOldWal
          [] action = "StartServer" ->
                 StartServer /\ mode' = args.mode /\ slotState' = FreeSlotsFor(args.mode, args.slots)
          [] action = "SyncDataDirectory" -> SyncDataDirectory
          [] action = "RepairPages" -> RepairPages
          [] action = "SyncRepairs" -> SyncRepairs
          [] action = "ClearCopies" -> ClearCopies
          [] action = "Redo" -> Redo
          [] action = "EndRedo" -> EndRedo
          [] action = "OpenForWrites" -> OpenForWrites
          [] action = "StartBackup" -> StartBackup
          [] action = "WriteLabel" -> WriteLabel
          [] action = "BackUpPage" -> BackUpPage
          [] action = "StopBackup" -> StopBackup
          [] action = "PowerLoss" -> PowerLoss
          [] action = "ProcessCrash" -> ProcessCrash
          [] action = "DataSyncFails" -> DataSyncFails
          [] action = "CopySyncFails" -> CopySyncFails
          [] action = "WalSyncFails" -> WalSyncFails
          [] action = "RestoreBackup" -> RestoreBackup
          [] action = "Decay" -> Decay
          [] OTHER -> FALSE

Stay(line) == UNCHANGED vars
Matches(state) == IF Observed' = state THEN TRUE ELSE Offer(Observed')

TraceInit == Init /\ NotStarted
TraceNext == FollowLine(Take, Stay, Matches)
TraceReport == ReportAwake(Violated)
=============================================================================
