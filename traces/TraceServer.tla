----------------------------- MODULE TraceServer -----------------------------
(***************************************************************************)
(* Binds the steps of two walproof-server processes to the actions of the  *)
(* design.  A process sees only its own side, so a line holds that side's  *)
(* variables and the message that it sent or read.  TLC supplies the rest: *)
(* the other side, the messages in flight, and the acknowledged commits.   *)
(***************************************************************************)
EXTENDS StreamingProperties, TraceLines

WholeState == INSTANCE TraceStreaming

PrimarySide ==
    [state |-> primary.state, wal |-> primary.wal, files |-> UpTo(primary.wal, primary.written),
     written |-> primary.written, flushed |-> primary.flushed, waiting |-> primary.waiting,
     slot |-> IF PrimaryIsUp THEN <<primary.slots[Relay]>> ELSE <<>>, sender |-> sender[Relay]]

StandbySide ==
    [state |-> standby[Relay].state, files |-> standby[Relay].wal, flushed |-> Flushed(Relay),
     bound |-> standby[Relay].bound, applied |-> standby[Relay].applied, chosen |-> Chosen(Relay),
     switchPoint |-> promotion.switchPoint, receiver |-> receiver[Relay]]

\* The message that a step put at the end of a queue, or took from its head.
Moved(before, after) ==
    IF Len(after) > Len(before) THEN <<after[Len(after)]>>
    ELSE IF Len(after) < Len(before) THEN <<Head(before)>> ELSE <<>>

\* Each part is a sequence of one value, or of none.  A line with no side is a crash or a Disconnect.
Observed(state) ==
    LET open == link'[Relay].open
    IN  [primary |-> IF state.primary = <<>> THEN <<>> ELSE <<PrimarySide'>>,
         standby |-> IF state.standby = <<>> THEN <<>> ELSE <<StandbySide'>>,
         message |-> IF open THEN Moved(link[Relay].toStandby, link'[Relay].toStandby) ELSE <<>>,
         reply   |-> IF open THEN Moved(link[Relay].toPrimary, link'[Relay].toPrimary) ELSE <<>>]

Take(line) ==
    \/ WholeState!Take(line)
    \* A client is told that its commit is done.
    \/ /\ line.action = "Answer" /\ UNCHANGED vars
       /\ \E c \in acknowledged : c.position = line.args.position /\ c.level = line.args.level
    \* Connect is one step in the spec, so a handshake that the primary never accepted is none.
    \/ line.action = "GiveUpHandshake" /\ UNCHANGED vars

Stay(line) == UNCHANGED vars
Matches(state) == IF Observed(state) = state THEN TRUE ELSE Offer(Observed(state))

TraceInit == Init /\ NotStarted
TraceNext == FollowLine(Take, Stay, Matches)
TraceReport == ReportAwake(WholeState!Violated)
=============================================================================
