-------------------------- MODULE CheckpointDelays ---------------------------
(***************************************************************************)
(* The two windows of delayChkptFlags.  A checkpoint waits for             *)
(* DELAY_CHKPT_START once it has its redo point, and for                   *)
(* DELAY_CHKPT_COMPLETE before it logs its record.  A commit needs the     *)
(* first, as it logs before it changes pg_xact.  A truncation takes both.  *)
(***************************************************************************)
EXTENDS Checkpointing

\* Without pg_xact, nobody commits.
ASSUME Pages \in {{"table"}, {"table", "pg_xact"}}

\* own[b]: the LSN of the commit that the backend has yet to mark, or 0.
Init == InitWith([b \in Backends |-> 0])

\* ---- The rules ----

CommitDelays == {"START"}                   \* part of DELAY_CHKPT_IN_COMMIT
TruncateDelays == {"START", "COMPLETE"}

\* ---- RecordTransactionCommit ----

Begin(b, step, p, mode, flags) ==
    /\ At(b, "idle") /\ RoomForChange
    /\ backend' = [backend EXCEPT ![b].step = step, ![b].page = p, ![b].lock = mode, ![b].delays = flags]

BeginCommit(b) ==
    "pg_xact" \in Pages /\ Begin(b, "LogCommit", "", "none", CommitDelays) /\ UNCHANGED <<log, server, pool, files, own>>

\* XactLogCommitRecord, XLogFlush
LogCommit(b) ==
    /\ At(b, "LogCommit") /\ Goto(b, "MarkCommitted")
    /\ InsertAndFlush([Record("commit", "pg_xact") EXCEPT !.item = NextLsn])
    /\ own' = [own EXCEPT ![b] = NextLsn] /\ UNCHANGED <<server, pool, files>>

\* TransactionIdCommitTree
MarkCommitted(b) ==
    /\ At(b, "MarkCommitted") /\ Finish(b) /\ own' = [own EXCEPT ![b] = 0]
    /\ buffer' = [buffer EXCEPT !["pg_xact"].items = @ \cup {own[b]}] /\ dirty' = dirty \cup {"pg_xact"}
    /\ UNCHANGED <<log, server, needed, files>>

\* ---- RelationTruncate ----

\* The rows are deleted, and pruned.
EmptyTable ==
    /\ RoomForChange /\ buffer["table"].items # {}
    /\ Change("prune", "table", [Blank("page") EXCEPT !.lsn = NextLsn], NeedsImage("table"))
    /\ UNCHANGED <<server, files, backend, own>>

BeginTruncate(b) ==
    /\ "table" \notin Locked /\ buffer["table"] # Absent /\ buffer["table"].items = {}
    /\ Begin(b, "LogTruncate", "table", "relation", TruncateDelays) /\ UNCHANGED <<log, server, pool, files, own>>

\* XLogInsert, XLogFlush
LogTruncate(b) ==
    /\ At(b, "LogTruncate") /\ Goto(b, "DropBuffers") /\ InsertAndFlush(Record("truncate", "table"))
    /\ UNCHANGED <<server, pool, files, own>>

\* DropRelationBuffers, dirty or not
DropBuffers(b) ==
    /\ At(b, "DropBuffers") /\ Goto(b, "TruncateFile") /\ Discard("table", Absent)
    /\ UNCHANGED <<log, server, files, own>>

\* FileTruncate, in mdtruncate
TruncateFile(b) ==
    /\ At(b, "TruncateFile") /\ Goto(b, "EndTruncate") /\ WriteOut("table", Absent)
    /\ UNCHANGED <<log, server, pool, requests, own>>

\* register_dirty_segment, and the flags are cleared
EndTruncate(b) ==
    /\ At(b, "EndTruncate") /\ Finish(b) /\ requests' = requests \cup {"table"}
    /\ UNCHANGED <<log, server, pool, data, own>>

Next ==
    \/ \E b \in Backends :
           \/ BeginCommit(b) \/ LogCommit(b) \/ MarkCommitted(b)
           \/ BeginTruncate(b) \/ LogTruncate(b) \/ DropBuffers(b) \/ TruncateFile(b) \/ EndTruncate(b)
    \/ \E p \in Pages : WritePage(p)
    \/ ChangePage("table") \/ EmptyTable \/ Checkpointer \/ PowerLoss \/ ProcessCrash

TypeOK == SharedTypeOK /\ own \in [Backends -> 0..Len(wal)]

\* ---- Wrong rules, for the models that must fail ----

NoDelay == {}
OnlyStart == {"START"}
OnlyComplete == {"COMPLETE"}
=============================================================================
