---------------------------- MODULE StreamingWal ----------------------------
(***************************************************************************)
(* WAL as the streaming specs see it: a sequence of records.  A record is  *)
(* its content, a small integer.  A position counts records, so position n *)
(* is the end of the n-th record and 0 is the start of the WAL.            *)
(***************************************************************************)
EXTENDS Naturals, Sequences

Min(a, b) == IF a < b THEN a ELSE b
Max(a, b) == IF a > b THEN a ELSE b

UpTo(wal, position) == SubSeq(wal, 1, Min(position, Len(wal)))
After(wal, position) == SubSeq(wal, position + 1, Len(wal))

IsPrefix(front, wal) == front = UpTo(wal, Len(front))

\* Both reach the position, with the same records on the way.
AgreeUpTo(a, b, position) ==
    position <= Min(Len(a), Len(b)) /\ UpTo(a, position) = UpTo(b, position)

\* @type: (Seq(Int), Int) => { position: Int, content: Int };
CommitAt(wal, position) == [position |-> position, content |-> wal[position]]
\* @type: (Seq(Int), { position: Int, content: Int, r }) => Bool;
HasCommit(wal, commit) == commit.position <= Len(wal) /\ wal[commit.position] = commit.content

\* A standby status update, as pg_stat_replication shows it.
NothingReported == [write |-> 0, flush |-> 0, apply |-> 0]

\* @typeAlias: message = { start: Int, records: Seq(Int), flush: Int };
\* @type: { open: Bool, toStandby: Seq($message), toPrimary: Seq(r) };
NoConnection == [open |-> FALSE, toStandby |-> <<>>, toPrimary |-> <<>>]

\* Sockets take any number of messages.  A model replaces this to stay finite.
SocketHasRoom(messages) == TRUE
=============================================================================
