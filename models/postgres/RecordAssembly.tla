--------------------------- MODULE RecordAssembly ----------------------------
(***************************************************************************)
(* XLogInsert in its two steps.  XLogRecordAssemble decides on the page's  *)
(* image with no lock, from the backend's own copies of RedoRecPtr and     *)
(* doPageWrites.  XLogInsertRecord looks at the shared ones under an       *)
(* insertion lock, and may send it back.  A backup turns images on by the  *)
(* same flag as the setting does.                                          *)
(***************************************************************************)
EXTENDS Checkpointing

\* own[b]: the backend's two copies; whether the record has an image; and fpw_lsn, as a set that
\* is empty where that is invalid.
Init == InitWith([b \in Backends |-> [redo |-> 0, doPageWrites |-> FALSE, image |-> FALSE, fpwLsn |-> {}]])

\* ---- The rule ----

RedoPointHasPassed(b) == \E lsn \in own[b].fpwLsn : lsn <= checkpoint.redo
ImagesCameOn(b) == ~own[b].doPageWrites
MustReassemble(b) == fullPageWrites /\ (ImagesCameOn(b) \/ RedoPointHasPassed(b))

\* ---- The steps ----

\* LockBuffer, MarkBufferDirty
LockPage(b, p) ==
    /\ At(b, "idle") /\ RoomForChange /\ p \notin Locked
    /\ Lock(b, p, "exclusive", "AssembleRecord") /\ dirty' = dirty \cup {p}
    /\ UNCHANGED <<log, server, buffer, needed, files, own>>

\* GetFullPageWriteInfo, XLogRecordAssemble
AssembleRecord(b) ==
    LET lsn == buffer[backend[b].page].lsn
        image == own[b].doPageWrites /\ lsn <= own[b].redo
    IN  /\ At(b, "AssembleRecord") /\ Goto(b, "InsertRecord")
        /\ own' = [own EXCEPT ![b].image = image,
                              ![b].fpwLsn = IF own[b].doPageWrites /\ ~image THEN {lsn} ELSE {}]
        /\ UNCHANGED <<log, server, pool, files>>

Refresh(b) ==
    own' = [own EXCEPT ![b] = [redo |-> checkpoint.redo, doPageWrites |-> fullPageWrites,
                               image |-> FALSE, fpwLsn |-> {}]]

\* XLogInsertRecord returns InvalidXLogRecPtr
RefuseRecord(b) ==
    /\ At(b, "InsertRecord") /\ MustReassemble(b) /\ Refresh(b) /\ Goto(b, "AssembleRecord")
    /\ UNCHANGED <<log, server, pool, files>>

\* XLogInsertRecord, PageSetLSN
InsertRecord(b) ==
    /\ At(b, "InsertRecord") /\ ~MustReassemble(b) /\ Refresh(b) /\ Finish(b)
    /\ AddRow(backend[b].page, own[b].image) /\ UNCHANGED <<server, files>>

\* UpdateFullPageWrites
TurnImagesOn ==
    /\ Running /\ ~fullPageWrites /\ fullPageWrites' = TRUE
    /\ UNCHANGED <<log, checkpoint, control, pool, files, backend, own>>

Next ==
    \/ \E b \in Backends : AssembleRecord(b) \/ RefuseRecord(b) \/ InsertRecord(b)
    \/ \E p \in Pages : WritePage(p) \/ \E b \in Backends : LockPage(b, p)
    \/ TurnImagesOn \/ Checkpointer \/ PowerLoss

TypeOK ==
    /\ SharedTypeOK
    /\ own \in [Backends -> [redo : Nat, doPageWrites : BOOLEAN, image : BOOLEAN, fpwLsn : SUBSET Nat]]

\* ---- Wrong rules, for the models that must fail ----

Unnoticed(b) == FALSE
=============================================================================
