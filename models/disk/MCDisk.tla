------------------------------- MODULE MCDisk -------------------------------
(***************************************************************************)
(* Checks that Disk!Outcomes, which the specs use, allows exactly what the *)
(* sector-by-sector fault model does.                                      *)
(***************************************************************************)
EXTENDS Disk

CONSTANTS SectorCount, VersionCount

VARIABLE block

Sectors == 1..SectorCount
Image(n) == [s \in Sectors |-> n]
Images == {Image(n) : n \in 1..VersionCount}
Torn == Image(0)

Fold(mix) == IF mix \in Images THEN mix ELSE Torn
Tears(u, v) == SectorCount > 1 /\ u # v
Folded == [cached |-> Fold(block.cached), durable |-> Fold(block.durable),
           unsynced |-> block.unsynced]

Init == block = Block(Image(1))
WriteBlock == \E image \in Images : block' = Write(block, image)
SyncBlock == block' = Sync(block)
PowerLoss == \E mix \in SectorOutcomes(block, Sectors) : block' = Block(mix)
Spec == Init /\ [][WriteBlock \/ SyncBlock \/ PowerLoss]_block

SameOutcomes ==
    {Fold(mix) : mix \in SectorOutcomes(block, Sectors)} = Outcomes(Folded, Tears, Torn)
=============================================================================
