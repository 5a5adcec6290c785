-------------------------------- MODULE Casts --------------------------------
(***************************************************************************)
(* ../Casts.tla as Apalache needs it, with types.                          *)
(***************************************************************************)
EXTENDS Naturals, Sequences
LOCAL INSTANCE Apalache
LOCAL INSTANCE FiniteSets

\* @type: (Int -> a) => Seq(a);
AsSequence(function) == FunAsSeq(function, Cardinality(DOMAIN function), Cardinality(DOMAIN function))

\* @type: Seq(a) => (Int -> a);
AsFunction(sequence) == [i \in DOMAIN sequence |-> sequence[i]]

\* @type: (Int -> Set(a), Int) => Set(Seq(a));
Combinations(choices, n) ==
    LET \* @type: (Set(Seq(a)), Set(a)) => Set(Seq(a));
        Longer(fronts, next) == {Append(front, c) : front \in fronts, c \in next}
    IN  ApaFoldSeqLeft(Longer, {<<>>}, FunAsSeq(choices, n, n))
=============================================================================
