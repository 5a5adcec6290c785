---------------------------- MODULE Checkpointing ----------------------------
(***************************************************************************)
(* What the modules of this folder share: a WAL, a few pages,              *)
(* CreateCheckPoint step by step, and a crash.  Each of them adds one part *)
(* of PostgreSQL that Storage takes as a single step, or leaves out.  All  *)
(* are written from REL_19_STABLE at b13fd28998.                           *)
(*                                                                         *)
(* Simplified: each page is a file of its own, and is never evicted.  A    *)
(* run ends with its crash, and the properties work out what redo makes of *)
(* the disk; Storage has the crashes during recovery.  While               *)
(* full_page_writes is off, the device is taken to write whole pages.      *)
(***************************************************************************)
EXTENDS Disk, FiniteSets

CONSTANTS
    Pages,
    Uncreated,          \* those whose file does not exist at the start
    Backends,
    FullPageWrites,     \* at the start
    Faults,
    MaxChanges,         \* records in the WAL, other than those of checkpoints and hints
    MaxCheckpoints

ASSUME Faults \subseteq {"PowerLoss", "ProcessCrash"} /\ Uncreated \subseteq Pages

VARIABLES
    wal,                \* every record; an LSN is a place in it
    flushed,            \* how much of it survives a crash
    fullPageWrites,     \* Insert->fullPageWrites
    checkpoint,         \* the checkpointer's next step, RedoRecPtr, and fullPageWrites as it was then
    control,            \* the last two as pg_control has them
    buffer,             \* each page as a backend sees it
    dirty,              \* the pages with BM_DIRTY
    needed,             \* those that BufferSync has yet to write
    data,               \* each page's block on disk
    requests,           \* the pages whose file the checkpointer has been asked to sync
    backend,            \* each backend's next step, the page that it has locked, and its delayChkptFlags
    own                 \* whatever else the extending module needs; no step here changes it

log == <<wal, flushed>>
server == <<fullPageWrites, checkpoint, control>>
pool == <<buffer, dirty, needed>>
files == <<data, requests>>

Max(numbers) == CHOOSE n \in numbers : \A m \in numbers : m <= n

\* An item is a row, known by the LSN that added it, or a bit.  `hints` counts hint bits.
Blank(kind) == [kind |-> kind, lsn |-> 0, items |-> {}, hints |-> 0]
Missing == Blank("missing")     \* there is no file
Absent == Blank("absent")       \* the file ends before this page
Torn == Blank("torn")
Failed == Blank("failed")       \* redo has stopped at it
NoImage == Blank("none")
With(page, item, lsn) == [page EXCEPT !.kind = "page", !.lsn = lsn, !.items = @ \cup {item}]
FirstVersion(p) ==
    IF p \in Uncreated THEN Missing
    ELSE [Blank("page") EXCEPT !.items = CASE p = "table" -> {0} [] p = "map" -> {1, 2} [] OTHER -> {}]

\* Redo of a change stops, as with "invalid lp", unless the page has the items that it `needs`.
Record(kind, p) == [kind |-> kind, page |-> p, item |-> 0, needs |-> {}, image |-> NoImage, redo |-> 0]
NextLsn == Len(wal) + 1
Lsns(kinds) == {lsn \in DOMAIN wal : wal[lsn].kind \in kinds}
Insert(record) == wal' = Append(wal, record) /\ UNCHANGED flushed
InsertAndFlush(record) == wal' = Append(wal, record) /\ flushed' = NextLsn

\* `awaited` says that the checkpointer waits for it to clear its flags.
Idle == [step |-> "idle", page |-> "", lock |-> "none", delays |-> {}, awaited |-> FALSE]
At(b, step) == backend[b].step = step
Goto(b, step) == backend' = [backend EXCEPT ![b].step = step]
Lock(b, p, mode, step) == backend' = [backend EXCEPT ![b].step = step, ![b].page = p, ![b].lock = mode]
Finish(b) == backend' = [backend EXCEPT ![b] = Idle]
Locked == {backend[b].page : b \in Backends}
\* A lock on the relation keeps out changes, but not writes.
Unwritable == {backend[b].page : b \in {each \in Backends : backend[each].lock # "relation"}}

Running == checkpoint.step # "down"
RoomForChange == Running /\ Len(wal) - Cardinality(Lsns({"checkpoint", "hint"})) < MaxChanges

InitWith(more) ==
    /\ wal = <<>> /\ flushed = 0 /\ fullPageWrites = FullPageWrites
    /\ checkpoint = [step |-> "idle", redo |-> 0, fullPageWrites |-> FullPageWrites]
    /\ control = [redo |-> 0, fullPageWrites |-> FullPageWrites]
    /\ buffer = [p \in Pages |-> FirstVersion(p)] /\ dirty = {} /\ needed = {}
    /\ data = [p \in Pages |-> Block(FirstVersion(p))] /\ requests = {}
    /\ backend = [b \in Backends |-> Idle] /\ own = more

-----------------------------------------------------------------------------
\* Changing and writing a page, for the modules that need no finer steps.

NeedsImage(p) == fullPageWrites /\ buffer[p].lsn <= checkpoint.redo

Change(kind, p, page, withImage) ==
    /\ Insert([Record(kind, p) EXCEPT !.item = NextLsn, !.needs = buffer[p].items,
                                      !.image = IF withImage THEN page ELSE NoImage])
    /\ buffer' = [buffer EXCEPT ![p] = page] /\ dirty' = dirty \cup {p} /\ UNCHANGED needed

AddRow(p, withImage) ==
    Change(IF buffer[p] = Absent THEN "init" ELSE "change", p, With(buffer[p], NextLsn, NextLsn), withImage)

\* MarkBufferDirty, XLogInsert, PageSetLSN
ChangePage(p) ==
    /\ RoomForChange /\ p \notin Locked /\ buffer[p] # Missing /\ AddRow(p, NeedsImage(p))
    /\ UNCHANGED <<server, files, backend, own>>

FlushWalFor(p) == flushed' = Max({flushed, buffer[p].lsn}) /\ UNCHANGED wal
Clean(p) == dirty' = dirty \ {p} /\ needed' = needed \ {p}
Discard(p, page) == buffer' = [buffer EXCEPT ![p] = page] /\ Clean(p)
WriteOut(p, page) == data' = [data EXCEPT ![p] = Write(@, page)]
FlushBuffer(p) ==
    /\ p \in dirty \ Unwritable /\ FlushWalFor(p)
    /\ WriteOut(p, buffer[p]) /\ requests' = requests \cup {p} /\ Clean(p) /\ UNCHANGED buffer

WritePage(p) == FlushBuffer(p) /\ UNCHANGED <<server, backend, own>>

-----------------------------------------------------------------------------
\* CreateCheckPoint

Step(from, to) ==
    /\ checkpoint.step = from /\ checkpoint' = [checkpoint EXCEPT !.step = to]
    /\ UNCHANGED <<fullPageWrites, control>>

RoomForCheckpoint == Cardinality(Lsns({"checkpoint"})) < MaxCheckpoints

RequestCheckpoint ==
    RoomForCheckpoint /\ Step("idle", "BeginCheckpoint") /\ UNCHANGED <<log, pool, files, backend, own>>

\* The insertion of XLOG_CHECKPOINT_REDO
BeginCheckpoint ==
    /\ checkpoint.step = "BeginCheckpoint"
    /\ checkpoint' = [step |-> "NoteStartDelays", redo |-> Len(wal), fullPageWrites |-> fullPageWrites]
    /\ UNCHANGED <<log, fullPageWrites, control, pool, files, backend, own>>

\* GetVirtualXIDsDelayingChkpt, and HaveVirtualXIDsDelayingChkpt.  Who sets a flag later is not waited for.
Note(flag) == backend' = [b \in Backends |-> [backend[b] EXCEPT !.awaited = flag \in backend[b].delays]]
DelaysAreOver == \A b \in Backends : ~backend[b].awaited

NoteStartDelays ==
    Step("NoteStartDelays", "BufferSync") /\ Note("START") /\ UNCHANGED <<log, pool, files, own>>

\* CheckPointCLOG, and BufferSync's first pass
BufferSync ==
    /\ DelaysAreOver /\ Step("BufferSync", "ProcessSyncRequests") /\ needed' = dirty
    /\ UNCHANGED <<log, buffer, dirty, files, backend, own>>

Synced(pages) == [p \in Pages |-> IF p \in pages THEN Sync(data[p]) ELSE data[p]]

ProcessSyncRequests ==
    /\ needed = {} /\ Step("ProcessSyncRequests", "NoteCompleteDelays")
    /\ data' = Synced(requests) /\ requests' = {} /\ UNCHANGED <<log, pool, backend, own>>

NoteCompleteDelays ==
    Step("NoteCompleteDelays", "LogCheckpoint") /\ Note("COMPLETE") /\ UNCHANGED <<log, pool, files, own>>

\* XLogInsert, XLogFlush
LogCheckpoint ==
    /\ DelaysAreOver /\ Step("LogCheckpoint", "UpdateControlFile")
    /\ InsertAndFlush([Record("checkpoint", "") EXCEPT !.redo = checkpoint.redo])
    /\ UNCHANGED <<pool, files, backend, own>>

UpdateControlFile ==
    /\ checkpoint.step = "UpdateControlFile" /\ checkpoint' = [checkpoint EXCEPT !.step = "EndCheckpoint"]
    /\ control' = [redo |-> checkpoint.redo, fullPageWrites |-> checkpoint.fullPageWrites]
    /\ UNCHANGED <<log, fullPageWrites, pool, files, backend, own>>

EndCheckpoint == Step("EndCheckpoint", "idle") /\ UNCHANGED <<log, pool, files, backend, own>>

Checkpointer ==
    \/ RequestCheckpoint \/ BeginCheckpoint \/ NoteStartDelays \/ BufferSync \/ ProcessSyncRequests
    \/ NoteCompleteDelays \/ LogCheckpoint \/ UpdateControlFile \/ EndCheckpoint

-----------------------------------------------------------------------------
\* The crash, which leaves the disk as `left` says for each page.

Stop(left) ==
    /\ Running /\ checkpoint' = [step |-> "down", redo |-> 0, fullPageWrites |-> FALSE]
    /\ \E n \in flushed..Len(wal) : wal' = SubSeq(wal, 1, n) /\ flushed' = n
    /\ \E pages \in [Pages -> UNION {left[p] : p \in Pages}] :
           (\A p \in Pages : pages[p] \in left[p]) /\ data' = [p \in Pages |-> Block(pages[p])]
    /\ buffer' = [p \in Pages |-> NoImage] /\ dirty' = {} /\ needed' = {} /\ requests' = {}
    /\ backend' = [b \in Backends |-> [Idle EXCEPT !.step = "down"]]
    /\ UNCHANGED <<fullPageWrites, control, own>>

\* Images protect from the first checkpoint that began with them.  pg_xact has no checksum, and
\* any mixture of its sectors is a good page.
Tears(p, u, v) == control.fullPageWrites /\ p # "pg_xact" /\ v.kind = "page" /\ u # v

PowerLoss ==
    /\ "PowerLoss" \in Faults
    /\ Stop([p \in Pages |-> Outcomes(data[p], LAMBDA u, v : Tears(p, u, v), Torn)])

ProcessCrash == "ProcessCrash" \in Faults /\ Stop([p \in Pages |-> {data[p].cached}])

-----------------------------------------------------------------------------
\* What must hold.

IsPage(page) ==
    /\ DOMAIN page = DOMAIN NoImage /\ page.kind \in {"page", "missing", "absent", "torn", "failed", "none"}
    /\ page.lsn \in Nat /\ page.items \subseteq Nat /\ page.hints \in Nat

\* Each module's TypeOK adds `own`.  After a crash, an LSN may lie past the end of the WAL.
SharedTypeOK ==
    /\ \A lsn \in DOMAIN wal : LET r == wal[lsn] IN
           /\ r.kind \in {"change", "init", "prune", "hint", "set", "clear", "commit", "create", "truncate", "drop",
                          "checkpoint"}
           /\ r.page \in Pages \cup {"", "heap"} /\ r.item \in Nat /\ r.needs \subseteq Nat
           /\ IsPage(r.image) /\ r.redo < lsn
    /\ flushed \in 0..Len(wal) /\ fullPageWrites \in BOOLEAN
    /\ checkpoint \in [step : STRING, redo : 0..Len(wal), fullPageWrites : BOOLEAN]
    /\ control \in [redo : Nat, fullPageWrites : BOOLEAN]
    /\ \A p \in Pages : \A page \in {buffer[p], data[p].cached} \cup Versions(data[p]) : IsPage(page)
    /\ needed \subseteq dirty /\ dirty \subseteq Pages /\ requests \subseteq Pages
    /\ backend \in [Backends -> [step : STRING, page : Pages \cup {"", "heap"}, awaited : BOOLEAN,
                                 lock : {"none", "share", "share-exclusive", "exclusive", "buffer", "relation"},
                                 delays : SUBSET {"START", "COMPLETE"}]]

\* The page after the records that follow `from`.
Replayed(Apply(_, _), first, from) ==
    LET upTo[lsn \in from..Len(wal)] == IF lsn = from THEN first ELSE Apply(upTo[lsn - 1], lsn)
    IN  upTo[Len(wal)]

Meaning(page, lsn) ==
    LET r == wal[lsn]
    IN  CASE r.kind \in {"change", "commit", "set"} -> With(page, r.item, lsn)
          [] r.kind = "init" -> With(Absent, r.item, lsn)
          [] r.kind = "clear" -> [page EXCEPT !.items = @ \ {r.item}, !.lsn = lsn]
          [] r.kind = "prune" -> [page EXCEPT !.items = {}, !.lsn = lsn]
          [] r.kind = "create" -> IF page = Missing THEN Absent ELSE page
          [] r.kind = "truncate" -> Absent
          [] r.kind = "drop" -> Missing
          [] OTHER -> page

\* XLogReadBufferForRedo.  A page that is not there is passed over, for a later record to remove.
Redo(page, lsn) ==
    LET r == wal[lsn]
    IN  IF page = Failed THEN Failed
        ELSE IF r.image # NoImage THEN [r.image EXCEPT !.lsn = lsn]
        ELSE IF r.kind \notin {"change", "prune", "set", "clear"} THEN Meaning(page, lsn)
        ELSE IF page \in {Missing, Absent} \/ page.lsn >= lsn THEN page
        ELSE IF page = Torn \/ ~(r.needs \subseteq page.items) THEN Failed
        ELSE Meaning(page, lsn)

Expected(p) == Replayed(LAMBDA page, lsn : IF wal[lsn].page = p THEN Meaning(page, lsn) ELSE page,
                        FirstVersion(p), 0)
Recovered(p) == Replayed(LAMBDA page, lsn : IF wal[lsn].page = p THEN Redo(page, lsn) ELSE page,
                         data[p].cached, control.redo)

\* Redo from the control file's redo point gives what the whole WAL says.  An empty page may be left
\* over, and so may a file that is not in the WAL.
RecoversTheLog ==
    ~Running => \A p \in Pages :
        /\ Recovered(p) # Failed
        /\ Expected(p) # Missing => Recovered(p) \notin {Missing, Torn} /\ Recovered(p).items = Expected(p).items

WalBeforeData == \A p \in Pages : \A page \in Versions(data[p]) : page.lsn <= flushed
=============================================================================
