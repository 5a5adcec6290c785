-------------------------- MODULE StorageReduction --------------------------
(***************************************************************************)
(* Maps a large StorageCore onto the small one that is proved, by hiding   *)
(* all pages but the last, and any one slot that this page can spare.      *)
(* docs/proofs.md gives the argument.                                      *)
(*                                                                         *)
(* `walproof prove` writes the module Design: the design's own module,     *)
(* with `Lemmas` for all its lemmas.  It checks StatesMap, and StepMaps    *)
(* for each line of Next; together they are MapsOntoSmallCore.             *)
(***************************************************************************)
EXTENDS Design

\* Which slot is hidden, and the others as the page sees them.
VARIABLE
    \* @type: {hidden: Int, slot: Int -> $slot};
    view

\* @type: (Int -> a) => (Int -> a);
OfPage(f) == [p \in 1..1 |-> f[PageCount]]
\* @type: Set(Int) => Set(Int);
IfPage(pages) == {p \in 1..1 : PageCount \in pages}
\* @type: $point => $point;
PointOfPage(point) == [lsn |-> point.lsn, at |-> OfPage(point.at), imaged |-> IfPage(point.imaged)]

\* @type: $snapshot => $snapshot;
CopyOfPage(copy) == IF copy.page = PageCount THEN [copy EXCEPT !.page = 1] ELSE NoSnapshot
\* @type: $slot => $slot;
SlotOfPage(s) ==
    [file  |-> [s.file EXCEPT !.cached = CopyOfPage(@), !.durable = CopyOfPage(@)],
     state |-> IF s.file.cached.page = PageCount THEN s.state ELSE "free"]

ShownSlots == IF SlotCount = 0 THEN 0 ELSE SlotCount - 1

\* @type: (Int -> $slot, Int) => {hidden: Int, slot: Int -> $slot};
Hiding(slots, hidden) ==
    [hidden |-> hidden, slot |-> [s \in 1..ShownSlots |-> SlotOfPage(IF s < hidden THEN slots[s] ELSE slots[s + 1])]]

\* Apalache takes "x' \in S" for a choice, which it cannot refute, if x is a bare variable.
Number(x) == IF x > 0 THEN x ELSE x

Small == INSTANCE Design WITH
    PageCount <- 1, SlotCount <- ShownSlots, slot <- view.slot, endLsn <- Number(endLsn), removed <- Number(removed),
    control <- PointOfPage(control), redoPtr <- PointOfPage(redoPtr),
    inserted <- OfPage(inserted), durable <- OfPage(durable), acked <- OfPage(acked), replayed <- OfPage(replayed),
    cached <- OfPage(cached), oldest <- OfPage(oldest), newest <- OfPage(newest), unsynced <- IfPage(unsynced),
    buffer <- OfPage(buffer), writing <- OfPage(writing), dirty <- IfPage(dirty), needed <- IfPage(needed),
    justDirtied <- IfPage(justDirtied), locked <- IfPage(locked), failed <- IfPage(failed)

\* At most one slot is the only one to guard the page, and at most one the only one to serve it.
HiddenSlotIsSpare ==
    /\ (\E s \in Slots : Guards(s, PageCount)) => \E s \in Slots : s # view.hidden /\ Guards(s, PageCount)
    /\ (\E s \in Slots : Serves(s, PageCount)) => \E s \in Slots : s # view.hidden /\ Serves(s, PageCount)

\* Any two states at all.  The claims below say what follows if a step leads from one to the other.
LargeInit == AnyState /\ \E hidden \in 1..(ShownSlots + 1) : view = Hiding(slot, hidden)
LargeNext == AnyState' /\ view' = Hiding(slot', view.hidden) /\ HiddenSlotIsSpare

StatesMap == (Init => Small!Init) /\ (Lemmas => Small!Lemmas)

\* A step that concerns only hidden pages shows as none, or as a longer WAL.
StepMaps(large, small) == large => small \/ Small!LogOther \/ UNCHANGED Small!vars
=============================================================================
