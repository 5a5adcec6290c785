------------------------------- MODULE WalRuns -------------------------------
(***************************************************************************)
(* The streaming specs spell WAL out, piece by piece, which would make an  *)
(* event cost as much as the WAL is long.  To check a trace, the config    *)
(* replaces each operator that looks into WAL with one of these.           *)
(*                                                                         *)
(* Here WAL is a sequence of runs <<first, last>> of consecutive pieces.   *)
(* No run is empty or continues the one before it, so two WALs are equal   *)
(* just if their pieces are.                                               *)
(***************************************************************************)
LOCAL INSTANCE Integers
LOCAL INSTANCE Sequences

LOCAL Size(run) == run[2] - run[1] + 1

RECURSIVE RunsPieces(_), RunsLen(_), RunsUpTo(_, _), RunsCommonLength(_, _), RunsAt(_, _),
          RunsBeforeHole(_)

RunsPieces(runs) ==
    IF runs = <<>> THEN <<>>
    ELSE LET run == Head(runs)
             rest == RunsPieces(Tail(runs))
         IN  CASE run[2] < run[1] -> rest
               [] run[2] >= run[1] /\ rest # <<>> /\ rest[1][1] - 1 = run[2] ->
                      << <<run[1], rest[1][2]>> >> \o Tail(rest)
               [] OTHER -> <<run>> \o rest

RunsLen(wal) == IF wal = <<>> THEN 0 ELSE Size(Head(wal)) + RunsLen(Tail(wal))

RunsUpTo(wal, position) ==
    IF wal = <<>> \/ position <= 0 THEN <<>>
    ELSE IF position < Size(Head(wal)) THEN << <<wal[1][1], wal[1][1] + (position - 1)>> >>
    ELSE <<Head(wal)>> \o RunsUpTo(Tail(wal), position - Size(Head(wal)))

RunsCommonLength(a, b) ==
    IF a = <<>> \/ b = <<>> \/ a[1][1] # b[1][1] THEN 0
    ELSE IF Head(a) = Head(b) THEN Size(Head(a)) + RunsCommonLength(Tail(a), Tail(b))
    ELSE IF a[1][2] < b[1][2] THEN Size(Head(a)) ELSE Size(Head(b))

\* Piece 0 is a hole, and only the start of a run can be 0.
RunsBeforeHole(wal) ==
    IF wal = <<>> \/ wal[1][1] = 0 THEN <<>> ELSE <<Head(wal)>> \o RunsBeforeHole(Tail(wal))

RunsAt(wal, position) ==
    IF wal = <<>> \/ position <= 0 THEN 0
    ELSE IF position <= Size(Head(wal)) THEN wal[1][1] + (position - 1)
    ELSE RunsAt(Tail(wal), position - Size(Head(wal)))

RunsHasCommit(wal, commit) ==
    commit.position \in 1..RunsLen(wal) /\ RunsAt(wal, commit.position) = commit.content
=============================================================================
