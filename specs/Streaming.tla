------------------------------ MODULE Streaming ------------------------------
(***************************************************************************)
(* Physical replication, under three protocols.                            *)
(*                                                                         *)
(*  "flush_first"  What PostgreSQL does: only flushed WAL is sent.         *)
(*  "staged"       A standby may ask for WAL as soon as it is inserted.    *)
(*                 It keeps that in memory, and writes it to pg_wal only   *)
(*                 once the primary has confirmed its flush.               *)
(*  "overlapped"   The standby writes, syncs and acknowledges such WAL at  *)
(*                 once.  Its readers stop at a bound in the control file. *)
(*                                                                         *)
(* Simplified: there are no data pages, and at most one promotion, after   *)
(* which the new primary does not fail.  Comments name functions of        *)
(* PostgreSQL 19devel, commit b1187266e0.  Faults are in StreamingFaults,  *)
(* and what must hold is in StreamingProperties.                           *)
(*                                                                         *)
(* To break a design, replace one of its rules in a config, as the rule-   *)
(* and history- models do.                                                 *)
(***************************************************************************)
EXTENDS StreamingState

-----------------------------------------------------------------------------
\* The rules: who may read how much of a standby's pg_wal.

\* With no walreceiver, PostgreSQL reads pg_wal to its end.  Overlapped must not.
Readable(s) ==
    IF Chosen(s) THEN promotion.switchPoint
    ELSE IF KeepsTail(s) THEN standby[s].bound
    ELSE IF receiver[s].running THEN Flushed(s)
    ELSE EndOfWal(s)

ReplayLimit(s) == Readable(s)
CascadeLimit(s) == Readable(s)

\* Whole segments, and at promotion the old timeline's .partial one.
ArchiveLimit(s) == IF standby[s].state = "promoted" THEN Readable(s) ELSE SegmentStart(Readable(s))

-----------------------------------------------------------------------------
\* The rules: sending.

\* A follower of timeline 2 is sent all that its new primary has flushed.
UpstreamFlush(s) ==
    IF Upstream(s) = "primary" THEN primary.flushed
    ELSE IF s \in promotion.followers THEN Flushed(promotion.node)
    ELSE CascadeLimit(Relay)

\* Unflushed WAL goes only to a standby that asked for it.
SendLimit(s) == IF sender[s].early THEN Len(primary.wal) ELSE UpstreamFlush(s)

\* Small sends are coalesced, but only until the primary writes that WAL.
WorthSending(s, count) ==
    sender[s].early => count >= MinSend \/ sender[s].sent < primary.written

\* Staged: a message must fit beside what earlier messages left unconfirmed.  The standby can
\* then always make room for it by writing, so no announcement is stuck behind a full buffer.
FitsWindow(s, end) ==
    Protocol = "staged" => end <= Min(sender[s].sent, sender[s].announced) + BufferSize

\* A new flush position is announced even if there is no WAL to carry it.
MustAnnounce(s) == sender[s].early /\ sender[s].announced < primary.flushed

\* The WAL buffers are a ring.  What has left it is written, so it is in the file, flushed or not.
InWalBuffers(p) == p > Len(primary.wal) - WalBuffers
WalBuffer(p) == primary.wal[p + WalBuffers * ((Len(primary.wal) - p) \div WalBuffers)]
WalFile(p) == IF p <= primary.written THEN primary.wal[p] ELSE Hole

\* The choice is made anew for each piece of a message that begins after `start`.  XLogSendPhysical
\* turns to the file once and for all, which is right only while it sends nothing unwritten.
ReadWal(start, p) == IF InWalBuffers(p) THEN WalBuffer(p) ELSE WalFile(p)

-----------------------------------------------------------------------------
\* The rules: receiving.

\* Back-pressure: a message stays in the socket until the buffer has room for it.
\* @type: (Str, $message) => Bool;
BufferHasRoom(s, message) == Len(receiver[s].buffer) + Len(message.records) <= BufferSize

\* Staged: only confirmed WAL enters pg_wal, so none of its readers needs a bound.
WriteLimit(s) == IF KeepsTail(s) THEN Received(s) ELSE Min(Received(s), receiver[s].confirmed)

\* The buffer dies with the connection: the primary may come back with other WAL there.
\* @type: Str => $pieces;
BufferAfterDisconnect(s) == <<>>

\* WalRcvDie syncs what was written, as replay goes on to read it.
SyncedAtExit(s) == standby[s].wal

\* Overlapped: the tail may hold acknowledged commits, so it is kept.  It may also be WAL that the
\* primary has lost, so it is streamed again and compared.
WalAtConnect(s) == standby[s].wal
ResumePoint(s) == IF KeepsTail(s) THEN standby[s].bound ELSE EndOfWal(s)

\* Overlapped: all of the tail goes from the first difference on, durably, before new WAL takes its
\* place.  Otherwise old records could turn up behind new ones.
TailIsGone(s) == EndOfWal(s) = receiver[s].written
CutIsDurable(s) == Len(standby[s].synced) <= Len(standby[s].wal)

\* Overlapped: the bound covers only WAL that is compared, confirmed and synced.
BoundLimit(s) == Min(Min(receiver[s].written, receiver[s].confirmed), Flushed(s))

\* WAL that is only in memory is not reported, nor is a tail that is yet to be compared.
Report(s) ==
    LET flush == Min(receiver[s].written, Flushed(s))
    IN  [write |-> receiver[s].written, flush |-> flush, apply |-> Len(standby[s].applied),
         resume |-> IF KeepsTail(s) THEN standby[s].bound ELSE flush]

\* A model may blank the fields that nothing in it reads.
AsSent(report) == report

-----------------------------------------------------------------------------
\* The rules: commits, slots, shutdown and promotion.

\* @type: ($reply, Str) => Int;
Awaited(report, level) ==
    CASE level = "remote_write" -> report.write
      [] level = "on"           -> report.flush
      [] level = "remote_apply" -> report.apply

\* A standby's acknowledgement may come first, and does not stand in for the primary's flush.
\* @type: $waitingCommit => Bool;
LocallyDone(commit) == commit.level = "off" \/ commit.position <= primary.flushed

\* @type: $waitingCommit => Bool;
RemotelyDone(commit) ==
    \/ commit.level \in {"off", "local"}
    \/ Quorum <= Cardinality({s \in Synchronous \cap ServedBy("primary") :
                                 commit.position <= Awaited(sender[s].reported, commit.level)})

\* A slot keeps all that its standby may ask for again, and so never passes the primary's flush.
\* @type: $reply => Int;
SlotPosition(report) == report.resume

\* WalSndDone.  PostgreSQL waits for the flush position; overlapped must wait for the bound.
HasAllWal(s) == sender[s].reported.resume = Len(primary.wal)

\* Failover stops and compares enough standbys to meet every quorum, and takes the furthest.
IsAhead(t, s) == EndOfWal(t) > EndOfWal(s)
IsBestCandidate(s) ==
    \E asked \in SUBSET Synchronous :
        /\ s \in asked /\ Cardinality(asked) > Cardinality(Synchronous) - Quorum
        /\ \A t \in asked : Recovering(t) /\ ~receiver[t].running /\ ~IsAhead(t, s)

\* Overlapped: the primary may have other WAL where the tail is, so the tail belongs to timeline 2.
SwitchPoint(s) == LastRecordEnd(standby[s].wal, Readable(s))

\* Promotion replays all of pg_wal, tail and all.
PromotionLimit(s) == LastRecordEnd(standby[s].wal, EndOfWal(s))

\* rescanLatestTimeLine: a standby that may have replayed past the switch point cannot follow.
MayFollow(s) == LastRecordEnd(standby[s].wal, Readable(s)) <= promotion.switchPoint

-----------------------------------------------------------------------------
\* The primary's backends, WAL writer and checkpointer.

PrimaryIsUp == primary.state \in {"running", "stopping"}
PrimaryUnfinished == InsideRecord(primary.wal, Len(primary.wal))

\* AdvanceXLInsertBuffer reuses a WAL buffer only once it is written.
MayInsert == primary.state = "running" /\ Len(primary.wal) < primary.written + WalBuffers

OnlyPrimaryChanges == UNCHANGED <<sender, link, receiver, standby, promotion, archive, acknowledged>>

\* CopyXLogRecordToWAL, as far as the end of a WAL page.
BeginLongRecord(content) ==
    /\ Requested("BeginLongRecord") /\ MayInsert /\ ~PrimaryUnfinished /\ content \in NewContents
    /\ primary' = [primary EXCEPT !.wal = Append(@, Opening(content))]
    /\ OnlyPrimaryChanges

\* XLogInsert ends a record.  It is a commit unless the level is "none".
PrimaryInsert(content, level) ==
    /\ Requested(level) /\ MayInsert
    /\ IF PrimaryUnfinished THEN primary.wal[Len(primary.wal)] = Opening(content)
       ELSE content \in NewContents
    /\ primary' = [primary EXCEPT
        !.wal = Append(@, content),
        !.waiting = IF level = "none" THEN @
                    ELSE @ \cup {[position |-> Len(primary.wal) + 1, level |-> level]}]
    /\ OnlyPrimaryChanges

\* XLogWrite
PrimaryWrite ==
    /\ PrimaryIsUp /\ primary.written < Len(primary.wal)
    /\ primary' = [primary EXCEPT !.written = Len(primary.wal)]
    /\ OnlyPrimaryChanges

\* issue_xlog_fsync
PrimaryFlush ==
    /\ PrimaryIsUp /\ primary.flushed < primary.written
    /\ primary' = [primary EXCEPT !.flushed = primary.written]
    /\ OnlyPrimaryChanges

\* RecordTransactionCommit returns, after SyncRepReleaseWaiters where it has to wait.
ReleaseCommits ==
    LET done == {c \in primary.waiting : LocallyDone(c) /\ RemotelyDone(c)}
    IN  /\ done # {}
        /\ primary' = [primary EXCEPT !.waiting = @ \ done]
        /\ acknowledged' = acknowledged \cup
               {[position |-> c.position, content |-> primary.wal[c.position], level |-> c.level] :
                    c \in done}
        /\ UNCHANGED <<sender, link, receiver, standby, promotion, archive>>

\* KeepLogSeg and RemoveOldXlogFiles, at a checkpoint.
RemoveOldWal ==
    /\ Requested("RemoveOldWal") /\ PrimaryIsUp
    /\ \E end \in (primary.removed + 1)..primary.flushed :
           /\ end = SegmentStart(end) /\ \A s \in Slots : end <= primary.slots[s]
           /\ primary' = [primary EXCEPT !.removed = end]
    /\ OnlyPrimaryChanges

-----------------------------------------------------------------------------
\* The handshake, as one step: RequestXLogStreaming and StartReplication.  Whoever promotes a
\* standby must keep the others from going back to the old primary.

Connect(s, asksEarly) ==
    LET fromPrimary == Upstream(s) = "primary"
        early == asksEarly /\ fromPrimary /\ Protocol # "flush_first" /\ s \notin Unpatched
        start == ResumePoint(s) + Len(receiver[s].buffer)
    IN  /\ Recovering(s) /\ ~receiver[s].running /\ ~sender[s].running
        /\ asksEarly \/ Requested("DeclineEarly")
        /\ IF fromPrimary
           THEN primary.state = "running" /\ promotion = NoPromotion /\ primary.removed <= start
           ELSE standby[Upstream(s)].state # "down"
        /\ start <= UpstreamFlush(s)
        /\ link' = [link EXCEPT ![s].open = TRUE]
        /\ sender' = [sender EXCEPT ![s] = [NoSender EXCEPT
            !.running = TRUE, !.early = early, !.sent = start, !.announced = ResumePoint(s)]]
        /\ receiver' = [receiver EXCEPT ![s] = [@ EXCEPT
            !.running = TRUE, !.early = early,
            !.written = ResumePoint(s), !.confirmed = ResumePoint(s)]]
        /\ standby' = [standby EXCEPT ![s].wal = WalAtConnect(s)]
        /\ UNCHANGED <<primary, promotion, archive, acknowledged>>

-----------------------------------------------------------------------------
\* The walsender for standby s, on the primary or on another standby.

\* The one kind of message to a standby.  Unless `early`, `flush` is today's walEnd.
Send(s, count) ==
    LET start == sender[s].sent
        Piece(p) == IF Upstream(s) = "primary" THEN ReadWal(start, p) ELSE standby[Upstream(s)].wal[p]
        message == [start   |-> start,
                    records |-> SubSeq(AsSequence([i \in 1..count |-> Piece(start + i)]), 1, count),
                    flush   |-> UpstreamFlush(s)]
    IN  /\ link[s].open /\ SocketHasRoom(link[s].toStandby)
        /\ link' = [link EXCEPT ![s].toStandby = Append(@, message)]
        /\ sender' = [sender EXCEPT ![s].sent = start + count, ![s].announced = message.flush]
        /\ UNCHANGED <<primary, receiver, standby, promotion, archive, acknowledged>>

\* XLogSendPhysical
SendWal(s, count) ==
    /\ link[s].open /\ sender[s].sent + count <= SendLimit(s)
    /\ Upstream(s) = "primary" => primary.removed <= sender[s].sent
    /\ WorthSending(s, count) /\ FitsWindow(s, sender[s].sent + count)
    /\ Send(s, count)

AnnounceFlush(s) == MustAnnounce(s) /\ Send(s, 0)

\* ProcessStandbyReplyMessage, PhysicalConfirmReceivedLocation
ReceiveReply(s) ==
    /\ link[s].toPrimary # <<>>
    /\ LET report == Head(link[s].toPrimary)
       IN  /\ sender' = [sender EXCEPT ![s].reported = report]
           /\ primary' = IF s \in Slots /\ Upstream(s) = "primary"
                         THEN [primary EXCEPT !.slots[s] = SlotPosition(report)] ELSE primary
    /\ link' = [link EXCEPT ![s].toPrimary = Tail(@)]
    /\ UNCHANGED <<receiver, standby, promotion, archive, acknowledged>>

\* WalSndShutdown.  Each end notices a lost connection in its own time.
StopSender(s) ==
    /\ sender[s].running /\ ~link[s].open
    /\ sender' = [sender EXCEPT ![s] = NoSender]
    /\ UNCHANGED <<primary, link, receiver, standby, promotion, archive, acknowledged>>

-----------------------------------------------------------------------------
\* The walreceiver.

OnlyStandbyChanges == UNCHANGED <<primary, sender, link, promotion, archive, acknowledged>>

\* XLogWalRcvProcessMsg.  Unless early sending was agreed, whatever arrives counts as confirmed.
ReceiveWal(s) ==
    /\ Receiving(s) /\ link[s].toStandby # <<>>
    /\ LET message == Head(link[s].toStandby)
           end == message.start + Len(message.records)
       IN  /\ BufferHasRoom(s, message)
           /\ receiver' = [receiver EXCEPT
               ![s].buffer = @ \o message.records,
               ![s].confirmed = IF receiver[s].early THEN message.flush ELSE end]
    /\ link' = [link EXCEPT ![s].toStandby = Tail(@)]
    /\ UNCHANGED <<primary, sender, standby, promotion, archive, acknowledged>>

Consume(s, count) ==
    receiver' = [receiver EXCEPT ![s].written = @ + count, ![s].buffer = After(@, count)]

MeetsTail(s) == receiver[s].buffer # <<>> /\ receiver[s].written < EndOfWal(s)
Matching(s) == CommonLength(After(standby[s].wal, receiver[s].written), receiver[s].buffer)

\* Overlapped: WAL that pg_wal has already is not written again.
CompareTail(s) ==
    /\ Receiving(s) /\ MeetsTail(s) /\ Matching(s) > 0
    /\ Consume(s, Matching(s))
    /\ UNCHANGED standby /\ OnlyStandbyChanges

\* Overlapped: the tail may span files, so it is erased bit by bit, in any order.
ErasedInOneStep(positions) == SUBSET positions \ {{}}

CutTail(s) ==
    /\ receiver[s].cutting \/ (MeetsTail(s) /\ Matching(s) = 0)
    /\ LET pgWal == standby[s].wal
           stale == {p \in DOMAIN pgWal : p > receiver[s].written /\ pgWal[p] # Hole}
       IN  \E erased \in ErasedInOneStep(stale) :
               /\ standby' = [standby EXCEPT ![s].wal = Erased(@, erased)]
               /\ receiver' = [receiver EXCEPT ![s].cutting = (erased # stale)]
    /\ OnlyStandbyChanges

\* XLogWalRcvWrite, of as much of the buffer as may be written.
StandbyWrite(s) ==
    /\ Receiving(s) /\ receiver[s].written < WriteLimit(s) /\ TailIsGone(s) /\ CutIsDurable(s)
    /\ LET count == WriteLimit(s) - receiver[s].written
       IN  /\ standby' = [standby EXCEPT
               ![s].wal = Overwritten(@, receiver[s].written, UpTo(receiver[s].buffer, count))]
           /\ Consume(s, count)
    /\ OnlyStandbyChanges

\* XLogWalRcvFlush.  It also makes a cut durable.
StandbyFlush(s) ==
    /\ Receiving(s) /\ standby[s].synced # standby[s].wal
    /\ standby' = [standby EXCEPT ![s].synced = standby[s].wal]
    /\ UNCHANGED receiver /\ OnlyStandbyChanges

\* Overlapped: UpdateControlFile, which writes and syncs one sector.
SaveBound(s) ==
    /\ KeepsTail(s) /\ Receiving(s) /\ standby[s].bound < BoundLimit(s)
    /\ standby' = [standby EXCEPT ![s].bound = BoundLimit(s)]
    /\ UNCHANGED receiver /\ OnlyStandbyChanges

\* XLogWalRcvSendReply
SendReply(s) ==
    /\ Receiving(s) /\ link[s].open /\ SocketHasRoom(link[s].toPrimary)
    /\ LET reply == AsSent(Report(s))
       IN  /\ reply # receiver[s].reported
           /\ link' = [link EXCEPT ![s].toPrimary = Append(@, reply)]
           /\ receiver' = [receiver EXCEPT ![s].reported = reply]
    /\ UNCHANGED <<primary, sender, standby, promotion, archive, acknowledged>>

\* WalRcvDie
StopReceiver(s) ==
    /\ Receiving(s) /\ ~link[s].open
    /\ receiver' = [receiver EXCEPT ![s] = [NoReceiver EXCEPT !.buffer = BufferAfterDisconnect(s)]]
    /\ standby' = [standby EXCEPT ![s].synced = SyncedAtExit(s)]
    /\ OnlyStandbyChanges

-----------------------------------------------------------------------------
\* The archive.

Archives(wal, end) ==
    /\ end > Len(archive)
    /\ archive' = archive \o SubSeq(wal, Len(archive) + 1, end)
    /\ UNCHANGED <<primary, sender, link, receiver, standby, promotion, acknowledged>>

\* XLogArchiveNotifySeg follows the segment's fsync.
ArchiveOnPrimary ==
    Requested("ArchiveOnPrimary") /\ PrimaryIsUp /\ Archives(primary.wal, SegmentStart(primary.flushed))

\* archive_mode = always, and CleanupAfterArchiveRecovery.
ArchiveOnStandby(s) ==
    /\ Requested("ArchiveOnStandby") /\ standby[s].state # "down" /\ s \notin promotion.followers
    /\ Archives(standby[s].wal, ArchiveLimit(s))

MayRestore(s) ==
    /\ Requested("RestoreWal") /\ Recovering(s) /\ ~receiver[s].running
    /\ ~Chosen(s) /\ s \notin promotion.followers /\ ResumePoint(s) < Len(archive)

\* restore_command.  What it brings is confirmed, and takes the walreceiver's way into pg_wal, so
\* that a tail is compared and cut.  Without a tail that equals KeepFileRestoredFromArchive.
RestoreWal(s) ==
    /\ MayRestore(s)
    /\ LET end == Min(Len(archive), ResumePoint(s) + BufferSize)
       IN  receiver' = [receiver EXCEPT ![s] = [NoReceiver EXCEPT
               !.running = TRUE, !.written = ResumePoint(s), !.confirmed = end,
               !.buffer = SubSeq(archive, ResumePoint(s) + 1, end)]]
    /\ UNCHANGED standby /\ OnlyStandbyChanges

-----------------------------------------------------------------------------
\* The standby's startup process, and timeline 2.

\* ApplyWalRecord: from the stream, or from pg_wal at start-up, after a failure or at promotion.
Replay(s) ==
    /\ Recovering(s)
    /\ LET start == Len(standby[s].applied)
           end == NextRecordEnd(standby[s].wal, start)
       IN  /\ end <= IF Chosen(s) THEN PromotionLimit(s) ELSE ReplayLimit(s)
           /\ standby' = [standby EXCEPT ![s].applied = @ \o SubSeq(standby[s].wal, start + 1, end)]
    /\ UNCHANGED receiver /\ OnlyStandbyChanges

\* The decision is durable before the tail is replayed.  The old primary may still be running.
BeginPromotion(s) ==
    /\ Requested("BeginPromotion") /\ promotion = NoPromotion /\ IsBestCandidate(s)
    /\ promotion' = [node |-> s, switchPoint |-> SwitchPoint(s), followers |-> {}]
    /\ UNCHANGED <<primary, sender, link, receiver, standby, archive, acknowledged>>

\* FinishWalRecovery.  An unfinished record does not go on to the new timeline.
Promote(s) ==
    /\ Chosen(s) /\ Recovering(s) /\ Len(standby[s].applied) = PromotionLimit(s)
    /\ standby' = [standby EXCEPT
        ![s].state = "promoted", ![s].wal = standby[s].applied, ![s].synced = standby[s].applied]
    /\ UNCHANGED receiver /\ OnlyStandbyChanges

\* The new primary inserts, writes and flushes a record.
InsertOnNewTimeline(s, content) ==
    /\ Requested("InsertOnNewTimeline") /\ standby[s].state = "promoted" /\ content \in NewContents
    /\ standby' = [standby EXCEPT ![s].wal = Append(@, content), ![s].synced = Append(@, content)]
    /\ UNCHANGED receiver /\ OnlyStandbyChanges

\* rescanLatestTimeLine.  What lies past the switch point stays behind in timeline 1's files.
SwitchTimeline(s) ==
    /\ promotion # NoPromotion /\ standby[promotion.node].state = "promoted"
    /\ Recovering(s) /\ ~receiver[s].running /\ ~sender[s].running
    /\ s \notin promotion.followers /\ ServedBy(s) = {} /\ MayFollow(s)
    /\ LET kept == Min(Readable(s), promotion.switchPoint)
       IN  standby' = [standby EXCEPT
               ![s].wal = UpTo(@, kept), ![s].synced = UpTo(@, kept), ![s].bound = Min(@, kept)]
    /\ promotion' = [promotion EXCEPT !.followers = @ \cup {s}]
    /\ UNCHANGED <<primary, sender, link, receiver, archive, acknowledged>>
=============================================================================
