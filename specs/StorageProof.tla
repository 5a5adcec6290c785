---------------------------- MODULE StorageProof ----------------------------
(***************************************************************************)
(* The lemmas that make StorageCore's properties inductive.  The first     *)
(* eight hold in both modes.  docs/proofs.md says why each is true.        *)
(***************************************************************************)
EXTENDS StorageCore

Working == phase \in {"running", "redo"}

PositionsInOrder ==
    /\ NoLater(Origin, control.at) /\ NoLater(control.at, durable) /\ NoLater(durable, inserted)
    /\ NoLater(acked, durable)
    /\ NoLater(control.at, redoPtr.at) /\ NoLater(redoPtr.at, inserted)
    /\ removed <= control.lsn /\ control.lsn <= redoPtr.lsn
    /\ checkpoint = "idle" \/ redoPtr.lsn = control.lsn => redoPtr.at = control.at
    /\ checkpoint = "idle" => redoPtr.lsn = control.lsn

RecoveryIsOrderly ==
    /\ phase # "failed"
    /\ phase # "running" => checkpoint = "idle" /\ locked = {} /\ NoLater(control.at, replayed)
    /\ phase \notin {"running", "down"} => durable = inserted /\ NoLater(replayed, inserted)
    /\ ~Working => replayed = control.at /\ \A p \in Pages : buffer[p] = None

DiskIsBetweenRedoAndFlush ==
    \A p \in Pages :
        \/ data[p] = Settled(Torn)
        \/ /\ control.at[p] <= data[p].oldest /\ data[p].oldest <= data[p].cached
           /\ data[p].cached <= data[p].newest /\ data[p].newest <= durable[p]

PagesAreCurrent ==
    \A p \in Pages :
        /\ phase = "running" => Visible(p) = inserted[p]
        /\ phase = "redo" => \/ replayed[p] <= Visible(p) /\ Visible(p) <= inserted[p]
                             \/ buffer[p] = None /\ Visible(p) = Torn /\ replayed[p] = control.at[p]

CleanPagesAreWritten ==
    \A p \in Pages :
        /\ p \notin dirty => buffer[p] \in {None, data[p].cached}
        /\ p \in dirty => buffer[p] # None
        /\ p \in locked => p \in justDirtied
        /\ p \in justDirtied \/ BeingWritten(p) => p \in dirty

SnapshotsAreRecent ==
    \A p \in Pages : BeingWritten(p) =>
        /\ writing[p].page = p /\ control.at[p] <= writing[p].version /\ writing[p].version <= inserted[p]
        /\ p \notin justDirtied => writing[p].version = buffer[p]
        /\ control.lsn <= writing[p].redo /\ writing[p].redo <= redoPtr.lsn
        /\ IF writing[p].redo = redoPtr.lsn THEN redoPtr.at[p] <= writing[p].version ELSE p \in needed

CheckpointWritesEveryPage ==
    /\ checkpoint # "writing" => needed = {}
    /\ checkpoint = "writing" => \A p \in Pages \ needed : redoPtr.at[p] <= data[p].cached

CheckpointSyncsEveryPage ==
    checkpoint = "synced" => \A p \in Pages : redoPtr.at[p] <= data[p].oldest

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

TearHasImage == \A p \in Pages, point \in RedoPoints : data[p].mayTear => durable[p] > point.at[p]

-----------------------------------------------------------------------------
\* The double-write buffer.

CopiesAreBetweenRedoAndFlush ==
    \A s \in Slots, p \in Pages : \A copy \in {slot[s].cached, slot[s].durable} : copy.page = p =>
        /\ copy.version <= durable[p]
        /\ \A point \in {control, redoPtr} : copy.redo >= point.lsn => copy.version >= point.at[p]
        /\ Working => copy.redo <= redoPtr.lsn

ClaimedSlotsHoldSnapshots ==
    \A s \in Slots :
        /\ slot[s].state = "claimed" => \E p \in Pages : BeingWritten(p) /\ slot[s].cached = writing[p]
        /\ ~slot[s].unsynced => slot[s].durable = slot[s].cached

\* @type: (Int, Int, Int) => Bool;
Protects(s, p, redo) ==
    /\ slot[s].cached.page = p /\ slot[s].cached.redo >= redo /\ ~slot[s].unsynced
    /\ Working => slot[s].state = "written"

TearHasCopy ==
    \A p \in Pages, point \in RedoPoints : data[p].mayTear => \E s \in Slots : Protects(s, p, point.lsn)

RepairComesFirst ==
    \A p \in Pages :
        /\ phase \notin {"down", "repair"} => data[p].cached # Torn
        /\ phase = "clear copies" => ~data[p].mayTear

-----------------------------------------------------------------------------
\* Any state at all, of the right shape.

Phases == {"running", "down", "repair", "sync repairs", "clear copies", "redo", "failed"}
SlotStates == {"free", "claimed", "written"}

AnyState ==
    /\ phase \in Phases /\ checkpoint \in {"idle", "writing", "synced"} /\ removed \in Numbers
    /\ inserted \in [Pages -> Numbers] /\ durable \in [Pages -> Numbers]
    /\ acked \in [Pages -> Numbers] /\ replayed \in [Pages -> Numbers] /\ buffer \in [Pages -> Numbers]
    /\ dirty \in SUBSET Pages /\ justDirtied \in SUBSET Pages
    /\ needed \in SUBSET Pages /\ locked \in SUBSET Pages
    /\ \E lsn \in Numbers : \E at \in [Pages -> Numbers] : \E imaged \in SUBSET Pages :
           control = [lsn |-> lsn, at |-> at, imaged |-> imaged]
    /\ \E lsn \in Numbers : \E at \in [Pages -> Numbers] : \E imaged \in SUBSET Pages :
           redoPtr = [lsn |-> lsn, at |-> at, imaged |-> imaged]
    /\ \E a, b, c \in [Pages -> Numbers] : \E tears \in SUBSET Pages :
           data = [p \in Pages |-> [cached |-> a[p], oldest |-> b[p], newest |-> c[p], mayTear |-> p \in tears]]
    /\ \E a, b, c \in [Pages -> Numbers] : writing = [p \in Pages |-> Snapshot(a[p], b[p], c[p])]
    /\ \E a, b, c, d, e, f \in [Slots -> Numbers] : \E unsynced \in SUBSET Slots : \E state \in [Slots -> SlotStates] :
           slot = [s \in Slots |-> [cached |-> Snapshot(a[s], b[s], c[s]), durable |-> Snapshot(d[s], e[s], f[s]),
                                    unsynced |-> s \in unsynced, state |-> state[s]]]

\* What AnyState presumes beyond the variables' types.
HasShape ==
    /\ phase \in Phases /\ checkpoint \in {"idle", "writing", "synced"}
    /\ dirty \cup justDirtied \cup needed \cup locked \cup control.imaged \cup redoPtr.imaged \subseteq Pages
    /\ DOMAIN inserted = Pages /\ DOMAIN durable = Pages /\ DOMAIN acked = Pages /\ DOMAIN replayed = Pages
    /\ DOMAIN control.at = Pages /\ DOMAIN redoPtr.at = Pages
    /\ DOMAIN buffer = Pages /\ DOMAIN data = Pages /\ DOMAIN writing = Pages
    /\ DOMAIN slot = Slots /\ \A s \in Slots : slot[s].state \in SlotStates

Shared ==
    /\ HasShape /\ PositionsInOrder /\ RecoveryIsOrderly /\ DiskIsBetweenRedoAndFlush /\ PagesAreCurrent
    /\ CleanPagesAreWritten /\ SnapshotsAreRecent /\ CheckpointWritesEveryPage /\ CheckpointSyncsEveryPage

FullPages == Shared /\ FirstRecordHasImage /\ DirtyPagesAreLogged /\ TearHasImage

DoubleWrites ==
    Shared /\ CopiesAreBetweenRedoAndFlush /\ ClaimedSlotsHoldSnapshots /\ TearHasCopy /\ RepairComesFirst

Safety == AckedCommitsSurvive /\ NoTornPageServed /\ NoStalePageServed /\ WalBeforeData /\ RecoverySucceeds
=============================================================================
