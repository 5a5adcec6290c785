--------------------------- MODULE StreamingValues ---------------------------
(***************************************************************************)
(* StreamingWal, cut finer: the WAL is a sequence of pieces, and positions *)
(* count pieces.  A record is one piece, or an opening piece and a last    *)
(* one.  A write, flush, message or segment may end between the two.       *)
(***************************************************************************)
EXTENDS StreamingWal, Integers, FiniteSets, Casts

Disk == INSTANCE Disk

\* A record's last piece is its content, from 1 to 98.  These are the other pieces.
Opening(content) == -content
Abandoned == 99     \* XLOG_OVERWRITE_CONTRECORD: the record before it will never be finished
Hole == 0           \* zeros, or a torn piece

\* @typeAlias: pieces = Seq(Int);
\* @type: ($pieces, Int) => Int;
At(wal, position) == IF position \in DOMAIN wal THEN wal[position] ELSE Hole

InsideRecord(wal, position) == At(wal, position) < 0
LastRecordEnd(wal, position) == IF InsideRecord(wal, position) THEN position - 1 ELSE position
NextRecordEnd(wal, position) == IF InsideRecord(wal, position + 1) THEN position + 2 ELSE position + 1

\* How many positions from the start pass the test.
LengthWhile(Test(_), most) ==
    CHOOSE n \in 0..most : (n = most \/ ~Test(n + 1)) /\ \A p \in 1..n : Test(p)

\* @type: ($pieces, $pieces) => Int;
CommonLength(a, b) ==
    IF IsPrefix(b, a) THEN Len(b) ELSE LengthWhile(LAMBDA p : a[p] = b[p], Min(Len(a), Len(b)))

\* A reader takes the first hole for the end of the WAL.  Valid pieces may lie behind it.
\* @type: $pieces => $pieces;
BeforeHole(wal) ==
    IF \A p \in DOMAIN wal : wal[p] # Hole THEN wal
    ELSE UpTo(wal, LengthWhile(LAMBDA p : wal[p] # Hole, Len(wal)))

\* @type: $pieces => $pieces;
Trimmed(wal) == UpTo(wal, Len(wal) - LengthWhile(LAMBDA n : wal[Len(wal) + 1 - n] = Hole, Len(wal)))

\* @type: ($pieces, Set(Int)) => $pieces;
Erased(wal, positions) ==
    Trimmed(AsSequence([p \in DOMAIN wal |-> IF p \in positions THEN Hole ELSE wal[p]]))

Overwritten(wal, start, pieces) == UpTo(wal, start) \o pieces \o After(wal, start + Len(pieces))

\* What power loss can leave: each piece as it was last synced, as it is now, or torn.
\* @type: ($pieces, $pieces) => Set($pieces);
PowerLossOutcomes(wal, synced) ==
    LET sure == CommonLength(wal, synced)
        count == Max(Len(wal), Len(synced)) - sure
        Fates(old, new) == IF old = new THEN {new} ELSE {old, new, Hole}
        fates == [i \in 1..count |-> Fates(At(synced, sure + i), At(wal, sure + i))]
    IN  {Trimmed(UpTo(wal, sure) \o rest) : rest \in Disk!Combinations(fates, count)}
=============================================================================
