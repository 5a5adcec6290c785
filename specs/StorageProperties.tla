------------------------- MODULE StorageProperties -------------------------
(***************************************************************************)
(* What must hold of the storage design.                                   *)
(***************************************************************************)
EXTENDS StorageFaults

Open == phase = "running"

Lsns == 0..Len(wal)
PageValues == [kind : {"page", "blank", "torn", "none"}, lsn : Nat, rows : Seq(Nat), hint : BOOLEAN]
WalRecords == [kind : {"change", "init", "hint", "truncate", "drop", "checkpoint"}, page : 0..PageCount,
               image : PageValues, redo : Nat, mode : AllModes \cup {""}]
ControlFiles == [checkpoint : Nat, redo : Nat, mode : AllModes \cup {""}, standby : BOOLEAN, minRecovery : Nat]
\* @type: Set(a) => Set($block);
Blocks(values) == [cached : values, durable : values, unsynced : SUBSET values]
\* @type: (Int -> a, Set(a)) => Bool;
OnSlots(f, values) == \E n \in SlotCounts \cup {0} : f \in [1..n -> values]

\* What each variable can hold.  Its declaration in Storage says what it means.
TypeOK ==
    /\ mode \in Modes \cup {""}
    /\ OnSlots(slotState, {"free", "claimed", "written", "syncing"})
    /\ phase \in {"running", "down", "recovering", "finishing", "failed"}
    /\ wal \in Seq(WalRecords)
    /\ written \in Lsns /\ flushed \in 0..written /\ durable \in 0..written
    /\ removed \in Blocks(Lsns)
    /\ acked \in Lsns
    /\ data \in [Pages -> Blocks(PageValues)]
    /\ OnSlots(copies, Blocks([page : 0..PageCount, image : PageValues, redo : Nat]))
    /\ control \in ControlFiles
    /\ buffer \in [Pages -> PageValues]
    /\ dirty \subseteq Cached /\ justDirtied \subseteq dirty /\ needed \subseteq dirty
    /\ locked \in [Backends -> Cached \cup {0}]
    /\ batch \in [Writers -> [first : 0..PageCount, images : Seq(PageValues), redo : Lsns,
                              slots : Seq(DOMAIN slotState)]]
    /\ redoPtr \in Lsns /\ checkpointLsn \in Lsns /\ replayed \in Lsns
    /\ invalid \subseteq Pages
    /\ backup \in [label : ControlFiles, pages : Seq(PageValues)]
    /\ faults \in Nat
    /\ DOMAIN pc = ProcSet

Promise == INSTANCE Contract WITH
    log <- AsSequence([lsn \in DOMAIN wal |-> [adds |-> IF AddsRow(wal[lsn]) THEN {wal[lsn].page} ELSE {},
                                               clears |-> PagesCut(wal[lsn])]]),
    open <- Open,
    rows <- [p \in Pages |-> IF ~Open THEN <<>>
                             ELSE IF Visible(p) = Torn THEN <<0>> ELSE Visible(p).rows]

KeepsContract == Promise!Spec

\* The rows that the first n records leave on a page.
RowsAt(n, p) ==
    LET lastCut == Max({0} \cup {lsn \in 1..n : p \in PagesCut(wal[lsn])})
    IN  SelectSeq(AsSequence([lsn \in 1..n |-> lsn]),
                  LAMBDA lsn : wal[lsn].page = p /\ AddsRow(wal[lsn]) /\ lsn > lastCut)

\* @type: Seq(a) => Set(a);
Elements(sequence) == {sequence[i] : i \in DOMAIN sequence}

\* What was acknowledged is in durable WAL, and on its page whenever the database is open.
AckedCommitsSurvive ==
    /\ acked <= durable
    /\ Open => \A p \in Pages : \A lsn \in Elements(RowsAt(Len(wal), p)) :
                   lsn <= acked => lsn \in Elements(Visible(p).rows)

\* A standby answers queries once it has passed its minimum recovery point.
HotStandby ==
    control.standby /\ pc["startup"] \in {"Redo", "EndRedo"} /\ replayed >= control.minRecovery

\* Neither a query nor redo ever needs a torn page.
NoTornPageServed ==
    /\ Open \/ HotStandby => \A p \in Pages : Visible(p) # Torn
    /\ pc["startup"] = "Redo" /\ ReadsPage(wal[replayed + 1]) => Visible(wal[replayed + 1].page) # Torn

\* A whole page holds exactly the log's rows: none is missing, doubled, another page's, or from
\* WAL that was lost.
PagesMatch(n) == \A p \in Pages : Visible(p) = Torn \/ Visible(p).rows = RowsAt(n, p)
NoStalePageServed == Open => PagesMatch(Len(wal))
StandbyIsConsistent == HotStandby => PagesMatch(replayed)

\* No page or copy can reach the disk ahead of its WAL.
WalBeforeData ==
    /\ \A p \in Pages : \A page \in Versions(data[p]) : page.lsn <= durable
    /\ \A s \in DOMAIN copies : \A copy \in Versions(copies[s]) : copy.image.lsn <= durable

\* However often it is interrupted, recovery finds its WAL and does not give up.
RecoverySucceeds ==
    phase # "failed" /\ removed.cached <= control.redo /\ control.checkpoint <= durable

BackupRestores == control.standby => RecoverySucceeds /\ NoTornPageServed /\ StandbyIsConsistent

\* After XLogFlush(lsn), XLogNeedsFlush(lsn) is false.
FlushChecksAgree ==
    \A w \in Writers : pc[w] \in {"CopyPages", "SyncCopies", "WritePages"}
                       => ~NeedsFlush(FlushTarget(batch[w].images))

-----------------------------------------------------------------------------
\* A step that finishes work is taken in the end.  Nothing obliges anyone to begin new work.
\* Writers do not queue for slots, so under endless work a large batch could starve.
Fairness ==
    /\ \A b \in Backends : WF_vars(LogChange(b))
    /\ \A w \in Writers : WF_vars(FlushWal(w) \/ CopyPages(w) \/ SyncCopies(w) \/ WritePages(w))
    /\ WF_vars(StartWrite("checkpointer"))
    /\ WF_vars(WriteWal) /\ WF_vars(SyncWal) /\ WF_vars(Commit) /\ WF_vars(Reclaimer)
    /\ WF_vars(SyncData \/ LogCheckpoint \/ UpdateControlFile \/ RemoveOldWal)
    /\ WF_vars(Startup) /\ WF_vars(phase = "finishing" /\ BeginCheckpoint)
    /\ WF_vars(phase = "recovering" /\ (EvictPage \/ \E w \in Evictors : StartWrite(w)))

FairSpec == Init /\ [][NextOrFault]_vars /\ Fairness

WritesFinish == \A w \in Writers : []<>(pc[w] = "StartWrite")
CheckpointsFinish == []<>(pc["checkpoint"] = "BeginCheckpoint")
RecoveryFinishes == []<>Open
=============================================================================
