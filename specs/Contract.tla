------------------------------ MODULE Contract ------------------------------
(***************************************************************************)
(* What a page store promises its users, with no buffers, disks or         *)
(* checkpoints in it.  StorageProperties!KeepsContract says that every     *)
(* behaviour of the storage design is a behaviour of this module.          *)
(*                                                                         *)
(* A change is its own transaction.  It adds one row to one page, and the  *)
(* row is known by the change's position in the log.                       *)
(***************************************************************************)
EXTENDS Naturals, Sequences, Casts

CONSTANT
    \* @type: Set(Int);
    Pages

VARIABLES
    \* @type: Seq($entry);
    log,        \* entries, each of which adds a row to some pages and clears others
    \* @type: Int;
    acked,      \* how much of the log clients have been told is committed
    \* @type: Bool;
    open,       \* whether the database accepts changes
    \* @type: Int -> Seq(Int);
    rows        \* what a query finds on each page

Empty == [p \in Pages |-> <<>>]

\* @typeAlias: entry = { adds: Set(Int), clears: Set(Int) };
Entry(adds, clears) == [adds |-> adds, clears |-> clears]

\* @type: Seq($entry) => (Int -> Seq(Int));
Replay(entries) ==
    [p \in Pages |->
        SelectSeq(AsSequence([i \in DOMAIN entries |-> i]),
                  LAMBDA i : /\ p \in entries[i].adds
                             /\ \A j \in i..Len(entries) : p \notin entries[j].clears)]

Init == log = <<>> /\ acked = 0 /\ open = TRUE /\ rows = Empty

Change == \E p \in Pages :
    /\ open
    /\ log' = Append(log, Entry({p}, {}))
    /\ rows' = [rows EXCEPT ![p] = Append(@, Len(log'))]
    /\ UNCHANGED <<acked, open>>

Clear == \E cleared \in SUBSET Pages :
    /\ open
    /\ log' = Append(log, Entry({}, cleared))
    /\ rows' = [p \in Pages |-> IF p \in cleared THEN <<>> ELSE rows[p]]
    /\ UNCHANGED <<acked, open>>

\* The store may log things of its own, such as checkpoints.
Housekeep == log' = Append(log, Entry({}, {})) /\ UNCHANGED <<acked, open, rows>>

Acknowledge == open /\ acked' \in acked..Len(log) /\ UNCHANGED <<log, open, rows>>

\* A crash may lose the end of the log, but nothing that was acknowledged.
Crash == \E kept \in acked..Len(log) :
    log' = SubSeq(log, 1, kept) /\ open' = FALSE /\ rows' = Empty /\ UNCHANGED acked

\* The recovered database is the replay of what is left.
Recover == ~open /\ open' = TRUE /\ rows' = Replay(log) /\ UNCHANGED <<log, acked>>

Next == Change \/ Clear \/ Housekeep \/ Acknowledge \/ Crash \/ Recover
Spec == Init /\ [][Next]_<<log, acked, open, rows>>
=============================================================================
