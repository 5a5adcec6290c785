--------------------------- MODULE StorageValues ---------------------------
(***************************************************************************)
(* The settings of the storage design, and the things that it stores.      *)
(* An LSN is the number of a WAL record, counted from 1.                   *)
(***************************************************************************)
EXTENDS Disk, FiniteSets, Sequences

CONSTANTS
    PageCount,          \* pages are numbered 1..PageCount ...
    BlocksPerRelation,  \* ... and this many in a row make a relation, which is one file
    InitialPages,       \* the pages that exist at the start; the others come by extension
    Backends,           \* the processes that change pages
    Evictors,           \* those that write pages to make room: backends, bgwriter, startup
    PoolSize,           \* shared_buffers
    CombineLimit,       \* io_combine_limit
    Modes,              \* the values that io_torn_pages_protection may have at a start
    SlotCounts,         \* the sizes that the double-write buffer may have at a start
    Checksums,          \* data_checksums
    AtomicPages         \* whether the device writes a page as one sector

ASSUME Modes \subseteq {"off", "full_pages", "double_writes", "atomic_writes"}

Pages == 1..PageCount
Writers == Evictors \cup {"checkpointer"}

Max(numbers) == CHOOSE n \in numbers : \A m \in numbers : m <= n
Min(numbers) == CHOOSE n \in numbers : \A m \in numbers : m >= n

RelationOf(p) == {q \in Pages : (q - 1) \div BlocksPerRelation = (p - 1) \div BlocksPerRelation}
Relations == {RelationOf(p) : p \in Pages}

-----------------------------------------------------------------------------
(* Pages.  A row is known by the LSN of the change that added it.  `hint`   *)
(* stands for hint bits: different bytes under one LSN.                     *)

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
Record(kind, p, image) == [kind |-> kind, page |-> p, image |-> image, redo |-> 0, mode |-> ""]

CheckpointRecord(redo, m) ==
    [kind |-> "checkpoint", page |-> 0, image |-> NoPage, redo |-> redo, mode |-> m]

From(p) == {q \in RelationOf(p) : q >= p}
PagesCut(r) == IF r.kind \in {"truncate", "drop"} THEN From(r.page) ELSE {}
AddsRow(r) == r.kind \in {"change", "init"}
IsCommit(r) == r.kind \notin {"hint", "checkpoint"}

\* Whether redo of the record depends on what the page holds.
ReadsPage(r) == r.kind = "change" /\ r.image = NoPage

-----------------------------------------------------------------------------
(* The rest.                                                                *)

\* What a doublewrite slot holds.  `redo` is the redo point when the snapshot was taken.
\* A slot has a CRC of its own, so a torn one reads as empty.
Copy(p, image, redo) == [page |-> p, image |-> image, redo |-> redo]
NoCopy == Copy(0, NoPage, 0)

\* Snapshots of the pages first, first + 1, ... on their way to disk in one write.
NoBatch == [first |-> 0, images |-> <<>>, redo |-> 0, slots |-> <<>>]
PagesOf(b) == {b.first + i - 1 : i \in DOMAIN b.images}

\* pg_control.  Redo starts with the record after `redo`.
NewControl(m) == [checkpoint |-> 0, redo |-> 0, mode |-> m, standby |-> FALSE, minRecovery |-> 0]

NoBackup == [label |-> NewControl(""), pages |-> <<>>]

SyncAll(blocks) == [i \in DOMAIN blocks |-> Sync(blocks[i])]
Settled(values) == [i \in DOMAIN values |-> Block(values[i])]
Repeat(value, n) == [i \in 1..n |-> value]
=============================================================================
