---------------------------- MODULE StorageProof ----------------------------
(***************************************************************************)
(* The lemmas that make StorageCore's properties inductive.  The first     *)
(* eight hold in both modes.  models/proofs/lemmas.toml explains each.     *)
(***************************************************************************)
EXTENDS StorageCore

Working == phase \in {"running", "redo"}
MayTear(p) == CanSurvive(Data(p), Torn)
\* A failed fsync has dropped the write, and the cache still shows it.
IsStranded(p) == p \notin unsynced /\ cached[p] # oldest[p]

PositionsInOrder ==
    /\ NoLater(Origin, control.at) /\ NoLater(control.at, durable) /\ NoLater(durable, inserted)
    /\ NoLater(acked, durable)
    /\ NoLater(control.at, redoPtr.at) /\ NoLater(redoPtr.at, inserted)
    /\ removed <= control.lsn /\ control.lsn <= redoPtr.lsn /\ redoPtr.lsn <= endLsn
    /\ redoPtr.lsn = endLsn => redoPtr.at = inserted
    /\ checkpoint = "idle" \/ redoPtr.lsn = control.lsn => redoPtr.at = control.at
    /\ checkpoint = "idle" => redoPtr.lsn = control.lsn

RecoveryIsOrderly ==
    /\ failed = {}
    /\ phase # "running" => checkpoint = "idle" /\ locked = {} /\ NoLater(control.at, replayed)
    /\ phase \notin {"running", "down"} => durable = inserted /\ NoLater(replayed, inserted)
    /\ ~Working => replayed = control.at /\ \A p \in Pages : buffer[p] = None

DiskIsBetweenRedoAndFlush ==
    \A p \in Pages :
        /\ Data(p) = Settled(Torn) \/ (control.at[p] <= cached[p] /\ cached[p] <= durable[p])
        /\ oldest[p] = Torn \/ (control.at[p] <= oldest[p] /\ newest[p] <= durable[p])
        /\ IF p \in unsynced THEN 0 <= oldest[p] /\ oldest[p] <= cached[p] /\ cached[p] <= newest[p]
           ELSE oldest[p] = newest[p]

PagesAreCurrent ==
    \A p \in Pages :
        /\ phase = "running" => Visible(p) = inserted[p]
        /\ phase = "redo" => \/ replayed[p] <= Visible(p) /\ Visible(p) <= inserted[p]
                             \/ buffer[p] = None /\ Visible(p) = Torn /\ replayed[p] = control.at[p]

CleanPagesAreWritten ==
    \A p \in Pages :
        /\ p \notin dirty => buffer[p] \in {None, cached[p]}
        /\ p \in dirty => buffer[p] # None
        /\ p \in locked => p \in justDirtied
        /\ p \in justDirtied \/ BeingWritten(p) => p \in dirty

SnapshotsAreRecent ==
    \A p \in Pages : BeingWritten(p) =>
        /\ control.at[p] <= writing[p].version /\ writing[p].version <= inserted[p]
        /\ p \notin justDirtied => writing[p].version = buffer[p]
        /\ control.lsn <= writing[p].redo /\ writing[p].redo <= redoPtr.lsn
        /\ IF writing[p].redo = redoPtr.lsn THEN redoPtr.at[p] <= writing[p].version ELSE p \in needed

CheckpointWritesEveryPage ==
    /\ checkpoint # "writing" => needed = {}
    /\ checkpoint = "writing" => \A p \in Pages \ needed : redoPtr.at[p] <= cached[p]

CheckpointSyncsEveryPage ==
    checkpoint = "synced" => \A p \in Pages : redoPtr.at[p] <= oldest[p]

\* The redo point that recovery would use, or will once the control file is written.
RedoPoints == IF checkpoint = "synced" THEN {control, redoPtr} ELSE {control}

-----------------------------------------------------------------------------
\* Full-page writes.

FirstRecordHasImage ==
    \A point \in {control, redoPtr} : point.imaged = {p \in Pages : inserted[p] > point.at[p]}

\* @type: (Int, Int) => Bool;
IsLogged(p, version) == version > control.at[p] /\ (version > redoPtr.at[p] \/ p \in needed)

DirtyPagesAreLogged ==
    \A p \in Pages :
        /\ p \in dirty \ locked => IsLogged(p, buffer[p])
        /\ BeingWritten(p) => IsLogged(p, writing[p].version)
        /\ BeingWritten(p) /\ writing[p].redo = redoPtr.lsn /\ p \in justDirtied \ locked
               => buffer[p] > redoPtr.at[p]

TearHasImage == \A p \in Pages, point \in RedoPoints : MayTear(p) => durable[p] > point.at[p]

StrandedPagesAreRewritten ==
    \A p \in Pages : IsStranded(p) =>
        /\ durable[p] > control.at[p] /\ checkpoint # "synced" /\ (checkpoint = "writing" => p \in needed)
        /\ \/ p \in dirty \/ checkpoint = "panicking"
           \/ phase # "running" /\ replayed[p] = control.at[p] /\ buffer[p] = None

-----------------------------------------------------------------------------
\* The double-write buffer.

CopiesAreBetweenRedoAndFlush ==
    \A s \in Slots, p \in Pages : \A copy \in {CopyIn(s), slot[s].file.durable} : copy.page = p =>
        /\ copy.version <= durable[p]
        /\ \A point \in {control, redoPtr} : copy.redo >= point.lsn => copy.version >= point.at[p]
        /\ Working => copy.redo <= redoPtr.lsn

ClaimedSlotsHoldSnapshots ==
    \A s \in Slots, p \in Pages :
        /\ Claimed(s, p) => BeingWritten(p) /\ CopyIn(s) = SnapshotOf(p)
        /\ CopyIn(s).page = p /\ slot[s].file.unsynced => slot[s].state = "claimed" \/ phase = "down"
        /\ p \in {CopyIn(s).page, slot[s].file.durable.page} /\ ~slot[s].file.unsynced
               => slot[s].file.durable = CopyIn(s)

\* @type: (Int, Int, Int) => Bool;
Protects(s, p, redo) ==
    /\ CopyIn(s).page = p /\ CopyIn(s).redo >= redo /\ ~slot[s].file.unsynced
    /\ Working => slot[s].state = "written"

TearHasCopy ==
    \A p \in Pages, point \in RedoPoints : MayTear(p) => \E s \in Slots : Protects(s, p, point.lsn)

RepairComesFirst ==
    \A p \in Pages :
        /\ phase # "down" => ~IsStranded(p)
        /\ phase \notin {"down", "repair"} => cached[p] # Torn
        /\ phase = "clear copies" => ~MayTear(p)

-----------------------------------------------------------------------------
\* Wherever a lemma or a step says that there is a slot, one of these two kinds will do.
\* StorageReduction keeps a slot of each kind in view.

Guards(s, p) ==
    \A point \in {control, redoPtr} : (\E t \in Slots : Protects(t, p, point.lsn)) => Protects(s, p, point.lsn)

Serves(s, p) ==
    IF phase' # phase THEN Repairs(s, p) /\ cached'[p] = CopyIn(s).version     \* RepairPages
    ELSE IF failed' # failed THEN CopyIn(s).page = p                           \* RefuseRepair
    ELSE Claimed(s, p)                                                         \* WritePages

-----------------------------------------------------------------------------
\* Any state at all, of the right shape.

Phases == {"running", "down", "repair", "sync repairs", "clear copies", "redo"}
Stages == {"idle", "writing", "synced", "panicking"}
SlotStates == {"free", "claimed", "written"}

AnyState ==
    /\ phase \in Phases /\ checkpoint \in Stages /\ removed \in Numbers /\ endLsn \in Numbers
    /\ inserted \in [Pages -> Numbers] /\ durable \in [Pages -> Numbers]
    /\ acked \in [Pages -> Numbers] /\ replayed \in [Pages -> Numbers] /\ buffer \in [Pages -> Numbers]
    /\ dirty \in SUBSET Pages /\ justDirtied \in SUBSET Pages
    /\ needed \in SUBSET Pages /\ locked \in SUBSET Pages /\ failed \in SUBSET Pages
    /\ \E lsn \in Numbers : \E at \in [Pages -> Numbers] : \E imaged \in SUBSET Pages :
           control = [lsn |-> lsn, at |-> at, imaged |-> imaged]
    /\ \E lsn \in Numbers : \E at \in [Pages -> Numbers] : \E imaged \in SUBSET Pages :
           redoPtr = [lsn |-> lsn, at |-> at, imaged |-> imaged]
    /\ cached \in [Pages -> Numbers] /\ oldest \in [Pages -> Numbers] /\ newest \in [Pages -> Numbers]
    /\ unsynced \in SUBSET Pages
    /\ \E a, b \in [Pages -> Numbers] : writing = [p \in Pages |-> [version |-> a[p], redo |-> b[p]]]
    /\ \E a, b, c, d, e, f \in [Slots -> Numbers] : \E fresh \in SUBSET Slots : \E state \in [Slots -> SlotStates] :
           slot = [s \in Slots |-> [file |-> [cached |-> Snapshot(a[s], b[s], c[s]),
                                              durable |-> Snapshot(d[s], e[s], f[s]), unsynced |-> s \in fresh],
                                    state |-> state[s]]]

\* What AnyState presumes beyond the variables' types.
HasShape ==
    /\ phase \in Phases /\ checkpoint \in Stages
    /\ dirty \cup justDirtied \cup needed \cup locked \cup failed \cup unsynced \subseteq Pages
    /\ control.imaged \cup redoPtr.imaged \subseteq Pages
    /\ DOMAIN inserted = Pages /\ DOMAIN durable = Pages /\ DOMAIN acked = Pages /\ DOMAIN replayed = Pages
    /\ DOMAIN control.at = Pages /\ DOMAIN redoPtr.at = Pages
    /\ DOMAIN cached = Pages /\ DOMAIN oldest = Pages /\ DOMAIN newest = Pages
    /\ DOMAIN buffer = Pages /\ DOMAIN writing = Pages
    /\ DOMAIN slot = Slots /\ \A s \in Slots : slot[s].state \in SlotStates

Shared ==
    /\ HasShape /\ PositionsInOrder /\ RecoveryIsOrderly /\ DiskIsBetweenRedoAndFlush /\ PagesAreCurrent
    /\ CleanPagesAreWritten /\ SnapshotsAreRecent /\ CheckpointWritesEveryPage /\ CheckpointSyncsEveryPage

FullPages == Shared /\ FirstRecordHasImage /\ DirtyPagesAreLogged /\ TearHasImage /\ StrandedPagesAreRewritten

DoubleWrites ==
    Shared /\ CopiesAreBetweenRedoAndFlush /\ ClaimedSlotsHoldSnapshots /\ TearHasCopy /\ RepairComesFirst

Safety ==
    /\ AckedCommitsSurvive /\ NoTornPageServed /\ NoStalePageServed /\ WalBeforeData /\ RecoverySucceeds
    /\ DiskIsUsedAsChecked
=============================================================================
