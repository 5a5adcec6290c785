------------------------- MODULE StreamingProperties -------------------------
(***************************************************************************)
(* What must hold of Streaming.  WAL is compared by content, since a       *)
(* restarted primary can put other records at the same positions.          *)
(***************************************************************************)
EXTENDS StreamingFaults

FlushedOnPrimary == UpTo(primary.wal, primary.flushed)

\* The WAL of the timeline that a standby follows, and the part of it that cannot be lost.
Timeline(s) == IF s \in promotion.followers THEN standby[promotion.node].wal ELSE primary.wal
SafeWal(s) == IF s \in promotion.followers THEN standby[promotion.node].synced ELSE FlushedOnPrimary

Following == {s \in Standbys : ~Chosen(s)}

-----------------------------------------------------------------------------
\* What is applied and handed on.

AppliedIsFlushedOnPrimary == \A s \in Following : IsPrefix(standby[s].applied, SafeWal(s))

\* A page may be written once it is changed, and must not reach disk ahead of its WAL.
AppliedIsFlushedOnStandby == \A s \in Standbys : IsPrefix(standby[s].applied, standby[s].synced)

\* All of pg_wal, or all up to the bound.  Base backups and logical decoding read no further.
StandbyWalIsFlushedOnPrimary ==
    \A s \in Following :
        IF KeepsTail(s) THEN AgreeUpTo(standby[s].synced, SafeWal(s), standby[s].bound)
        ELSE IsPrefix(BeforeHole(standby[s].wal), SafeWal(s))

HandedOnIsFlushedOnPrimary ==
    /\ IsPrefix(archive, FlushedOnPrimary)
    /\ \A s \in (Cascading \cup Unpatched) \cap Following : IsPrefix(BeforeHole(standby[s].wal), SafeWal(s))

\* pg_rewind, followers and point-in-time recovery all take the history file's word for this.
TimelinesAgreeUpToSwitchPoint ==
    promotion # NoPromotion => AgreeUpTo(standby[promotion.node].wal, FlushedOnPrimary, promotion.switchPoint)

\* A standby's WAL only ever becomes a prefix of what it had, of what one sender streamed, or of the
\* primary's.  So even a tail is WAL that a primary once had, and no splice of two of its starts.
Streamed(s) == UpTo(standby[s].wal, receiver[s].written) \o receiver[s].buffer
StandbyWalIsNeverSpliced ==
    [][\A s \in Following :
          \E source \in {standby[s].wal, standby[s].synced, Streamed(s), Timeline(s)} :
              IsPrefix(BeforeHole(standby'[s].wal), source)]_standby

-----------------------------------------------------------------------------
\* What is reported.

\* A crash of the standby closes the connection.  It may undo a write or apply position, and the
\* next start may erase an unfinished record in a tail.
\* @type: (Str, $reply) => Bool;
IsTrue(s, report) ==
    /\ AgreeUpTo(standby[s].synced, Timeline(s), report.resume)
    /\ AgreeUpTo(standby[s].synced, Timeline(s),
                 IF KeepsTail(s) /\ ~link[s].open THEN LastRecordEnd(Timeline(s), report.flush)
                 ELSE report.flush)
    /\ link[s].open => /\ AgreeUpTo(standby[s].wal, Timeline(s), report.write)
                       /\ AgreeUpTo(standby[s].applied, Timeline(s), report.apply)

ReportedPositionsAreTrue ==
    \A s \in Following :
        /\ IsTrue(s, sender[s].reported)
        /\ \A i \in DOMAIN link[s].toPrimary : IsTrue(s, link[s].toPrimary[i])
        /\ \A i \in DOMAIN link[s].toStandby : link[s].toStandby[i].flush <= Len(SafeWal(s))
        /\ receiver[s].confirmed <= Len(SafeWal(s))
        /\ link[s].open => IsPrefix(Streamed(s), Timeline(s))

SlotsKeepWhatIsNeeded ==
    \A s \in Slots \cap Following \cap ServedBy("primary") :
        /\ primary.removed <= primary.slots[s] /\ primary.slots[s] <= primary.flushed
        /\ primary.slots[s] <= Min(ResumePoint(s), Flushed(s))

\* After a clean shutdown the old primary can follow any standby that stayed connected.
CleanShutdownLeavesNothingBehind ==
    [][primary.state = "stopping" /\ primary'.state = "stopped" =>
          \A s \in ServedBy("primary") : link[s].open => Readable(s) = Len(primary.wal)]_primary

-----------------------------------------------------------------------------
\* What a commit that has returned promises, as the manual's table of synchronous_commit modes has
\* it.  "off" promises nothing, and each later level adds one promise.

Commits(levels) == {c \in acknowledged : c.level \in levels}

OnPrimaryDisk(levels) == \A c \in Commits(levels) : HasCommit(FlushedOnPrimary, c)

\* Failover may take a commit off the standbys that follow, until they get it again.
OnQuorum(levels, Wal(_)) ==
    promotion.followers = {} =>
        \A c \in Commits(levels) :
            Quorum <= Cardinality({s \in Synchronous : HasCommit(BeforeHole(Wal(s)), c)})

WrittenOnQuorum(levels) == OnQuorum(levels, LAMBDA s : standby[s].wal)
FlushedOnQuorum(levels) == OnQuorum(levels, LAMBDA s : UpTo(standby[s].wal, Flushed(s)))
VisibleOnQuorum(levels) == OnQuorum(levels, LAMBDA s : standby[s].applied)

OnPromoted(levels) ==
    \A s \in Standbys, c \in Commits(levels) :
        standby[s].state = "promoted" => HasCommit(standby[s].applied, c)

AcknowledgedCommitsAreOnPrimaryDisk == OnPrimaryDisk(Levels \ {"off"})
AcknowledgedCommitsAreOnStandbyDisks == FlushedOnQuorum({"on", "remote_apply"})
AcknowledgedCommitsSurviveFailover == OnPromoted({"on", "remote_apply"})

\* Promised only as long as no standby loses power.
RemoteWritesSurviveCrashes == WrittenOnQuorum({"remote_write"}) /\ OnPromoted({"remote_write"})

\* Promised only as long as no standby restarts.
RemoteAppliesAreVisible == VisibleOnQuorum({"remote_apply"})

-----------------------------------------------------------------------------

\* What an implementation can assert.
WellFormed ==
    /\ primary.removed <= primary.flushed /\ primary.flushed <= primary.written
    /\ primary.written <= Len(primary.wal) /\ Len(primary.wal) <= primary.written + WalBuffers
    /\ \A c \in primary.waiting : c.position \in DOMAIN primary.wal
    /\ \A s \in Standbys :
        /\ Len(receiver[s].buffer) <= BufferSize /\ receiver[s].written <= EndOfWal(s)
        /\ link[s].open => sender[s].running /\ receiver[s].running /\ sender[s].early = receiver[s].early
        /\ link[s].toStandby # <<>> => Head(link[s].toStandby).start = Received(s)

-----------------------------------------------------------------------------
\* Liveness, under FairSpec.

\* Once a standby is promoted, only those that can follow it are promised anything.
Served == IF promotion = NoPromotion THEN Standbys ELSE promotion.followers

FlushedWalIsApplied ==
    <>[](\A s \in Served :
            standby[s].applied = UpTo(SafeWal(s), LastRecordEnd(SafeWal(s), Len(SafeWal(s)))))

WaitingCommitsReturn == <>[](promotion # NoPromotion \/ primary.waiting = {})
ShutdownFinishes == <>[](primary.state # "stopping")
PromotionFinishes == <>[](\A s \in Standbys : Chosen(s) => standby[s].state = "promoted")
=============================================================================
