----------------------- MODULE StandbyStorageVariants -----------------------
(***************************************************************************)
(* What the rule- and witness- models put in the place of a rule or a      *)
(* property.                                                               *)
(***************************************************************************)
EXTENDS MCStandbyStorage

ReplayAnything(m, walMode) == TRUE
CheckedOnlyAtStart(lsn) == TRUE
HintAlwaysDirties == TRUE
AllOfPgWal(s) == Stream!EndOfWal(s)
OnlyFirstChange(page) == page.lsn = 0

\* A stricter rule 7, under which full_pages is never a promise that the WAL cannot keep.
OffOnlyOnOff(m, walMode) ==
    walMode = "full_pages" \/ m \in {"double_writes", "atomic_writes"} \/ (m = "off" /\ walMode = "off")

\* ---- Orders of events, for models that must fail ----

FlushOnlyOnceReceived ==
    primary'.flushed > primary.flushed => Stream!Received(S) = Len(primary.wal)

\* Overlapped: the standby's fsync comes before the primary's.
FlushOnlyOnceSynced ==
    primary'.flushed > primary.flushed => Stream!Flushed(S) = Len(primary.wal)

EachFaultTears == faults' > faults => data'[1].cached = Torn

InLockstep ==
    /\ Len(primary'.wal) > Len(primary.wal) => replayed = Len(primary.wal) /\ receiver[S].running
    /\ faults' > faults => control.redo > 0

FaultsOnlyOnceRefused == faults' > faults => Refuses /\ acknowledged # {}

\* The primary has gone from off to full_pages, and the standby has replayed all that it logged.
FaultsOnlyOnceImagesAreOn ==
    faults' > faults => origin.mode = "full_pages" /\ InRedo /\ replayed = Len(primary.wal)
                        /\ origin.owes = "nothing"

FaultsOnlyOncePromoted == faults' > faults => ~control.standby

\* ---- A procedure, for a model that must hold ----

\* Images are turned on, and the standby is at no risk until a restartpoint has recorded that.
FaultsOnlyPastTheSwitch ==
    /\ origin'.mode # origin.mode => origin'.mode = "full_pages"
    /\ faults' > faults => control.mode = "full_pages" /\ control.checkpoint > 0

\* ---- Witnesses: each denies that something happens, so TLC shows how it does ----

NeverServesAfterFault ==
    ~(faults > 0 /\ HotStandby /\ Len(Visible(1).rows) = MaxChanges)

NeverRefusesWhatItAcknowledged == ~(Refuses /\ acknowledged # {})

NeverPromotedAfterFault == ~(faults > 0 /\ Open)
=============================================================================
