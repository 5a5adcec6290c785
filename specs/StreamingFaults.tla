--------------------------- MODULE StreamingFaults ---------------------------
(***************************************************************************)
(* How the servers of Streaming stop and start, and the whole spec.        *)
(* A server that goes down closes its connections, and the messages in     *)
(* flight are lost.                                                        *)
(***************************************************************************)
EXTENDS Streaming

\* The rules: what a start finds, and makes of it.

\* CreateOverwriteContrecordRecord.  The opening piece may have been handed on, so it stays.
PrimaryWalAtStart == IF PrimaryUnfinished THEN Append(primary.wal, Abandoned) ELSE primary.wal

\* Overlapped: what lies behind a hole is erased, or it would rejoin the WAL once the hole is
\* filled.  Only a whole record can be checked, so an unfinished one goes too, but for what the
\* bound vouches for.  The other protocols fill a hole with the WAL that was there, and need no rule.
StandbyWalAtStart(s) ==
    LET pgWal == standby[s].wal
    IN  IF KeepsTail(s) THEN UpTo(pgWal, Max(standby[s].bound, LastRecordEnd(pgWal, EndOfWal(s))))
        ELSE BeforeHole(pgWal)

\* Overlapped: pages may hold the tail by now, so there is no way back to being a standby.
PromotionAfterCrash(s) == promotion

\* Replay starts again at the last restartpoint, which may be at any record that it has passed.
RedoPoints(applied) == {LastRecordEnd(applied, p) : p \in 0..Len(applied)}

-----------------------------------------------------------------------------

Disconnect(s) ==
    /\ Requested("Disconnect") /\ link[s].open
    /\ link' = [link EXCEPT ![s] = NoConnection]
    /\ UNCHANGED <<primary, sender, receiver, standby, promotion, archive, acknowledged>>

CloseConnections(node) ==
    /\ sender' = [s \in Standbys |-> IF s \in ServedBy(node) THEN NoSender ELSE sender[s]]
    /\ link' = [s \in Standbys |-> IF s \in ServedBy(node) \cup {node} THEN NoConnection ELSE link[s]]

-----------------------------------------------------------------------------
\* The primary.

\* A slot is saved before WAL is removed (CheckPointReplicationSlots), and may fall back that far.
PrimaryGoesDown(state, kept, durable) ==
    /\ primary' = [primary EXCEPT
        !.state = state, !.wal = UpTo(@, kept), !.written = kept, !.flushed = durable,
        !.slots = [s \in Slots |-> primary.removed], !.waiting = {}]
    /\ CloseConnections("primary")
    /\ UNCHANGED <<receiver, standby, promotion, archive, acknowledged>>

\* The OS cache outlives a process crash.
PrimaryCrash ==
    Requested("PrimaryCrash") /\ PrimaryIsUp /\ PrimaryGoesDown("down", primary.written, primary.flushed)

\* Its WAL ends at the first piece that is lost.  Power may also fail while the server is down.
PrimaryPowerLoss ==
    /\ Requested("PrimaryPowerLoss")
    /\ \E kept \in primary.flushed..primary.written : PrimaryGoesDown("down", kept, kept)

\* A fast shutdown ends the backends; those that wait get no answer.  The last record stands for
\* the shutdown checkpoint.
BeginShutdown ==
    /\ Requested("BeginShutdown") /\ primary.state = "running" /\ ~PrimaryUnfinished
    /\ primary' = [primary EXCEPT !.state = "stopping", !.waiting = {}]
    /\ OnlyPrimaryChanges

\* ShutdownXLOG has flushed, and each walsender has finished or lost its connection.
FinishShutdown ==
    /\ primary.state = "stopping" /\ primary.flushed = Len(primary.wal)
    /\ \A s \in ServedBy("primary") : sender[s].running => HasAllWal(s)
    /\ PrimaryGoesDown("stopped", primary.flushed, primary.flushed)

\* StartupXLOG syncs the WAL that it finds: SyncDataDirectory.
PrimaryRestart ==
    /\ ~PrimaryIsUp
    /\ primary' = [primary EXCEPT
        !.state = "running", !.wal = PrimaryWalAtStart,
        !.written = Len(PrimaryWalAtStart), !.flushed = Len(PrimaryWalAtStart)]
    /\ OnlyPrimaryChanges

-----------------------------------------------------------------------------
\* A standby.  Its clean shutdown is a Disconnect, StopReceiver and StandbyCrash.

StandbyGoesDown(s, wal, synced) ==
    /\ \E redo \in RedoPoints(standby[s].applied) :
           standby' = [standby EXCEPT
               ![s].state = "down", ![s].wal = wal, ![s].synced = synced, ![s].applied = UpTo(@, redo)]
    /\ receiver' = [receiver EXCEPT ![s] = NoReceiver]
    /\ promotion' = PromotionAfterCrash(s)
    /\ CloseConnections(s)
    /\ UNCHANGED <<primary, archive, acknowledged>>

StandbyCrash(s) ==
    Requested("StandbyCrash") /\ Recovering(s) /\ StandbyGoesDown(s, standby[s].wal, standby[s].synced)

StandbyPowerLoss(s) ==
    /\ Requested("StandbyPowerLoss") /\ standby[s].state # "promoted"
    /\ \E wal \in PowerLossOutcomes(standby[s].wal, standby[s].synced) : StandbyGoesDown(s, wal, wal)

StandbyRestart(s) ==
    /\ standby[s].state = "down"
    /\ standby' = [standby EXCEPT
        ![s].state = "recovering", ![s].wal = StandbyWalAtStart(s), ![s].synced = StandbyWalAtStart(s)]
    /\ UNCHANGED receiver /\ OnlyStandbyChanges

-----------------------------------------------------------------------------

Workload ==
    \/ \E content \in Contents, level \in Levels \cup {"none"} : PrimaryInsert(content, level)
    \/ \E content \in Contents : BeginLongRecord(content)
    \/ \E s \in Standbys, content \in Contents : InsertOnNewTimeline(s, content)

Interruption ==
    \/ PrimaryCrash \/ PrimaryPowerLoss \/ BeginShutdown
    \/ \E s \in Standbys :
           Disconnect(s) \/ StandbyCrash(s) \/ StandbyPowerLoss(s) \/ RestoreWal(s) \/ BeginPromotion(s)

Connecting(s) == \E asksEarly \in BOOLEAN : Connect(s, asksEarly)

SenderStep(s) ==
    (\E count \in 1..BufferSize : SendWal(s, count)) \/ AnnounceFlush(s) \/ ReceiveReply(s) \/ StopSender(s)

ReceiverStep(s) ==
    \/ ReceiveWal(s) \/ CompareTail(s) \/ CutTail(s) \/ StandbyWrite(s) \/ StandbyFlush(s)
    \/ SaveBound(s) \/ SendReply(s) \/ StopReceiver(s)

StartupStep(s) == StandbyRestart(s) \/ Connecting(s) \/ Replay(s) \/ Promote(s) \/ SwitchTimeline(s)

Next ==
    \/ Workload \/ Interruption
    \/ PrimaryWrite \/ PrimaryFlush \/ ReleaseCommits \/ RemoveOldWal \/ ArchiveOnPrimary
    \/ FinishShutdown \/ PrimaryRestart
    \/ \E s \in Standbys : SenderStep(s) \/ ReceiverStep(s) \/ StartupStep(s) \/ ArchiveOnStandby(s)

Spec == Init /\ [][Next]_vars

\* Only a waiting commit or a shutdown forces a flush, so no later one can end a stall.
ForcedFlush ==
    /\ primary.state = "stopping" \/ \E c \in primary.waiting : ~LocallyDone(c)
    /\ PrimaryWrite \/ PrimaryFlush

\* Every process keeps running, and from some point on there are no more writes or interruptions.
\* Each step then makes progress, so that one condition is as good as one for each process.
FairSpec ==
    /\ Spec
    /\ WF_vars(\/ ForcedFlush \/ ReleaseCommits \/ FinishShutdown \/ PrimaryRestart
               \/ \E s \in Standbys : SenderStep(s) \/ ReceiverStep(s) \/ StartupStep(s))
    /\ <>[][~(Workload \/ Interruption)]_vars
=============================================================================
