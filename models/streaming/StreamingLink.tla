---------------------------- MODULE StreamingLink ----------------------------
(***************************************************************************)
(* Reads each state of the streaming design as one of StreamingCore, which *)
(* is what Apalache proves.  TLC checks that each step is then one of the  *)
(* core's, or none.  This link is checked at bounds, and is no proof.      *)
(***************************************************************************)
EXTENDS MCStreaming

\* It follows from the other variables, and only saves working it out again.
VARIABLE core

Core == INSTANCE StreamingProof WITH
    primary <- core.primary, link <- core.link, stream <- core.stream,
    wal <- core.wal, applied <- core.applied, standby <- core.standby

FewNumbers == 0..MaxPieces

S == Relay
Good(wal) == CommonLength(wal, primary.wal)

WithMessages ==
    LET messages == link[S].toStandby
        upTo[n \in 0..Len(messages)] == IF n = 0 THEN Streamed(S) ELSE upTo[n - 1] \o messages[n].records
    IN  upTo[Len(messages)]

LastAcknowledged ==
    LET positions == {0} \cup {c.position : c \in acknowledged}
    IN  CHOOSE last \in positions : \A p \in positions : p <= last

AsCore == [
    primary |-> [up |-> PrimaryIsUp, end |-> Len(primary.wal), flushed |-> primary.flushed,
                 heard |-> sender[S].reported.flush, acked |-> LastAcknowledged],
    link |-> IF ~link[S].open THEN Core!NoLink
             ELSE [open |-> TRUE, announced |-> sender[S].announced, replied |-> receiver[S].reported.flush],
    stream |-> [running |-> receiver[S].running, early |-> receiver[S].early,
                end |-> Len(WithMessages), good |-> Good(WithMessages),
                written |-> receiver[S].written, received |-> Received(S), confirmed |-> receiver[S].confirmed],
    wal |-> LET now == BeforeHole(standby[S].wal)
                synced == BeforeHole(standby[S].synced)
            IN  [end |-> Len(now), synced |-> Len(synced), bound |-> standby[S].bound,
                 good |-> Good(IF Len(synced) > Len(now) THEN synced ELSE now)],
    applied |-> [end |-> Len(standby[S].applied), good |-> Good(standby[S].applied)],
    standby |-> [up |-> standby[S].state # "down", promoted |-> standby[S].state = "promoted",
                 chosen |-> Chosen(S), switchPoint |-> promotion.switchPoint]]

LinkInit == Init /\ core = AsCore
LinkNext == Next /\ core' = AsCore'

RefinesCore == Core!Init /\ [][Core!Next]_core
LemmasHold ==
    CASE Protocol = "flush_first" -> Core!FlushFirst
      [] Protocol = "staged" -> Core!Staged
      [] Protocol = "overlapped" -> Core!Overlapped
=============================================================================
