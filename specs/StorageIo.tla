------------------------------ MODULE StorageIo ------------------------------
(***************************************************************************)
(* The storage design as the disk sees it: an order on writes and syncs.   *)
(* It knows nothing of buffers or locks, so any build can be held to it.   *)
(* The models in models/io check that Storage keeps these rules, and       *)
(* traces/TraceIo.tla checks a real server's I/O.  The exemptions are      *)
(* those of PostgreSQL 15 to 20devel.                                      *)
(*                                                                         *)
(* Any event may follow any other.  After(s, e) is what is known of the    *)
(* disk once e has happened, and Breaches the rules that e breaks.         *)
(* A write counts as on the disk from the moment that it is made, and as   *)
(* durable only once it is synced (module Disk).                           *)
(*                                                                         *)
(* An LSN is the end of a record.  `at` is an event's place in time.       *)
(*                                                                         *)
(*   WriteWal      file, lsn: whole records now reach this far;            *)
(*                 images: the [page, lsn] of their images and inits, but  *)
(*                 none that redo gets to only after reading the page      *)
(*   RemoveWal     lsn: the segment that ends here is recycled or unlinked *)
(*   WritePage     file, page, block, fork, lsn, bulk;                     *)
(*                 oldLsn, sectors: what it overwrites, and how many of    *)
(*                 its sectors differ; change: the first record it adds.   *)
(*                 What a failed sync dropped is not there to overwrite.   *)
(*   Cut           file, block: truncation to this size, or removal        *)
(*   WriteCopy     file, slot, page, fork, lsn, valid; oldPage: what the   *)
(*                 slot held; change: the first record that the copy lacks *)
(*   WriteControl  file, redo; lsn: where the checkpoint record starts     *)
(*   Name          file, folder, created: a creation, link or rename       *)
(*   Sync          file (or a folder, or AllFiles): covers first..last;    *)
(*                 pages: whether that can be a file of pages              *)
(*                                                                         *)
(* Left out: what recovery does with a copy, and SLRUs.                    *)
(***************************************************************************)
EXTENDS Integers, Sequences, TLC, Casts

CONSTANT
    \* @type: Bool;
    Checksums

\* The type of events has the fields of every kind.  An event has only those listed above.
\* @typeAlias: event =
\*     { kind: Str, at: Int, file: Int, lsn: Int, images: Set($image), page: PAGE, block: Int,
\*       fork: Str, bulk: Bool, oldLsn: Int, sectors: Int, change: Int, slot: Int, valid: Bool,
\*       oldPage: PAGE, redo: Int, folder: Int, created: Bool, first: Int, last: Int, pages: Bool };
\* @typeAlias: image = { page: PAGE, lsn: Int };
\* @typeAlias: name = { file: Int, folder: Int, at: Int, created: Bool };
\* @typeAlias: pageWrite = { file: Int, block: Int, at: Int, change: Int };
\* @typeAlias: durableCopy = { file: Int, slot: Int, lacks: Int };
\* @typeAlias: disk =
\*     { durable: Int, redo: Int, durableRedo: Int, names: Set($name),
\*       wal: Seq({ file: Int, at: Int, lsn: Int, images: Set($image), synced: Bool }),
\*       control: Set({ file: Int, at: Int, redo: Int }),
\*       imaged: PAGE -> Int, tearing: PAGE -> $pageWrite, owed: PAGE -> Set($pageWrite),
\*       newCopies: Set({ file: Int, slot: Int, at: Int, page: PAGE, lacks: Int, synced: Bool }),
\*       copies: PAGE -> Set($durableCopy) };
AllFiles == -1

\* The empty function, whatever the type of its values.
Nothing == [p \in {} |-> CHOOSE v \in {} : TRUE]

\* @type: (k -> v, k, v) => v;
Get(f, p, default) == IF p \in DOMAIN f THEN f[p] ELSE default
\* @type: (k -> v, k, v) => (k -> v);
Put(f, p, v) == IF p \in DOMAIN f THEN [f EXCEPT ![p] = v] ELSE f @@ (p :> v)
\* @type: (k -> v, v => Bool) => (k -> v);
Keep(f, Wanted(_)) == TLCEval([p \in {q \in DOMAIN f : Wanted(f[q])} |-> f[p]])
\* @type: (k -> Set(v), v => Bool) => (k -> Set(v));
KeepEach(f, Wanted(_)) ==
    Keep(TLCEval([p \in DOMAIN f |-> TLCEval({x \in f[p] : Wanted(x)})]), LAMBDA xs : xs # {})

\* @type: (Int, Int) => $disk;
Start(walEnd, redoPoint) ==
    [durable |-> walEnd,        \* recovery is sure to read this far
     wal |-> <<>>,              \* the WAL writes after that
     redo |-> redoPoint,        \* the latest redo point that the control file may hold ...
     durableRedo |-> redoPoint, \* ... and the earliest
     control |-> {},            \* its unsynced writes
     names |-> {},              \* the volatile names of WAL segments and buffer files
     imaged |-> Nothing,        \* by page: its latest durable image or init record
     tearing |-> Nothing,       \* by page: its latest unsynced write that can tear
     owed |-> Nothing,          \* by page: its unsynced writes of logged changes
     newCopies |-> {},          \* valid copies that are not durable yet
     copies |-> Nothing]        \* by page: those that are

\* ---------------------------------- What is exempt ----------------------------------

\* Besides PostgreSQL's forks there are "unlogged", which recovery resets, and "dropped", for a
\* database that is dropped later, with its syncs cancelled.  The free space map is only a hint.
\* No record has touched a page with LSN 0: it is new, or its relation is synced at commit.
\* @type: $event => Bool;
Logged(e) == e.fork \in {"main", "init", "vm"} /\ e.lsn # 0

\* log_newpage and smgrextend fill a relation that nobody can read yet, without waiting for the WAL.
Ordered(e) == Logged(e) /\ ~e.bulk

\* A page of the visibility map that fails its checksum is read as zeros (RBM_ZERO_ON_ERROR).
\* Without checksums a torn one is believed.
NeedsRepair(e) == Ordered(e) /\ (e.fork # "vm" \/ ~Checksums)

\* Without checksums, any mixture of two pages that differ only in hints is a good page.  The bits
\* of the visibility map are no hints, though clearing one may leave the LSN as it is.
\* @type: $event => Bool;
CanTear(e) == e.sectors > 1 /\ (Checksums \/ e.lsn # e.oldLsn \/ e.fork = "vm")

\* Zeros or a new page over a logged one are not exempt: they wipe it, torn or whole.
\* @type: $event => Bool;
Wipes(e) == e.fork \in {"main", "init"} /\ e.lsn = 0 /\ e.oldLsn # 0

Endangers(e) == (NeedsRepair(e) /\ CanTear(e)) \/ Wipes(e)

AddsChanges(e) == Ordered(e) /\ e.lsn # e.oldLsn

\* ---------------------------------- What each event does ----------------------------------

\* @type: ($disk, Int) => Bool;
Named(s, file) == \A n \in s.names : n.file # file
\* @type: ($event, { file: Int, at: Int, r }) => Bool;
Covers(sync, w) == sync.file \in {w.file, AllFiles} /\ w.at \in sync.first..sync.last

\* Syncing a new file makes its name durable, but a rename needs its folder synced.
\* @type: ($event, $name) => Bool;
CoversName(sync, n) ==
    n.at <= sync.last /\ (sync.file \in {n.folder, AllFiles} \/ (n.created /\ sync.file = n.file))

\* @type: Set($image) => (PAGE -> Int);
Latest(images) ==
    TLCEval([p \in {i.page : i \in images} |->
                LET lsns == {i.lsn : i \in {j \in images : j.page = p}}
                IN  CHOOSE lsn \in lsns : \A other \in lsns : other <= lsn])

\* Reading stops at the first write that is lost, whatever survives after it.
RECURSIVE SettleWal(_)
\* @type: $disk => $disk;
SettleWal(s) ==
    IF s.wal = <<>> \/ ~Head(s.wal).synced \/ ~Named(s, Head(s.wal).file) THEN s
    ELSE LET w == Head(s.wal)
         IN  SettleWal(TLCEval([s EXCEPT !.wal = Tail(@), !.durable = w.lsn,
                                         !.imaged = IF w.images = {} THEN @ ELSE Latest(w.images) @@ @]))

RECURSIVE SettleCopies(_)
\* @type: $disk => $disk;
SettleCopies(s) ==
    LET ready == {c \in s.newCopies : c.synced /\ Named(s, c.file)}
        c == CHOOSE any \in ready : TRUE
        copy == [file |-> c.file, slot |-> c.slot, lacks |-> c.lacks]
    IN  IF ready = {} THEN s
        ELSE SettleCopies(TLCEval([s EXCEPT !.newCopies = @ \ {c},
                                            !.copies = Put(@, c.page, Get(@, c.page, {}) \cup {copy})]))

\* A page is written whole, so a durable write settles the earlier ones too, even under O_DSYNC.
\* @type: (PAGE -> Set($pageWrite), $event) => (PAGE -> Set($pageWrite));
StillOwed(owed, sync) ==
    LET \* @type: Set($pageWrite) => Set($pageWrite);
        Left(ws) == LET synced == {v.at : v \in {u \in ws : Covers(sync, u)}}
                    IN  {w \in ws : \A at \in synced : at < w.at}
    IN  Keep(TLCEval([p \in DOMAIN owed |-> TLCEval(Left(owed[p]))]), LAMBDA ws : ws # {})

\* @type: ($disk, $event) => $disk;
AfterSync(s, e) ==
    LET \* @type: { file: Int, at: Int, synced: Bool, r } => { file: Int, at: Int, synced: Bool, r };
        Mark(w) == IF Covers(e, w) THEN [w EXCEPT !.synced = TRUE] ELSE w
        controls == {w \in s.control : Covers(e, w)}
        marked ==
            [s EXCEPT !.names = {n \in @ : ~CoversName(e, n)},
                      !.wal = TLCEval(AsSequence([i \in DOMAIN @ |-> Mark(@[i])])),
                      !.newCopies = {Mark(c) : c \in @},
                      !.control = @ \ controls,
                      !.durableRedo = IF controls = {} THEN @
                                      ELSE (CHOOSE w \in controls : \A v \in controls : v.redo <= w.redo).redo,
                      !.tearing = IF e.pages THEN Keep(@, LAMBDA w : ~Covers(e, w)) ELSE @,
                      !.owed = IF e.pages THEN StillOwed(@, e) ELSE @]
    IN  SettleCopies(SettleWal(TLCEval(marked)))

\* @type: ($disk, $event) => $disk;
AfterWritePage(s, e) ==
    LET w == [file |-> e.file, block |-> e.block, at |-> e.at, change |-> e.change]
    IN  [s EXCEPT !.tearing = IF Endangers(e) THEN Put(@, e.page, w) ELSE @,
                  !.owed = IF AddsChanges(e) THEN Put(@, e.page, Get(@, e.page, {}) \cup {w}) ELSE @]

\* The slot's old copy is gone at once, as this write may tear.
\* @type: ($disk, $event) => $disk;
AfterWriteCopy(s, e) ==
    LET \* @type: Set({ file: Int, slot: Int, r }) => Set({ file: Int, slot: Int, r });
        Others(copies) == {c \in copies : c.file # e.file \/ c.slot # e.slot}
        new == [file |-> e.file, slot |-> e.slot, at |-> e.at, page |-> e.page,
                lacks |-> e.change, synced |-> FALSE]
    IN  [s EXCEPT !.copies = IF e.oldPage \in DOMAIN @ THEN [@ EXCEPT ![e.oldPage] = Others(@)] ELSE @,
                  !.newCopies = Others(@) \cup IF e.valid THEN {new} ELSE {}]

\* What redo will no longer reach is forgotten.
\* @type: ($disk, $event) => $disk;
AfterWriteControl(s, e) ==
    LET \* @type: $durableCopy => Bool;
        Current(c) == c.lacks > e.redo
    IN  [s EXCEPT !.redo = e.redo,
                  !.control = @ \cup {[file |-> e.file, at |-> e.at, redo |-> e.redo]},
                  !.imaged = Keep(@, LAMBDA lsn : lsn > e.redo),
                  !.copies = KeepEach(@, Current)]

\* @type: ($disk, $event) => $disk;
AfterCut(s, e) ==
    LET \* @type: $pageWrite => Bool;
        Stays(w) == w.file # e.file \/ w.block < e.block
    IN  [s EXCEPT !.tearing = Keep(@, Stays), !.owed = KeepEach(@, Stays)]

After(s, e) ==
    CASE e.kind = "WritePage" -> AfterWritePage(s, e)
      [] e.kind = "Sync" -> AfterSync(s, e)
      [] e.kind = "WriteWal" ->
            [s EXCEPT !.wal = Append(@, [file |-> e.file, at |-> e.at, lsn |-> e.lsn,
                                         images |-> e.images, synced |-> FALSE])]
      [] e.kind = "WriteCopy" -> AfterWriteCopy(s, e)
      [] e.kind = "WriteControl" -> AfterWriteControl(s, e)
      [] e.kind = "Cut" -> AfterCut(s, e)
      [] e.kind = "Name" ->
            [s EXCEPT !.names = @ \cup {[file |-> e.file, folder |-> e.folder, at |-> e.at,
                                         created |-> e.created]}]
      [] e.kind = "RemoveWal" -> s

\* ---------------------------------- The rules ----------------------------------

\* A torn page can be rebuilt from an image that redo will replay, or from a copy that lacks only
\* records which redo will replay.
\* @type: ($disk, PAGE) => Bool;
Protected(s, p) == Get(s.imaged, p, 0) > s.redo \/ \E c \in Get(s.copies, p, {}) : c.lacks > s.redo

\* Each rule gives the pages for which the event e, which leads from s to t, breaks it.  A rule
\* that concerns no page gives `page`, which such an event leaves empty.
\* @type: (Bool, $event) => Set(PAGE);
If(broken, e) == IF broken THEN {e.page} ELSE {}
Exposed(s, t, pages) == {p \in pages \cap DOMAIN t.tearing : Protected(s, p) /\ ~Protected(t, p)}

\* No page, and no copy of one, reaches the disk ahead of durable WAL.
\* @type: ($disk, $event) => Set(PAGE);
WalBeforePage(s, e) == If(Ordered(e) /\ e.lsn > s.durable, e)
\* @type: ($disk, $event) => Set(PAGE);
WalBeforeCopy(s, e) == If(Logged(e) /\ e.lsn > s.durable, e)

\* A write that can tear is protected before it starts, and until it is durable.
TearIsRepairable(s, e) == If(Endangers(e) /\ ~Protected(s, e.page), e)
\* @type: ($disk, $event, $disk) => Set(PAGE);
CopyOutlivesWrite(s, e, t) == Exposed(s, t, {e.oldPage})
RedoPointKeepsRepair(s, t) == Exposed(s, t, DOMAIN t.tearing)

\* A copy passes the checks that it will meet when it is restored.
CopyIsValid(e) == If(NeedsRepair(e) /\ ~e.valid, e)

\* The control file moves only once the checkpoint record is durable, and every change that redo
\* will now skip.  A page that the checkpoint passed over shows when it is written at last.
\* @type: ($disk, $event) => Set(PAGE);
WalBeforeControl(s, e) == If(e.lsn >= s.durable, e)
\* @type: ($disk, $event) => Set(PAGE);
DataBeforeControl(s, e) ==
    {p \in DOMAIN s.owed : \E w \in s.owed[p] : s.redo < w.change /\ w.change <= e.redo}
\* @type: ($disk, $event) => Set(PAGE);
CheckpointSkipsNoPage(s, e) == If(AddsChanges(e) /\ e.change <= s.redo, e)

\* WAL goes only once no control file that may be on the disk needs it.
\* @type: ($disk, $event) => Set(PAGE);
ControlBeforeRecycling(s, e) == If(e.lsn > s.durableRedo, e)

Breaches(s, e, t) ==
    LET Of(rule, pages) == {[rule |-> rule, page |-> p] : p \in pages}
    IN  CASE e.kind = "WritePage" ->
                 Of("WalBeforePage", WalBeforePage(s, e))
                 \cup Of("TearIsRepairable", TearIsRepairable(s, e))
                 \cup Of("CheckpointSkipsNoPage", CheckpointSkipsNoPage(s, e))
          [] e.kind = "WriteCopy" ->
                 Of("WalBeforeCopy", WalBeforeCopy(s, e))
                 \cup Of("CopyIsValid", CopyIsValid(e))
                 \cup Of("CopyOutlivesWrite", CopyOutlivesWrite(s, e, t))
          [] e.kind = "WriteControl" ->
                 Of("WalBeforeControl", WalBeforeControl(s, e))
                 \cup Of("DataBeforeControl", DataBeforeControl(s, e))
                 \cup Of("RedoPointKeepsRepair", RedoPointKeepsRepair(s, t))
          [] e.kind = "RemoveWal" -> Of("ControlBeforeRecycling", ControlBeforeRecycling(s, e))
          [] OTHER -> {}
=============================================================================
