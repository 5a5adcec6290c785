--------------------------- MODULE StorageControls ---------------------------
(***************************************************************************)
(* Guards against an empty proof of StorageCore: wrong rules, with which   *)
(* the inductive step must fail, and hard states that the lemmas allow.    *)
(***************************************************************************)
EXTENDS StorageProof

\* @type: Int => Bool;
Never(x) == FALSE
\* @type: Int => Bool;
Always(x) == TRUE
\* @type: Set(Int) => Set(Int);
AllWritten(pages) == pages

AckOnceInserted == inserted
LeftUnsynced == data
KeepsOnlyCheckpoint == control.at
ReusableOnceWritten(s) == slot[s].state # "claimed"

\* Each denies that a state exists, so that the checker has to find one.
NoTornPageInRedo == ~(phase = "redo" /\ dirty # {} /\ \E p \in Pages : Visible(p) = Torn)
NoTornPageBesideUnsyncedCopy ==
    ~(phase = "down" /\ (\E p \in Pages : Visible(p) = Torn) /\ \E s \in Slots : slot[s].unsynced)
=============================================================================
