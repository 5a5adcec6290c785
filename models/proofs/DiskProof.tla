------------------------------ MODULE DiskProof ------------------------------
(***************************************************************************)
(* Shows that CoreDisk allows all that Disk does.  A data block and a slot *)
(* are each kept both ways, and every operation is done to both.           *)
(***************************************************************************)
EXTENDS Disk, CoreDisk

VARIABLES
    \* @type: {cached: Int, durable: Int, unsynced: Set(Int)};
    block,
    \* @type: $summary;
    summary,
    \* @type: {cached: Int, durable: Int, unsynced: Set(Int)};
    slotBlock,
    \* @type: {cached: Int, durable: Int, unsynced: Bool};
    slotSummary

Empty == 0

\* The worst case, in which any write can tear.
\* @type: ({cached: Int, durable: Int, unsynced: Set(Int)}, Int) => Set(Int);
Left(b, torn) == LET \* @type: (Int, Int) => Bool;
                     Tears(u, v) == TRUE
                 IN  Outcomes(b, Tears, torn)

Init == block = Block(0) /\ summary = Settled(0) /\ slotBlock = Block(Empty) /\ slotSummary = SettledSlot(Empty)

DataStep ==
    \/ \E v \in Nat : block' = Write(block, v) /\ summary' = Written(summary, v)
    \/ block' = Sync(block) /\ summary' = Synced(summary)
    \/ \E v \in Left(block, Torn) : block' = Block(v) /\ summary' = Settled(v)
    \/ \E v \in Left(block, Torn) : block' = Stranded(block, v) /\ summary' = LeftInCache(summary, v)
    \/ block.unsynced = {} /\ block' = DropCache(block) /\ summary' = Uncached(summary)

MayOverwrite == ~slotSummary.unsynced \/ slotSummary.cached = Empty

SlotStep ==
    \/ \E v \in Nat : MayOverwrite /\ slotBlock' = Write(slotBlock, v) /\ slotSummary' = WrittenSlot(slotSummary, v)
    \/ slotBlock' = Sync(slotBlock) /\ slotSummary' = SettledSlot(slotSummary.cached)
    \/ \E v \in Left(slotBlock, Empty) : slotBlock' = Block(v) /\ slotSummary' = SettledSlot(v)

Next == (DataStep /\ UNCHANGED <<slotBlock, slotSummary>>) \/ (SlotStep /\ UNCHANGED <<block, summary>>)

-----------------------------------------------------------------------------

SummaryCoversBlock ==
    /\ summary.cached = block.cached /\ (summary.unsynced <=> block.unsynced # {})
    /\ \A v \in Versions(block) : CanSurvive(summary, v)
    /\ IF summary.unsynced THEN summary.oldest >= 0 /\ summary.cached >= 0
       ELSE summary.oldest = summary.newest /\ summary.oldest >= Torn /\ summary.cached >= Torn

SummaryCoversSlot ==
    /\ slotSummary.cached = slotBlock.cached /\ slotSummary.durable = slotBlock.durable
    /\ slotSummary.unsynced <=> slotBlock.unsynced # {}
    /\ slotBlock.unsynced \subseteq {slotBlock.cached, Empty}
    /\ ~slotSummary.unsynced => slotBlock.durable = slotBlock.cached

Covered == SummaryCoversBlock /\ SummaryCoversSlot

\* Three unsynced writes stand for any number, as the lemmas speak of each on its own.
\* @type: {cached: Int, durable: Int, unsynced: Set(Int)} => Bool;
AnyBlock(b) ==
    \E u, v, x, y, z \in Int : \E writes \in SUBSET {x, y, z} : b = [cached |-> u, durable |-> v, unsynced |-> writes]

AnyState ==
    /\ AnyBlock(block) /\ AnyBlock(slotBlock)
    /\ \E u, v, w \in Int, flag \in BOOLEAN : summary = [cached |-> u, oldest |-> v, newest |-> w, unsynced |-> flag]
    /\ \E u, v \in Int, flag \in BOOLEAN : slotSummary = [cached |-> u, durable |-> v, unsynced |-> flag]

ReadsAgree == summary.cached = block.cached /\ slotSummary.cached = slotBlock.cached

EveryOutcomeIsAllowed ==
    /\ \A v \in Left(block, Torn) : CanSurvive(summary, v)
    /\ Left(slotBlock, Empty) \subseteq SlotSurvivors(slotSummary, Empty)

Safety == ReadsAgree /\ EveryOutcomeIsAllowed
=============================================================================
