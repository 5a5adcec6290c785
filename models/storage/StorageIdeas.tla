---------------------------- MODULE StorageIdeas ----------------------------
(***************************************************************************)
(* Ways to write fewer copies, which the design does without.  A config    *)
(* puts each in place of the rule that its comment names.                  *)
(***************************************************************************)
EXTENDS MCStorage

\* ---- No copy of a page that redo replaces whole ----

ReplacedSince(redo, p, image) ==
    \E lsn \in (redo + 1)..image.lsn : wal[lsn].page = p /\ AddsRow(wal[lsn]) /\ ~ReadsPage(wal[lsn])

\* NeedsCopy, by the redo point of the latest checkpoint to have begun, or by pg_control's.
UnlessReplaced(p, image) == ~ReplacedSince(redoPtr, p, image)
UnlessReplacedSinceControl(p, image) == ~ReplacedSince(control.redo, p, image)

\* ---- One copy of a page for each checkpoint cycle, which redo rolls forward ----

\* NeedsCopy
FirstInCycle(p, image) ==
    ~\E s \in DOMAIN copies : /\ copies[s].unsynced = {}
                              /\ copies[s].cached.page = p /\ copies[s].cached.redo = redoPtr

\* SlotReusable: later writes of the page rely on the copy too, so only a checkpoint frees it.
OnceCycleIsOver(s) ==
    slotState[s] = "free" /\ (copies[s].cached = NoCopy \/ ~CopyIsCurrent(copies[s].cached))
=============================================================================
