--------------------------- MODULE StorageValues ---------------------------
(***************************************************************************)
(* The settings of the storage design, and the things that it stores.      *)
(* An LSN is the number of a WAL record, counted from 1.                   *)
(***************************************************************************)
EXTENDS Disk, FiniteSets, Sequences, Casts

CONSTANTS
    \* @type: Int;
    PageCount,          \* pages are numbered 1..PageCount ...
    \* @type: Int;
    BlocksPerRelation,  \* ... and this many in a row make a relation, which is one file
    \* @type: Set(Int);
    InitialPages,       \* the pages that exist at the start; the others come by extension
    \* @type: Set(Str);
    Backends,           \* the processes that change pages
    \* @type: Set(Str);
    Evictors,           \* those that write pages to make room: backends, bgwriter, startup
    \* @type: Int;
    PoolSize,           \* shared_buffers
    \* @type: Int;
    CombineLimit,       \* io_combine_limit
    \* @type: Set(Str);
    Modes,              \* the values that io_torn_pages_protection may have at a start
    \* @type: Set(Int);
    SlotCounts,         \* the sizes that the double-write buffer may have at a start
    \* @type: Bool;
    Checksums,          \* data_checksums
    \* @type: Bool;
    AtomicPages         \* whether the device writes a page as one sector

AllModes == {"off", "full_pages", "double_writes", "atomic_writes"}
ASSUME Modes \subseteq AllModes

Pages == 1..PageCount
Writers == Evictors \cup {"checkpointer"}

Max(numbers) == CHOOSE n \in numbers : \A m \in numbers : m <= n
Min(numbers) == CHOOSE n \in numbers : \A m \in numbers : m >= n

RelationOf(p) == {q \in Pages : (q - 1) \div BlocksPerRelation = (p - 1) \div BlocksPerRelation}
Relations == {RelationOf(p) : p \in Pages}

-----------------------------------------------------------------------------
(* Pages.  A row is known by the LSN of the change that added it.  `hint`   *)
(* stands for hint bits: different bytes under one LSN.                     *)

\* @typeAlias: page = { kind: Str, lsn: Int, rows: Seq(Int), hint: Bool };
\* @type: Str => $page;
Page(kind) == [kind |-> kind, lsn |-> 0, rows |-> <<>>, hint |-> FALSE]
EmptyPage == Page("page")
Blank == Page("blank")      \* all zeros, or past the end of the file
Torn == Page("torn")        \* sectors of different versions, or a wrong checksum
NoPage == Page("none")

WithRow(page, lsn) ==
    IF page = Torn THEN Torn
    ELSE [kind |-> "page", lsn |-> lsn, rows |-> Append(page.rows, lsn), hint |-> FALSE]

\* Whether writing v over u can leave a mixture.  A hint touches one sector, and with checksums
\* the header's too.  Only truncation makes a page blank, and it is never partial.
PageTears(u, v) ==
    /\ ~AtomicPages /\ v # Blank
    /\ IF Checksums THEN u # v ELSE [u EXCEPT !.hint = FALSE] # [v EXCEPT !.hint = FALSE]

-----------------------------------------------------------------------------
(* WAL records.  Compression does not show here: an image stands for the    *)
(* page that it decompresses to.                                            *)

\* kind: "change", "init" (the first change to a new page), "hint" (XLOG_FPI_FOR_HINT),
\* "truncate" or "drop" (`page` is the first to go).
\* @typeAlias: walRecord = { kind: Str, page: Int, image: $page, redo: Int, mode: Str };
Record(kind, p, image) == [kind |-> kind, page |-> p, image |-> image, redo |-> 0, mode |-> ""]

CheckpointRecord(redo, m) ==
    [kind |-> "checkpoint", page |-> 0, image |-> NoPage, redo |-> redo, mode |-> m]

From(p) == {q \in RelationOf(p) : q >= p}
\* @type: $walRecord => Set(Int);
PagesCut(r) == IF r.kind \in {"truncate", "drop"} THEN From(r.page) ELSE {}
\* @type: $walRecord => Bool;
AddsRow(r) == r.kind \in {"change", "init"}
\* @type: $walRecord => Bool;
IsCommit(r) == r.kind \notin {"hint", "checkpoint"}

\* Whether redo of the record depends on what the page holds.
\* @type: $walRecord => Bool;
ReadsPage(r) == r.kind = "change" /\ r.image = NoPage

-----------------------------------------------------------------------------
(* The rest.                                                                *)

\* What a doublewrite slot holds.  `redo` is the redo point when the snapshot was taken.
\* A slot has a CRC of its own, so a torn one reads as empty.
\* @typeAlias: copy = { page: Int, image: $page, redo: Int };
Copy(p, image, redo) == [page |-> p, image |-> image, redo |-> redo]
NoCopy == Copy(0, NoPage, 0)

\* Snapshots of the pages first, first + 1, ... on their way to disk in one write.
\* @typeAlias: batch = { first: Int, images: Seq($page), redo: Int, slots: Seq(Int) };
\* @type: $batch;
NoBatch == [first |-> 0, images |-> <<>>, redo |-> 0, slots |-> <<>>]
\* @type: $batch => Set(Int);
PagesOf(b) == {b.first + i - 1 : i \in DOMAIN b.images}

\* pg_control.  Redo starts with the record after `redo`.
\* @typeAlias: control =
\*     { checkpoint: Int, redo: Int, mode: Str, standby: Bool, minRecovery: Int };
NewControl(m) == [checkpoint |-> 0, redo |-> 0, mode |-> m, standby |-> FALSE, minRecovery |-> 0]

\* @typeAlias: backup = { label: $control, pages: Seq($page) };
\* @type: $backup;
NoBackup == [label |-> NewControl(""), pages |-> <<>>]

\* @type: (Int -> $block) => (Int -> $block);
SyncAll(blocks) == [i \in DOMAIN blocks |-> Sync(blocks[i])]
\* @type: Seq(a) => (Int -> $block);
Settled(values) == [i \in DOMAIN values |-> Block(values[i])]
Filled(value, n) == [i \in 1..n |-> value]

\* The double-write buffer is a function on its slots, 1..n.
NoSlots == AsFunction(<<>>)
\* So many slots in a row make an extent, whose copies are compressed and packed from its start.
\* The engine has 64.  A model may set it like a constant; at 1, each copy has a place of its own.
SlotsPerExtent == 1
SameExtent(s, t) == (s - 1) \div SlotsPerExtent = (t - 1) \div SlotsPerExtent
\* @type: (Int -> a) => Int;
SizeOf(slots) == Cardinality(DOMAIN slots)
=============================================================================
