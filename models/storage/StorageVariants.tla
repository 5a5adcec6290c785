--------------------------- MODULE StorageVariants ---------------------------
(***************************************************************************)
(* Wrong versions of the storage rules, and states that must be reachable. *)
(* A config puts one in place of the right rule, and the model must fail.  *)
(***************************************************************************)
EXTENDS MCStorage

\* ---- WAL and checkpoints ----

AckOnceWritten == written
DataLeftUnsynced == data
DataOnlySynced == SyncAll(data)
NoImageForHints(page) == FALSE
FirstPagesLsn(images) == images[1].lsn
RemoveAllFlushed == flushed

\* The writer that met the error has not reached its PANIC yet.
PanicLater ==
    /\ pc["reclaim"] = "FreeSlots" /\ pc' = [pc EXCEPT !["reclaim"] = "AboutToPanic"]
    /\ UNCHANGED <<shared, wal, written>>

\* Keeps the page in the pool, so that its loss shows only after the crash.
NoEviction == FALSE /\ UNCHANGED vars

\* ---- The double-write buffer ----

OnlyIfRowsChanged(p, image) == image.lsn # data[p].cached.lsn
UnlessNew(p, image) == data[p].cached # Blank
ImageWithoutChecksum(b, i) == Torn
LiveBuffer(b, i) == buffer[b.first + i - 1]
CopiesLeftUnsynced == copies
ReusableOnceWritten(s) == slotState[s] # "claimed"
CopyJustBefore(slots) ==
    {s \in DOMAIN copies \ slots : s + 1 \in slots /\ SameExtent(s, s + 1) /\ copies[s].unsynced = {}}
SlotsOfNewSize == DOMAIN copies \cap DOMAIN slotState
AnyCopyWillDo(copy) == TRUE
AnyModeIsUsable(m) == TRUE
ImagesOnlyByMode == mode = "full_pages"
ReplayAnything(m, walMode) == TRUE
UncappedBatches == CombineLimit

\* No flush before the copy.  The constraint keeps the one before the data write.
NoFlush(images) == 0
FlushBeforeDataWrite ==
    \A w \in Writers : pc[w] = "WritePages" /\ pc'[w] = "StartWrite" /\ phase' # "down"
                       => \A i \in DOMAIN batch[w].images : batch[w].images[i].lsn <= flushed

\* Spares a model that must fail the search through all other moments.
FaultsOnlyWhenIdle == faults' > faults => control.checkpoint > 0 /\ dirty = {} /\ (faults > 0 => ~Up)

PagesThatRedoReads ==
    {p \in Pages : /\ Detected(data[p].cached) /\ CopiesOf(p) # {}
                   /\ \E lsn \in (control.redo + 1)..Len(wal) : wal[lsn].page = p}

\* ---- PostgreSQL's past bugs, named by the commit that fixed each ----

\* 9ccdd7f66e
RetryTheSync == UNCHANGED <<memory, wal, written>>

\* 2ce439f337
TrustTheCache == durable

\* 1d4a0ab19a
RenamedOnly(n) == Write(removed, n)

\* 9ff69034b2
AllWritten(pages) == pages

\* c186ba135e
MinRecoveryUnmoved(lsn) == control.minRecovery

\* deb208df45
NeedsFlushByRecoveryInProgress(lsn) ==
    IF phase = "running" THEN lsn > flushed
    ELSE control.minRecovery > 0 /\ lsn > control.minRecovery /\ (control.standby \/ InsertAllowed)

\* 730924397c: the two steps of a change, the other way round.
NotOfBackends == <<mode, slotState, phase, written, flushed, durable, removed, acked, data, copies,
                   control, needed, batch, redoPtr, checkpointLsn, replayed, invalid, backup, faults>>
LogFirst(b) ==
    /\ pc[b] = "LockPage" /\ Open /\ Requested("LockPage")
    /\ \E p \in Pages \ Locked : LET page == WithRow(Visible(p), Len(wal) + 1) IN
           /\ HasRoomFor(p)
           /\ wal' = Append(wal, Record("change", p, IF NeedsImage(Visible(p)) THEN page ELSE NoPage))
           /\ buffer' = [buffer EXCEPT ![p] = page]
           /\ locked' = [locked EXCEPT ![b] = p]
    /\ pc' = [pc EXCEPT ![b] = "LogChange"]
    /\ UNCHANGED <<dirty, justDirtied, NotOfBackends>>
DirtyAfterwards(b) ==
    /\ pc[b] = "LogChange"
    /\ dirty' = dirty \cup {locked[b]} /\ justDirtied' = justDirtied \cup {locked[b]}
    /\ locked' = [locked EXCEPT ![b] = 0]
    /\ pc' = [pc EXCEPT ![b] = "LockPage"]
    /\ UNCHANGED <<wal, buffer, NotOfBackends>>
BackendLoggingFirst(b) == LogFirst(b) \/ DirtyAfterwards(b)

\* ---- Witnesses: each denies that something happens, so TLC shows how it does ----

NeverRepairs == pc["startup"] = "SyncRepairs" => \A p \in Pages : data[p].unsynced = {}

NeverReusesSlot ==
    \A s \in DOMAIN copies : \A copy \in copies[s].unsynced : copies[s].durable.page \in {0, copy.page}

NeverBeginsExtentAgain == \A s \in DOMAIN copies : NoCopy \notin copies[s].unsynced

NeverWaitsForSlots ==
    \A w \in Writers : pc[w] = "CopyPages" => \E s \in DOMAIN slotState : SlotReusable(s)

NeverCrashesInRedo == [][~(phase = "recovering" /\ replayed > control.redo /\ PowerLoss)]_vars

NeverFlushesEagerly == \A w \in Evictors : Len(batch[w].images) < 2

NeverTearsPartOfBatch ==
    [][~\E p, q \in Pages : /\ data[p].unsynced # {} /\ data[q].unsynced # {}
                            /\ data'[p].cached = Torn /\ data'[q] = Sync(data[q])]_vars

NeverBacksUpTornPage == Torn \notin Elements(backup.pages)

NeverTakesRestartpoint == ~(control.standby /\ pc["checkpoint"] = "RemoveOldWal")

NeverMeetsTruncatedPage == invalid = {}
=============================================================================
