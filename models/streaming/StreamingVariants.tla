-------------------------- MODULE StreamingVariants --------------------------
(***************************************************************************)
(* What the rule-, history-, limit- and witness- models put in the place   *)
(* of a rule or a property.                                                *)
(***************************************************************************)
EXTENDS MCStreaming

\* ---- Both early designs ----

SendEarlyUnasked(s) == Len(primary.wal)
OnlyFullBatches(s, count) == count >= MinSend
NeverAnnounce(s) == FALSE
AlwaysFromBuffers(start, p) == WalBuffer(p)
RestFromFile(start, p) == IF InWalBuffers(start + 1) THEN WalBuffer(p) ELSE WalFile(p)
ReadRegardless(s, message) == TRUE
KeepBuffer(s) == receiver[s].buffer
AwaitWrite(report, level) == report.write
AnyCandidate(s) == Recovering(s) /\ ~receiver[s].running
AlwaysFollow(s) == TRUE
StopWhereReplayIs(s) == Len(standby[s].applied)

\* ---- Staged ----

AnyMessageFits(s, end) == TRUE
WriteAllReceived(s) == Received(s)
ReportBufferAsWritten(s) ==
    [write |-> Received(s), flush |-> Flushed(s), apply |-> Len(standby[s].applied), resume |-> Flushed(s)]

\* ---- Overlapped ----

AllOfPgWal(s) == EndOfWal(s)
BoundOnlyWhileStreaming(s) == IF receiver[s].running THEN standby[s].bound ELSE EndOfWal(s)
EveryFullSegment(s) == SegmentStart(EndOfWal(s))
PartialWithTail(s) == IF standby[s].state = "promoted" THEN EndOfWal(s) ELSE SegmentStart(Readable(s))
DropTail(s) == UpTo(standby[s].wal, standby[s].bound)
OnlyToBound(s) == LastRecordEnd(standby[s].wal, standby[s].bound)
WriteOverTail(s) == TRUE
NoSyncAfterCut(s) == TRUE
BoundAheadOfSync(s) == Min(receiver[s].written, receiver[s].confirmed)
BoundAheadOfCompare(s) == Min(receiver[s].confirmed, Flushed(s))
BoundAheadOfConfirm(s) == Min(receiver[s].written, Flushed(s))
ReportWholeTail(s) ==
    [write |-> EndOfWal(s), flush |-> Flushed(s), apply |-> Len(standby[s].applied), resume |-> standby[s].bound]
NoLocalFlush(commit) == TRUE
SlotAtFlush(report) == Min(report.flush, primary.flushed)
HasFlushedAll(s) == sender[s].reported.flush = Len(primary.wal)
SwitchAfterTail(s) == LastRecordEnd(standby[s].wal, EndOfWal(s))
KeepWhatIsBehindHole(s) == standby[s].wal
EraseBelowBound(s) == UpTo(standby[s].wal, LastRecordEnd(standby[s].wal, EndOfWal(s)))
ForgetPromotion(s) == NoPromotion

\* An order in which the standby acknowledges WAL that it cannot know to be flushed.
FlushOnlyAfterReply ==
    primary'.flushed > primary.flushed => \E s \in Standbys : sender[s].reported.flush > primary.flushed

\* KeepFileRestoredFromArchive as it is: the segment takes the place of the local one.
RestoreOverTail(s) ==
    /\ MayRestore(s)
    /\ LET wal == Overwritten(standby[s].wal, 0, archive)
       IN  standby' = [standby EXCEPT ![s].wal = wal, ![s].synced = wal, ![s].bound = Len(archive)]
    /\ UNCHANGED receiver /\ OnlyStandbyChanges

\* ---- Starts of the primary that can be told apart ----

\* Each start flushes a record of its own kind before it lets anyone in.  The content of every
\* other record says which start wrote it.
StartRecord == 98
StartsIn(wal) == 1 + Cardinality({p \in DOMAIN wal : wal[p] = StartRecord})
WithStartRecord == Append(primary.wal, StartRecord)
ContentOfThisStart == {StartsIn(primary.wal)}
StartRecordsFit == Len(primary.wal) <= MaxPieces

RecordsFollowTheirOwnStart ==
    \A s \in Standbys :
        LET wal == BeforeHole(standby[s].wal)
        IN  \A p \in DOMAIN wal : wal[p] \in {StartRecord, StartsIn(UpTo(wal, p))}

\* What failover among overlapped standbys must compare: the start first, and then the position.
IsAheadByStart(t, s) ==
    \/ StartsIn(standby[t].wal) > StartsIn(standby[s].wal)
    \/ StartsIn(standby[t].wal) = StartsIn(standby[s].wal) /\ EndOfWal(t) > EndOfWal(s)

\* PostgreSQL's end-of-recovery checkpoint will not do as that record: a shutdown writes the same.
ShutdownLikeStart ==
    /\ Requested("BeginShutdown") /\ MayInsert
    /\ primary' = [primary EXCEPT !.state = "stopping", !.waiting = {}, !.wal = WithStartRecord]
    /\ OnlyPrimaryChanges

\* An order that keeps the search for that short: each standby streams from one start.
OneStartEach ==
    /\ IF primary.flushed = 0 THEN ~receiver["standby2"].running /\ primary.written = 0
       ELSE ~link["standby1"].open /\ primary.state # "stopping"
    /\ promotion # NoPromotion => acknowledged # {}
    /\ standby["standby2"].bound = 0

\* ---- PostgreSQL before its fixes ----

SendWritten(s) == primary.written
NoSyncAtExit(s) == standby[s].synced
HasBeenSentAll(s) == sender[s].sent = Len(primary.wal)
OverwriteUnfinished == UpTo(primary.wal, LastRecordEnd(primary.wal, Len(primary.wal)))

\* ---- Each level, held to the promise of the next ----

OffIsOnPrimaryDisk == OnPrimaryDisk({"off"})
LocalIsWrittenOnStandby == WrittenOnQuorum({"local"})
OnIsVisible == VisibleOnQuorum({"on"})

\* ---- Each of these denies that a situation arises, so its counterexample shows the way there ----

NoBackPressureOnEarlyWal ==
    \A s \in Standbys :
        ~ /\ Received(s) > primary.flushed
          /\ link[s].toStandby # <<>> /\ ~BufferHasRoom(s, Head(link[s].toStandby))

NoFailoverAfterCommit == ~(Promoted # {} /\ ~PrimaryIsUp /\ acknowledged # {})

NoFlushesOverlap == \A s \in Standbys : sender[s].reported.flush <= primary.flushed

\* Without power loss, only a cut can leave a hole.
NoHalfDoneCut == \A s \in Standbys : standby[s].state = "down" => EndOfWal(s) = Len(standby[s].wal)

NoEarlyWalComesFromFile ==
    [][\A s \in Standbys :
          sender'[s].sent > sender[s].sent /\ sender[s].running =>
              InWalBuffers(sender[s].sent + 1) \/ sender[s].sent < primary.flushed]_sender

NoLongRecordIsApplied == \A s \in Standbys : ~InsideRecord(standby[s].applied, 1)

\* The primary has restarted without a record that the promoted standby has.
PromotionBringsNothingBack ==
    \A s \in Promoted : primary.state = "running" => IsPrefix(standby[s].applied, primary.wal)
=============================================================================
