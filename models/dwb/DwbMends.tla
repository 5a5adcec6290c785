------------------------------ MODULE DwbMends ------------------------------
(***************************************************************************)
(* Small changes to the patch.  Each replaces the DECISION operator that   *)
(* its comment names first.                                                *)
(***************************************************************************)
EXTENDS DwbPatch

\* BeforeReuse: wait for whoever is using the slot, then fsync the page that it protects.
SyncProtectedPage(s) ==
    LET p == dwb.slots[s].cached.page
    IN  /\ \A w \in Processes : io[w].slot # s
        /\ data' = IF p = 0 THEN data ELSE [data EXCEPT ![p] = Sync(@)]

\* DWBufFlush: no early return, and so no flush_pos.
AlwaysSync(d) == [d EXCEPT !.slots = SyncAll(@)]

\* SleepIsOver: wait until every FlushBuffer that has a slot has done its smgrwrite.
WritersAreDone == \A w \in Processes : io[w] = NoIo

\* ResetPositions: fsync the data files once more first.
SyncThenReset == dwb' = Rewound /\ data' = SyncAll(data)

\* ResetPositions, in place of the last two: let the ring go on.
NoReset == UNCHANGED <<dwb, data>>

\* BatchImage: PageSetChecksumCopy.  FlushForBatch: XLogFlush.  Both are in DwbPatchState.

\* CopyAdmitsUpdates and CopyAdmitsEviction: pin and share-lock the buffer until the copy has its
\* tag and LSN.
ShareLocked == FALSE
Pinned == FALSE

\* CheckpointSkipsCopy: only if phase 1 copied this page, and nobody has taken the slot since.
WasCopied(p) == ckpt.copiedAt[p] # 0
NotOverwritten(p) == WasCopied(p) => dwb.writePos < ckpt.copiedAt[p] + SlotCount
BatchCopyIsIntact(p) == WasCopied(p) /\ NotOverwritten(p)

\* SlotLsn and CopyIsRecent: refuse a copy from before the redo point.  The page's LSN alone cannot
\* tell, because a hint set during a write leaves the buffer dirty under its old LSN.  The WAL is
\* flushed to the label, or one past its end would outrank fresh copies after a crash.
AtLeastRedoPoint(v) == Max(v.lsn, wal.redo)
FromThisRedoPoint(copy) == copy.lsn >= wal.control

\* CopyBelongsTo: compare the slot's tag with the page's.
TagMatches(copy, p) == copy.page = p

\* FileAfterRepair: write the page back and fsync it.
WrittenBack(block, version) == Sync(Write(block, version))

\* BeforeRedo: read every page in the hash, and so repair it, before any slot is taken.
ReadAndRepair(pages, hash) ==
    LET torn == {p \in pages : ~Readable(p) /\ Repairable(p, hash)}
        files == [p \in Pages |->
                    IF p \in torn THEN FileAfterRepair(data[p], Repaired(p, hash)) ELSE data[p]]
    IN  /\ data' = files
        /\ buf' = [p \in Pages |->
                    IF p \in torn THEN CleanBuffer(Repaired(p, hash), files[p]) ELSE NoBuffer]

RepairAllPages(hash) == ReadAndRepair(Pages, hash)

\* That one change mends two faults.  Each of these halves mends one, to isolate the other.
RedoWillRead(p) ==
    \E i \in DOMAIN wal.records :
        i > wal.control /\ wal.records[i].page = p /\ RedoReads(wal.records[i])
RepairPagesRedoReads(hash) == ReadAndRepair({p \in Pages : RedoWillRead(p)}, hash)
RepairPagesRedoSkips(hash) == ReadAndRepair({p \in Pages : ~RedoWillRead(p)}, hash)

\* GetFullPageWriteInfo: return doPageWrites, as XLogInsertRecord has set it.
DoPageWrites == ~server.buffer \/ BackupIsRunning

\* StartAccepts, RestartAccepts and StandbyAccepts: refuse to start with the setting off.
Required(setting) == setting
=============================================================================
