------------------------------ MODULE CoreDisk ------------------------------
(***************************************************************************)
(* The disk of StorageCore.  Disk keeps a set of unsynced writes, which a  *)
(* solver cannot hold unbounded, so this keeps a summary of it.  The       *)
(* results proof-disk-... show that it allows all that Disk does.          *)
(***************************************************************************)
EXTENDS Integers

\* What a page can be other than a version, which is 0 or more.
Torn == -1
Stale == -2     \* whole, but with a record missing
None == -3

\* ---- A block of a data file ----
\* A read returns `cached`.  A power loss leaves a version from `oldest` to `newest`, or a tear.

\* @typeAlias: summary = {cached: Int, oldest: Int, newest: Int, unsynced: Bool};
\* @type: Int => $summary;
Settled(v) == [cached |-> v, oldest |-> v, newest |-> v, unsynced |-> FALSE]

\* @type: ($summary, Int) => $summary;
Written(b, v) ==
    [cached   |-> v,
     oldest   |-> IF b.oldest = Torn \/ v < b.oldest THEN v ELSE b.oldest,
     newest   |-> IF v > b.newest THEN v ELSE b.newest,
     unsynced |-> TRUE]

\* @type: $summary => $summary;
Synced(b) == IF b.unsynced THEN Settled(b.cached) ELSE b

\* @type: ($summary, Int) => Bool;
CanSurvive(b, v) == (b.oldest <= v /\ v <= b.newest) \/ (v = Torn /\ b.unsynced)

\* A failed fsync has left v on disk, and the cache still shows the write.
\* @type: ($summary, Int) => $summary;
LeftInCache(b, v) == [Settled(v) EXCEPT !.cached = b.cached]

\* @type: $summary => $summary;
Uncached(b) == IF b.unsynced THEN b ELSE Settled(b.oldest)

\* ---- A slot of the double-write buffer ----
\* A torn slot reads as `empty`.  A write may replace only a synced copy, or an empty one.

\* @typeAlias: place = {cached: a, durable: a, unsynced: Bool};
\* @type: a => $place;
SettledSlot(copy) == [cached |-> copy, durable |-> copy, unsynced |-> FALSE]

\* @type: ($place, a) => $place;
WrittenSlot(b, copy) == [b EXCEPT !.cached = copy, !.unsynced = TRUE]

\* @type: ($place, a) => Set(a);
SlotSurvivors(b, empty) == {b.durable, b.cached, IF b.unsynced THEN empty ELSE b.cached}
=============================================================================
