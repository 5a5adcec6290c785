---------------------------- MODULE VisibilityMap ----------------------------
(***************************************************************************)
(* A change that sets no LSN.  Until f581fa729d, and in 15 and 16 still,   *)
(* clearing a bit of the map is redone from the heap's record, which does  *)
(* not name the map's page: the page gets no LSN and no image, and no WAL  *)
(* summary lists it.  The heap is left out, as the WAL says which bits may *)
(* be set.                                                                 *)
(*                                                                         *)
(* With DoubleWrites, the sound buffer of Storage protects the page in     *)
(* place of images.  Every copy ever made is taken to be still in some     *)
(* slot, which gives repair the most ways to go wrong.                     *)
(***************************************************************************)
EXTENDS Checkpointing

CONSTANTS DoubleWrites, Backups
ASSUME Pages = {"map"} /\ Backends = {"backend"}

P == "map"
B == "backend"
Bits == FirstVersion(P).items

\* own.clearing: the bit whose record is not yet logged, or 0.  own.copies: the double-write buffer.
\* own.backups: the full backups, each with its redo point and the page.
Init == InitWith([clearing |-> 0, backups |-> {},
                  copies |-> IF DoubleWrites THEN {[page |-> FirstVersion(P), redo |-> 0]} ELSE {}])

\* ---- The rules ----

\* The record registers the map's buffer, which stays locked until then.
RegistersMap == TRUE

\* Rule 6 of the sound buffer.  An LSN cannot tell a copy that lacks a cleared bit from one that has it.
CopyIsCurrent(copy) == copy.redo >= control.redo

\* ---- The steps ----

LogBit(kind, bit, page) ==
    /\ Insert([Record(kind, P) EXCEPT !.item = bit, !.image = IF NeedsImage(P) THEN page ELSE NoImage])
    /\ buffer' = [buffer EXCEPT ![P] = [page EXCEPT !.lsn = NextLsn]]

\* visibilitymap_set, and the record of the vacuum
SetBit(bit) ==
    /\ RoomForChange /\ P \notin Locked /\ bit \notin buffer[P].items \cup {own.clearing}
    /\ LogBit("set", bit, With(buffer[P], bit, NextLsn)) /\ dirty' = {P}
    /\ UNCHANGED <<server, needed, files, backend, own>>

\* visibilitymap_clear
ClearBit(bit) ==
    /\ RoomForChange /\ At(B, "idle") /\ bit \in buffer[P].items
    /\ buffer' = [buffer EXCEPT ![P].items = @ \ {bit}] /\ dirty' = {P} /\ own' = [own EXCEPT !.clearing = bit]
    /\ Lock(B, IF RegistersMap THEN P ELSE "heap", "exclusive", "LogHeapChange")
    /\ UNCHANGED <<log, server, needed, files>>

\* XLogInsert, in heap_insert, heap_update or heap_delete
LogHeapChange ==
    /\ At(B, "LogHeapChange") /\ Finish(B) /\ own' = [own EXCEPT !.clearing = 0]
    /\ IF RegistersMap THEN LogBit("clear", own.clearing, buffer[P])
       ELSE Insert([Record("clear", "heap") EXCEPT !.item = own.clearing]) /\ UNCHANGED buffer
    /\ UNCHANGED <<server, dirty, needed, files>>

WriteMap ==
    /\ FlushBuffer(P) /\ UNCHANGED <<server, backend>>
    /\ own' = IF DoubleWrites THEN [own EXCEPT !.copies = @ \cup {[page |-> buffer[P], redo |-> checkpoint.redo]}]
              ELSE own

\* ---- After a power loss ----

\* The header and each bit may lie in sectors of their own.
Mixtures ==
    LET versions == Versions(data[P])
        Possible(items) == \A bit \in Bits : \E v \in versions : bit \in items <=> bit \in v.items
    IN  {[header EXCEPT !.items = items] : header \in versions, items \in {s \in SUBSET Bits : Possible(s)}}

Repairs ==
    LET current == {copy.page : copy \in {c \in own.copies : CopyIsCurrent(c)}}
    IN  IF current = {} THEN {Failed} ELSE {page \in current : \A other \in current : other.lsn <= page.lsn}

\* The buffer needs checksums.  Without it they are taken to be off, which is worse: a map that
\* fails its checksum is read as zeros, and a mixture is believed.
Left ==
    IF ~DoubleWrites THEN Mixtures
    ELSE Versions(data[P]) \cup IF Cardinality(Versions(data[P])) > 1 THEN Repairs ELSE {}

PowerLossTearsMap == "PowerLoss" \in Faults /\ Stop([p \in Pages |-> Left])

\* ---- pg_basebackup.  Each backup starts from the last checkpoint. ----

TakeFullBackup ==
    /\ Backups /\ Running /\ own.backups = {}
    /\ own' = [own EXCEPT !.backups = {[redo |-> control.redo, page |-> data[P].cached]}]
    /\ UNCHANGED <<log, server, pool, files, backend>>

\* SummarizeWAL lists the blocks that records register, and pg_combinebackup takes the others from the full backup.
RestoreIncrementalBackup ==
    \E full \in own.backups :
        /\ full.redo < control.redo
        /\ Stop([p \in Pages |-> IF \E lsn \in (full.redo + 1)..control.redo : wal[lsn].page = P
                                 THEN {data[P].cached} ELSE {full.page}])

Next ==
    \/ \E bit \in Bits : SetBit(bit) \/ ClearBit(bit)
    \/ LogHeapChange \/ WriteMap \/ Checkpointer \/ PowerLossTearsMap \/ TakeFullBackup \/ RestoreIncrementalBackup

\* ---- What must hold ----

\* heap_xlog_vm_clear clears the bit of an unregistered page whatever its LSN.
RedoOnMap(page, lsn) ==
    CASE wal[lsn].page = P -> Redo(page, lsn)
      [] wal[lsn].page = "heap" -> [page EXCEPT !.items = @ \ {wal[lsn].item}]
      [] OTHER -> page

\* A bit that is wrongly clear only costs time.
NoStaleBit ==
    ~Running => LET map == Replayed(RedoOnMap, data[P].cached, control.redo)
                IN  map # Failed /\ map.items \subseteq Replayed(Meaning, FirstVersion(P), 0).items

TypeOK ==
    /\ SharedTypeOK
    /\ own.clearing \in Bits \cup {0}
    /\ \A copy \in own.copies \cup own.backups : IsPage(copy.page) /\ copy.redo \in Nat

\* ---- Other rules ----

Never == FALSE
AnyCopyWillDo(copy) == TRUE
=============================================================================
