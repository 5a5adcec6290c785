------------------------------- MODULE TraceIo -------------------------------
(***************************************************************************)
(* Holds a real server's I/O to the rules of StorageIo.  A line's `state`  *)
(* is an event, so there is nothing to compare: every line is taken, and   *)
(* the report names each rule that it breaks, with the page.               *)
(***************************************************************************)
EXTENDS StorageIo, TraceLines

VARIABLES io, breaches

Take(line) ==
    \E e \in {[kind |-> line.action] @@ line.state} :
        /\ io' = After(io, e)
        /\ breaches' = Breaches(io, e, io')

\* An Init line gives the end of the WAL and the redo point that the recording starts from.
Stay(line) ==
    /\ io' = IF awake' /\ ~awake THEN Start(line.state.lsn, line.state.redo) ELSE io
    /\ breaches' = {}

Matches(state) == TRUE

TraceInit == io = Start(0, 0) /\ breaches = {} /\ NotStarted
TraceNext == FollowLine(Take, Stay, Matches)
TraceReport == ReportAwake({b.rule \o " " \o b.page : b \in breaches})
=============================================================================
