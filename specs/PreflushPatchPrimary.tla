------------------------ MODULE PreflushPatchPrimary ------------------------
(***************************************************************************)
(* The primary of PreflushPatch: xlog.c, walsender.c and syncrep.c.        *)
(***************************************************************************)
EXTENDS PreflushPatchState

PrimaryIsUp == primary.state # "down"

WithNewRecord ==
    LET end == RecordEnd(Len(primary.wal))
    IN  primary.wal \o SubSeq(<<primary.era, primary.era>>, 1, end - Len(primary.wal))

\* Every record is a commit.  PATCH: one that crosses a page wakes the walsender, which may run at
\* any time here, as it also does after a reply or a timeout.
XLogInsert ==
    /\ primary.state = "running" /\ MayInsert
    /\ primary' = [primary EXCEPT !.wal = WithNewRecord]
    /\ UNCHANGED <<sender, receiver, standby, copies, acknowledged>>

\* Only a process that is about to write WAL advances logInsertResult.  PATCH: the walsender calls
\* this too, but never with a position past logInsertResult, so it returns at once.
WaitXLogInsertionsToFinish ==
    /\ PrimaryIsUp /\ primary.published < Len(primary.wal)
    /\ primary' = [primary EXCEPT !.published = Len(primary.wal)]
    /\ UNCHANGED <<sender, receiver, standby, copies, acknowledged>>

\* It syncs a full segment before it goes on to the next.
XLogWrite ==
    /\ PrimaryIsUp
    /\ \E end \in (primary.written + 1)..Min(primary.published, SegmentEnd(primary.flushed)) :
        primary' = [primary EXCEPT !.written = end]
    /\ UNCHANGED <<sender, receiver, standby, copies, acknowledged>>

\* Or XLogBackgroundFlush.
XLogFlush ==
    /\ PrimaryIsUp /\ primary.flushed < primary.written
    /\ primary' = [primary EXCEPT !.flushed = primary.written, !.evicted = 0]
    /\ UNCHANGED <<sender, receiver, standby, copies, acknowledged>>

\* A buffer can be reused once it is written.  The end of a segment counts as written only after
\* its fsync.
AdvanceXLInsertBuffer ==
    /\ "eviction" \in Features /\ PrimaryIsUp
    /\ Max(primary.evicted, primary.flushed) < primary.written
    /\ primary.written < SegmentEnd(primary.flushed)
    /\ primary' = [primary EXCEPT !.evicted = primary.written]
    /\ UNCHANGED <<sender, receiver, standby, copies, acknowledged>>

\* The backend has flushed its own commit before it waits.
SyncRepWaitForLSN ==
    /\ primary.state = "running"
    /\ acknowledged' = [level \in Levels |->
        Max(acknowledged[level], WholeUpTo(Min(primary.flushed, primary.released[level])))]
    /\ acknowledged' # acknowledged
    /\ UNCHANGED <<primary, sender, receiver, standby, copies>>

-----------------------------------------------------------------------------
\* The walsender.

\* PATCH: GetLogInsertRecPtr in place of GetFlushRecPtr.
SendRqstPtr == primary.published

\* DECISION. With no new WAL it sends nothing, and a keepalive has no flush position.
WorthSending(count) == count > 0

\* DECISION. WAL past the flush position is read from the buffers alone.  If it has left them the
\* message is cut short, and is sent even when that leaves it empty.
ReadableUpTo(start, end) ==
    LET unflushedFrom == Max(start, primary.flushed)
    IN  IF unflushedFrom < primary.evicted THEN Min(end, unflushedFrom) ELSE end

\* PATCH: the flush position rides in the header.
XLogSendPhysical ==
    /\ sender.connected /\ SocketHasRoom(sender.socket)
    /\ \E asked \in sender.sent..Min(SendRqstPtr, SegmentEnd(sender.sent)) :
        LET end == ReadableUpTo(sender.sent, asked)
            message == [start   |-> sender.sent,
                        records |-> SubSeq(primary.wal, sender.sent + 1, end),
                        flush   |-> primary.flushed]
        IN  /\ WorthSending(asked - sender.sent)
            /\ sender' = [sender EXCEPT
                !.socket = Append(@, message), !.sent = end, !.announced = primary.flushed]
    /\ UNCHANGED <<primary, receiver, standby, copies, acknowledged>>

\* DECISION. Every physical client gets unflushed WAL, whether or not it can hold it back.
ClientSendRqstPtr == SendRqstPtr

\* pg_receivewal, with its own walsender.  PATCH: it skips the flush position in the header.
ProcessWALDataMsg ==
    LET have == Len(copies.receivewal)
    IN  /\ "pg_receivewal" \in Features /\ PrimaryIsUp
        /\ have < ClientSendRqstPtr /\ have < ReadableUpTo(have, have + 1)
        /\ copies' = [copies EXCEPT !.receivewal = Append(@, primary.wal[have + 1])]
        /\ UNCHANGED <<primary, sender, receiver, standby, acknowledged>>

\* With SyncRepReleaseWaiters and PhysicalConfirmReceivedLocation.  It may release waiters while
\* the walsender is still catching up, which PostgreSQL would put off until a later reply.
\* @type: { write: Int, flush: Int, apply: Int } => Bool;
ProcessStandbyReplyMessage(report) ==
    LET Awaited(level) == CASE level = "remote_write" -> report.write
                            [] level = "on"           -> report.flush
                            [] level = "remote_apply" -> report.apply
    IN  /\ primary' = [primary EXCEPT
            !.released = [level \in Levels |-> Max(@[level], Awaited(level))]]
        /\ sender' = [sender EXCEPT !.replied = report.flush]

-----------------------------------------------------------------------------
\* A clean shutdown.

Stopped(kept, durable) == [
    state |-> "down", era |-> IF kept < Len(primary.wal) THEN primary.era + 1 ELSE primary.era,
    wal |-> UpTo(primary.wal, kept), published |-> kept, written |-> kept, flushed |-> durable,
    evicted |-> 0, released |-> NothingReleased]

\* The shutdown checkpoint is the last record.
ShutdownXLOG ==
    /\ "shutdown" \in Features /\ primary.state = "running" /\ MayInsert
    /\ primary' = [primary EXCEPT !.state = "stopping", !.wal = WithNewRecord]
    /\ UNCHANGED <<sender, receiver, standby, copies, acknowledged>>

\* The postmaster waits for the walsender, and that for the standby to flush all that it was sent.
\* Until then it asks for replies, which keep wal_sender_timeout from firing.  A switchover relies
\* on this as a client relies on a commit, so it counts as an acknowledgement.
WalSndDone ==
    LET end == Len(primary.wal)
    IN  /\ primary.state = "stopping" /\ primary.flushed = end
        /\ sender.connected => sender.sent = end /\ sender.replied = end
        /\ acknowledged' = IF sender.connected THEN [level \in Levels |-> end] ELSE acknowledged
        /\ primary' = Stopped(end, end)
        /\ sender' = NoSender
        /\ UNCHANGED <<receiver, standby, copies>>
=============================================================================
