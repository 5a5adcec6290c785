---------------------------- MODULE PreflushPatch ----------------------------
(***************************************************************************)
(* "Changes for sending of WAL records before flush", a proof of concept   *)
(* posted to pgsql-hackers, on PostgreSQL 19devel at commit b1187266e0.    *)
(* Its mail lists a robust apply bound as still to do; this module shows   *)
(* which cases that bound has to cover.                                    *)
(*                                                                         *)
(* Actions bear the names of the C functions.  PATCH marks what the diff   *)
(* changes; the rest follows the unpatched source.                         *)
(*                                                                         *)
(* Simplified: records are whole and of one size; no message crosses a     *)
(* segment boundary; the walsender needs no wake-up; there is no           *)
(* restore_command or cascading; the wire format is left out.              *)
(***************************************************************************)
EXTENDS StreamingWal

CONSTANTS
    Contents,           \* what a record can say
    SegmentSize,        \* in records
    SynchronousCommit,  \* the setting
    Faults              \* which of AllFaults can happen

AllFaults ==
    {"disconnect", "primary crash", "primary power loss", "standby crash", "standby power loss"}

ASSUME Faults \subseteq AllFaults /\ SynchronousCommit \in {"remote_write", "on", "remote_apply"}

VARIABLES primary, sender, link, receiver, standby, archive, acknowledged

vars == <<primary, sender, link, receiver, standby, archive, acknowledged>>

NoSender == [
    running  |-> FALSE,
    sent     |-> 0,
    reported |-> NothingReported]       \* its flush position becomes the slot's restart_lsn

NoReceiver == [
    running     |-> FALSE,
    write       |-> 0,                  \* LogstreamResult.Write
    flush       |-> 0,                  \* LogstreamResult.Flush
    senderFlush |-> 0,                  \* PATCH: LogstreamResult.SenderFlush
    segmentFull |-> FALSE,              \* XLogWalRcvClose comes next
    reported    |-> NothingReported]

Init ==
    /\ primary = [
        running  |-> TRUE,
        wal      |-> <<>>,
        written  |-> 0,
        flushed  |-> 0,
        evicted  |-> 0,                 \* the WAL buffers hold nothing before this
        waiting  |-> {},
        released |-> 0]                 \* WalSndCtl->lsn[]
    /\ sender = NoSender
    /\ link = NoConnection
    /\ receiver = NoReceiver
    /\ standby = [
        state       |-> "recovering",   \* or "down", or "promoted"
        wal         |-> <<>>,           \* its pg_wal
        unsynced    |-> {},             \* positions in it that power loss can take
        flushedUpto |-> 0,              \* the patch's apply bound, in shared memory
        source      |-> "pg_wal",       \* currentSource, or "stream"
        applied     |-> <<>>]
    /\ archive = <<>>                   \* what the standby hands on under archive_mode = always
    /\ acknowledged = {}                \* ghost: the commits that clients saw return

SegmentStart(position) == position - (position % SegmentSize)

-----------------------------------------------------------------------------
\* The primary's backends and WAL writer.

XLogInsert(content, waits) ==
    /\ primary.running
    /\ primary' = [primary EXCEPT
        !.wal = Append(@, content),
        !.waiting = IF waits THEN @ \cup {Len(primary.wal) + 1} ELSE @]
    /\ UNCHANGED <<sender, link, receiver, standby, archive, acknowledged>>

XLogWrite ==
    /\ primary.running /\ primary.written < Len(primary.wal)
    /\ primary' = [primary EXCEPT !.written = Len(primary.wal)]
    /\ UNCHANGED <<sender, link, receiver, standby, archive, acknowledged>>

XLogFlush ==
    /\ primary.running /\ primary.flushed < primary.written
    /\ primary' = [primary EXCEPT !.flushed = primary.written]
    /\ UNCHANGED <<sender, link, receiver, standby, archive, acknowledged>>

\* A buffer can be reused once it is written.  That matters only while it is not flushed.
AdvanceXLInsertBuffer ==
    /\ primary.running /\ Max(primary.evicted, primary.flushed) < primary.written
    /\ primary' = [primary EXCEPT !.evicted = primary.written]
    /\ UNCHANGED <<sender, link, receiver, standby, archive, acknowledged>>

\* The backend has flushed its own commit before it waits.
SyncRepWaitForLSN ==
    LET done == {p \in primary.waiting : p <= Min(primary.flushed, primary.released)}
    IN  /\ done # {}
        /\ primary' = [primary EXCEPT !.waiting = @ \ done]
        /\ acknowledged' = acknowledged \cup {CommitAt(primary.wal, p) : p \in done}
        /\ UNCHANGED <<sender, link, receiver, standby, archive>>

-----------------------------------------------------------------------------
\* The walsender.

\* PATCH: GetLogInsertRecPtr in place of GetFlushRecPtr.
SendRqstPtr == Len(primary.wal)

\* PATCH: WAL past the flush position is read from the buffers alone.  If it has left them, the
\* message is cut short, and is sent even when that leaves it empty.
ReadableUpTo(end) ==
    LET unflushedFrom == Max(sender.sent, primary.flushed)
    IN  IF unflushedFrom < primary.evicted THEN Min(end, unflushedFrom) ELSE end

\* PATCH: the flush position rides in the header.  Keepalives do not carry it.
XLogSendPhysical(count) ==
    /\ link.open /\ SocketHasRoom(link.toStandby)
    /\ sender.sent + count <= Min(SendRqstPtr, SegmentStart(sender.sent) + SegmentSize)
    /\ LET end == ReadableUpTo(sender.sent + count)
           message == [start   |-> sender.sent,
                       records |-> SubSeq(primary.wal, sender.sent + 1, end),
                       flush   |-> primary.flushed]
       IN  /\ link' = [link EXCEPT !.toStandby = Append(@, message)]
           /\ sender' = [sender EXCEPT !.sent = end]
    /\ UNCHANGED <<primary, receiver, standby, archive, acknowledged>>

AwaitedPosition(report) ==
    CASE SynchronousCommit = "remote_write" -> report.write
      [] SynchronousCommit = "on"           -> report.flush
      [] SynchronousCommit = "remote_apply" -> report.apply

\* With SyncRepReleaseWaiters.
ProcessStandbyReplyMessage ==
    /\ link.toPrimary # <<>>
    /\ sender' = [sender EXCEPT !.reported = Head(link.toPrimary)]
    /\ primary' = [primary EXCEPT !.released = Max(@, AwaitedPosition(Head(link.toPrimary)))]
    /\ link' = [link EXCEPT !.toPrimary = Tail(@)]
    /\ UNCHANGED <<receiver, standby, archive, acknowledged>>

WalSndShutdown ==
    /\ sender.running /\ ~link.open
    /\ sender' = NoSender
    /\ UNCHANGED <<primary, link, receiver, standby, archive, acknowledged>>

-----------------------------------------------------------------------------
\* The walreceiver.

\* PATCH: the records go to pg_wal whether or not the primary has flushed them.  SenderFlush is
\* set inside the loop over the bytes, so an empty message leaves it as it was.
XLogWalRcvWrite ==
    /\ link.toStandby # <<>> /\ ~receiver.segmentFull
    /\ link' = [link EXCEPT !.toStandby = Tail(@)]
    /\ LET message == Head(link.toStandby)
           end == message.start + Len(message.records)
           wal == UpTo(standby.wal, message.start) \o message.records \o After(standby.wal, end)
           changed == {p \in DOMAIN wal : ~HasCommit(standby.wal, CommitAt(wal, p))}
       IN  IF message.records = <<>> THEN UNCHANGED <<receiver, standby>>
           ELSE /\ standby' = [standby EXCEPT !.wal = wal, !.unsynced = @ \cup changed]
                /\ receiver' = [receiver EXCEPT
                    !.write = end, !.senderFlush = message.flush,
                    !.segmentFull = (end = SegmentStart(end))]
    /\ UNCHANGED <<primary, sender, archive, acknowledged>>

\* PATCH: the second condition is new.  It holds for every caller of XLogWalRcvFlush.
WillFlush == receiver.flush < receiver.write /\ receiver.flush < receiver.senderFlush

\* The fsync covers the open segment.  PATCH: flushedUpto stops at SenderFlush.
StandbyAfterFlush ==
    IF ~WillFlush THEN standby
    ELSE [standby EXCEPT
        !.unsynced = {p \in @ : SegmentStart(p - 1) # SegmentStart(receiver.write - 1)},
        !.flushedUpto = Max(@, Min(receiver.write, receiver.senderFlush))]

ReceiverAfterFlush == IF WillFlush THEN [receiver EXCEPT !.flush = receiver.write] ELSE receiver

XLogWalRcvFlush ==
    /\ WillFlush /\ ~receiver.segmentFull
    /\ standby' = StandbyAfterFlush
    /\ receiver' = ReceiverAfterFlush
    /\ UNCHANGED <<primary, sender, link, archive, acknowledged>>

\* Relies on XLogWalRcvFlush to sync the segment, and tells the archiver about it.
XLogWalRcvClose ==
    /\ receiver.segmentFull
    /\ standby' = StandbyAfterFlush
    /\ receiver' = [ReceiverAfterFlush EXCEPT !.segmentFull = FALSE]
    /\ archive' = archive \o After(UpTo(standby.wal, receiver.write), Len(archive))
    /\ UNCHANGED <<primary, sender, link, acknowledged>>

XLogWalRcvSendReply ==
    LET report == [write |-> receiver.write, flush |-> receiver.flush,
                   apply |-> Len(standby.applied)]
    IN  /\ link.open /\ SocketHasRoom(link.toPrimary)
        /\ ~receiver.segmentFull /\ report # receiver.reported
        /\ link' = [link EXCEPT !.toPrimary = Append(@, report)]
        /\ receiver' = [receiver EXCEPT !.reported = report]
        /\ UNCHANGED <<primary, sender, standby, archive, acknowledged>>

WalRcvDie ==
    /\ receiver.running /\ ~link.open /\ ~receiver.segmentFull
    /\ standby' = StandbyAfterFlush
    /\ receiver' = NoReceiver
    /\ UNCHANGED <<primary, sender, link, archive, acknowledged>>

-----------------------------------------------------------------------------
\* The standby's startup process, which the patch does not change.

Reading(source) == standby.state = "recovering" /\ standby.source = source
AtEndOfPgWal == Reading("pg_wal") /\ Len(standby.applied) = Len(standby.wal)

ApplyWalRecord ==
    /\ standby' = [standby EXCEPT !.applied = Append(@, standby.wal[Len(@) + 1])]
    /\ UNCHANGED <<primary, sender, link, receiver, archive, acknowledged>>

\* WaitForWALToBecomeAvailable, XLOG_FROM_STREAM: the one place that reads flushedUpto.
ReplayFromStream ==
    Reading("stream") /\ Len(standby.applied) < standby.flushedUpto /\ ApplyWalRecord

\* WaitForWALToBecomeAvailable, XLOG_FROM_PG_WAL: every valid record is read.
ReplayFromPgWal ==
    Reading("pg_wal") /\ Len(standby.applied) < Len(standby.wal) /\ ApplyWalRecord

\* WaitForWALToBecomeAvailable, once the stream has failed.
FallBackToPgWal ==
    /\ Reading("stream") /\ ~receiver.running
    /\ standby' = [standby EXCEPT !.source = "pg_wal"]
    /\ UNCHANGED <<primary, sender, link, receiver, archive, acknowledged>>

\* With StartReplication and the start of WalReceiverMain.  The stream begins at the start of the
\* segment, and the primary refuses only if even that is past its flush position.
RequestXLogStreaming ==
    LET replayed == Len(standby.applied)
    IN  /\ AtEndOfPgWal /\ primary.running /\ ~sender.running
        /\ SegmentStart(replayed) <= primary.flushed
        /\ link' = [NoConnection EXCEPT !.open = TRUE]
        /\ sender' = [NoSender EXCEPT !.running = TRUE, !.sent = SegmentStart(replayed)]
        /\ receiver' = [NoReceiver EXCEPT !.running = TRUE, !.write = replayed, !.flush = replayed]
        /\ standby' = [standby EXCEPT !.source = "stream"]
        /\ UNCHANGED <<primary, archive, acknowledged>>

FinishWalRecovery ==
    /\ AtEndOfPgWal
    /\ standby' = [standby EXCEPT !.state = "promoted"]
    /\ UNCHANGED <<primary, sender, link, receiver, archive, acknowledged>>

-----------------------------------------------------------------------------
\* Faults, as in Streaming.

Disconnect ==
    /\ "disconnect" \in Faults /\ link.open
    /\ link' = NoConnection
    /\ UNCHANGED <<primary, sender, receiver, standby, archive, acknowledged>>

PrimaryGoesDown(kept, durable) ==
    /\ primary' = [running |-> FALSE, wal |-> UpTo(primary.wal, kept), written |-> kept,
                   flushed |-> durable, evicted |-> 0, waiting |-> {}, released |-> 0]
    /\ sender' = NoSender
    /\ link' = NoConnection
    /\ UNCHANGED <<receiver, standby, archive, acknowledged>>

StandbyGoesDown(kept, unsynced) ==
    /\ standby' = [state |-> "down", wal |-> UpTo(standby.wal, kept), unsynced |-> unsynced,
                   flushedUpto |-> 0, source |-> "pg_wal", applied |-> <<>>]
    /\ receiver' = NoReceiver
    /\ link' = NoConnection
    /\ UNCHANGED <<primary, sender, archive, acknowledged>>

PrimaryCrash ==
    /\ "primary crash" \in Faults /\ primary.running
    /\ PrimaryGoesDown(primary.written, primary.flushed)

PrimaryPowerLoss ==
    /\ "primary power loss" \in Faults
    /\ \E kept \in primary.flushed..primary.written : PrimaryGoesDown(kept, kept)

StandbyCrash ==
    /\ "standby crash" \in Faults /\ standby.state = "recovering"
    /\ StandbyGoesDown(Len(standby.wal), standby.unsynced)

\* The WAL ends before the first record that is lost.
StandbyPowerLoss ==
    /\ "standby power loss" \in Faults /\ standby.state # "promoted"
    /\ \E lost \in standby.unsynced \cup {Len(standby.wal) + 1} : StandbyGoesDown(lost - 1, {})

\* StartupXLOG, which calls SyncDataDirectory after a crash.
PrimaryRestart ==
    /\ ~primary.running
    /\ primary' = [primary EXCEPT !.running = TRUE, !.flushed = primary.written]
    /\ UNCHANGED <<sender, link, receiver, standby, archive, acknowledged>>

StandbyRestart ==
    /\ standby.state = "down"
    /\ standby' = [standby EXCEPT !.state = "recovering", !.unsynced = {}]
    /\ UNCHANGED <<primary, sender, link, receiver, archive, acknowledged>>

-----------------------------------------------------------------------------

Workload == \E content \in Contents, waits \in BOOLEAN : XLogInsert(content, waits)
Sending == \E count \in 1..SegmentSize : XLogSendPhysical(count)
Fault == Disconnect \/ PrimaryCrash \/ PrimaryPowerLoss \/ StandbyCrash \/ StandbyPowerLoss

Next ==
    \/ Workload \/ XLogWrite \/ XLogFlush \/ AdvanceXLInsertBuffer \/ SyncRepWaitForLSN
    \/ Sending \/ ProcessStandbyReplyMessage \/ WalSndShutdown
    \/ XLogWalRcvWrite \/ XLogWalRcvFlush \/ XLogWalRcvClose \/ XLogWalRcvSendReply \/ WalRcvDie
    \/ ReplayFromStream \/ ReplayFromPgWal \/ FallBackToPgWal
    \/ RequestXLogStreaming \/ FinishWalRecovery
    \/ Fault \/ PrimaryRestart \/ StandbyRestart

Spec == Init /\ [][Next]_vars

\* What the patch sets out to keep true.  It means the same as in StreamingProperties.
AppliedIsFlushedOnPrimary ==
    standby.state # "promoted" => IsPrefix(standby.applied, UpTo(primary.wal, primary.flushed))
=============================================================================
