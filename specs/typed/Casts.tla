-------------------------------- MODULE Casts --------------------------------
(***************************************************************************)
(* The casts of ../Casts.tla, with types.  Only the type checker reads it. *)
(***************************************************************************)
LOCAL INSTANCE Apalache
LOCAL INSTANCE FiniteSets

\* @type: (Int -> a) => Seq(a);
AsSequence(function) == FunAsSeq(function, Cardinality(DOMAIN function), Cardinality(DOMAIN function))

\* @type: Seq(a) => (Int -> a);
AsFunction(sequence) == [i \in DOMAIN sequence |-> sequence[i]]
=============================================================================
