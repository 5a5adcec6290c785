-------------------------- MODULE CombiningVariants --------------------------
(***************************************************************************)
(* Wrong versions of the rules of CombiningPatch, and states that must be  *)
(* reachable.  A model puts one in place of the rule, and must fail.       *)
(***************************************************************************)
EXTENDS MCCombining

\* WaitsForLock
CheckpointerAlwaysWaits(w) == proc[w].step \in {"lock page", "lock item"}
WaitsForNeighbors(w) == proc[w].step \in {"lock page", "lock neighbor"}
WaitsForVictim(w) == proc[w].step \in {"lock page", "lock victim"}

\* StillHolds, Follows, MayShareWrite, WalAdmitsUnderLock
NotChecked(x, y) == TRUE

\* ItemsAfterBusyOne
BusyItemSkipped == Tail(items)

\* MaxLsnAtLookUp and MaxLsnUnderLock
LsnKept(me, b) == me.maxLsn
LsnRaised(me, b) == Max({me.maxLsn, LsnOf(b)})

\* LockerDuringWrite
UnlockedEarly(w) == Nobody

\* MaySetHint, as in PostgreSQL 18, where a writer has only a share lock.
HintsDuringWrite(b) == buf[b].locker = Nobody \/ UnderIo(b)

\* CleanedByFailedWrite
WholeBatch(w) == Batch(w)

\* KeepsPin
NoPinKept(w, b) == FALSE

\* ---- Witnesses: each denies that something happens, so TLC shows how it does ----

NeverGathersBothSides ==
    \A w \in Evictors : proc[w].step = "flush" =>
        proc[w].victim \in {proc[w].batch[1], proc[w].batch[Len(proc[w].batch)]}

NeverFlushesForNeighbor ==
    \A w \in Evictors : proc[w].step = "flush" /\ XLogNeedsFlush(proc[w].maxLsn) =>
        proc[w].maxLsn = LsnOf(proc[w].victim)
=============================================================================
