------------------------ MODULE PreflushPatchStandby ------------------------
(***************************************************************************)
(* The standby of PreflushPatch: walreceiver.c, xlogrecovery.c, its        *)
(* archiver and its cascading walsender.                                   *)
(***************************************************************************)
EXTENDS PreflushPatchPrimary

Recovering == standby.state = "recovering"
Replayed == Len(standby.applied)

-----------------------------------------------------------------------------
\* The walreceiver.

\* DECISION. SenderFlush is set inside the loop over the bytes, so an empty message is ignored.
\* @type: $message => Bool;
TakesFlushFrom(message) == message.records # <<>>

\* PATCH: the records go to pg_wal whether or not the primary has flushed them.  Whatever lies
\* beyond them stays.
XLogWalRcvWrite ==
    /\ receiver.state = "streaming" /\ sender.socket # <<>>
    /\ sender' = [sender EXCEPT !.socket = Tail(@)]
    /\ LET message == Head(sender.socket)
           end == message.start + Len(message.records)
           placed == AsSequence([p \in 1..end |->
                        IF p > message.start THEN message.records[p - message.start] ELSE Hole])
           hasData == message.records # <<>>
       IN  /\ standby' = [standby EXCEPT !.wal = Overlay(@, placed, (message.start + 1)..end)]
           /\ receiver' = [receiver EXCEPT
                !.write = IF hasData THEN end ELSE @,
                !.senderFlush = IF TakesFlushFrom(message) THEN message.flush ELSE @,
                !.state = IF hasData /\ end = SegmentStart(end) THEN "closing" ELSE @]
    /\ UNCHANGED <<primary, copies, acknowledged>>

\* DECISION. The second condition is new, and binds each caller of XLogWalRcvFlush: the main
\* "loop", the "close" of a segment and the "exit".
WillSync(caller) == receiver.flush < receiver.write /\ receiver.flush < receiver.senderFlush

\* DECISION. flushedUpto moves only together with an fsync.
BoundMoves(caller) == WillSync(caller)

FlushAfter(caller) == IF WillSync(caller) THEN receiver.write ELSE receiver.flush

\* The fsync covers the open segment alone.  PATCH: flushedUpto stops at SenderFlush.
StandbyAfterFlush(caller) ==
    LET open == SegmentStart(receiver.write - 1)
        confirmed == Min(FlushAfter(caller), receiver.senderFlush)
    IN  [standby EXCEPT
        !.disk = IF WillSync(caller)
                 THEN Overlay(@, standby.wal, (open + 1)..SegmentEnd(open)) ELSE @,
        !.flushedUpto = IF BoundMoves(caller) THEN Max(@, confirmed) ELSE @]

\* After XLogWalRcvClose, recvFile is -1 until the next write, and issue_xlog_fsync panics on it.
FlushThen(caller, next) ==
    IF WillSync(caller) /\ receiver.write = SegmentStart(receiver.write)
    THEN receiver' = [receiver EXCEPT !.state = "panicked"] /\ UNCHANGED standby
    ELSE receiver' = next /\ standby' = StandbyAfterFlush(caller)

XLogWalRcvFlush ==
    /\ receiver.state = "streaming"
    /\ FlushThen("loop", [receiver EXCEPT !.flush = FlushAfter("loop")])
    /\ <<receiver, standby>>' # <<receiver, standby>>
    /\ UNCHANGED <<primary, sender, copies, acknowledged>>

\* It relies on XLogWalRcvFlush to sync the segment.  Under archive_mode = always it then tells
\* the archiver.
XLogWalRcvClose ==
    /\ receiver.state = "closing"
    /\ standby' = [StandbyAfterFlush("close") EXCEPT
        !.ready = IF "archive" \in Features THEN Max(@, receiver.write) ELSE @]
    /\ receiver' = [receiver EXCEPT !.state = "streaming", !.flush = FlushAfter("close")]
    /\ UNCHANGED <<primary, sender, copies, acknowledged>>

\* DECISION. A reply counts WAL that the primary has not confirmed.
Report == [write |-> receiver.write, flush |-> receiver.flush, apply |-> Replayed]

\* The reply is read in the same step.  One that is held up says nothing that it could not have
\* said sooner.
XLogWalRcvSendReply ==
    /\ receiver.state = "streaming" /\ sender.connected
    /\ ProcessStandbyReplyMessage(Report)
    /\ <<primary, sender>>' # <<primary, sender>>
    /\ UNCHANGED <<receiver, standby, copies, acknowledged>>

WalRcvDie ==
    /\ receiver.state = "streaming" /\ ~sender.connected
    /\ FlushThen("exit", NoReceiver)
    /\ UNCHANGED <<primary, sender, copies, acknowledged>>

-----------------------------------------------------------------------------
\* The startup process, which the patch does not change.

\* A record's CRC covers both its halves, and nothing of the record before.
Intact(p) ==
    /\ At(standby.wal, p) # Hole
    /\ p - 1 \in FirstHalves =>
        standby.wal[p] = standby.wal[p - 1] \/ IsOverwriteContrecord(standby.wal[p])

CanReplayTo(end, limit) == end <= limit /\ \A p \in (Replayed + 1)..end : Intact(p)
AppliedTo(end) == standby.applied \o SubSeq(standby.wal, Replayed + 1, end)

\* DECISION. After a start, every valid record in pg_wal is replayed.
LimitAtStart == Len(standby.wal)

\* DECISION. So it is after a stream has failed.
LimitAfterStream == Len(standby.wal)

\* WaitForWALToBecomeAvailable reads flushedUpto only for XLOG_FROM_STREAM.  XLogPageRead returns
\* no byte past it, so a record that straddles it waits.
Limit ==
    CASE standby.source = "stream"   -> standby.flushedUpto
      [] standby.source = "start-up" -> LimitAtStart
      [] standby.source = "fallback" -> LimitAfterStream

CanReplay == CanReplayTo(RecordEnd(Replayed), Limit)
ReadsFiles == Recovering /\ standby.source # "stream"

ApplyWalRecord ==
    /\ Recovering /\ CanReplay
    /\ standby' = [standby EXCEPT !.applied = AppliedTo(RecordEnd(Replayed))]
    /\ UNCHANGED <<primary, sender, receiver, copies, acknowledged>>

\* The stream has failed, and the next sources are the archive and pg_wal.
WaitForWALToBecomeAvailable ==
    /\ Recovering /\ standby.source = "stream" /\ receiver.state = "stopped"
    /\ standby' = [standby EXCEPT !.source = "fallback"]
    /\ UNCHANGED <<primary, sender, receiver, copies, acknowledged>>

\* The page that the reader wants next.  It is past a first half that has no second, even one past
\* Limit: the mends hold back the replay of a record in pg_wal, and not its reading.
RecPtr ==
    IF /\ Replayed + 1 \in FirstHalves /\ Intact(Replayed + 1)
       /\ At(standby.wal, Replayed + 2) = Hole
    THEN Replayed + 1 ELSE Replayed

\* DECISION. The stream starts in that page's segment, and all before it is taken for good.
StreamStart == SegmentStart(RecPtr)

\* With StartReplication, which refuses a start past the flush position, and WalReceiverMain.
\* Left out: the first call after a start sets flushedUpto to StreamStart.
RequestXLogStreaming ==
    /\ ReadsFiles /\ ~CanReplay
    /\ primary.state = "running" /\ StreamStart <= primary.flushed
    /\ sender' = [NoSender EXCEPT !.connected = TRUE, !.sent = StreamStart]
    /\ receiver' = [NoReceiver EXCEPT !.state = "streaming", !.write = Replayed, !.flush = Replayed]
    /\ standby' = [standby EXCEPT !.source = "stream"]
    /\ UNCHANGED <<primary, copies, acknowledged>>

\* DECISION. A restored segment leaves flushedUpto alone.  That is harmless until it bounds pg_wal.
BoundAfterRestore(end) == standby.flushedUpto

\* restore_command, from the primary's archive or the standby's.  KeepFileRestoredFromArchive
\* replaces the segment durably, and if there was one, tells cascading walsenders to reopen it.
\* A copy that is the same as the file being replayed is left out.
RestoreArchivedFile ==
    /\ "restore" \in Features /\ ReadsFiles
    /\ \E archive \in {UpTo(primary.wal, primary.flushed), copies.archive} :
        LET segment == (StreamStart + 1)..SegmentEnd(StreamStart)
            existed == \E p \in segment : At(standby.wal, p) # Hole
        IN  /\ SegmentEnd(StreamStart) <= Len(archive)
            /\ CanReplay => \E p \in segment : At(standby.wal, p) # archive[p]
            /\ standby' = [standby EXCEPT
                !.wal = Overlay(@, archive, segment), !.disk = Overlay(@, archive, segment),
                !.flushedUpto = BoundAfterRestore(SegmentEnd(StreamStart)),
                !.reload = @ \/ (existed /\ "cascade" \in Features)]
    /\ UNCHANGED <<primary, sender, receiver, copies, acknowledged>>

\* DECISION. Promotion replays all of pg_wal, and the new timeline branches off where that ends.
LimitAtPromotion == Len(standby.wal)

\* The walreceiver is stopped first, which is a Disconnect if the primary is still up.
FinishWalRecovery ==
    /\ "promotion" \in Features /\ Recovering /\ receiver.state = "stopped"
    /\ LET ends == {p \in Replayed..Len(standby.wal) \ FirstHalves :
                        p = Replayed \/ CanReplayTo(p, LimitAtPromotion)}
           switchPoint == CHOOSE p \in ends : \A q \in ends : q <= p
       IN  standby' = [standby EXCEPT
            !.state = "promoted", !.source = "fallback", !.applied = AppliedTo(switchPoint)]
    /\ UNCHANGED <<primary, sender, receiver, copies, acknowledged>>

-----------------------------------------------------------------------------
\* What the standby hands on.

\* DECISION. A segment is archived once it is full, confirmed or not.
ArchiveLimit == standby.ready

PgarchArchiveXlog ==
    LET have == Len(copies.archive)
    IN  /\ Recovering /\ SegmentEnd(have) <= ArchiveLimit
        /\ copies' = [copies EXCEPT
            !.archive = Overlay(@, standby.wal, (have + 1)..SegmentEnd(have))]
        /\ UNCHANGED <<primary, sender, receiver, standby, acknowledged>>

\* DECISION. The first read has moved startptr and the message's length on, and has left
\* nbytesUntilFlush as it was.  So "goto retry" appends as many bytes again, from past the end.
EndAfterRetry(start, end) == end + (end - start)

\* XLogSendPhysical on the standby, as far as GetStandbyFlushRecPtr.
XLogSendCascading ==
    LET have == Len(copies.cascade)
        end == IF standby.reload THEN EndAfterRetry(have, have + 1) ELSE have + 1
    IN  /\ "cascade" \in Features /\ Recovering /\ have < Max(standby.flushedUpto, Replayed)
        /\ copies' = [copies EXCEPT !.cascade = Overlay(@, standby.wal, (have + 1)..end)]
        /\ standby' = [standby EXCEPT !.reload = FALSE]
        /\ UNCHANGED <<primary, sender, receiver, acknowledged>>
=============================================================================
