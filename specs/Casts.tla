-------------------------------- MODULE Casts --------------------------------
(***************************************************************************)
(* What Apalache needs written another way; it reads typed/Casts.tla in    *)
(* place of this module.  In TLA+ a sequence is a function on 1..n, but    *)
(* Apalache tells the two apart, and it refuses recursion.                 *)
(***************************************************************************)
EXTENDS Naturals, Sequences

AsSequence(function) == function
AsFunction(sequence) == sequence

\* Every way to pick one element of choices[i] for each i, as sequences: blocks fail independently.
\* Folding keeps TLC from listing all functions into the union of the choices.
Combinations(choices, n) ==
    LET upTo[i \in 0..n] ==
            IF i = 0 THEN {<<>>}
            ELSE {Append(front, c) : front \in upTo[i - 1], c \in choices[i]}
    IN  upTo[n]
=============================================================================
