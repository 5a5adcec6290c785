-------------------------------- MODULE Disk --------------------------------
(***************************************************************************)
(* The fault model.  Every spec, the engine's simulated disk and the crash *)
(* images built for a real server follow it.                               *)
(*                                                                         *)
(*  - A write is volatile until its file is synced.                        *)
(*  - At power loss each sector of each unsynced write survives or not,    *)
(*    independently of all others.                                         *)
(*  - A rename, unlink or truncation is volatile too, but never partial.   *)
(*  - A process crash loses no write: the OS cache outlives it.            *)
(*  - An fsync may fail.  It then drops the writes as power loss would,    *)
(*    and succeeds when it is retried.  The OS cache may go on showing     *)
(*    them, as Linux's does.                                               *)
(*                                                                         *)
(* Not modelled: devices that lie about a flush, and checksum collisions.  *)
(***************************************************************************)
EXTENDS Naturals, Sequences, Casts

\* One place on disk: a page, a doublewrite slot, a name in a folder.
\* `cached` is what a read returns.
\* @typeAlias: block = { cached: a, durable: a, unsynced: Set(a) };
\* @type: a => $block;
Block(v) == [cached |-> v, durable |-> v, unsynced |-> {}]

\* @type: ($block, a) => $block;
Write(b, v) == [b EXCEPT !.cached = v, !.unsynced = @ \cup {v}]

\* @type: $block => $block;
Sync(b) == IF b.unsynced = {} THEN b ELSE Block(b.cached)

\* After a failed fsync that left v on disk, with the cache unaware.
\* @type: ($block, a) => $block;
Stranded(b, v) == [Block(v) EXCEPT !.cached = b.cached]

\* posix_fadvise(POSIX_FADV_DONTNEED), for a block with nothing unsynced.
\* @type: $block => $block;
DropCache(b) == Block(b.durable)

\* The versions that power loss can leave whole.
\* @type: $block => Set(a);
Versions(b) == {b.durable} \cup b.unsynced

\* What a block can hold after power loss, if each version is a function from sectors to bytes.
\* @type: ({ cached: s -> v, durable: s -> v, unsynced: Set(s -> v) }, Set(s)) => Set(s -> v);
SectorOutcomes(b, sectors) ==
    LET bytes == {v[s] : v \in Versions(b), s \in sectors}
    IN  {mix \in [sectors -> bytes] : \A s \in sectors : \E v \in Versions(b) : mix[s] = v[s]}

\* The same, with every mixture of versions folded into the one value `torn`.  The specs use this
\* form, and the disk-sectors models check that the two agree.  Tears(u, v) says that u and v
\* differ in more than one sector, which is never so where a block is one sector (atomic_writes).
\* @type: ($block, (a, a) => Bool, a) => Set(a);
Outcomes(b, Tears(_, _), torn) ==
    Versions(b) \cup
        IF \E v \in b.unsynced, u \in Versions(b) : Tears(u, v) THEN {torn} ELSE {}
=============================================================================
