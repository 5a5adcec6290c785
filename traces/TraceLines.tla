----------------------------- MODULE TraceLines -----------------------------
(***************************************************************************)
(* Feeds TLC the lines of traces as they happen, and reports on each.      *)
(* TraceLines.java implements the four operators below.                    *)
(*                                                                         *)
(* TLC searches breadth first with one worker, and a level of its search   *)
(* is a line.  The spec's initial states idle along from level to level,   *)
(* so that one TLC can check any number of traces.  An Init line wakes the *)
(* one that it matches.  After that, each line keeps those successors that *)
(* the spec allows and that equal the line's state.  If none is left, the  *)
(* line is rejected.                                                       *)
(***************************************************************************)
EXTENDS Naturals, TLC

VARIABLES lineNumber, awake

\* The nth line, as [action, args, blocked, state].  Waits for it, having reported on the last.
Line(n) == CHOOSE line \in {} : TRUE

\* TRUE.  Notes that the line matches, and the properties that its state violates.
Accept(violated) == CHOOSE result \in {} : TRUE

\* FALSE.  Notes a state that the spec would have allowed, to explain a mismatch.
Offer(state) == CHOOSE result \in {} : TRUE

\* FALSE.  Notes that the spec allows a step which the line says was blocked.
Object(action) == CHOOSE result \in {} : TRUE

\* TLC evaluates this, as an invariant, on each state that it keeps.
ReportAwake(violated) == awake => Accept(TLCEval(violated))

NotStarted == lineNumber = 0 /\ awake = FALSE

\* Take(line) is the spec's action for a line, and Stay leaves the spec's variables unchanged.
\* Matches(state) compares the next state with a line's, and calls Offer if they differ.
FollowLine(Take(_), Stay(_), Matches(_)) ==
    \E line \in {Line(lineNumber + 1)} :
        /\ lineNumber' = lineNumber + 1
        /\ \/ ~awake /\ awake' = FALSE /\ Stay(line)
           \/ ~awake /\ awake' = TRUE /\ line.action = "Init" /\ Stay(line) /\ Matches(line.state)
           \/ /\ awake /\ awake' = TRUE /\ line.action # "Init"
              /\ \/ ~line.blocked /\ Take(line) /\ Matches(line.state)
                 \/ line.blocked /\ Stay(line) /\ Matches(line.state)
                 \/ line.blocked /\ Take(line) /\ Object(line.action)
=============================================================================
