--------------------------- MODULE StorageControls ---------------------------
(***************************************************************************)
(* Guards against an empty proof of StorageCore: wrong rules, with which   *)
(* an obligation must fail, and hard states that the lemmas allow.         *)
(***************************************************************************)
EXTENDS StorageProof

\* @type: Int => Bool;
Never(x) == FALSE
\* @type: Int => Bool;
Always(x) == TRUE
\* @type: Set(Int) => Set(Int);
AllWritten(pages) == pages
No == FALSE
Unsaid == TRUE

AckOnceInserted == inserted
LeftUnsynced(p) == Data(p)
KeepsOnlyCheckpoint == control.at
ReusableOnceWritten(s) == slot[s].state # "claimed"

\* These are right for one page and three slots, so that only the reduction can find them out.
FlushedForSomePage(p) == \E q \in Pages : BeingWritten(q) /\ writing[q].version <= durable[q]
FourthSlotWraps(s) == slot[s].state = "free" \/ s > 3

\* Each denies that a state exists, so that the checker has to find one.
NoTornPageInRedo == ~(phase = "redo" /\ \E p \in Pages : Visible(p) = Torn /\ inserted[p] > control.at[p] + 1)
NoTornPageBesideUnsyncedCopy ==
    ~(phase = "down" /\ (\E p \in Pages : Visible(p) = Torn) /\ \E s \in Slots : slot[s].file.unsynced)
=============================================================================
