-------------------------- MODULE TraceReplication --------------------------
(***************************************************************************)
(* Feeds StreamingObserved what was seen of a real primary and its         *)
(* standbys.  A line's `state` is an event, so every line is taken.        *)
(***************************************************************************)
EXTENDS StreamingObserved, TraceLines, WalRuns

VARIABLE event

Take(line) == event' = [kind |-> line.action] @@ line.state /\ Observe(event')
\* TLC does not see through an instance's `vars`.
Stay(line) ==
    UNCHANGED <<primary, sender, link, receiver, standby, promotion, archive, acknowledged, event>>
Matches(state) == TRUE

TraceInit == Init /\ event = [kind |-> "Init"] /\ NotStarted
TraceNext == FollowLine(Take, Stay, Matches)
TraceReport == ReportAwake(Broken(event))
=============================================================================
