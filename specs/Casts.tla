-------------------------------- MODULE Casts --------------------------------
(***************************************************************************)
(* In TLA+ a sequence is a function on 1..n.  Apalache's type checker      *)
(* tells the two apart, and reads typed/Casts.tla in place of this module. *)
(***************************************************************************)

AsSequence(function) == function
AsFunction(sequence) == sequence
=============================================================================
