---------------------------- MODULE MCStorageIo ----------------------------
(***************************************************************************)
(* Storage refines StorageIo: each step of the design is read as the I/O   *)
(* that it makes, and none of that breaks a rule.  The events come from    *)
(* how the files change, and not from the step's name, so a broken design  *)
(* is read as truly as the sound one.  A recording never spans a power     *)
(* loss, so the only fault here is a process crash.                        *)
(***************************************************************************)
EXTENDS StorageFaults, TLC

CONSTANTS MaxChanges, MaxCheckpoints, MaxFaults, Extras     \* as in MCStorage

VARIABLES io, broken

InLog(Counts(_)) == Cardinality({lsn \in DOMAIN wal : Counts(wal[lsn])})
RoomForChange == InLog(IsCommit) + Cardinality(Locked \ {0}) < MaxChanges

WithinBounds(step) ==
    CASE step = "LockPage" -> RoomForChange
      [] step = "BeginCheckpoint" -> InLog(LAMBDA r : r.kind = "checkpoint") < MaxCheckpoints
      [] step = "Truncate" -> step \in Extras /\ RoomForChange
      [] step = "ProcessCrash" -> faults < MaxFaults
      [] OTHER -> step \in Extras

\* An acknowledgement makes no I/O, and no other step depends on it.
NoAcknowledgements == acked' = acked

Io == INSTANCE StorageIo

WalFile == 1
WalFolder == 2
DataFile == 3
CopyFile == 4
ControlFile == 5

\* A sync is one step in Storage, and covers all earlier writes, so time can stand still.
Event(kind, file) ==
    [kind |-> kind, file |-> file, at |-> 0, page |-> 0, fork |-> "main", bulk |-> FALSE]
SyncOf(file) == [first |-> 0, last |-> 0, pages |-> file = DataFile] @@ Event("Sync", file)

When(happens, events) == IF happens THEN events ELSE <<>>
Each(n, EventsOf(_)) ==
    LET upTo[i \in 0..n] == IF i = 0 THEN <<>> ELSE upTo[i - 1] \o EventsOf(i) IN upTo[n]

\* The first record after `lsn` that adds a row to page p; failing that, `otherwise`.
ChangeAfter(p, lsn, otherwise) ==
    Min({otherwise} \cup {n \in (lsn + 1)..Len(wal) : wal[n].page = p /\ AddsRow(wal[n])})

WalEvents ==
    LET rebuilding == {n \in (written + 1)..written' : wal'[n].image # NoPage \/ wal'[n].kind = "init"}
        images == {[page |-> wal'[n].page, lsn |-> n] : n \in rebuilding}
    IN  When(written' > written, <<[lsn |-> written', images |-> images] @@ Event("WriteWal", WalFile)>>)
        \o When(durable' > durable, <<SyncOf(WalFile)>>)

RecyclingEvents ==
    When(removed'.cached > removed.cached,
         <<[lsn |-> removed'.cached] @@ Event("RemoveWal", WalFile),
           [folder |-> WalFolder, created |-> FALSE] @@ Event("Name", WalFile)>>)
    \o When(removed' # removed /\ removed'.unsynced = {}, <<SyncOf(WalFolder)>>)

PageEvents(p) ==
    LET old == data[p].cached
        new == data'[p].cached
    IN  When(new # old,
             IF new = Blank THEN <<[block |-> p] @@ Event("Cut", DataFile)>>
             ELSE <<[page |-> p, block |-> p, lsn |-> new.lsn, oldLsn |-> old.lsn,
                     sectors |-> IF AtomicPages THEN 1 ELSE 2,
                     change |-> IF old = Blank THEN new.lsn ELSE ChangeAfter(p, old.lsn, new.lsn)]
                    @@ Event("WritePage", DataFile)>>)

CopyEvents(s) ==
    LET old == copies[s].cached
        new == IF s \in DOMAIN copies' THEN copies'[s].cached ELSE NoCopy
    IN  When(new # old \/ (s \in DOMAIN copies' /\ ~(copies'[s].unsynced \subseteq copies[s].unsynced)),
             <<[slot |-> s, page |-> new.page, oldPage |-> old.page,
                lsn |-> IF new.image = Torn THEN 1 ELSE new.image.lsn,
                valid |-> new.image.kind = "page",
                change |-> ChangeAfter(new.page, new.image.lsn, Len(wal) + 1)]
               @@ Event("WriteCopy", CopyFile)>>)

Synced(before, after) == \E i \in DOMAIN before \cap DOMAIN after :
                             before[i].unsynced # {} /\ after[i].unsynced = {}

ControlEvents ==
    When(control' # control,
         <<[redo |-> control'.redo, lsn |-> control'.checkpoint - 1] @@ Event("WriteControl", ControlFile),
           SyncOf(ControlFile)>>)

Events ==
    WalEvents \o RecyclingEvents
    \o Each(Len(copies), CopyEvents) \o When(Synced(copies, copies'), <<SyncOf(CopyFile)>>)
    \o Each(PageCount, PageEvents) \o When(Synced(data, data'), <<SyncOf(DataFile)>>)
    \o ControlEvents

RECURSIVE Observe(_, _, _)
Observe(s, rules, events) ==
    IF events = <<>> THEN [io |-> s, broken |-> rules]
    ELSE LET t == TLCEval(Io!After(s, Head(events)))
         IN  Observe(t, rules \cup {b.rule : b \in Io!Breaches(s, Head(events), t)}, Tail(events))

IoInit == Init /\ io = Io!Start(0, 0) /\ broken = {}
IoNext ==
    /\ Next \/ ProcessCrash
    /\ \E seen \in {Observe(io, {}, TLCEval(Events))} : io' = seen.io /\ broken' = seen.broken

KeepsIoRules == broken = {}

\* The events lose nothing: they give the design's own positions.
SeesTheDisk == io.durable = durable /\ io.redo = control.redo

\* One rule each, for the models that must break it.
TearIsRepairable == "TearIsRepairable" \notin broken
CopyOutlivesWrite == "CopyOutlivesWrite" \notin broken
DataBeforeControl == "DataBeforeControl" \notin broken

ReusableOnceWritten(s) == slotState[s] # "claimed"
DataLeftUnsynced == data
=============================================================================
