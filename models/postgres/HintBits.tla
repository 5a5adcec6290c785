------------------------------ MODULE HintBits -------------------------------
(***************************************************************************)
(* Setting a hint bit beside a write of the same page, with checksums on,  *)
(* in PostgreSQL 18 (REL_18_STABLE at 9448c3e7ba) and 19.  In 18 both take *)
(* a share lock, so the writer sums and writes a copy, BM_JUST_DIRTIED     *)
(* keeps the page dirty, and a hint that logs an image delays checkpoints. *)
(* In 19 both take a share-exclusive lock, and none of those three is      *)
(* left.                                                                   *)
(***************************************************************************)
EXTENDS Checkpointing

CONSTANTS Version, MaxHints
ASSUME Version \in {18, 19} /\ Pages = {"table"} /\ "writer" \in Backends

P == "table"
Readers == Backends \ {"writer"}

\* own.unchanged: BM_JUST_DIRTIED is clear, which it can be only during a write.
\* own.summed: the page as its checksum saw it.  own.needed: the write began after BufferSync did.
\* own.logged: the LSN of each backend's image, or 0.
NoWrite == [unchanged |-> FALSE, summed |-> NoImage, needed |-> FALSE]
Init == InitWith([write |-> NoWrite, logged |-> [b \in Readers |-> 0]])

\* ---- The rules ----

HintLock == IF Version = 18 THEN "share" ELSE "share-exclusive"
WriteLock == IF Version = 18 THEN "share" ELSE "share-exclusive"
WritesCopy == Version = 18                  \* PageSetChecksumCopy, or else PageSetChecksum

\* No checkpoint may find the page clean once its image is in the WAL before the redo point.
DirtiesFirst == Version = 19
HintDelays == IF Version = 18 THEN {"START"} ELSE {}

\* ---- MarkBufferDirtyHint; in 19, BufferBeginSetHintBits and MarkSharedBufferDirtyHint ----

Grantable(mode) == mode = "share" \/ \A b \in Backends : backend[b].lock # "share-exclusive"

SetHintBit(b) ==
    /\ At(b, "idle") /\ buffer[P].hints < MaxHints /\ Grantable(HintLock)
    /\ Lock(b, P, HintLock, "CheckDirtyFlag") /\ buffer' = [buffer EXCEPT ![P].hints = @ + 1]
    /\ UNCHANGED <<log, server, dirty, needed, files, own>>

CheckDirtyFlag(b) ==
    /\ At(b, "CheckDirtyFlag")
    /\ IF P \in dirty /\ ~own.write.unchanged THEN Finish(b) /\ UNCHANGED dirty
       ELSE /\ backend' = [backend EXCEPT ![b].step = "CheckRedoPoint", ![b].delays = HintDelays]
            /\ dirty' = IF DirtiesFirst THEN {P} ELSE dirty
    /\ UNCHANGED <<log, server, buffer, needed, files, own>>

\* XLogSaveBufferForHint
CheckRedoPoint(b) ==
    /\ At(b, "CheckRedoPoint") /\ Goto(b, IF NeedsImage(P) THEN "LogHintImage" ELSE "FinishHint")
    /\ UNCHANGED <<log, server, pool, files, own>>

\* Another backend may have stamped the page meanwhile, and then XLogInsert leaves the image out.
LogHintImage(b) ==
    /\ At(b, "LogHintImage") /\ Goto(b, "FinishHint")
    /\ Insert([Record("hint", P) EXCEPT !.image = IF NeedsImage(P) THEN buffer[P] ELSE NoImage])
    /\ own' = [own EXCEPT !.logged[b] = NextLsn] /\ UNCHANGED <<server, pool, files>>

\* In 18 only the backend that dirties the page stamps it.
FinishHint(b) ==
    /\ At(b, "FinishHint") /\ Finish(b)
    /\ buffer' = IF own.logged[b] > 0 /\ (DirtiesFirst \/ P \notin dirty)
                 THEN [buffer EXCEPT ![P].lsn = own.logged[b]] ELSE buffer
    /\ dirty' = {P} /\ own' = [own EXCEPT !.logged[b] = 0, !.write.unchanged = FALSE]
    /\ UNCHANGED <<log, server, needed, files>>

\* ---- FlushBuffer ----

\* StartBufferIO, XLogFlush
StartWrite ==
    /\ At("writer", "idle") /\ P \in dirty /\ Grantable(WriteLock)
    /\ Lock("writer", P, WriteLock, "SetChecksum") /\ FlushWalFor(P)
    /\ own' = [own EXCEPT !.write.unchanged = TRUE, !.write.needed = P \in needed]
    /\ UNCHANGED <<server, pool, files>>

SetChecksum ==
    /\ At("writer", "SetChecksum") /\ Goto("writer", "WriteSummedPage")
    /\ own' = [own EXCEPT !.write.summed = buffer[P]] /\ UNCHANGED <<log, server, pool, files>>

\* smgrwrite
WriteSummedPage ==
    /\ At("writer", "WriteSummedPage") /\ Goto("writer", "EndWrite") /\ requests' = {P}
    /\ WriteOut(P, IF WritesCopy \/ buffer[P] = own.write.summed THEN own.write.summed ELSE Torn)
    /\ UNCHANGED <<log, server, pool, own>>

\* TerminateBufferIO.  BufferSync writes a page once, even if it stays dirty.
EndWrite ==
    /\ At("writer", "EndWrite") /\ Finish("writer") /\ own' = [own EXCEPT !.write = NoWrite]
    /\ IF own.write.unchanged THEN Clean(P)
       ELSE UNCHANGED dirty /\ needed' = IF own.write.needed THEN {} ELSE needed
    /\ UNCHANGED <<log, server, buffer, files>>

Next ==
    \/ \E b \in Readers : SetHintBit(b) \/ CheckDirtyFlag(b) \/ CheckRedoPoint(b) \/ LogHintImage(b) \/ FinishHint(b)
    \/ StartWrite \/ SetChecksum \/ WriteSummedPage \/ EndWrite
    \/ ChangePage(P) \/ Checkpointer \/ PowerLoss

ChecksumsAreValid == Running => data[P].cached # Torn

TypeOK ==
    /\ SharedTypeOK
    /\ own.write.unchanged \in BOOLEAN /\ IsPage(own.write.summed) /\ own.write.needed \in BOOLEAN
    /\ own.logged \in [Readers -> Nat]

\* ---- Wrong rules, for the models that must fail ----

Share == "share"
Never == FALSE
NoDelay == {}
=============================================================================
