---------------------------- MODULE StreamingCore ----------------------------
(***************************************************************************)
(* The three streaming protocols, cut down to what their proofs need.  TLC *)
(* checks, at small bounds, that every step of Streaming is one of these   *)
(* or none.                                                                *)
(*                                                                         *)
(* Nothing here has a bound: not the WAL, the buffers or the messages in   *)
(* flight.  A copy of the WAL is known by its `end`, and by how far it is  *)
(* `good`: up to there it has the same records as the primary has now.     *)
(* Of the messages only the furthest position sent each way is kept.       *)
(*                                                                         *)
(* Left out: all but one synchronous standby, records in several pieces,   *)
(* slots, restore_command, the levels other than "on", and timeline 2.     *)
(***************************************************************************)
EXTENDS Integers

CONSTANT
    \* @type: Str;
    Protocol        \* "flush_first", "staged" or "overlapped"

VARIABLES
    \* `acked` is the last commit that has returned, and `heard` the flush position last reported.
    \* @type: {up: Bool, end: Int, flushed: Int, heard: Int, acked: Int};
    primary,

    \* The connection.  `announced` and `replied` are the last flush positions sent on it.
    \* @type: {open: Bool, announced: Int, replied: Int};
    link,

    \* The WAL that the walreceiver has, or will have from the messages in flight.  Up to `written`
    \* it is in pg_wal, and from there to `received` in memory.
    \* @type: {running: Bool, early: Bool, end: Int, good: Int, written: Int, received: Int, confirmed: Int};
    stream,

    \* pg_wal, up to its first hole.  While a cut is not durable, `synced` is past `end`, and `good`
    \* speaks of the longer of the two.
    \* @type: {end: Int, synced: Int, good: Int, bound: Int};
    wal,

    \* @type: {end: Int, good: Int};
    applied,

    \* @type: {up: Bool, chosen: Bool, switchPoint: Int, promoted: Bool};
    standby

vars == <<primary, link, stream, wal, applied, standby>>

\* All integers.  TLC, which has to list them, replaces this with a few.
Numbers == Int

Least(a, b) == IF a < b THEN a ELSE b
Most(a, b) == IF a > b THEN a ELSE b

KeepsTail == Protocol = "overlapped"
Recovering == standby.up /\ ~standby.promoted
Flushed == Least(wal.end, wal.synced)

NoLink == [open |-> FALSE, announced |-> 0, replied |-> 0]
NoStream == [running |-> FALSE, early |-> FALSE, end |-> 0, good |-> 0, written |-> 0, received |-> 0, confirmed |-> 0]

-----------------------------------------------------------------------------
\* The rules, named as in Streaming.  A negative control replaces one, and the proof must then fail.

\* All that replay, a cascading sender, the archiver or a base backup may read.  Promotion alone
\* goes further, to PromotionLimit.
Readable ==
    IF standby.chosen THEN standby.switchPoint
    ELSE IF KeepsTail THEN wal.bound
    ELSE IF stream.running THEN Flushed
    ELSE wal.end

SendLimit == IF stream.early THEN primary.end ELSE primary.flushed
WriteLimit == IF KeepsTail THEN stream.received ELSE Least(stream.received, stream.confirmed)
SyncedAtExit == wal.end
ResumePoint == IF KeepsTail THEN wal.bound ELSE wal.end
WalAtConnect == wal.end
BoundLimit == Least(Least(stream.written, stream.confirmed), Flushed)
Reportable == Least(stream.written, Flushed)
Acknowledgeable == Least(primary.flushed, primary.heard)
PromotionLimit == wal.end
KeptByPrimary == primary.flushed
KeptByStandby == Flushed

-----------------------------------------------------------------------------

Init ==
    /\ primary = [up |-> TRUE, end |-> 0, flushed |-> 0, heard |-> 0, acked |-> 0]
    /\ link = NoLink /\ stream = NoStream
    /\ wal = [end |-> 0, synced |-> 0, good |-> 0, bound |-> 0] /\ applied = [end |-> 0, good |-> 0]
    /\ standby = [up |-> TRUE, chosen |-> FALSE, switchPoint |-> 0, promoted |-> FALSE]

WalWith(end, synced) ==
    [wal EXCEPT !.end = end, !.synced = synced, !.good = Least(@, Most(end, synced))]

\* Without the messages in flight, and with no more in common with the primary than `kept`.
Severed(kept) ==
    [stream EXCEPT !.end = stream.received, !.good = Least(@, Least(kept, stream.received))]

\* ---- The primary ----

\* The new record may happen to be the one that a copy has there already.
Insert ==
    LET Grown(good, end) == IF good = primary.end /\ good < end THEN {good, good + 1} ELSE {good}
    IN  /\ primary.up /\ primary' = [primary EXCEPT !.end = @ + 1]
        /\ \E good \in Grown(stream.good, stream.end) : stream' = [stream EXCEPT !.good = good]
        /\ \E good \in Grown(wal.good, Most(wal.end, wal.synced)) : wal' = [wal EXCEPT !.good = good]
        /\ \E good \in Grown(applied.good, applied.end) : applied' = [applied EXCEPT !.good = good]
        /\ UNCHANGED <<link, standby>>

PrimaryFlush(n) ==
    /\ primary.flushed < n /\ n <= primary.end /\ primary' = [primary EXCEPT !.flushed = n]
    /\ UNCHANGED <<link, stream, wal, applied, standby>>

Acknowledge(n) ==
    /\ primary.acked < n /\ n <= Acknowledgeable /\ primary' = [primary EXCEPT !.acked = n]
    /\ UNCHANGED <<link, stream, wal, applied, standby>>

\* A shutdown, a process crash or a power loss.  The last makes what it keeps durable.
PrimaryCrash(kept) ==
    /\ KeptByPrimary <= kept /\ kept <= primary.end
    /\ \E flushed \in {primary.flushed, kept} :
           primary' = [primary EXCEPT !.up = FALSE, !.end = kept, !.flushed = flushed, !.heard = 0]
    /\ link' = NoLink /\ stream' = Severed(kept)
    /\ wal' = [wal EXCEPT !.good = Least(@, kept)] /\ applied' = [applied EXCEPT !.good = Least(@, kept)]
    /\ UNCHANGED standby

PrimaryRestart ==
    /\ ~primary.up /\ primary' = [primary EXCEPT !.up = TRUE, !.flushed = primary.end]
    /\ UNCHANGED <<link, stream, wal, applied, standby>>

\* ---- The connection and the walsender ----

Connect(early) ==
    /\ primary.up /\ Recovering /\ ~standby.chosen /\ ~stream.running /\ primary.heard = 0
    /\ ResumePoint <= primary.flushed /\ (early => Protocol # "flush_first")
    /\ link' = [open |-> TRUE, announced |-> ResumePoint, replied |-> 0]
    /\ stream' = [running |-> TRUE, early |-> early, end |-> ResumePoint, good |-> Least(wal.good, ResumePoint),
                  written |-> ResumePoint, received |-> ResumePoint, confirmed |-> ResumePoint]
    /\ wal' = WalWith(WalAtConnect, wal.synced)
    /\ UNCHANGED <<primary, applied, standby>>

\* WAL up to n, or only the flush position.
Send(n) ==
    /\ link.open /\ stream.end <= n /\ n <= SendLimit
    /\ stream' = [stream EXCEPT !.end = n, !.good = IF @ = stream.end THEN n ELSE @]
    /\ link' = [link EXCEPT !.announced = primary.flushed]
    /\ UNCHANGED <<primary, wal, applied, standby>>

ReceiveReply(n) ==
    /\ link.open /\ 0 <= n /\ n <= link.replied /\ primary' = [primary EXCEPT !.heard = n]
    /\ UNCHANGED <<link, stream, wal, applied, standby>>

Disconnect ==
    /\ link' = NoLink /\ stream' = Severed(primary.end)
    /\ UNCHANGED <<primary, wal, applied, standby>>

StopSender ==
    /\ ~link.open /\ primary' = [primary EXCEPT !.heard = 0]
    /\ UNCHANGED <<link, stream, wal, applied, standby>>

\* ---- The walreceiver ----

ReceiveWal(n) ==
    /\ link.open /\ stream.received <= n /\ n <= stream.end
    /\ \E confirmed \in Numbers :
        /\ 0 <= confirmed /\ confirmed <= IF stream.early THEN link.announced ELSE n
        /\ stream' = [stream EXCEPT !.received = n, !.confirmed = confirmed]
    /\ UNCHANGED <<primary, link, wal, applied, standby>>

\* Two copies that are the same up to n are equally good that far.
CompareTail(n) ==
    /\ stream.running /\ stream.written < n /\ n <= Least(stream.received, wal.end)
    /\ Least(stream.good, n) = Least(wal.good, n)
    /\ stream' = [stream EXCEPT !.written = n]
    /\ UNCHANGED <<primary, link, wal, applied, standby>>

\* They differ in the next record, so they cannot both be good there.
CutTail(n) ==
    /\ stream.running /\ stream.written < stream.received /\ stream.written <= n /\ n < wal.end
    /\ Least(stream.good, wal.good) <= stream.written
    /\ wal' = WalWith(n, wal.synced)
    /\ UNCHANGED <<primary, link, stream, applied, standby>>

StandbyWrite(n) ==
    /\ stream.running /\ stream.written < n /\ n <= WriteLimit
    /\ wal.end = stream.written /\ wal.synced <= wal.end
    /\ wal' = [wal EXCEPT !.end = n, !.good = Least(stream.good, n)]
    /\ stream' = [stream EXCEPT !.written = n]
    /\ UNCHANGED <<primary, link, applied, standby>>

StandbyFlush ==
    /\ stream.running /\ wal' = WalWith(wal.end, wal.end)
    /\ UNCHANGED <<primary, link, stream, applied, standby>>

SaveBound ==
    /\ KeepsTail /\ stream.running /\ wal.bound < BoundLimit /\ wal' = [wal EXCEPT !.bound = BoundLimit]
    /\ UNCHANGED <<primary, link, stream, applied, standby>>

SendReply ==
    /\ link.open /\ link' = [link EXCEPT !.replied = Reportable]
    /\ UNCHANGED <<primary, stream, wal, applied, standby>>

StopReceiver ==
    /\ stream.running /\ ~link.open /\ stream' = NoStream /\ wal' = WalWith(wal.end, SyncedAtExit)
    /\ UNCHANGED <<primary, link, applied, standby>>

\* ---- The standby's startup process ----

Replay ==
    /\ Recovering /\ applied.end < IF standby.chosen THEN PromotionLimit ELSE Readable
    /\ applied' = [end |-> applied.end + 1,
                   good |-> IF applied.good = applied.end /\ wal.good > applied.end THEN applied.end + 1
                            ELSE applied.good]
    /\ UNCHANGED <<primary, link, stream, wal, standby>>

\* Replay starts again at `redo`.  A power loss leaves some of what was not synced.
StandbyCrash(redo) ==
    /\ ~standby.promoted /\ standby' = [standby EXCEPT !.up = FALSE]
    /\ 0 <= redo /\ redo <= applied.end /\ applied' = [end |-> redo, good |-> Least(applied.good, redo)]
    /\ \/ UNCHANGED wal
       \/ \E n \in Numbers : KeptByStandby <= n /\ n <= Most(wal.end, wal.synced) /\ wal' = WalWith(n, n)
    /\ link' = NoLink /\ stream' = NoStream
    /\ UNCHANGED primary

StandbyRestart ==
    /\ ~standby.up /\ standby' = [standby EXCEPT !.up = TRUE] /\ wal' = WalWith(wal.end, wal.end)
    /\ UNCHANGED <<primary, link, stream, applied>>

BeginPromotion ==
    /\ Recovering /\ ~standby.chosen /\ ~stream.running
    /\ standby' = [standby EXCEPT !.chosen = TRUE, !.switchPoint = Readable]
    /\ UNCHANGED <<primary, link, stream, wal, applied>>

Promote ==
    /\ Recovering /\ standby.chosen /\ applied.end = PromotionLimit
    /\ standby' = [standby EXCEPT !.promoted = TRUE]
    /\ wal' = [wal EXCEPT !.end = applied.end, !.synced = applied.end, !.good = applied.good]
    /\ UNCHANGED <<primary, link, stream, applied>>

Next ==
    \/ \E n \in Numbers :
           \/ PrimaryFlush(n) \/ Acknowledge(n) \/ PrimaryCrash(n) \/ Send(n) \/ ReceiveReply(n)
           \/ ReceiveWal(n) \/ CompareTail(n) \/ CutTail(n) \/ StandbyWrite(n) \/ StandbyCrash(n)
    \/ \E early \in BOOLEAN : Connect(early)
    \/ Insert \/ PrimaryRestart \/ Disconnect \/ StopSender
    \/ StandbyFlush \/ SaveBound \/ SendReply \/ StopReceiver
    \/ Replay \/ StandbyRestart \/ BeginPromotion \/ Promote

Spec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
\* What is proved: the properties of StreamingProperties, in these terms.  Of a reply only the flush
\* position is covered, and AppliedIsFlushedOnStandby compares positions, not contents.

\* pg_wal has the primary's records up to n, and a power loss would leave them.
IsOnStandbyDisk(n) == n <= Flushed /\ n <= wal.good

AppliedIsFlushedOnPrimary == ~standby.chosen => applied.good = applied.end /\ applied.end <= primary.flushed
AppliedIsFlushedOnStandby == applied.end <= wal.synced
HandedOnIsFlushedOnPrimary == Readable <= wal.good /\ Readable <= primary.flushed
TimelinesAgreeUpToSwitchPoint == IsOnStandbyDisk(standby.switchPoint) /\ standby.switchPoint <= primary.flushed
ReportedPositionsAreTrue == IsOnStandbyDisk(Most(primary.heard, link.replied)) /\ stream.confirmed <= primary.flushed
AcknowledgedCommitsAreOnPrimaryDisk == primary.acked <= primary.flushed
AcknowledgedCommitsAreOnStandbyDisks == IsOnStandbyDisk(primary.acked)
AcknowledgedCommitsSurviveFailover == standby.promoted => primary.acked <= applied.good
=============================================================================
