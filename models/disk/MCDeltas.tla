------------------------------ MODULE MCDeltas ------------------------------
(***************************************************************************)
(* A copy of only the sectors that a write changes, which the storage      *)
(* design does without.  Repair lays all copies since the page's last sync *)
(* over what it finds, in order.  Each is durable before its write.        *)
(***************************************************************************)
EXTENDS Disk

CONSTANTS SectorCount, VersionCount,
          SpoilsSectors     \* whether a sector that is being written may end up neither old nor new

VARIABLES block, deltas, lastWritten

Sectors == 1..SectorCount
Images == [Sectors -> 1..VersionCount]
Garbage == 0

Init == block = Block([s \in Sectors |-> 1]) /\ deltas = <<>> /\ lastWritten = block.cached

WritePage ==
    /\ Len(deltas) < 2
    /\ \E image \in Images :
        /\ deltas' = Append(deltas, [s \in {t \in Sectors : image[t] # block.cached[t]} |-> image[s]])
        /\ block' = Write(block, image) /\ lastWritten' = image

SyncPage == block' = Sync(block) /\ deltas' = <<>> /\ UNCHANGED lastWritten

Mended(found) ==
    [s \in Sectors |->
        LET with == {i \in DOMAIN deltas : s \in DOMAIN deltas[i]}
        IN  IF with = {} THEN found[s] ELSE deltas[CHOOSE i \in with : \A j \in with : j <= i][s]]

PowerLossAndRepair ==
    /\ block.unsynced # {}
    /\ \E mix \in SectorOutcomes(block, Sectors), spoilt \in SUBSET Sectors :
        /\ SpoilsSectors \/ spoilt = {}
        /\ block' = Block(Mended([s \in Sectors |-> IF s \in spoilt THEN Garbage ELSE mix[s]]))
    /\ deltas' = <<>> /\ UNCHANGED lastWritten

Spec == Init /\ [][WritePage \/ SyncPage \/ PowerLossAndRepair]_<<block, deltas, lastWritten>>

RepairGivesLastWrite == block.cached = lastWritten
=============================================================================
