--------------------------- MODULE StorageSamples ---------------------------
(***************************************************************************)
(* For TLC, which cannot list all states that keep the lemmas.  It wanders *)
(* among them instead: by real steps, and by changing one value at will    *)
(* where the lemmas still hold afterwards.                                 *)
(***************************************************************************)
EXTENDS StorageControls

FewNumbers == -3..3

InRange == endLsn \in FewNumbers /\ \A p \in Pages : inserted[p] \in FewNumbers

\* A config puts the design's lemmas here.
Lemmas == TRUE

Toggled(set, x) == IF x \in set THEN set \ {x} ELSE set \cup {x}

State == [phase |-> phase, endLsn |-> endLsn,
          inserted |-> inserted, durable |-> durable, acked |-> acked, replayed |-> replayed,
          control |-> control, redoPtr |-> redoPtr, removed |-> removed, checkpoint |-> checkpoint,
          cached |-> cached, oldest |-> oldest, newest |-> newest, unsynced |-> unsynced,
          slot |-> slot, buffer |-> buffer, writing |-> writing,
          dirty |-> dirty, justDirtied |-> justDirtied, needed |-> needed, locked |-> locked]

Become(new) ==
    \E x \in {new} :
        /\ phase' = x.phase /\ inserted' = x.inserted /\ durable' = x.durable /\ acked' = x.acked
        /\ replayed' = x.replayed /\ control' = x.control /\ redoPtr' = x.redoPtr /\ removed' = x.removed
        /\ checkpoint' = x.checkpoint /\ endLsn' = x.endLsn /\ slot' = x.slot /\ buffer' = x.buffer
        /\ cached' = x.cached /\ oldest' = x.oldest /\ newest' = x.newest /\ unsynced' = x.unsynced
        /\ writing' = x.writing /\ dirty' = x.dirty /\ justDirtied' = x.justDirtied
        /\ needed' = x.needed /\ locked' = x.locked /\ UNCHANGED failed
        /\ x # State /\ InRange' /\ Lemmas'

Wander ==
    \/ \E to \in Phases : Become([State EXCEPT !.phase = to])
    \/ \E to \in Stages : Become([State EXCEPT !.checkpoint = to])
    \/ \E p \in Pages :
        \/ \E set \in {"dirty", "justDirtied", "needed", "locked", "unsynced"} :
               Become([State EXCEPT ![set] = Toggled(@, p)])
        \/ \E point \in {"control", "redoPtr"} : Become([State EXCEPT ![point].imaged = Toggled(@, p)])
    \/ \E p \in Pages, by \in {-1, 1} :
        \/ \E x \in {"inserted", "durable", "acked", "replayed", "buffer"} : Become([State EXCEPT ![x][p] = @ + by])
        \/ \E point \in {"control", "redoPtr"} : Become([State EXCEPT ![point].at[p] = @ + by])
        \/ \E x \in {"cached", "oldest", "newest"} : Become([State EXCEPT ![x][p] = @ + by])
        \/ \E x \in {"version", "redo"} : Become([State EXCEPT !.writing[p][x] = @ + by])
    \/ \E s \in Slots :
        \/ \E to \in SlotStates : Become([State EXCEPT !.slot[s].state = to])
        \/ Become([State EXCEPT !.slot[s].file.unsynced = ~@])
        \/ \E copy \in {"cached", "durable"}, x \in {"page", "version", "redo"}, by \in {-1, 1} :
               Become([State EXCEPT !.slot[s].file[copy][x] = @ + by])

\* TLC picks among the disjuncts alike, and Wander has many.
SampledNext == Wander \/ \E weight \in 1..4 : Next
=============================================================================
