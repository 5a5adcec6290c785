------------------------ MODULE CombiningPatchState ------------------------
(***************************************************************************)
(* The state of a server that runs the write combining patch, and the      *)
(* terms in which CombiningPatch describes it.                             *)
(*                                                                         *)
(* An LSN is the number of a WAL record, and a row is known by the LSN of  *)
(* the change that added it.  Checksums and full-page writes are on.       *)
(***************************************************************************)
EXTENDS Disk, FiniteSets, Casts

CONSTANTS
    \* @type: Int;
    PageCount,          \* pages are numbered 1..PageCount ...
    \* @type: Int;
    PagesPerFile,       \* ... and this many in a row make a segment of a relation's fork
    \* @type: Int;
    BufferCount,        \* NBuffers
    \* @type: Int;
    CombineLimit,       \* the least of io_combine_limit and the process's share of pins
    \* @type: Set(Str);
    Backends,           \* they change pages
    \* @type: Set(Str);
    Evictors            \* the backends that need buffers, and perhaps "bgwriter"

ASSUME Evictors \subseteq Backends \cup {"bgwriter"}

VARIABLES
    \* @type: Int -> $buffer;
    buf,        \* Each buffer's descriptor and contents.
    \* @type: Str -> $process;
    proc,       \* What each process does next, and its local variables.
    \* @type: { records: Seq($record), flushed: Int, redo: Int, control: Int };
    wal,        \* The records, the flush position, RedoRecPtr, and pg_control's redo point.
    \* @type: Int -> { cached: $version, durable: $version, unsynced: Set($version) };
    data,       \* The data files, as a Disk block for each page.
    \* @type: Seq({ buffer: Int, page: Int });
    items,      \* The entries of CkptBufferIds that the checkpointer has yet to process.
    \* @type: Bool;
    up,         \* False once the power has failed.
    \* @type: Str -> Int;
    count       \* How often each outside event has happened; only bounds read it.

vars == <<buf, proc, wal, data, items, up, count>>

Pages == 1..PageCount
Buffers == 1..BufferCount
Checkpointer == "checkpointer"
Processes == Backends \cup Evictors \cup {Checkpointer}
Nobody == ""

Max(numbers) == CHOOSE n \in numbers : \A m \in numbers : m <= n
\* @type: Seq(a) => Set(a);
Elements(sequence) == {sequence[i] : i \in DOMAIN sequence}
SameFile(p, q) == q \in Pages /\ (p - 1) \div PagesPerFile = (q - 1) \div PagesPerFile

\* Models bound the workload and the faults by replacing this.
Allowed(event) == TRUE
Events == {"change", "second page", "hint", "checkpoint", "write error", "power loss"}
Happens(event) == Allowed(event) /\ count' = [count EXCEPT ![event] = @ + 1]

-----------------------------------------------------------------------------
\* A version of page `of`.  Row 0 is a change that is half made.  `summed` says that pd_checksum
\* matches the bytes.
\* @typeAlias: version = { of: Int, lsn: Int, rows: Set(Int), hint: Bool, summed: Bool };
\* @type: Int => $version;
NewPage(p) == [of |-> p, lsn |-> 0, rows |-> {}, hint |-> FALSE, summed |-> TRUE]
Invalid == [NewPage(0) EXCEPT !.summed = FALSE]

\* A record adds a row to each of its pages.  That of a hint has only an image.
\* @typeAlias: record = { pages: Set(Int), images: Set($version) };
NextLsn == Len(wal.records) + 1
XLogNeedsFlush(lsn) == lsn > wal.flushed
XLogFlush(lsn) == [wal EXCEPT !.flushed = Max({@, lsn})]

\* `page` is the tag, or 0 unless BM_VALID.  `needed` is BM_CHECKPOINT_NEEDED.  `locker` holds the
\* content lock, in exclusive or share-exclusive mode; each of those excludes both.
\* @typeAlias: buffer =
\*     { page: Int, version: $version, dirty: Bool, needed: Bool, pins: Set(Str), locker: Str };
\* @type: (Int, $version) => $buffer;
BufferWith(p, v) ==
    [page |-> p, version |-> v, dirty |-> FALSE, needed |-> FALSE, pins |-> {}, locker |-> Nobody]
FreeBuffer == BufferWith(0, Invalid)

\* BufTableLookup, as a set of at most one buffer.
BuffersOf(p) == {b \in Buffers : buf[b].page = p}
LsnOf(b) == buf[b].version.lsn
Pinned(w, b) == [buf EXCEPT ![b].pins = @ \cup {w}]
Unpinned(w, b) == [buf EXCEPT ![b].pins = @ \ {w}]
Locked(w, b) == [buf EXCEPT ![b].locker = w]

\* `changing` is what a backend has locked for its change.  `buffer` is the one that the process
\* is about to pin or lock, in the belief that it holds `page`.  `batch` and `maxLsn` are its
\* WriteBuffersOperation.  An evictor gathers on the left `side` of its victim, then on the right.
\* @typeAlias: process = { step: Str, changing: Set(Int), page: Int, buffer: Int, batch: Seq(Int),
\*                         maxLsn: Int, victim: Int, side: Str, allowPendingWal: Bool };
\* @type: $process;
Idle == [step |-> "idle", changing |-> {}, page |-> 0, buffer |-> 0, batch |-> <<>>, maxLsn |-> 0,
         victim |-> 0, side |-> "", allowPendingWal |-> FALSE]
\* @type: $process => $process;
Rested(me) == [Idle EXCEPT !.changing = me.changing]
\* @type: ($process, Str, Int, Int) => $process;
Aiming(me, step, b, p) == [me EXCEPT !.step = step, !.buffer = b, !.page = p]
\* @type: (Str, $process) => Bool;
Becomes(w, me) == proc' = [proc EXCEPT ![w] = me]

LockSteps == {"lock page", "lock victim", "lock neighbor", "lock item"}
Steps == LockSteps \cup {"idle", "look up", "pin neighbor", "invalidate", "item", "pin item",
                         "flush", "write", "complete", "control"}

\* BM_IO_IN_PROGRESS.
UnderIo(b) == \E w \in Processes : b \in Elements(proc[w].batch)

-----------------------------------------------------------------------------
Lsns == 0..Len(wal.records)
\* @type: $version => Bool;
IsVersion(v) ==
    v.of \in 0..PageCount /\ v.lsn \in Lsns /\ v.rows \subseteq Lsns /\ {v.hint, v.summed} \subseteq BOOLEAN

TypeOK ==
    /\ DOMAIN buf = Buffers /\ DOMAIN proc = Processes /\ DOMAIN data = Pages
    /\ \A b \in Buffers :
        /\ buf[b].page \in 0..PageCount /\ IsVersion(buf[b].version)
        /\ {buf[b].dirty, buf[b].needed} \subseteq BOOLEAN
        /\ buf[b].pins \subseteq Processes /\ buf[b].locker \in buf[b].pins \cup {Nobody}
    /\ \A w \in Processes : LET me == proc[w] IN
        /\ me.step \in Steps /\ me.page \in 0..PageCount /\ {me.buffer, me.victim} \subseteq 0..BufferCount
        /\ me.changing \cup Elements(me.batch) \subseteq Buffers /\ Len(me.batch) <= CombineLimit
        /\ me.maxLsn \in Lsns /\ me.side \in {"", "left", "right"} /\ me.allowPendingWal \in BOOLEAN
    /\ \A r \in Elements(wal.records) : r.pages \subseteq Pages /\ \A v \in r.images : IsVersion(v)
    /\ {wal.flushed, wal.redo, wal.control} \subseteq Lsns
    /\ \A p \in Pages : \A v \in Versions(data[p]) \cup {data[p].cached} : IsVersion(v)
    /\ Elements(items) \subseteq [buffer : Buffers, page : Pages]
    /\ up \in BOOLEAN /\ count \in [Events -> Nat]
=============================================================================
