------------------------- MODULE PreflushPatchState -------------------------
(***************************************************************************)
(* The variables of PreflushPatch.                                         *)
(*                                                                         *)
(* A position holds a record, or half of one.  Its content is the era in   *)
(* which it was inserted: a new era begins whenever the primary loses WAL, *)
(* so what it writes next differs from what it lost.                       *)
(***************************************************************************)
EXTENDS StreamingWal, Casts

CONSTANTS
    \* @type: Int;
    SegmentSize,    \* in positions
    \* @type: Set(Int);
    FirstHalves,    \* the positions whose record continues in the next
    \* @type: Set(Str);
    Levels,         \* the values of synchronous_commit in use
    \* @type: Set(Str);
    Faults,         \* which of AllFaults can happen
    \* @type: Set(Str);
    Features        \* which of AllFeatures are in use

AllLevels == {"remote_write", "on", "remote_apply"}
AllFaults ==
    {"disconnect", "primary crash", "primary power loss", "standby crash", "standby power loss"}
AllFeatures ==
    {"eviction", "shutdown", "promotion", "pg_receivewal", "archive", "restore", "cascade"}

ASSUME /\ Levels \subseteq AllLevels /\ Faults \subseteq AllFaults /\ Features \subseteq AllFeatures
       /\ \A p \in FirstHalves : p + 1 \notin FirstHalves

\* The fields are explained where they get their first values, below.
VARIABLES
    \* The primary's WAL, how far each stage has come with it, and which commits may return.
    \* @type: { state: Str, era: Int, wal: Seq(Int), published: Int, written: Int, flushed: Int,
    \*          evicted: Int, released: Str -> Int };
    primary,
    \* The walsender that serves the standby, with the messages that are on their way.
    \* @type: $walsender;
    sender,
    \* The positions that the walreceiver keeps in its own memory.
    \* @type: { state: Str, write: Int, flush: Int, senderFlush: Int };
    receiver,
    \* The standby's pg_wal, its apply bound, where replay reads from, and what it has replayed.
    \* @type: { state: Str, wal: Seq(Int), disk: Seq(Int), flushedUpto: Int, source: Str,
    \*          applied: Seq(Int), ready: Int, reload: Bool };
    standby,
    \* The WAL that was handed on to pg_receivewal, the standby's archive and a cascading standby.
    \* @type: { receivewal: Seq(Int), archive: Seq(Int), cascade: Seq(Int) };
    copies,
    \* For each level, how far commits have returned to their clients.  Only the properties read it.
    \* @type: Str -> Int;
    acknowledged

vars == <<primary, sender, receiver, standby, copies, acknowledged>>

\* @typeAlias: walsender =
\*     { connected: Bool, socket: Seq($message), sent: Int, announced: Int, replied: Int };
\* @type: $walsender;
NoSender == [
    connected |-> FALSE,
    socket    |-> <<>>,             \* the messages on their way to the standby
    sent      |-> 0,                \* sentPtr
    announced |-> 0,                \* the flush position in its last message
    replied   |-> 0]                \* the flush position in the last reply: the slot's restart_lsn

NoReceiver == [
    state       |-> "stopped",      \* or "streaming", "closing" a full segment, "panicked"
    write       |-> 0,              \* LogstreamResult.Write
    flush       |-> 0,              \* LogstreamResult.Flush
    senderFlush |-> 0]              \* PATCH: LogstreamResult.SenderFlush

NothingReleased == [level \in Levels |-> 0]

Init ==
    /\ primary = [
        state     |-> "running",    \* or "stopping", "down"
        era       |-> 1,
        wal       |-> <<>>,
        published |-> 0,            \* logInsertResult
        written   |-> 0,
        flushed   |-> 0,
        evicted   |-> 0,            \* unflushed WAL up to here has left the WAL buffers
        released  |-> NothingReleased]      \* WalSndCtl->lsn[]
    /\ sender = NoSender
    /\ receiver = NoReceiver
    /\ standby = [
        state       |-> "recovering",       \* or "down", "promoted"
        wal         |-> <<>>,       \* its pg_wal, as a read sees it
        disk        |-> <<>>,       \* its pg_wal, as last synced
        flushedUpto |-> 0,          \* the patch's apply bound
        source      |-> "start-up", \* or "stream", or "fallback" to pg_wal after a stream
        applied     |-> <<>>,
        ready       |-> 0,          \* the segments up to here have .ready files
        reload      |-> FALSE]      \* needreload of its cascading walsender
    /\ copies = [receivewal |-> <<>>, archive |-> <<>>, cascade |-> <<>>]
    /\ acknowledged = NothingReleased

\* A zero in WAL is a hole.  The primary has none, but whatever reads the standby's files may.
TypeOK ==
    LET Wal == Seq(Nat \ {0})
        File == Seq(Nat)
    IN  /\ primary \in [state: {"running", "stopping", "down"}, era: Nat \ {0}, wal: Wal,
                        published: Nat, written: Nat, flushed: Nat, evicted: Nat,
                        released: [Levels -> Nat]]
        /\ sender \in [connected: BOOLEAN, socket: Seq([start: Nat, records: Wal, flush: Nat]),
                       sent: Nat, announced: Nat, replied: Nat]
        /\ receiver \in [state: {"stopped", "streaming", "closing", "panicked"},
                         write: Nat, flush: Nat, senderFlush: Nat]
        /\ standby \in [state: {"recovering", "down", "promoted"}, wal: File, disk: File,
                        flushedUpto: Nat, source: {"start-up", "stream", "fallback"},
                        applied: Wal, ready: Nat, reload: BOOLEAN]
        /\ copies \in [receivewal: Wal, archive: File, cascade: File]
        /\ acknowledged \in [Levels -> Nat]

SegmentStart(position) == position - (position % SegmentSize)
SegmentEnd(position) == SegmentStart(position) + SegmentSize

\* The end of the record that starts at a position, and of the last one to end by it.
RecordEnd(start) == IF start + 1 \in FirstHalves THEN start + 2 ELSE start + 1
WholeUpTo(position) == IF position \in FirstHalves THEN position - 1 ELSE position

\* A primary that has lost a second half puts XLOG_OVERWRITE_CONTRECORD in its place.
OverwriteContrecord(era) == 100 + era
IsOverwriteContrecord(content) == content > 100
Era(content) == content % 100

\* The standby's files can have holes, where a write was lost and a later one was not.
Hole == 0
\* @type: (Seq(Int), Int) => Int;
At(file, position) == IF position <= Len(file) THEN file[position] ELSE Hole

\* The file, with the given positions taken from another.
\* @type: (Seq(Int), Seq(Int), Set(Int)) => Seq(Int);
Overlay(file, other, positions) ==
    LET Content(p) == IF p \in positions THEN At(other, p) ELSE At(file, p)
        filled == {p \in 1..Max(Len(file), Len(other)) : Content(p) # Hole} \cup {0}
        end == CHOOSE p \in filled : \A q \in filled : q <= p
    IN  SubSeq(AsSequence([p \in 1..end |-> Content(p)]), 1, end)

\* A model replaces these to stay finite.
MayInsert == TRUE
MayLoseWal == TRUE
=============================================================================
