---------------------------- MODULE DwbLaterMends ----------------------------
(***************************************************************************)
(* What models put in place of the decisions of the later patch.  Each     *)
(* replaces the operator that its comment names first.                     *)
(***************************************************************************)
EXTENDS DwbLaterPatch

\* RingHasRoom: BeforeReuse makes room, by syncing the page that the slot protects.
AlwaysRoom == TRUE

\* StepAfterSync: with file_write_gen read before the fsync, no other writer is misled.
GenerationReadFirst == "write"

\* LogsImageIfFull, as at c0f8b95d8b.
WithImage == TRUE
=============================================================================
