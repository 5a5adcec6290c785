----------------------------- MODULE MCStreaming -----------------------------
(***************************************************************************)
(* Bounds for Streaming.  The WAL and the sockets are bounded.  That       *)
(* leaves finitely many states, so each kind of fault that a model allows  *)
(* can happen any number of times.                                         *)
(***************************************************************************)
EXTENDS StreamingProperties

CONSTANTS
    MaxPieces,
    MaxInFlight,    \* messages, each way
    Allowed,        \* the commit levels, faults and optional steps that can happen
    Replies         \* the fields that replies carry; the others stay 0

Crashes == {"Disconnect", "PrimaryCrash", "PrimaryPowerLoss", "StandbyCrash", "StandbyPowerLoss"}
Steps == IF "crashes" \in Allowed THEN Allowed \cup Crashes ELSE Allowed

Promoted == {s \in Standbys : standby[s].state = "promoted"}

WithinBounds(step) ==
    /\ step \in Steps
    /\ step \in Levels \cup {"none"} => Len(primary.wal) < MaxPieces /\ Promoted = {}
    /\ step = "BeginLongRecord" => Len(primary.wal) + 1 < MaxPieces /\ Promoted = {}
    /\ step = "InsertOnNewTimeline" => \A s \in Promoted : Len(standby[s].wal) < MaxPieces

BoundedSocket(messages) == Len(messages) < MaxInFlight

OnlyReplies(report) == [field \in DOMAIN report |-> IF field \in Replies THEN report[field] ELSE 0]

\* Steps only compare contents, so one new content is enough if it differs from all that may still
\* turn up at its position.  Compared WAL that is equal arises anyway, after each disconnect.
FreshContent ==
    LET position == IF Promoted = {} THEN Len(primary.wal) + 1
                    ELSE Len(standby[promotion.node].wal) + 1
        held == {primary.wal} \cup UNION {{standby[s].wal, standby[s].synced} : s \in Standbys}
        taken == {At(wal, position) : wal \in held}
                 \cup {At(receiver[s].buffer, position - receiver[s].written) : s \in Standbys}
                 \cup {At(standby[s].wal \o receiver[s].buffer, position) : s \in Standbys}
                 \cup {c.content : c \in {a \in acknowledged : a.position = position}}
        free == {c \in Contents : c \notin taken /\ Opening(c) \notin taken}
    IN  {c \in free : \A other \in free : c <= other}
=============================================================================
