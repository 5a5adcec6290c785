------------------------------ MODULE Streaming ------------------------------
(***************************************************************************)
(* Physical replication from a primary to one synchronous standby, with    *)
(* synchronous_commit = on.  There are two protocols.                      *)
(*                                                                         *)
(*  "flush_first"  What PostgreSQL does: only flushed WAL is sent.         *)
(*  "staged"       A standby may ask for WAL as soon as it is inserted.    *)
(*                 It keeps those records in memory, and writes them to    *)
(*                 pg_wal only once the primary has confirmed its flush.   *)
(*                                                                         *)
(* Simplified: records are whole and of one size, there are no segments    *)
(* or restartpoints, and the standby's story ends at its promotion.        *)
(* Comments name functions of PostgreSQL 19devel, commit b1187266e0.       *)
(*                                                                         *)
(* To break the design, replace one of the rules below in a config, as the *)
(* rule-streaming-* models do.  StreamingProperties says what must hold.   *)
(***************************************************************************)
EXTENDS StreamingWal

CONSTANTS
    Protocol,       \* what the primary offers
    BufferSize,     \* how many records the walreceiver can hold in memory
    Contents        \* what a record can say

ASSUME Protocol \in {"flush_first", "staged"} /\ BufferSize \in Nat \ {0}

VARIABLES primary, sender, link, receiver, standby, acknowledged

vars == <<primary, sender, link, receiver, standby, acknowledged>>

NoSender == [
    running   |-> FALSE,
    early     |-> FALSE,            \* sending before the flush was agreed for this connection
    sent      |-> 0,
    announced |-> 0,                \* the flush position in the last message sent
    reported  |-> NothingReported]  \* the last reply read

NoReceiver == [
    running   |-> FALSE,
    early     |-> FALSE,
    buffer    |-> <<>>,             \* received and not written; continues standby.wal
    confirmed |-> 0,                \* how far the primary is known to have flushed
    reported  |-> NothingReported]  \* the last reply sent

Init ==
    /\ primary = [
        running |-> TRUE,
        wal     |-> <<>>,           \* all that is inserted
        written |-> 0,              \* handed to the OS
        flushed |-> 0,              \* sure to survive power loss
        waiting |-> {}]             \* positions of the commits whose clients wait
    /\ sender = NoSender
    /\ link = NoConnection          \* a queue of messages each way
    /\ receiver = NoReceiver
    /\ standby = [
        state   |-> "recovering",   \* or "down", or "promoted"
        wal     |-> <<>>,           \* all that is written to its pg_wal
        flushed |-> 0,
        applied |-> <<>>]           \* what replay has read since the last start
    /\ acknowledged = {}            \* ghost: the commits that clients saw return

Received == Len(standby.wal) + Len(receiver.buffer)

-----------------------------------------------------------------------------
\* The rules.

\* Unflushed WAL goes only to a standby that asked for it.
SendLimit == IF sender.early THEN Len(primary.wal) ELSE primary.flushed

\* A message must fit beside the records that earlier messages left unconfirmed.  The standby can
\* then always make room for it by writing, so no announcement is stuck behind a full buffer.
FitsWindow(end) == end <= Min(sender.sent, sender.announced) + BufferSize

\* A new flush position is announced even if there is no WAL to carry it.
MustAnnounce == sender.early /\ sender.announced < primary.flushed

\* Back-pressure: a message stays in the socket until the buffer has room for it.
BufferHasRoom(message) == Len(receiver.buffer) + Len(message.records) <= BufferSize

\* Only confirmed records enter pg_wal, so none of its readers needs a bound.
WriteLimit == Min(Received, receiver.confirmed)

\* The buffer dies with the connection: the primary may come back with other records there.
BufferAfterDisconnect == <<>>

\* Records that are only in memory are not reported.
Report == [write |-> Len(standby.wal), flush |-> standby.flushed, apply |-> Len(standby.applied)]

\* A commit returns once both sides have flushed it.
ReleaseLimit == Min(primary.flushed, sender.reported.flush)

\* Promotion first replays all of pg_wal.
ReadyToPromote == Len(standby.applied) = Len(standby.wal)

-----------------------------------------------------------------------------
\* The primary's backends and WAL writer.

\* XLogInsert.  With `waits`, the record is a synchronous commit.
PrimaryInsert(content, waits) ==
    /\ primary.running
    /\ primary' = [primary EXCEPT
        !.wal = Append(@, content),
        !.waiting = IF waits THEN @ \cup {Len(primary.wal) + 1} ELSE @]
    /\ UNCHANGED <<sender, link, receiver, standby, acknowledged>>

\* XLogWrite
PrimaryWrite ==
    /\ primary.running /\ primary.written < Len(primary.wal)
    /\ primary' = [primary EXCEPT !.written = Len(primary.wal)]
    /\ UNCHANGED <<sender, link, receiver, standby, acknowledged>>

\* issue_xlog_fsync
PrimaryFlush ==
    /\ primary.running /\ primary.flushed < primary.written
    /\ primary' = [primary EXCEPT !.flushed = primary.written]
    /\ UNCHANGED <<sender, link, receiver, standby, acknowledged>>

\* SyncRepReleaseWaiters
ReleaseCommits ==
    LET released == {position \in primary.waiting : position <= ReleaseLimit}
    IN  /\ released # {}
        /\ primary' = [primary EXCEPT !.waiting = @ \ released]
        /\ acknowledged' = acknowledged \cup {CommitAt(primary.wal, p) : p \in released}
        /\ UNCHANGED <<sender, link, receiver, standby>>

-----------------------------------------------------------------------------
\* The handshake, as one step: RequestXLogStreaming and StartReplication.

Connect(asksEarly) ==
    LET early == asksEarly /\ Protocol = "staged"
    IN  /\ primary.running /\ ~sender.running
        /\ standby.state = "recovering" /\ ~receiver.running
        /\ Received <= primary.flushed
        /\ link' = [NoConnection EXCEPT !.open = TRUE]
        /\ sender' = [NoSender EXCEPT
            !.running = TRUE, !.early = early, !.sent = Received, !.announced = Len(standby.wal)]
        /\ receiver' = [receiver EXCEPT
            !.running = TRUE, !.early = early, !.confirmed = Len(standby.wal)]
        /\ UNCHANGED <<primary, standby, acknowledged>>

-----------------------------------------------------------------------------
\* The walsender.

\* The one kind of message to the standby.  Under "flush_first", `flush` is today's walEnd.
SendUpTo(end) ==
    LET message == [start   |-> sender.sent,
                    records |-> SubSeq(primary.wal, sender.sent + 1, end),
                    flush   |-> primary.flushed]
    IN  /\ link.open /\ SocketHasRoom(link.toStandby)
        /\ link' = [link EXCEPT !.toStandby = Append(@, message)]
        /\ sender' = [sender EXCEPT !.sent = end, !.announced = primary.flushed]
        /\ UNCHANGED <<primary, receiver, standby, acknowledged>>

\* XLogSendPhysical
SendWal(count) ==
    /\ sender.sent + count <= SendLimit
    /\ FitsWindow(sender.sent + count)
    /\ SendUpTo(sender.sent + count)

AnnounceFlush == MustAnnounce /\ SendUpTo(sender.sent)

\* ProcessStandbyReplyMessage
ReceiveReply ==
    /\ link.toPrimary # <<>>
    /\ sender' = [sender EXCEPT !.reported = Head(link.toPrimary)]
    /\ link' = [link EXCEPT !.toPrimary = Tail(@)]
    /\ UNCHANGED <<primary, receiver, standby, acknowledged>>

\* WalSndShutdown.  Each end notices a lost connection in its own time.
StopSender ==
    /\ sender.running /\ ~link.open
    /\ sender' = NoSender
    /\ UNCHANGED <<primary, link, receiver, standby, acknowledged>>

-----------------------------------------------------------------------------
\* The walreceiver.

\* XLogWalRcvProcessMsg.  Unless early sending was agreed, whatever arrives counts as confirmed.
ReceiveWal ==
    /\ link.toStandby # <<>>
    /\ LET message == Head(link.toStandby)
           end == message.start + Len(message.records)
       IN  /\ BufferHasRoom(message)
           /\ receiver' = [receiver EXCEPT
               !.buffer = @ \o message.records,
               !.confirmed = IF receiver.early THEN message.flush ELSE end]
    /\ link' = [link EXCEPT !.toStandby = Tail(@)]
    /\ UNCHANGED <<primary, sender, standby, acknowledged>>

\* XLogWalRcvWrite
StandbyWrite ==
    /\ receiver.running /\ Len(standby.wal) < WriteLimit
    /\ LET count == WriteLimit - Len(standby.wal)
       IN  /\ standby' = [standby EXCEPT !.wal = @ \o UpTo(receiver.buffer, count)]
           /\ receiver' = [receiver EXCEPT !.buffer = After(@, count)]
    /\ UNCHANGED <<primary, sender, link, acknowledged>>

\* XLogWalRcvFlush
StandbyFlush ==
    /\ receiver.running /\ standby.flushed < Len(standby.wal)
    /\ standby' = [standby EXCEPT !.flushed = Len(standby.wal)]
    /\ UNCHANGED <<primary, sender, link, receiver, acknowledged>>

\* XLogWalRcvSendReply
SendReply ==
    /\ link.open /\ SocketHasRoom(link.toPrimary)
    /\ Report # receiver.reported
    /\ link' = [link EXCEPT !.toPrimary = Append(@, Report)]
    /\ receiver' = [receiver EXCEPT !.reported = Report]
    /\ UNCHANGED <<primary, sender, standby, acknowledged>>

\* WalRcvDie, which flushes what was written.
StopReceiver ==
    /\ receiver.running /\ ~link.open
    /\ receiver' = [NoReceiver EXCEPT !.buffer = BufferAfterDisconnect]
    /\ standby' = [standby EXCEPT !.flushed = Len(standby.wal)]
    /\ UNCHANGED <<primary, sender, link, acknowledged>>

-----------------------------------------------------------------------------
\* The standby's startup process.

\* ApplyWalRecord
Replay ==
    /\ standby.state = "recovering" /\ Len(standby.applied) < standby.flushed
    /\ standby' = [standby EXCEPT !.applied = Append(@, standby.wal[Len(@) + 1])]
    /\ UNCHANGED <<primary, sender, link, receiver, acknowledged>>

\* FinishWalRecovery.  The old primary may still be running.
Promote ==
    /\ standby.state = "recovering" /\ ~receiver.running /\ ReadyToPromote
    /\ standby' = [standby EXCEPT !.state = "promoted"]
    /\ UNCHANGED <<primary, sender, link, receiver, acknowledged>>

-----------------------------------------------------------------------------
\* Faults.  Each closes the connection and loses the messages in flight.

Disconnect ==
    /\ link.open
    /\ link' = NoConnection
    /\ UNCHANGED <<primary, sender, receiver, standby, acknowledged>>

PrimaryGoesDown(kept, durable) ==
    /\ primary' = [running |-> FALSE, wal |-> UpTo(primary.wal, kept),
                   written |-> kept, flushed |-> durable, waiting |-> {}]
    /\ sender' = NoSender
    /\ link' = NoConnection
    /\ UNCHANGED <<receiver, standby, acknowledged>>

StandbyGoesDown(kept, durable) ==
    /\ standby' = [state |-> "down", wal |-> UpTo(standby.wal, kept),
                   flushed |-> durable, applied |-> <<>>]
    /\ receiver' = NoReceiver
    /\ link' = NoConnection
    /\ UNCHANGED <<primary, sender, acknowledged>>

\* The OS cache outlives a process crash.
PrimaryCrash == primary.running /\ PrimaryGoesDown(primary.written, primary.flushed)
StandbyCrash == standby.state = "recovering" /\ StandbyGoesDown(Len(standby.wal), standby.flushed)

\* Any unsynced sector may be lost (see Disk), and the WAL ends at the first damaged record.
\* Power may also fail while the server is down.
PrimaryPowerLoss ==
    \E kept \in primary.flushed..primary.written : PrimaryGoesDown(kept, kept)
StandbyPowerLoss ==
    /\ standby.state # "promoted"
    /\ \E kept \in standby.flushed..Len(standby.wal) : StandbyGoesDown(kept, kept)

\* StartupXLOG syncs the WAL that it finds: SyncDataDirectory.
PrimaryRestart ==
    /\ ~primary.running
    /\ primary' = [primary EXCEPT !.running = TRUE, !.flushed = primary.written]
    /\ UNCHANGED <<sender, link, receiver, standby, acknowledged>>

StandbyRestart ==
    /\ standby.state = "down"
    /\ standby' = [standby EXCEPT !.state = "recovering", !.flushed = Len(standby.wal)]
    /\ UNCHANGED <<primary, sender, link, receiver, acknowledged>>

-----------------------------------------------------------------------------

Workload == \E content \in Contents, waits \in BOOLEAN : PrimaryInsert(content, waits)
Connecting == \E asksEarly \in BOOLEAN : Connect(asksEarly)
Sending == \E count \in 1..BufferSize : SendWal(count)
Fault == Disconnect \/ PrimaryCrash \/ PrimaryPowerLoss \/ StandbyCrash \/ StandbyPowerLoss

Next ==
    \/ Workload \/ PrimaryWrite \/ PrimaryFlush \/ ReleaseCommits
    \/ Connecting \/ Sending \/ AnnounceFlush \/ ReceiveReply \/ StopSender
    \/ ReceiveWal \/ StandbyWrite \/ StandbyFlush \/ SendReply \/ StopReceiver
    \/ Replay \/ Promote
    \/ Fault \/ PrimaryRestart \/ StandbyRestart

Spec == Init /\ [][Next]_vars

\* Only a waiting commit forces a flush, so no later flush can come to the rescue of a stall.
FlushForCommit ==
    (\E position \in primary.waiting : position > primary.flushed) /\ (PrimaryWrite \/ PrimaryFlush)

\* Every process keeps running, and from some point on there are no more writes or faults.
FairSpec ==
    /\ Spec
    /\ WF_vars(FlushForCommit) /\ WF_vars(ReleaseCommits)
    /\ WF_vars(Connecting) /\ WF_vars(PrimaryRestart) /\ WF_vars(StandbyRestart)
    /\ WF_vars(Sending \/ AnnounceFlush \/ ReceiveReply \/ StopSender)
    /\ WF_vars(ReceiveWal \/ StandbyWrite \/ StandbyFlush \/ SendReply \/ StopReceiver)
    /\ WF_vars(Replay)
    /\ <>[][~(Workload \/ Fault)]_vars
=============================================================================
