---------------------------- MODULE SyncRequests -----------------------------
(***************************************************************************)
(* How a file comes to be synced: backends forward requests through a      *)
(* shared queue, and the checkpointer absorbs them into pendingOps and     *)
(* works that off, one file at a time.  A file may be missing, empty or    *)
(* hold its page.  The checkpointer's own writes are like a backend's,     *)
(* forwarded and absorbed at once.                                         *)
(*                                                                         *)
(* With DoubleWrites, it also says what "sync the data files" means for a  *)
(* writer of the sound buffer.                                             *)
(*                                                                         *)
(* Simplified: an unlink is durable at once, though PostgreSQL does not    *)
(* sync the directory.  No fsync fails, no counter wraps around, and       *)
(* SYNC_FILTER_REQUEST is left out.                                        *)
(***************************************************************************)
EXTENDS Checkpointing

CONSTANTS
    MainForks,          \* the files that a drop only empties, and a checkpoint unlinks
    QueueSize,
    DoubleWrites

ASSUME MainForks \subseteq Pages

\* own.queue: CheckpointerShmem->requests, which takes the place of `requests`.
\* own.table: the checkpointer's pendingOps and pendingUnlinks.  An entry that is canceled is as good as none.
\* own.syncCycle, own.checkpointCycle: sync_cycle_ctr and checkpoint_cycle_ctr.
\* own.retrying: the file that it has just failed to find, or "".
\* own.slots: the files of the pages whose doublewrite slots are not free.
Init == InitWith([queue |-> <<>>, table |-> [syncs |-> {}, unlinks |-> {}], syncCycle |-> 0,
                  checkpointCycle |-> 0, retrying |-> "", slots |-> {}])

Request(type, f) == [type |-> type, file |-> f]
Entry(f, cycle) == [file |-> f, cycle |-> cycle]
Without(entries, f) == {e \in entries : e.file # f}
Places(queue, Kept(_)) == SelectSeq([i \in DOMAIN queue |-> i], Kept)

\* ---- The rules ----

\* mdcreate asks for a sync, since a file that stays empty gets no other.
AfterCreation == "ForwardRequest"

\* mdunlinkfork cancels the request before the file goes.
BeforeUnlink == "ForwardForget"

\* register_dirty_segment: a backend that finds the queue full syncs the file itself.
SyncedInstead(f) == Synced({f})

\* CompactCheckpointerRequestQueue keeps the last of equal requests, as a forget may lie between them.
Superseded(queue, i) == \E j \in (i + 1)..Len(queue) : queue[j] = queue[i]

\* RememberSyncRequest: an entry keeps the cycle of its oldest request.
WithSync(entries, f) == IF Without(entries, f) # entries THEN entries ELSE entries \cup {Entry(f, own.syncCycle)}

\* ProcessSyncRequests absorbs first: a backend may have written a page that BufferSync then found clean.
AbsorbedBeforeSync == own.queue

\* SyncPostCheckpoint: a name is given up only by a checkpoint that began after the drop.
Unlinkable(entry) == entry.cycle # own.checkpointCycle

\* A writer cannot see pendingOps, so it syncs the files that its slots name, and leaves the requests alone.
FilesOfSlots == own.slots

\* ---- ForwardSyncRequest ----

Compacted ==
    LET kept == Places(own.queue, LAMBDA i : ~Superseded(own.queue, i))
    IN  IF Len(own.queue) < QueueSize THEN own.queue ELSE [i \in DOMAIN kept |-> own.queue[kept[i]]]
HasRoom == Len(Compacted) < QueueSize
Forward(b, type) == HasRoom /\ own' = [own EXCEPT !.queue = Append(Compacted, Request(type, backend[b].page))]

\* ---- Backends ----

\* mdcreate
CreateFile(b, f) ==
    /\ At(b, "idle") /\ RoomForChange /\ f \notin Locked /\ data[f].cached = Missing
    /\ Lock(b, f, "relation", AfterCreation) /\ WriteOut(f, Absent)
    /\ UNCHANGED <<log, server, pool, requests, own>>

\* log_smgrcreate
LogCreate(b) ==
    /\ At(b, "LogCreate") /\ Finish(b) /\ Insert(Record("create", backend[b].page))
    /\ Discard(backend[b].page, Absent) /\ UNCHANGED <<server, files, own>>

\* FlushBuffer, up to FileWriteV in mdwritev
WriteBlock(b, f) ==
    /\ At(b, "idle") /\ f \in dirty \ Locked /\ Lock(b, f, "buffer", "ForwardRequest")
    /\ FlushWalFor(f) /\ WriteOut(f, buffer[f])
    /\ own' = IF DoubleWrites THEN [own EXCEPT !.slots = @ \cup {f}] ELSE own
    /\ UNCHANGED <<server, pool, requests>>

\* Only now is the buffer clean.
AfterRequest(b) ==
    IF backend[b].lock = "buffer" THEN Finish(b) /\ Clean(backend[b].page) /\ UNCHANGED buffer
    ELSE Goto(b, "LogCreate") /\ UNCHANGED pool

\* register_dirty_segment
ForwardRequest(b) ==
    At(b, "ForwardRequest") /\ Forward(b, "sync") /\ AfterRequest(b) /\ UNCHANGED <<log, server, files>>

\* It does not compact in a critical section.
SyncInBackend(b) ==
    /\ At(b, "ForwardRequest") /\ Len(own.queue) = QueueSize /\ AfterRequest(b)
    /\ data' = SyncedInstead(backend[b].page) /\ UNCHANGED <<log, server, requests, own>>

\* The commit, and DropRelationsAllBuffers.  Nothing delays a checkpoint from here on.
DropFile(b, f) ==
    /\ At(b, "idle") /\ RoomForChange /\ f \notin Locked /\ buffer[f] # Missing
    /\ InsertAndFlush(Record("drop", f)) /\ Discard(f, Missing) /\ Lock(b, f, "relation", "EmptyFile")
    /\ UNCHANGED <<server, files, own>>

\* do_truncate in mdunlinkfork
EmptyFile(b) ==
    /\ At(b, "EmptyFile") /\ WriteOut(backend[b].page, Absent)
    /\ Goto(b, IF backend[b].page \in MainForks THEN "ForwardUnlink" ELSE BeforeUnlink)
    /\ UNCHANGED <<log, server, pool, requests, own>>

\* register_unlink_segment and register_forget_request, which wait for room
ForwardUnlink(b) ==
    At(b, "ForwardUnlink") /\ Forward(b, "unlink") /\ Finish(b) /\ UNCHANGED <<log, server, pool, files>>
ForwardForget(b) ==
    At(b, "ForwardForget") /\ Forward(b, "forget") /\ Goto(b, "UnlinkFile") /\ UNCHANGED <<log, server, pool, files>>

Unlinked(gone) == [f \in Pages |-> IF f \in gone THEN Block(Missing) ELSE data[f]]

UnlinkFile(b) ==
    /\ At(b, "UnlinkFile") /\ Finish(b) /\ data' = Unlinked({backend[b].page})
    /\ UNCHANGED <<log, server, pool, requests, own>>

\* FreeSlots of Storage.  A file that is gone needs no sync.
FreeSlots ==
    /\ Running /\ own.slots # {} /\ data' = Synced(FilesOfSlots) /\ own' = [own EXCEPT !.slots = {}]
    /\ UNCHANGED <<log, server, pool, requests, backend>>

\* ---- The checkpointer ----

\* RememberSyncRequest
Remember(table, request) ==
    CASE request.type = "sync" -> [table EXCEPT !.syncs = WithSync(@, request.file)]
      [] request.type = "forget" -> [table EXCEPT !.syncs = Without(@, request.file)]
      [] request.type = "unlink" -> [table EXCEPT !.unlinks = @ \cup {Entry(request.file, own.checkpointCycle)}]

\* `own` once these requests from the front of the queue are absorbed.
Absorbed(front) ==
    LET upTo[i \in 0..Len(front)] == IF i = 0 THEN own.table ELSE Remember(upTo[i - 1], front[i])
    IN  [own EXCEPT !.table = upTo[Len(front)], !.queue = SubSeq(@, Len(front) + 1, Len(@))]

AbsorbSyncRequests ==
    /\ Running /\ own.queue # <<>> /\ own.retrying = "" /\ own' = Absorbed(own.queue)
    /\ UNCHANGED <<log, server, pool, files, backend>>

SyncPreCheckpoint ==
    /\ RoomForCheckpoint /\ Step("idle", "BeginCheckpoint")
    /\ own' = [Absorbed(own.queue) EXCEPT !.checkpointCycle = @ + 1] /\ UNCHANGED <<log, pool, files, backend>>

\* ProcessSyncRequests, before its loop
BeginSyncCycle ==
    /\ needed = {} /\ Step("ProcessSyncRequests", "SyncFile")
    /\ own' = [Absorbed(AbsorbedBeforeSync) EXCEPT !.syncCycle = @ + 1] /\ UNCHANGED <<log, pool, files, backend>>

Due == {e.file : e \in {entry \in own.table.syncs : entry.cycle # own.syncCycle}}
IsNext(f) == checkpoint.step = "SyncFile" /\ IF own.retrying = "" THEN f \in Due ELSE f = own.retrying

\* mdsyncfiletag
SyncFile(f) ==
    /\ IsNext(f) /\ data[f].cached # Missing /\ data' = Synced({f})
    /\ own' = [own EXCEPT !.table.syncs = Without(@, f), !.retrying = ""]
    /\ UNCHANGED <<log, server, pool, requests, backend>>

\* ENOENT.  It absorbs, and tries once more unless that cancels the entry.
MissFile(f) ==
    LET after == Absorbed(own.queue)
    IN  /\ IsNext(f) /\ data[f].cached = Missing
        /\ Step("SyncFile", IF own.retrying = f THEN "PANIC" ELSE "SyncFile")
        /\ own' = [after EXCEPT !.retrying = IF Without(after.table.syncs, f) = after.table.syncs THEN "" ELSE f]
        /\ UNCHANGED <<log, pool, files, backend>>

EndSyncCycle ==
    /\ Due = {} /\ own.retrying = "" /\ Step("SyncFile", "NoteCompleteDelays")
    /\ UNCHANGED <<log, pool, files, backend, own>>

SyncPostCheckpoint ==
    LET old == {entry \in own.table.unlinks : Unlinkable(entry)}
    IN  /\ Step("EndCheckpoint", "idle") /\ data' = Unlinked({entry.file : entry \in old})
        /\ own' = [own EXCEPT !.table.unlinks = @ \ old] /\ UNCHANGED <<log, pool, requests, backend>>

Next ==
    \/ \E b \in Backends :
           \/ \E f \in Pages : CreateFile(b, f) \/ WriteBlock(b, f) \/ DropFile(b, f)
           \/ LogCreate(b) \/ ForwardRequest(b) \/ SyncInBackend(b)
           \/ EmptyFile(b) \/ ForwardUnlink(b) \/ ForwardForget(b) \/ UnlinkFile(b)
    \/ \E f \in Pages : ChangePage(f) \/ SyncFile(f) \/ MissFile(f)
    \/ AbsorbSyncRequests \/ SyncPreCheckpoint \/ BeginCheckpoint \/ NoteStartDelays \/ BufferSync
    \/ BeginSyncCycle \/ EndSyncCycle \/ NoteCompleteDelays \/ LogCheckpoint \/ UpdateControlFile
    \/ SyncPostCheckpoint \/ FreeSlots \/ PowerLoss \/ ProcessCrash

\* ---- What must hold, beside RecoversTheLog ----

TypeOK ==
    /\ SharedTypeOK
    /\ own.queue \in Seq([type : {"sync", "forget", "unlink"}, file : Pages]) /\ Len(own.queue) <= QueueSize
    /\ own.table.syncs \subseteq [file : Pages, cycle : 0..own.syncCycle]
    /\ own.table.unlinks \subseteq [file : Pages, cycle : 0..own.checkpointCycle]
    /\ own.retrying \in Pages \cup {""} /\ own.slots \subseteq Pages

NeverPanics == checkpoint.step # "PANIC"

\* Or redo of the drop could remove a new relation of that number, which wal_level = minimal has not logged.
NameOutlivesItsDrop ==
    \A f \in MainForks : Running /\ data[f].cached = Missing => \A lsn \in Lsns({"drop"}) : wal[lsn].page = f => lsn <= control.redo

\* Rule 4 of the sound buffer.
SlotOutlivesItsWrite == DoubleWrites => \A f \in Pages \ own.slots : \A page \in data[f].unsynced : page.kind # "page"

\* For the model of a long queue, which is about the order of requests alone.
CheckpointComesLast == checkpoint' # checkpoint => ~RoomForChange /\ Locked = {""}

\* For the model of an unsynced truncation, which a slow drop would break sooner.
DropIsQuick == \A b \in Backends : At(b, "EmptyFile") => backend'[b].step \notin {"EmptyFile", "down"}

\* ---- Wrong rules, for the models that must fail ----

NoRequest == "LogCreate"
NoForget == "UnlinkFile"
NoSync(f) == data
SupersededByEarlier(queue, i) == \E j \in 1..(i - 1) : queue[j] = queue[i]
WithNewestSync(entries, f) == Without(entries, f) \cup {Entry(f, own.syncCycle)}
Nothing == <<>>
AnyEntry(entry) == TRUE
FilesInQueue == {own.queue[i].file : i \in DOMAIN own.queue}
=============================================================================
