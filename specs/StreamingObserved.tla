-------------------------- MODULE StreamingObserved --------------------------
(***************************************************************************)
(* Holds real servers to StreamingProperties.  Each event is something     *)
(* that was seen of them, and sets the variables that it tells about.  No  *)
(* step of Streaming is required, so any of its three protocols may pass,  *)
(* and so may one that is not specified here.                              *)
(*                                                                         *)
(* A piece is a stretch of whole records, and has a number of its own.     *)
(* Two nodes have the same piece only if they have the same bytes, in it   *)
(* and in every record before it.  primary.wal is known in hindsight: all  *)
(* that the primary writes or sends until it next goes down.               *)
(***************************************************************************)
CONSTANT
    \* @type: Set(Str);
    Slots

\* These are the variables of StreamingState, which says what each means and gives its type.
VARIABLES
    \* @type: $primary;
    primary,
    \* @type: Str -> $sender;
    sender,
    \* @type: Str -> $link;
    link,
    \* @type: Str -> $receiver;
    receiver,
    \* @type: Str -> $standby;
    standby,
    \* @type: $promotion;
    promotion,
    \* @type: $pieces;
    archive,
    \* @type: Set($acknowledgedCommit);
    acknowledged

\* The properties read neither the contents nor the sizes.  With this protocol none of them
\* consults a bound, which cannot be seen from outside.
INSTANCE StreamingProperties WITH
    Standbys <- {"standby", "cascade", "receivewal"},
    Synchronous <- {"standby"}, Quorum <- 1,
    Cascading <- {"cascade"}, Relay <- "standby", Unpatched <- {"receivewal"},
    Protocol <- "flush_first", Contents <- {},
    WalBuffers <- 1, BufferSize <- 1, MinSend <- 1, SegmentSize <- 1

\* An event gives WAL as runs <<first, last>> of consecutive piece numbers.
\* @typeAlias: runs = Seq(<<Int, Int>>);
\* @type: $runs => $pieces;
Pieces(runs) ==
    LET \* @type: <<Int, Int>> => $pieces;
        Run(r) == AsSequence([i \in 1..(r[2] - r[1] + 1) |-> r[1] + i - 1])
        \* @type: Int -> $pieces;
        Joined[n \in 0..Len(runs)] == IF n = 0 THEN <<>> ELSE Joined[n - 1] \o Run(runs[n])
    IN  Joined[Len(runs)]

-----------------------------------------------------------------------------
\* What each kind of event makes of each variable.

\* @typeAlias: observation = {
\*     kind: Str, node: Str, nodes: Set(Str), wal: $runs, synced: $runs, position: Int,
\*     removed: Int, consistent: Int, write: Int, flush: Int, apply: Int, content: Int,
\*     level: Str, awaited: Str };
\* @type: $observation => Bool;
IsDown(e) == e.kind \in {"Crash", "PowerLoss", "FinishShutdown"}

\* @type: $observation => $primary;
PrimaryAfter(e) ==
    CASE e.kind = "Slot" -> [primary EXCEPT !.slots[e.node] = e.position, !.removed = e.removed]
      [] e.node # "primary" -> primary
      [] e.kind = "Wal" ->
             [primary EXCEPT !.wal = Pieces(e.wal),
                             !.flushed = CommonLength(Pieces(e.wal), Pieces(e.synced))]
      [] OTHER -> primary

\* @type: ($observation, $standby) => $standby;
StandbyAfter(e, now) ==
    CASE e.kind = "Wal"     -> [now EXCEPT !.wal = Pieces(e.wal), !.synced = Pieces(e.synced)]
      [] e.kind = "Apply"   -> [now EXCEPT !.applied = Pieces(e.wal)]
      [] e.kind = "Promote" -> [now EXCEPT !.state = "promoted", !.applied = now.synced]
      [] IsDown(e)          -> [now EXCEPT !.applied = <<>>]
      [] OTHER              -> now

\* A reply counts for as long as the server that read it is up.
ReportedAfter(e, s) ==
    CASE e.kind = "Reply" /\ e.node = s ->
             [write |-> e.write, flush |-> e.flush, apply |-> e.apply, resume |-> 0]
      [] IsDown(e) /\ e.node = Upstream(s) -> NoReply
      [] OTHER -> sender[s].reported

OpenAfter(e, s) ==
    CASE e.kind = "Reply" /\ e.node = s -> TRUE
      [] e.kind = "Disconnect" /\ e.node = s -> FALSE
      [] IsDown(e) /\ e.node \in {s, Upstream(s)} -> FALSE
      [] OTHER -> link[s].open

\* @type: $observation => $promotion;
PromotionAfter(e) ==
    CASE e.kind = "BeginPromotion" -> [node |-> e.node, switchPoint |-> 0, followers |-> e.nodes]
      [] e.kind = "Promote"        -> [promotion EXCEPT !.switchPoint = e.position]
      [] OTHER                     -> promotion

\* What is left of a promise once the synchronous standby has gone down.
\* @type: ($observation, Str) => Str;
LevelAfter(e, level) ==
    CASE level = "remote_apply" -> "on"
      [] level = "remote_write" /\ e.kind = "PowerLoss" -> "local"
      [] OTHER -> level

AcknowledgedAfter(e) ==
    CASE e.kind = "Acknowledge" ->
             acknowledged \cup {[position |-> e.position, content |-> e.content, level |-> e.level]}
      [] IsDown(e) /\ e.node = "standby" ->
             {[c EXCEPT !.level = LevelAfter(e, @)] : c \in acknowledged}
      [] OTHER -> acknowledged

Observe(e) ==
    /\ primary' = PrimaryAfter(e)
    /\ standby' = [s \in DOMAIN standby |->
                      IF s = e.node THEN StandbyAfter(e, standby[s]) ELSE standby[s]]
    /\ sender' = [s \in DOMAIN sender |-> [sender[s] EXCEPT !.reported = ReportedAfter(e, s)]]
    /\ link' = [s \in DOMAIN link |-> [link[s] EXCEPT !.open = OpenAfter(e, s)]]
    /\ promotion' = PromotionAfter(e)
    /\ archive' = IF e.kind = "Archive" THEN Pieces(e.wal) ELSE archive
    /\ acknowledged' = AcknowledgedAfter(e)
    /\ UNCHANGED receiver

-----------------------------------------------------------------------------
\* What must hold in the state after an event.

Safety == [
    AppliedIsFlushedOnPrimary            |-> AppliedIsFlushedOnPrimary,
    AppliedIsFlushedOnStandby            |-> AppliedIsFlushedOnStandby,
    HandedOnIsFlushedOnPrimary           |-> HandedOnIsFlushedOnPrimary,
    TimelinesAgreeUpToSwitchPoint        |-> TimelinesAgreeUpToSwitchPoint,
    ReportedPositionsAreTrue             |-> ReportedPositionsAreTrue,
    SlotsKeepWhatIsNeeded                |-> SlotsKeepWhatIsNeeded,
    AcknowledgedCommitsAreOnPrimaryDisk  |-> AcknowledgedCommitsAreOnPrimaryDisk,
    AcknowledgedCommitsAreOnStandbyDisks |-> AcknowledgedCommitsAreOnStandbyDisks,
    AcknowledgedCommitsSurviveFailover   |-> AcknowledgedCommitsSurviveFailover,
    RemoteWritesSurviveCrashes           |-> RemoteWritesSurviveCrashes,
    RemoteAppliesAreVisible              |-> RemoteAppliesAreVisible]

\* Streaming has no pages.  This is the rule on which Storage's StandbyIsConsistent rests: after a
\* crash a standby opens at its minimum recovery point, so no page may be newer.
\* @type: $observation => { RecoveryPointCoversPages: Bool };
Pages(e) == [
    RecoveryPointCoversPages |-> e.kind = "WritePage" /\ ~Chosen(e.node) => e.position <= e.consistent]

\* A finite run cannot break a temporal property.  These take their place: "Rest" says that nothing
\* is held up and every process sleeps, while what is `awaited` has not been seen to happen.
\* @type: ($observation, Str) => Bool;
Resting(e, awaited) == e.kind = "Rest" /\ e.awaited = awaited

Progress(e) == [
    FlushedWalIsApplied  |-> Resting(e, "replay") =>
                                 \A s \in e.nodes : e.position <= Len(standby[s].applied),
    WaitingCommitsReturn |-> ~Resting(e, "commit"),
    ShutdownFinishes     |-> ~Resting(e, "shutdown"),
    PromotionFinishes    |-> ~Resting(e, "promotion"),
    WalSenderRests       |-> e.kind # "Spin",
    CleanShutdownLeavesNothingBehind |->
        e.kind = "FinishShutdown" => \A s \in e.nodes : Flushed(s) = Len(primary.wal)]

\* A record is a function on its field names.  Apalache tells the two apart, and takes this
\* annotation on trust: it does not check that each field is a Boolean.
Failing(properties) ==
    LET \* @type: Str -> Bool;
        holds == properties
    IN  {name \in DOMAIN holds : ~holds[name]}

Broken(e) == Failing(Safety) \cup Failing(Pages(e)) \cup Failing(Progress(e))
=============================================================================
