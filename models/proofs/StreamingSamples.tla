-------------------------- MODULE StreamingSamples --------------------------
(***************************************************************************)
(* For TLC, which cannot list all states that keep the lemmas.  It wanders *)
(* among them instead: by real steps, and by changing one value at will    *)
(* where the lemmas still hold afterwards.                                 *)
(***************************************************************************)
EXTENDS StreamingControls

FewNumbers == 0..3

InRange == primary.end \in FewNumbers /\ stream.end \in FewNumbers /\ wal.synced \in FewNumbers

\* A config puts the design's lemmas here.
Lemmas == TRUE

State == [primary |-> primary, link |-> link, stream |-> stream, wal |-> wal, applied |-> applied, standby |-> standby]

Become(new) ==
    \E x \in {new} :
        /\ primary' = x.primary /\ link' = x.link /\ stream' = x.stream
        /\ wal' = x.wal /\ applied' = x.applied /\ standby' = x.standby
        /\ InRange' /\ Lemmas'

Flags == {"up", "open", "running", "early", "chosen", "promoted"}

Change(part) ==
    \E field \in DOMAIN State[part] :
        IF field \in Flags THEN Become([State EXCEPT ![part][field] = ~@])
        ELSE \E by \in {-1, 1} : Become([State EXCEPT ![part][field] = @ + by])

\* TLC picks among the disjuncts alike.  Without the weight, crashes would keep each walk shallow.
SampledNext ==
    \/ Next
    \/ \E weight \in 1..6, part \in {"primary", "link", "stream", "wal", "applied", "standby"} : Change(part)
=============================================================================
