-------------------------- MODULE DwbPatchRecovery --------------------------
(***************************************************************************)
(* Power loss, and how the patch recovers from it.                         *)
(* DECISION marks an operator that a model may replace with a mend.        *)
(***************************************************************************)
EXTENDS DwbPatchState

\* The server is down, with these files.
\* @type: (Int -> $version, Int -> $copy, Seq($record), Int, Int) => Bool;
Stopped(pages, copies, records, flushed, redo) ==
    /\ server' = [server EXCEPT !.phase = "down", !.hash = NoHash]
    /\ wal' = [records |-> records, flushed |-> flushed, replayed |-> redo, redo |-> redo,
               control |-> redo]
    /\ buf' = [p \in Pages |-> NoBuffer]
    /\ data' = [p \in Pages |-> Block(pages[p])]
    /\ dwb' = [slots |-> [s \in Slots |-> Block(copies[s])], writePos |-> 0, flushPos |-> 0,
               startPos |-> 0]
    /\ io' = [w \in Processes |-> NoIo]
    /\ ckpt' = NoCheckpoint

\* Even a hint differs in two sectors: its own, and the one with the checksum.
Differ(u, v) == u # v

\* A process crash is the outcome in which every write survives, since StartupXLOG then calls
\* SyncDataDirectory.
PowerLoss ==
    LET ofPage == [p \in Pages |->
                    Outcomes(data[p], Differ, Mixture(data[p].durable, data[p].cached))]
        ofSlot == [s \in Slots |-> Outcomes(dwb.slots[s], Differ, NoCopy)]
        records == IF IsStandby THEN wal.records ELSE SubSeq(wal.records, 1, wal.flushed)
    IN  /\ Running /\ Happens("crash")
        /\ \E pages \in Combinations(ofPage, PageCount),
              copies \in Combinations(ofSlot, SlotCount) :
            Stopped(AsFunction(pages), AsFunction(copies), records, wal.flushed, wal.control)
        /\ backup' = IF backup.stage = "restored" THEN backup ELSE NoBackup

-----------------------------------------------------------------------------
\* DECISION.  Any copy with a good CRC will do, however old.
CopyIsRecent(copy) == TRUE

\* DWBufRecoveryInit: for each page the slot with the highest LSN, and the first among equals.
RecoveryHash ==
    [p \in Pages |->
        LET Copy(s) == dwb.slots[s].cached
            held == {s \in Slots : Copy(s).page = p /\ CopyIsRecent(Copy(s))}
            newest == {s \in held : \A t \in held : Copy(t).lsn <= Copy(s).lsn}
        IN  IF held = {} THEN 0 ELSE First(newest)]

\* DECISION.  DWBufRecoverPage reads the slot again and checks its CRC, but not whose copy it is.
CopyBelongsTo(copy, p) == TRUE

\* DWBufRecoverPage, and the second PageIsVerified in buffer_readv_complete_one.
\* @type: (Int, Int -> Int) => Bool;
Repairable(p, hash) ==
    /\ hash[p] # 0
    /\ CopyBelongsTo(dwb.slots[hash[p]].cached, p)
    /\ PageIsVerified(dwb.slots[hash[p]].cached.version)

\* @type: (Int, Int -> Int) => $version;
Repaired(p, hash) == dwb.slots[hash[p]].cached.version

\* DECISION.  The repair goes to the buffer, which stays clean, and not to the data file.
FileAfterRepair(block, version) == block

\* DECISION.  Nothing is repaired until redo reads it, and redo's own evictions take slots.
BeforeRedo(hash) == UNCHANGED <<buf, data>>

\* DECISION.  pg_control does not say that the WAL was written without images.
RestartAccepts(buffer) == TRUE

\* StartupXLOG, up to PerformWalRecovery.  Only the startup process has the hash.
StartRecovery(buffer) ==
    LET hash == IF buffer THEN RecoveryHash ELSE NoHash
    IN  /\ server.phase = "down"
        /\ buffer # server.buffer => RestartAccepts(buffer)
        /\ server' = [server EXCEPT !.phase = "redo", !.buffer = buffer, !.hash = hash]
        /\ BeforeRedo(hash)
        /\ UNCHANGED <<wal, dwb, io, ckpt, backup, count>>

-----------------------------------------------------------------------------
\* XLogReadBufferForRedoExtended, for the next record.

Due == wal.records[wal.replayed + 1]
RecordIsDue == server.phase = "redo" /\ wal.replayed < Len(wal.records) /\ ~UnderIo(Due.page)
DuePageIsInvalid == RecordIsDue /\ RedoReads(Due) /\ ~Readable(Due.page)

Redo ==
    LET p == Due.page
        lsn == wal.replayed + 1
        needsRedo == IF Due.setsLsn THEN lsn > Current(p).lsn
                     ELSE Due.change \notin Current(p).changes
        redone == Changed(Current(p), Due.change, IF Due.setsLsn THEN lsn ELSE Current(p).lsn)
    IN  /\ RecordIsDue /\ ~DuePageIsInvalid
        /\ buf' = IF Due.image # NoPage
                  THEN [buf EXCEPT ![p] = DirtyBuffer([Due.image EXCEPT !.lsn = lsn])]
                  ELSE IF RedoReads(Due) /\ needsRedo THEN [buf EXCEPT ![p] = DirtyBuffer(redone)]
                  ELSE buf
        /\ wal' = [wal EXCEPT !.replayed = lsn]
        /\ UNCHANGED <<server, data, dwb, io, ckpt, backup, count>>

\* buffer_readv_complete_one.  Redo reads synchronously, so this runs in the startup process.
RepairOnRead ==
    LET p == Due.page
        version == Repaired(p, server.hash)
        file == FileAfterRepair(data[p], version)
    IN  /\ DuePageIsInvalid /\ Repairable(p, server.hash)
        /\ buf' = [buf EXCEPT ![p] = CleanBuffer(version, file)]
        /\ data' = [data EXCEPT ![p] = file]
        /\ UNCHANGED <<server, wal, dwb, io, ckpt, backup, count>>

\* "invalid page in block", which is FATAL in the startup process.
RedoFails ==
    /\ DuePageIsInvalid /\ ~Repairable(Due.page, server.hash)
    /\ server' = [server EXCEPT !.phase = "failed"]
    /\ UNCHANGED <<wal, buf, data, dwb, io, ckpt, backup, count>>

\* FinishWalRecovery and DWBufRecoveryFinish.
FinishRecovery ==
    /\ ~IsStandby /\ server.phase = "redo" /\ wal.replayed = Len(wal.records)
    /\ server' = [server EXCEPT !.phase = "recovered", !.hash = NoHash]
    /\ wal' = [wal EXCEPT !.replayed = 0]
    /\ UNCHANGED <<buf, data, dwb, io, ckpt, backup, count>>
=============================================================================
