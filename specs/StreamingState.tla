---------------------------- MODULE StreamingState ----------------------------
(***************************************************************************)
(* The settings and the state of a primary and its standbys.  Streaming    *)
(* has the rules and the steps.                                            *)
(***************************************************************************)
EXTENDS StreamingValues

CONSTANTS
    \* @type: Str;
    Protocol,       \* "flush_first", "staged" or "overlapped"
    \* @type: Set(Str);
    Standbys,
    \* @type: Set(Str);
    Synchronous,    \* synchronous_standby_names = ANY Quorum (Synchronous)
    \* @type: Int;
    Quorum,
    \* @type: Set(Str);
    Cascading,      \* the standbys that stream from Relay, and not from the primary
    \* @type: Str;
    Relay,
    \* @type: Set(Str);
    Unpatched,      \* those that know nothing of early sending, such as pg_receivewal
    \* @type: Set(Str);
    Slots,          \* those that have a slot on the primary
    \* @type: Set(Int);
    Contents,       \* what a record can say
    \* Sizes, in pieces.
    \* @type: Int;
    WalBuffers,     \* wal_buffers
    \* @type: Int;
    BufferSize,     \* what a walreceiver can hold in memory
    \* @type: Int;
    MinSend,        \* the least that is worth a message before it is written
    \* @type: Int;
    SegmentSize

ASSUME /\ Protocol \in {"flush_first", "staged", "overlapped"}
       /\ Synchronous \cup Cascading \cup Unpatched \cup Slots \cup {Relay} \subseteq Standbys
       /\ Cascading \cap (Synchronous \cup Slots \cup {Relay}) = {}
       /\ Quorum \in 1..Cardinality(Synchronous)
       /\ Contents \subseteq 1..98
       /\ \A size \in {WalBuffers, BufferSize, MinSend, SegmentSize} : size \in Nat \ {0}

\* synchronous_commit, which each transaction may set.
Levels == {"off", "local", "remote_write", "on", "remote_apply"}

\* The fields are explained where they get their first values, below.
VARIABLES
    \* The primary's WAL, how far it is written and flushed, its slots, and the commits that wait.
    \* @type: $primary;
    primary,
    \* For each standby, the walsender that serves it, on the primary or on another standby.
    \* @type: Str -> $sender;
    sender,
    \* For each standby, its connection, with the messages that are on their way in each direction.
    \* @type: Str -> $link;
    link,
    \* For each standby, what its walreceiver has in memory, all of which a crash loses.
    \* @type: Str -> $receiver;
    receiver,
    \* For each standby, its pg_wal and control file, and the WAL that it has replayed.
    \* @type: Str -> $standby;
    standby,
    \* Which standby was chosen at the one failover, where it branched off, and who follows it.
    \* @type: $promotion;
    promotion,
    \* The WAL that archive_command has stored.
    \* @type: $pieces;
    archive,
    \* The commits that have returned to their clients.  No server reads this; the properties do.
    \* @type: Set($acknowledgedCommit);
    acknowledged

vars == <<primary, sender, link, receiver, standby, promotion, archive, acknowledged>>

\* A status update.  `resume` is where the standby would ask to start again after power loss.
\* @typeAlias: reply = { write: Int, flush: Int, apply: Int, resume: Int };
NoReply == [write |-> 0, flush |-> 0, apply |-> 0, resume |-> 0]

\* @typeAlias: sender = { running: Bool, early: Bool, sent: Int, announced: Int, reported: $reply };
NoSender == [
    running   |-> FALSE,
    early     |-> FALSE,            \* sending before the flush was agreed for this connection
    sent      |-> 0,
    announced |-> 0,                \* the flush position in the last message sent
    reported  |-> NoReply]          \* the last reply read

\* @typeAlias: receiver = { running: Bool, early: Bool, written: Int, buffer: $pieces,
\*                          confirmed: Int, cutting: Bool, reported: $reply };
\* @type: $receiver;
NoReceiver == [
    running   |-> FALSE,
    early     |-> FALSE,
    written   |-> 0,                \* pg_wal is the sender's WAL up to here
    buffer    |-> <<>>,             \* what was received after that
    confirmed |-> 0,                \* how far the sender is known to have flushed
    cutting   |-> FALSE,            \* part-way through erasing a stale tail
    reported  |-> NoReply]          \* the last reply sent

\* The history file of timeline 2.
\* @typeAlias: promotion = { node: Str, switchPoint: Int, followers: Set(Str) };
\* @type: $promotion;
NoPromotion == [node |-> "none", switchPoint |-> 0, followers |-> {}]

\* @typeAlias: primary = { state: Str, wal: $pieces, written: Int, flushed: Int, removed: Int,
\*                         slots: Str -> Int, waiting: Set($waitingCommit) };
\* @typeAlias: link = { open: Bool, toStandby: Seq($message), toPrimary: Seq($reply) };
\* @typeAlias: standby = { state: Str, wal: $pieces, synced: $pieces, bound: Int, applied: $pieces };
\* @typeAlias: waitingCommit = { position: Int, level: Str };
\* @typeAlias: acknowledgedCommit = { position: Int, content: Int, level: Str };
Init ==
    /\ primary = [
        state   |-> "running",      \* or "stopping", "stopped" (cleanly), or "down"
        wal     |-> <<>>,           \* all that is inserted
        written |-> 0,              \* handed to the OS
        flushed |-> 0,              \* sure to survive power loss
        removed |-> 0,              \* its segments before this are gone
        slots   |-> [s \in Slots |-> 0],    \* restart_lsn
        waiting |-> {}]             \* the commits whose clients wait, as [position, level]
    /\ sender = [s \in Standbys |-> NoSender]
    /\ link = [s \in Standbys |-> NoConnection]     \* a queue of messages each way
    /\ receiver = [s \in Standbys |-> NoReceiver]
    /\ standby = [s \in Standbys |-> [
        state   |-> "recovering",   \* or "down", or "promoted"
        wal     |-> <<>>,           \* its pg_wal, as a read finds it
        synced  |-> <<>>,           \* the same, as of the last fsync
        bound   |-> 0,              \* "overlapped" only: in the control file; the rest is the tail
        applied |-> <<>>]]          \* what its pages reflect
    /\ promotion = NoPromotion
    /\ archive = <<>>               \* of timeline 1
    /\ acknowledged = {}

\* Only a standby's files can have holes.
WalWithHoles == Seq(Opening(98)..Abandoned)
WholeWal == Seq((Opening(98)..Abandoned) \ {Hole})
AnyReply == [write: Nat, flush: Nat, apply: Nat, resume: Nat]

PrimaryType == [state: {"running", "stopping", "stopped", "down"}, wal: WholeWal, written: Nat,
                flushed: Nat, removed: Nat, slots: [Slots -> Nat],
                waiting: SUBSET [position: Nat, level: Levels]]
SenderType == [running: BOOLEAN, early: BOOLEAN, sent: Nat, announced: Nat, reported: AnyReply]
LinkType == [open: BOOLEAN, toStandby: Seq([start: Nat, records: WholeWal, flush: Nat]),
             toPrimary: Seq(AnyReply)]
ReceiverType == [running: BOOLEAN, early: BOOLEAN, written: Nat, buffer: WholeWal, confirmed: Nat,
                 cutting: BOOLEAN, reported: AnyReply]
StandbyType == [state: {"recovering", "down", "promoted"}, wal: WalWithHoles, synced: WalWithHoles,
                bound: Nat, applied: WholeWal]

TypeOK ==
    /\ primary \in PrimaryType
    /\ sender \in [Standbys -> SenderType]
    /\ link \in [Standbys -> LinkType]
    /\ receiver \in [Standbys -> ReceiverType]
    /\ standby \in [Standbys -> StandbyType]
    /\ promotion \in [node: Standbys \cup {"none"}, switchPoint: Nat, followers: SUBSET Standbys]
    /\ archive \in WholeWal
    /\ acknowledged \subseteq [position: Nat, content: 1..98, level: Levels]

KeepsTail(s) == Protocol = "overlapped" /\ s \notin Unpatched
Recovering(s) == standby[s].state = "recovering"
Receiving(s) == receiver[s].running /\ ~receiver[s].cutting
Received(s) == receiver[s].written + Len(receiver[s].buffer)
EndOfWal(s) == Len(BeforeHole(standby[s].wal))
Flushed(s) == CommonLength(standby[s].wal, standby[s].synced)
SegmentStart(position) == position - (position % SegmentSize)

Chosen(s) == promotion.node = s     \* its promotion has begun, and may have finished
Upstream(s) == IF s \in promotion.followers THEN promotion.node
               ELSE IF s \in Cascading THEN Relay ELSE "primary"
ServedBy(node) == {s \in Standbys : Upstream(s) = node}

\* The say of the workload and of fate.  A model replaces these; steps that heal never ask.
Requested(step) == TRUE
NewContents == Contents
=============================================================================
