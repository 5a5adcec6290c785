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
AlwaysFromBuffers(p) == WalBuffer(p)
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
ForgetPromotion(s) == NoPromotion

\* KeepFileRestoredFromArchive as it is: the segment takes the place of the local one.
RestoreOverTail(s) ==
    /\ MayRestore(s)
    /\ LET wal == Overwritten(standby[s].wal, 0, archive)
       IN  standby' = [standby EXCEPT ![s].wal = wal, ![s].synced = wal, ![s].bound = Len(archive)]
    /\ UNCHANGED receiver /\ OnlyStandbyChanges

\* ---- Starts of the primary that can be told apart ----

\* Each start flushes a checkpoint record before it lets anyone in, as PostgreSQL does after a
\* crash.  Other records then say which start wrote them.
Checkpoint == 98
StartsIn(wal) == 1 + Cardinality({p \in DOMAIN wal : wal[p] = Checkpoint})
CheckpointAtStart == Append(primary.wal, Checkpoint)
ContentOfThisStart == {StartsIn(primary.wal)}

WithinBoundsWithCheckpoints(step) ==
    /\ WithinBounds(step)
    /\ step \in {"PrimaryCrash", "PrimaryPowerLoss"} => primary.written < MaxPieces

RecordsFollowTheirOwnStart ==
    \A s \in Standbys :
        LET wal == BeforeHole(standby[s].wal)
        IN  \A p \in DOMAIN wal : wal[p] \in {Checkpoint, StartsIn(UpTo(wal, p))}

\* What failover among overlapped standbys must compare: the start first, and then the position.
IsAheadByStart(t, s) ==
    \/ StartsIn(standby[t].wal) > StartsIn(standby[s].wal)
    \/ StartsIn(standby[t].wal) = StartsIn(standby[s].wal) /\ EndOfWal(t) > EndOfWal(s)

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
