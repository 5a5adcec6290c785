--------------------------- MODULE CombiningPatch ---------------------------
(***************************************************************************)
(* Write combining, v16, as posted: commitfest entry 7171, at 514128c16f   *)
(* on PostgreSQL's e5aff2aa63.  Each action names its C function, in       *)
(* bufmgr.c unless it says otherwise.  An action ends wherever another     *)
(* process could change what the next one finds.                           *)
(*                                                                         *)
(* Simplified: any unpinned buffer may be a victim; a checkpoint takes its *)
(* redo point and marks the buffers in one step; recovery is a function of *)
(* what the power loss leaves.  StorageCombining puts the same batches in  *)
(* the storage design, which has the steps of recovery.                    *)
(*                                                                         *)
(* To break it, replace one of the operators under "The rules", as the     *)
(* rule-combining- models do.                                              *)
(***************************************************************************)
EXTENDS CombiningPatchState

Init ==
    /\ buf = [b \in Buffers |-> IF b \in Pages THEN BufferWith(b, NewPage(b)) ELSE FreeBuffer]
    /\ proc = [w \in Processes |-> Idle]
    /\ wal = [records |-> <<>>, flushed |-> 0, redo |-> 0, control |-> 0]
    /\ data = [p \in Pages |-> Block(NewPage(p))]
    /\ items = <<>> /\ up = TRUE /\ count = [event \in Events |-> 0]

-----------------------------------------------------------------------------
\* The rules

\* A writer waits for a content lock only if it can hold no other.  A backend that evicts may hold
\* some, so it never waits.
WaitsForLock(w) ==
    \/ proc[w].step = "lock page"
    \/ w \notin Backends /\ proc[w].batch = <<>>

\* A buffer may get another page until it is pinned, so its tag is compared again after that.
StillHolds(b, p) == buf[b].page = p

\* A batch is one run of blocks, within one file.
Follows(p, q) == q = p + 1
MayShareWrite(p, q) == SameFile(p, q)

\* The checkpointer begins its next batch with an item whose lock it could not get.
ItemsAfterBusyOne == items

\* A neighbor's LSN may advance until its buffer is locked.  The look-up keeps nothing of it, and
\* the batch's highest LSN is raised under the lock.
\* @type: ($process, Int) => Int;
MaxLsnAtLookUp(me, b) == me.maxLsn
\* @type: ($process, Int) => Int;
MaxLsnUnderLock(me, b) == Max({me.maxLsn, LsnOf(b)})

\* A neighbor whose WAL is not flushed is taken only if the victim's is not either.
\* @type: ($process, Int) => Bool;
WalAdmits(me, b) == me.allowPendingWal \/ ~XLogNeedsFlush(LsnOf(b))
\* @type: ($process, Int) => Bool;
WalAdmitsUnderLock(me, b) == WalAdmits(me, b)

\* The checksum is set in the buffer, and the write reads the buffer.  So the writer keeps its
\* locks to the end, and they exclude hints too (SharedBufferBeginSetHintBits).
LockerDuringWrite(w) == w
MaySetHint(b) == buf[b].locker = Nobody

\* AbortBufferIO: after an error, every buffer of the batch stays dirty.
CleanedByFailedWrite(w) == {}

\* IncrBufferRefCount: a backend's victim stays pinned when the batch's pins are dropped.
KeepsPin(w, b) == w \in Backends /\ b = proc[w].victim

-----------------------------------------------------------------------------
\* The workload

\* ReadBuffer, into a buffer that an evictor has freed.
ReadPage(p, b) ==
    /\ up /\ BuffersOf(p) = {} /\ buf[b] = FreeBuffer /\ data[p].cached.summed
    /\ buf' = [buf EXCEPT ![b] = BufferWith(p, data[p].cached)]
    /\ UNCHANGED <<proc, wal, data, items, up, count>>

\* The access methods order their locks so that backends do not deadlock with each other.  That
\* order need not be the blocks', so here one backend at a time may lock two pages, either way round.
PagesWanted(w) == Cardinality(proc[w].changing) + IF proc[w].step = "lock page" THEN 1 ELSE 0
MayLockAnother == \A w \in Backends : PagesWanted(w) <= 1

\* PinBuffer.
PinPage(w, b) ==
    /\ up /\ proc[w].step = "idle" /\ buf[b].page # 0 /\ b \notin proc[w].changing
    /\ IF proc[w].changing = {} THEN Happens("change") ELSE MayLockAnother /\ Happens("second page")
    /\ buf' = Pinned(w, b) /\ Becomes(w, Aiming(proc[w], "lock page", b, buf[b].page))
    /\ UNCHANGED <<wal, data, items, up>>

\* LockBuffer and MarkBufferDirty.
LockPage(w) ==
    LET b == proc[w].buffer IN
    /\ proc[w].step = "lock page" /\ buf[b].locker = Nobody
    /\ buf' = [Locked(w, b) EXCEPT ![b].dirty = TRUE, ![b].version.rows = @ \cup {0},
                                   ![b].version.summed = FALSE]
    /\ Becomes(w, [Idle EXCEPT !.changing = proc[w].changing \cup {b}])
    /\ UNCHANGED <<wal, data, items, up, count>>

\* XLogInsert, PageSetLSN and UnlockReleaseBuffer.
LogChange(w) ==
    LET mine == proc[w].changing
        Changed(b) == [buf[b].version EXCEPT !.rows = (@ \ {0}) \cup {NextLsn}, !.lsn = NextLsn,
                                             !.hint = FALSE]
        record == [pages |-> {buf[b].page : b \in mine},
                   images |-> {Changed(b) : b \in {a \in mine : LsnOf(a) <= wal.redo}}]
    IN  /\ proc[w].step = "idle" /\ mine # {}
        /\ wal' = [wal EXCEPT !.records = Append(@, record)]
        /\ buf' = [b \in Buffers |->
                    IF b \notin mine THEN buf[b]
                    ELSE [buf[b] EXCEPT !.version = Changed(b), !.locker = Nobody, !.pins = @ \ {w}]]
        /\ Becomes(w, Idle)
        /\ UNCHANGED <<data, items, up, count>>

\* MarkSharedBufferDirtyHint and XLogSaveBufferForHint.
SetHint(b) ==
    LET logs == ~buf[b].dirty /\ LsnOf(b) <= wal.redo
        hinted == [buf[b].version EXCEPT !.hint = TRUE, !.summed = FALSE,
                                         !.lsn = IF logs THEN NextLsn ELSE @]
    IN  /\ buf[b].page # 0 /\ ~buf[b].version.hint /\ MaySetHint(b) /\ Happens("hint")
        /\ buf' = [buf EXCEPT ![b].version = hinted, ![b].dirty = TRUE]
        /\ wal' = IF logs THEN [wal EXCEPT !.records = Append(@, [pages |-> {}, images |-> {hinted}])]
                  ELSE wal
        /\ UNCHANGED <<proc, data, items, up>>

\* RecordTransactionCommit, or the WAL writer.
Commit ==
    /\ XLogNeedsFlush(Len(wal.records)) /\ wal' = XLogFlush(Len(wal.records))
    /\ UNCHANGED <<buf, proc, data, items, up, count>>

-----------------------------------------------------------------------------
\* Taking a buffer into a batch

\* BufferLockAcquire or BufferLockConditional succeeds.  StartBufferIO would wait for a write under
\* way, but as long as writers keep their locks there is none.
GetsLock(w) == buf[proc[w].buffer].locker = Nobody /\ ~UnderIo(proc[w].buffer)
GivesUpLock(w) == buf[proc[w].buffer].locker # Nobody /\ ~WaitsForLock(w)

\* @type: ($process, Int) => $process;
Joined(me, b) == [me EXCEPT !.batch = IF me.side = "left" THEN <<b>> \o @ ELSE Append(@, b),
                            !.maxLsn = MaxLsnUnderLock(me, b)]

-----------------------------------------------------------------------------
\* Backends that evict, and the background writer

\* GetBufferFromClocksweep or GetBufferFromRing in freelist.c; BgwriterWriteBuffers.
PinVictim(w, b) ==
    /\ proc[w].step = "idle" /\ buf[b].page # 0 /\ buf[b].pins = {}
    /\ buf[b].dirty \/ w \in Backends
    /\ buf' = Pinned(w, b)
    /\ Becomes(w, IF buf[b].dirty THEN Aiming([proc[w] EXCEPT !.victim = b], "lock victim", b, buf[b].page)
                  ELSE [proc[w] EXCEPT !.victim = b, !.step = "invalidate"])
    /\ UNCHANGED <<wal, data, items, up, count>>

\* ClaimVictimBuffer and WriteBufferAndNeighbors, or BgwriterWriteBuffers; then
\* InitWriteBuffersOperation.  A bulk read may reject its victim (StrategyRejectBuffer), which is as
\* if it had not been chosen.
LockVictim(w) ==
    LET me == proc[w]
        b == me.victim
    IN  /\ me.step = "lock victim"
        /\ \/ /\ GetsLock(w) /\ buf[b].dirty /\ buf' = Locked(w, b)
              /\ Becomes(w, [me EXCEPT !.step = "look up", !.buffer = 0, !.side = "left", !.batch = <<b>>,
                                       !.maxLsn = LsnOf(b), !.allowPendingWal = XLogNeedsFlush(LsnOf(b))])
           \/ /\ GetsLock(w) /\ ~buf[b].dirty /\ w \in Backends
              /\ UNCHANGED buf /\ Becomes(w, Aiming(me, "invalidate", 0, 0))
           \/ /\ GivesUpLock(w) \/ (GetsLock(w) /\ ~buf[b].dirty /\ w \notin Backends)
              /\ buf' = Unpinned(w, b) /\ Becomes(w, Rested(me))
        /\ UNCHANGED <<wal, data, items, up, count>>

\* GatherContiguousDirtyBuffers leaves a side at the first block that it cannot have.
\* @type: $process => $process;
SideEnded(me) ==
    IF me.side = "left" THEN Aiming([me EXCEPT !.side = "right"], "look up", 0, buf[me.victim].page)
    ELSE Aiming(me, "flush", 0, 0)

\* LookupBufferForTag, and the checks of PrepareOrRejectEagerWriteBuffer that need no pin.
LookUpNeighbor(w) ==
    LET me == proc[w]
        p == IF me.side = "left" THEN me.page - 1 ELSE me.page + 1
        found == IF Len(me.batch) = CombineLimit \/ p \notin Pages \/ ~MayShareWrite(me.page, p) THEN {}
                 ELSE {b \in BuffersOf(p) : buf[b].dirty /\ buf[b].pins = {} /\ WalAdmits(me, b)}
    IN  /\ me.step = "look up"
        /\ IF found = {} THEN Becomes(w, SideEnded(me))
           ELSE \E b \in found :
                Becomes(w, Aiming([me EXCEPT !.maxLsn = MaxLsnAtLookUp(me, b)], "pin neighbor", b, p))
        /\ UNCHANGED <<buf, wal, data, items, up, count>>

\* PrepareOrRejectEagerWriteBuffer: PinBuffer, which skips an invalid buffer, and the tag again.
PinNeighbor(w) ==
    LET me == proc[w] IN
    /\ me.step = "pin neighbor"
    /\ IF buf[me.buffer].page # 0 /\ StillHolds(me.buffer, me.page)
       THEN buf' = Pinned(w, me.buffer) /\ Becomes(w, [me EXCEPT !.step = "lock neighbor"])
       ELSE UNCHANGED buf /\ Becomes(w, SideEnded(me))
    /\ UNCHANGED <<wal, data, items, up, count>>

\* The rest of it: the lock, the LSN again, and StartBufferIO, which refuses a clean buffer.
LockNeighbor(w) ==
    LET me == proc[w]
        b == me.buffer
        suits == buf[b].dirty /\ WalAdmitsUnderLock(me, b)
    IN  /\ me.step = "lock neighbor"
        /\ \/ /\ GetsLock(w) /\ suits
              /\ buf' = Locked(w, b) /\ Becomes(w, Aiming(Joined(me, b), "look up", 0, me.page))
           \/ /\ GivesUpLock(w) \/ (GetsLock(w) /\ ~suits)
              /\ buf' = Unpinned(w, b) /\ Becomes(w, SideEnded(me))
        /\ UNCHANGED <<wal, data, items, up, count>>

\* InvalidateVictimBuffer, which takes a count of one pin to be its own.
InvalidateVictim(w) ==
    LET b == proc[w].victim IN
    /\ proc[w].step = "invalidate"
    /\ buf' = IF Cardinality(buf[b].pins) = 1 /\ ~buf[b].dirty THEN [buf EXCEPT ![b] = FreeBuffer]
              ELSE Unpinned(w, b)
    /\ Becomes(w, Rested(proc[w]))
    /\ UNCHANGED <<wal, data, items, up, count>>

-----------------------------------------------------------------------------
\* The checkpointer

\* CreateCheckPoint's redo point; CheckPointBuffers marks the dirty buffers and sorts them.
BeginCheckpoint ==
    LET inOrder == SelectSeq(AsSequence([p \in Pages |-> p]),
                             LAMBDA p : \E b \in BuffersOf(p) : buf[b].dirty)
    IN  /\ up /\ proc[Checkpointer] = Idle /\ Happens("checkpoint")
        /\ wal' = [wal EXCEPT !.redo = Len(wal.records)]
        /\ buf' = [b \in Buffers |-> [buf[b] EXCEPT !.needed = buf[b].dirty]]
        /\ items' = AsSequence([i \in DOMAIN inOrder |->
                        [buffer |-> CHOOSE b \in BuffersOf(inOrder[i]) : TRUE, page |-> inOrder[i]]])
        /\ Becomes(Checkpointer, [Idle EXCEPT !.step = "item"])
        /\ UNCHANGED <<data, up>>

\* A `break` from the inner loop of CheckPointBuffers.
EndBatch(left) ==
    LET me == proc[Checkpointer] IN
    items' = left /\ Becomes(Checkpointer, Aiming(me, IF me.batch = <<>> THEN "item" ELSE "flush", 0, 0))

\* That loop, up to its reading of the buffer's flags.
ExamineItem ==
    LET me == proc[Checkpointer]
        item == Head(items)
        ends == \/ items = <<>> \/ Len(me.batch) = CombineLimit
                \/ ~Follows(me.page, item.page) \/ ~MayShareWrite(me.page, item.page)
    IN  /\ me.step = "item" /\ (items # <<>> \/ me.batch # <<>>)
        /\ IF me.batch # <<>> /\ ends THEN EndBatch(items)
           ELSE IF ~(buf[item.buffer].needed /\ buf[item.buffer].dirty) THEN EndBatch(Tail(items))
           ELSE Becomes(Checkpointer, Aiming(me, "pin item", item.buffer, item.page)) /\ UNCHANGED items
        /\ UNCHANGED <<buf, wal, data, up, count>>

\* Its PinBuffer, and the tag again.
PinItem ==
    LET me == proc[Checkpointer] IN
    /\ me.step = "pin item"
    /\ IF buf[me.buffer].page # 0 /\ StillHolds(me.buffer, me.page)
       THEN /\ buf' = Pinned(Checkpointer, me.buffer) /\ UNCHANGED items
            /\ Becomes(Checkpointer, [me EXCEPT !.step = "lock item"])
       ELSE UNCHANGED buf /\ EndBatch(Tail(items))
    /\ UNCHANGED <<wal, data, up, count>>

\* Its lock, and StartBufferIO.
LockItem ==
    LET w == Checkpointer
        b == proc[w].buffer
    IN  /\ proc[w].step = "lock item"
        /\ \/ /\ GetsLock(w) /\ buf[b].dirty /\ buf' = Locked(w, b) /\ items' = Tail(items)
              /\ Becomes(w, Aiming(Joined(proc[w], b), "item", 0, proc[w].page))
           \/ GetsLock(w) /\ ~buf[b].dirty /\ buf' = Unpinned(w, b) /\ EndBatch(Tail(items))
           \/ GivesUpLock(w) /\ buf' = Unpinned(w, b) /\ EndBatch(ItemsAfterBusyOne)
        /\ UNCHANGED <<wal, data, up, count>>

\* ProcessSyncRequests in sync.c.
SyncDataFiles ==
    /\ proc[Checkpointer].step = "item" /\ items = <<>> /\ proc[Checkpointer].batch = <<>>
    /\ data' = [p \in Pages |-> Sync(data[p])]
    /\ Becomes(Checkpointer, [Idle EXCEPT !.step = "control"])
    /\ UNCHANGED <<buf, wal, items, up, count>>

\* The rest of CreateCheckPoint in xlog.c.
CompleteCheckpoint ==
    /\ proc[Checkpointer].step = "control"
    /\ wal' = [XLogFlush(Len(wal.records)) EXCEPT !.control = wal.redo]
    /\ Becomes(Checkpointer, Idle)
    /\ UNCHANGED <<buf, data, items, up, count>>

-----------------------------------------------------------------------------
\* Writing a batch

Batch(w) == Elements(proc[w].batch)
FirstPage(w) == buf[proc[w].batch[1]].page
\* What the write puts in block p.  Only the first buffer's tag says where it goes.
Written(w, p) == buf[proc[w].batch[p - FirstPage(w) + 1]].version
Target(w) == FirstPage(w)..(FirstPage(w) + Len(proc[w].batch) - 1)

\* WriteBuffers: XLogFlush, and PagesSetChecksum in bufpage.c.
FlushAndSum(w) ==
    /\ proc[w].step = "flush"
    /\ wal' = XLogFlush(proc[w].maxLsn)
    /\ buf' = [b \in Buffers |-> IF b \notin Batch(w) THEN buf[b]
                                 ELSE [buf[b] EXCEPT !.version.summed = TRUE, !.locker = LockerDuringWrite(w)]]
    /\ Becomes(w, [proc[w] EXCEPT !.step = "write", !.maxLsn = 0, !.side = "", !.allowPendingWal = FALSE])
    /\ UNCHANGED <<data, items, up, count>>

\* WriteBuffers: smgrwritev.
WriteVector(w) ==
    /\ proc[w].step = "write"
    /\ data' = [p \in Pages |-> IF p \in Target(w) THEN Write(data[p], Written(w, p)) ELSE data[p]]
    /\ Becomes(w, [proc[w] EXCEPT !.step = "complete"])
    /\ UNCHANGED <<buf, wal, items, up, count>>

\* TerminateBufferIO and UnlockReleaseBuffer, for each buffer of the batch.
Released(w, cleaned, stillPinned) ==
    [b \in Buffers |->
        IF b \notin Batch(w) THEN buf[b]
        ELSE [buf[b] EXCEPT !.dirty = @ /\ b \notin cleaned, !.needed = @ /\ b \notin cleaned,
                            !.locker = IF @ = w THEN Nobody ELSE @,
                            !.pins = IF b \in stillPinned THEN @ ELSE @ \ {w}]]

\* CompleteWriteBuffers.
CompleteWrite(w) ==
    /\ proc[w].step = "complete"
    /\ buf' = Released(w, Batch(w), {b \in Buffers : KeepsPin(w, b)})
    /\ Becomes(w, CASE w = Checkpointer -> [Idle EXCEPT !.step = "item"]
                    [] w \in Backends -> [proc[w] EXCEPT !.step = "invalidate", !.batch = <<>>]
                    [] OTHER -> Idle)
    /\ UNCHANGED <<wal, data, items, up, count>>

-----------------------------------------------------------------------------
\* Faults

\* mdwritev in md.c writes part of the vector, up to the middle of a block, and then raises an
\* ERROR.  That ends a checkpoint.  In the middle of a change it would be a PANIC.
WriteFails(w) ==
    /\ proc[w].step = "write" /\ proc[w].changing = {} /\ Happens("write error")
    /\ \E last \in Target(w) :
        data' = [p \in Pages |-> IF p \notin Target(w) \/ p > last THEN data[p]
                                 ELSE Write(data[p], IF p = last THEN Invalid ELSE Written(w, p))]
    /\ buf' = Released(w, CleanedByFailedWrite(w), {})
    /\ Becomes(w, Idle) /\ items' = IF w = Checkpointer THEN <<>> ELSE items
    /\ UNCHANGED <<wal, up>>

\* Each page of a combined write survives, is lost or tears by itself.
PowerLoss ==
    /\ up /\ Allowed("power loss") /\ up' = FALSE
    /\ \E left \in Combinations([p \in Pages |-> Outcomes(data[p], LAMBDA u, v : u # v, Invalid)], PageCount) :
        data' = [p \in Pages |-> Block(left[p])]
    /\ wal' = [wal EXCEPT !.records = SubSeq(@, 1, wal.flushed), !.redo = wal.control]
    /\ buf' = [b \in Buffers |-> FreeBuffer] /\ proc' = [w \in Processes |-> Idle] /\ items' = <<>>
    /\ count' = [event \in Events |-> 0]

-----------------------------------------------------------------------------
GoesOn(w) ==
    \/ LockPage(w) \/ LockVictim(w) \/ LookUpNeighbor(w) \/ PinNeighbor(w) \/ LockNeighbor(w)
    \/ FlushAndSum(w) \/ WriteVector(w) \/ CompleteWrite(w) \/ InvalidateVictim(w)
CheckpointGoesOn == ExamineItem \/ PinItem \/ LockItem \/ SyncDataFiles \/ CompleteCheckpoint

Next ==
    \/ \E p \in Pages, b \in Buffers : ReadPage(p, b)
    \/ \E w \in Backends : LogChange(w) \/ \E b \in Buffers : PinPage(w, b)
    \/ \E b \in Buffers : SetHint(b) \/ \E w \in Evictors : PinVictim(w, b)
    \/ \E w \in Processes : GoesOn(w) \/ WriteFails(w)
    \/ Commit \/ BeginCheckpoint \/ CheckpointGoesOn \/ PowerLoss

Spec == Init /\ [][Next]_vars

\* Work that has begun goes on when it can.  A backend does not evict for ever within one change.
FairSpec ==
    /\ Spec /\ WF_vars(CheckpointGoesOn)
    /\ \A w \in Processes : WF_vars(GoesOn(w))
    /\ \A w \in Backends : SF_vars(LogChange(w))

-----------------------------------------------------------------------------
\* What must hold

RowsOf(p) == {lsn \in DOMAIN wal.records : p \in wal.records[lsn].pages}

\* XLogReadBufferForRedo restores an image whatever the page holds, and applies a record without
\* one if it is past the page's LSN.
Recovered(p) ==
    LET images == {v \in UNION {wal.records[lsn].images : lsn \in (wal.control + 1)..Len(wal.records)} :
                       v.of = p}
        start == IF images = {} THEN data[p].cached
                 ELSE [(CHOOSE v \in images : \A u \in images : u.lsn <= v.lsn) EXCEPT !.summed = TRUE]
    IN  [start EXCEPT !.rows = @ \cup {lsn \in RowsOf(p) : lsn > Max({start.lsn, wal.control})}]

\* What a query gets: now, or after the recovery from a power loss.
Served(p) ==
    IF ~up THEN Recovered(p)
    ELSE IF BuffersOf(p) = {} THEN data[p].cached
    ELSE LET b == CHOOSE a \in BuffersOf(p) : TRUE
         IN  [buf[b].version EXCEPT !.rows = @ \ {0}, !.summed = TRUE]

NoTornPageServed == \A p \in Pages : Served(p).summed
NoForeignPageServed == \A p \in Pages : Served(p).summed => Served(p).of = p
NoStalePageServed == \A p \in Pages : Served(p).summed /\ Served(p).of = p => Served(p).rows = RowsOf(p)

WalBeforeData == \A p \in Pages : \A v \in Versions(data[p]) : v.lsn <= wal.flushed /\ 0 \notin v.rows

\* Or else mdwritev raises an error, or writes a page into another relation.
BatchIsInOneFile == \A w \in Processes : proc[w].step = "write" => \A p \in Target(w) : SameFile(FirstPage(w), p)

\* A buffer keeps its page for as long as a process believes that it has pinned it.
PinnedPageStays ==
    \A w \in Processes :
        proc[w].step \in LockSteps => w \in buf[proc[w].buffer].pins /\ buf[proc[w].buffer].page # 0

NoPinIsLeaked ==
    \A w \in Processes : proc[w].step = "idle" => {b \in Buffers : w \in buf[b].pins} = proc[w].changing

\* The patch's promise about its cost: neighbors add no WAL flush to an eviction that needed none.
NeighborsAddNoFlush ==
    \A w \in Evictors : proc[w].step = "flush" /\ ~proc[w].allowPendingWal => ~XLogNeedsFlush(proc[w].maxLsn)

\* Content locks have no deadlock detector, so no processes may wait for each other.
NoDeadlock ==
    ~\E stuck \in SUBSET Processes \ {{}} : \A w \in stuck :
        proc[w].step \in LockSteps /\ WaitsForLock(w) /\ buf[proc[w].buffer].locker \in stuck

\* Every checkpoint, eviction and change comes to an end.
WorkFinishes == \A w \in Processes : []<>(proc[w] = Idle)
=============================================================================
