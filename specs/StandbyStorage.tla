--------------------------- MODULE StandbyStorage ---------------------------
(***************************************************************************)
(* One standby, with pages.  Its buffers, data files, double-write buffer, *)
(* control file and recovery are Storage's.  How WAL reaches it, and how   *)
(* far it may be read, is Streaming's.  The two are glued like this:       *)
(*                                                                         *)
(*  - A piece of Streaming's WAL is one whole record of Storage's, so a    *)
(*    position is an LSN.  `records` says which record a content is.       *)
(*  - Storage's `wal` is the part of pg_wal that Streaming lets replay     *)
(*    read.  Where Storage would end redo, the standby waits for more.     *)
(*  - Redo is Replay, EndRedo is Promote, and a crash or power loss is one *)
(*    step of both.  Replay starts again at the control file's redo point. *)
(*  - Once promoted, the server is Storage's alone, and may fail again.    *)
(*                                                                         *)
(* The primary has no disk for pages: it only logs what Storage would log  *)
(* under its mode.  Two rules are new here, RedoIsAllowed and              *)
(* HintDirtiesPage.  Comments name functions of PostgreSQL 19devel, commit *)
(* b1187266e0.                                                             *)
(***************************************************************************)
EXTENDS StorageProperties

\* Storage's constants describe the standby: Modes are its modes, and AtomicPages is its device.
CONSTANTS
    \* @type: Set(Str);
    PrimaryModes,
    \* @type: Str;
    Protocol,
    \* @type: Int;
    WalBuffers,
    \* @type: Int;
    BufferSize

\* The first eight are Streaming's, for the one standby S.
VARIABLES
    \* The primary's WAL, how far it is written and flushed, and the commits that wait.
    \* @type: $primary;
    primary,
    \* How far the walsender has sent, and the last reply that it read.
    \* @type: Str -> $sender;
    sender,
    \* The messages on their way, in each direction.
    \* @type: Str -> $link;
    link,
    \* How far the walreceiver has written, and what it holds in memory.
    \* @type: Str -> $receiver;
    receiver,
    \* The standby's pg_wal, and how much of it is synced and replayed.
    \* @type: Str -> $standby;
    standby,
    \* Whether the standby's promotion has begun, and its switch point.
    \* @type: $promotion;
    promotion,
    \* It stays empty here.
    \* @type: $pieces;
    archive,
    \* The commits that the primary's clients saw return.
    \* @type: Set($acknowledgedCommit);
    acknowledged,
    \* The primary's mode and RedoRecPtr, the checkpoint record that it owes, and its count of faults.
    \* @type: { mode: Str, redo: Int, owes: Str, faults: Int };
    origin,
    \* The record of Storage's that each content of Streaming's stands for.
    \* @type: Int -> $walRecord;
    records,
    \* io_torn_pages_protection in the standby's postgresql.conf, which outlasts a crash.
    \* @type: Str;
    setting

streamVars == <<primary, sender, link, receiver, standby, promotion, archive, acknowledged>>
ownVars == <<origin, records, setting>>

S == "standby"
Contents == 1..98

Stream == INSTANCE StreamingProperties WITH
    Standbys <- {S}, Synchronous <- {S}, Quorum <- 1, Relay <- S,
    Cascading <- {}, Unpatched <- {}, Slots <- {}, MinSend <- 1, SegmentSize <- 1

\* Only for Storage's rules on which records carry an image.
OnPrimary == INSTANCE Storage WITH mode <- origin.mode, redoPtr <- origin.redo

\* @type: ($pieces, Int -> $walRecord) => Seq($walRecord);
Decoded(pieces, table) == AsSequence([lsn \in DOMAIN pieces |-> table[pieces[lsn]]])

-----------------------------------------------------------------------------
\* The rules.

\* Rule 7 again, before each record.  Storage applies it at a start, to the WAL that is there, and
\* a standby gets its WAL later.  Replay stops and the walreceiver goes on, as when recovery pauses
\* in RecoveryRequiresIntParameter.
RedoIsAllowed(lsn) == wal[lsn].kind # "checkpoint" => MayReplay(mode, ModeAt(lsn))

\* MarkBufferDirtyHint: a standby cannot log the image that a write of hints would need.
\* wal_log_hints, which keeps the page clean without checksums too, is taken to be off.
HintDirtiesPage == ~Checksums

PrimaryNeedsImage(page) == OnPrimary!NeedsImage(page)

-----------------------------------------------------------------------------
\* The glue.

ReadableWal ==
    Stream!UpTo(standby[S].wal, IF Stream!Chosen(S) THEN Stream!PromotionLimit(S) ELSE Stream!ReplayLimit(S))

InRedo == pc["startup"] \in {"Redo", "EndRedo"}

\* WaitForWALToBecomeAvailable.  It goes with each step that is Streaming's alone.
StorageFollows ==
    /\ control.standby
    /\ IF standby'[S].state = "down" THEN UNCHANGED <<wal, written, flushed, durable, pc>>
       ELSE /\ \E pieces \in {ReadableWal'}, table \in {records'} : wal' = Decoded(pieces, table)
            /\ written' = Len(wal')
            /\ durable' = Min({Len(wal'), Stream!Flushed(S)'}) /\ flushed' = durable'
            /\ pc' = IF ~InRedo THEN pc
                     ELSE [pc EXCEPT !["startup"] = IF replayed < Len(wal') THEN "Redo" ELSE "EndRedo"]
    /\ UNCHANGED <<mode, slotState, phase, removed, acked, data, copies, control, buffer, dirty,
                   justDirtied, needed, locked, batch, redoPtr, checkpointLsn, replayed, invalid,
                   backup, faults, setting>>

OnlyStreaming == UNCHANGED <<origin, records>> /\ StorageFollows
OnlyStorage == UNCHANGED <<streamVars, ownVars>>

PairInit ==
    /\ Init /\ Stream!Init
    /\ origin \in [mode : PrimaryModes, redo : {0}, owes : {"nothing"}, faults : {0}]
    /\ records = AsFunction(<<>>) /\ setting = mode

\* The standby begins as a copy of the idle primary, with the primary's mode in its control file.
Clone ==
    /\ Open /\ promotion = Stream!NoPromotion
    /\ LoseMemory /\ copies' = NoSlots
    /\ control' = [NewControl(origin.mode) EXCEPT !.standby = TRUE]
    /\ UNCHANGED <<wal, written, durable, removed, acked, data, faults>> /\ OnlyStorage

-----------------------------------------------------------------------------
\* The primary.

PrimaryLog == Decoded(primary.wal, records)

\* A hint's record always moves the page's LSN here, which leaves the fewest images in the WAL.
PrimaryPage(p) ==
    LET last == Max({0} \cup {lsn \in DOMAIN PrimaryLog : PrimaryLog[lsn].page = p})
    IN  [EmptyPage EXCEPT
            !.lsn = last,
            !.rows = SelectSeq(AsSequence([lsn \in 1..last |-> lsn]),
                               LAMBDA lsn : PrimaryLog[lsn].page = p /\ AddsRow(PrimaryLog[lsn]))]

\* A new record differs from all that still exist, so a restarted primary writes other WAL.  What
\* is on its way to the standby is also in the primary's WAL.
Logs(record, level) ==
    LET inUse == Elements(primary.wal \o receiver[S].buffer \o standby[S].wal \o standby[S].synced)
                 \ {Stream!Hole}
        content == Min((1..Cardinality(inUse) + 1) \ inUse)
    IN  /\ Stream!PrimaryInsert(content, level)
        /\ records' = [c \in inUse \cup {content} |-> IF c = content THEN record ELSE records[c]]
        /\ StorageFollows

PrimaryIsOpen == primary.state = "running" /\ origin.owes # "end-of-recovery"

PrimaryChange ==
    /\ Requested("PrimaryChange") /\ PrimaryIsOpen /\ UNCHANGED origin
    /\ \E p \in Pages, level \in Stream!Levels \cup {"none"} :
           LET page == PrimaryPage(p)
               image == IF PrimaryNeedsImage(page) THEN WithRow(page, Len(primary.wal) + 1) ELSE NoPage
           IN  Logs(Record("change", p, image), level)

\* XLogSaveBufferForHint.  A hint that needs no image never reaches the standby.
PrimaryHint ==
    /\ Requested("PrimaryHint") /\ PrimaryIsOpen /\ UNCHANGED origin
    /\ \E p \in Pages :
           LET image == [PrimaryPage(p) EXCEPT !.hint = TRUE, !.lsn = Len(primary.wal) + 1]
           IN  OnPrimary!HintNeedsImage(PrimaryPage(p)) /\ Logs(Record("hint", p, image), "none")

PrimaryBeginCheckpoint ==
    /\ Requested("PrimaryBeginCheckpoint") /\ PrimaryIsOpen /\ origin.owes = "nothing"
    /\ origin' = [origin EXCEPT !.redo = Len(primary.wal), !.owes = "checkpoint"]
    /\ UNCHANGED <<streamVars, records>> /\ StorageFollows

PrimaryLogCheckpoint ==
    /\ origin.owes # "nothing" /\ origin' = [origin EXCEPT !.owes = "nothing"]
    /\ Logs(CheckpointRecord(origin.redo, origin.mode), "none")

PrimaryLosesMemory ==
    /\ origin' = [origin EXCEPT !.redo = 0, !.owes = "nothing", !.faults = @ + 1]
    /\ UNCHANGED records /\ StorageFollows

PrimaryCrash == Stream!PrimaryCrash /\ PrimaryLosesMemory
PrimaryPowerLoss == Stream!PrimaryPowerLoss /\ PrimaryLosesMemory

\* As in Storage, the end-of-recovery checkpoint records this start's mode before any change.
PrimaryRestart ==
    /\ Stream!PrimaryRestart
    /\ \E m \in PrimaryModes :
           /\ m # origin.mode => Requested("ChangePrimaryMode")
           /\ origin' = [origin EXCEPT !.mode = m, !.redo = Len(primary'.wal), !.owes = "end-of-recovery"]
    /\ UNCHANGED records /\ StorageFollows

-----------------------------------------------------------------------------
\* Steps of both specs.

ReplayRecord ==
    /\ Redo /\ RedoIsAllowed(replayed + 1)
    /\ IF control.standby /\ phase' # "failed" THEN Stream!Replay(S) ELSE UNCHANGED streamVars
    /\ UNCHANGED ownVars

EndRecovery ==
    /\ EndRedo
    /\ IF control.standby THEN Stream!Promote(S) ELSE UNCHANGED streamVars
    /\ UNCHANGED ownVars

\* Streaming lets replay start again anywhere.  Storage knows where.
StreamingStopsToo(fault) ==
    /\ IF control.standby THEN fault /\ Len(standby'[S].applied) = control.redo
       ELSE Stream!Chosen(S) /\ UNCHANGED streamVars
    /\ UNCHANGED ownVars

StandbyPowerLoss == PowerLoss /\ StreamingStopsToo(Stream!StandbyPowerLoss(S))
StandbyCrash == ProcessCrash /\ StreamingStopsToo(Stream!StandbyCrash(S))

\* A start is StandbyRestart, which finds the end of pg_wal, and then this.
StartStandby ==
    /\ standby[S].state # "down" /\ StartServer
    /\ mode' # setting => Requested("ChangeStandbyMode")
    /\ setting' = mode' /\ UNCHANGED <<streamVars, origin, records>>

\* A query on the standby sets a hint bit.  Storage has this step only outside recovery.
StandbyHint ==
    /\ Requested("StandbyHint") /\ HotStandby
    /\ \E p \in Pages :
           /\ HasRoomFor(p) /\ Visible(p).kind = "page" /\ ~Visible(p).hint
           /\ buffer' = [buffer EXCEPT ![p] = [Visible(p) EXCEPT !.hint = TRUE]]
           /\ IF HintDirtiesPage THEN dirty' = dirty \cup {p} /\ justDirtied' = justDirtied \cup {p}
              ELSE UNCHANGED <<dirty, justDirtied>>
    /\ UNCHANGED <<mode, slotState, phase, wal, written, flushed, durable, removed, acked, data, copies,
                   control, needed, locked, batch, redoPtr, checkpointLsn, replayed, invalid, backup,
                   faults, pc>>
    /\ OnlyStorage

-----------------------------------------------------------------------------
\* Steps of one spec.  Each has a name here, so that TLC can tell which are taken.

PrimaryWrite == Stream!PrimaryWrite /\ OnlyStreaming
PrimaryFlush == Stream!PrimaryFlush /\ OnlyStreaming
ReleaseCommits == Stream!ReleaseCommits /\ OnlyStreaming
SendWal == (\E count \in 1..BufferSize : Stream!SendWal(S, count)) /\ OnlyStreaming
AnnounceFlush == Stream!AnnounceFlush(S) /\ OnlyStreaming
ReceiveReply == Stream!ReceiveReply(S) /\ OnlyStreaming
StopSender == Stream!StopSender(S) /\ OnlyStreaming
ReceiveWal == Stream!ReceiveWal(S) /\ OnlyStreaming
CompareTail == Stream!CompareTail(S) /\ OnlyStreaming
CutTail == Stream!CutTail(S) /\ OnlyStreaming
StandbyWrite == Stream!StandbyWrite(S) /\ OnlyStreaming
StandbyFlush == Stream!StandbyFlush(S) /\ OnlyStreaming
SaveBound == Stream!SaveBound(S) /\ OnlyStreaming
SendReply == Stream!SendReply(S) /\ OnlyStreaming
StopReceiver == Stream!StopReceiver(S) /\ OnlyStreaming
StandbyRestart == Stream!StandbyRestart(S) /\ OnlyStreaming

\* Promotion waits for the walreceiver to stop.  Without this step only a fault could stop it, and
\* a model with one fault would never tear a page after promotion.
Disconnect == Stream!Disconnect(S) /\ OnlyStreaming

\* The startup process starts the walreceiver and looks for the trigger, so both come after repair.
Connect == InRedo /\ Stream!Connecting(S) /\ OnlyStreaming
BeginPromotion == InRedo /\ Stream!BeginPromotion(S) /\ OnlyStreaming

StoreEvictPage == EvictPage /\ OnlyStorage
StoreStartWrite == (\E w \in Writers : StartWrite(w)) /\ OnlyStorage
StoreFlushWal == (\E w \in Writers : FlushWal(w)) /\ OnlyStorage
StoreCopyPages == (\E w \in Writers : CopyPages(w)) /\ OnlyStorage
StoreSyncCopies == (\E w \in Writers : SyncCopies(w)) /\ OnlyStorage
StoreWritePages == (\E w \in Writers : WritePages(w)) /\ OnlyStorage
StoreNoteSlots == NoteSlots /\ OnlyStorage
StoreFreeSlots == FreeSlots /\ OnlyStorage
StoreBeginCheckpoint == BeginCheckpoint /\ OnlyStorage
StoreSyncData == SyncData /\ OnlyStorage
StoreUpdateControlFile == UpdateControlFile /\ OnlyStorage
StoreRemoveOldWal == RemoveOldWal /\ OnlyStorage
StoreSyncDataDirectory == SyncDataDirectory /\ OnlyStorage
StoreRepairPages == RepairPages /\ OnlyStorage
StoreSyncRepairs == SyncRepairs /\ OnlyStorage
StoreClearCopies == ClearCopies /\ OnlyStorage
StoreLogCheckpoint == LogCheckpoint /\ OnlyStorage
StoreWriteWal == WriteWal /\ OnlyStorage
StoreSyncWal == SyncWal /\ OnlyStorage
StoreOpenForWrites == OpenForWrites /\ OnlyStorage

PairNext ==
    \/ PrimaryChange \/ PrimaryHint \/ PrimaryBeginCheckpoint \/ PrimaryLogCheckpoint
    \/ PrimaryWrite \/ PrimaryFlush \/ ReleaseCommits
    \/ PrimaryCrash \/ PrimaryPowerLoss \/ PrimaryRestart
    \/ Connect \/ SendWal \/ AnnounceFlush \/ ReceiveReply \/ StopSender
    \/ ReceiveWal \/ CompareTail \/ CutTail \/ StandbyWrite \/ StandbyFlush \/ SaveBound
    \/ SendReply \/ Disconnect \/ StopReceiver
    \/ Clone \/ StandbyPowerLoss \/ StandbyCrash \/ StandbyRestart \/ StartStandby
    \/ StoreSyncDataDirectory \/ StoreRepairPages \/ StoreSyncRepairs \/ StoreClearCopies
    \/ ReplayRecord \/ StandbyHint \/ StoreEvictPage
    \/ StoreStartWrite \/ StoreFlushWal \/ StoreCopyPages \/ StoreSyncCopies \/ StoreWritePages
    \/ StoreNoteSlots \/ StoreFreeSlots
    \/ StoreBeginCheckpoint \/ StoreSyncData \/ StoreUpdateControlFile \/ StoreRemoveOldWal
    \/ BeginPromotion \/ EndRecovery
    \/ StoreLogCheckpoint \/ StoreWriteWal \/ StoreSyncWal \/ StoreOpenForWrites

-----------------------------------------------------------------------------
\* What must hold, beside Storage's properties.

PairTypeOK ==
    LET Wal == Seq(DOMAIN records \cup {Stream!Hole})
        Reply == [write : Nat, flush : Nat, apply : Nat, resume : Nat]
        Message == [start : Nat, records : Seq(Contents), flush : Nat]
    IN  /\ TypeOK
        /\ primary \in [state : {"running", "down"}, wal : Wal, written : Nat, flushed : Nat, removed : {0},
                        slots : [{} -> Nat], waiting : SUBSET [position : Nat, level : Stream!Levels]]
        /\ sender \in [{S} -> [running : BOOLEAN, early : BOOLEAN, sent : Nat, announced : Nat, reported : Reply]]
        /\ link \in [{S} -> [open : BOOLEAN, toStandby : Seq(Message), toPrimary : Seq(Reply)]]
        /\ receiver \in [{S} -> [running : BOOLEAN, early : BOOLEAN, written : Nat, buffer : Wal,
                                 confirmed : Nat, cutting : BOOLEAN, reported : Reply]]
        /\ standby \in [{S} -> [state : {"recovering", "down", "promoted"}, wal : Wal, synced : Wal,
                                bound : Nat, applied : Wal]]
        /\ promotion \in [node : {"none", S}, switchPoint : Nat, followers : {{}}]
        /\ archive = <<>>
        /\ acknowledged \subseteq [position : Nat, content : Contents, level : Stream!Levels]
        /\ origin \in [mode : PrimaryModes, redo : Nat, owes : {"nothing", "checkpoint", "end-of-recovery"},
                       faults : Nat]
        /\ DOMAIN records \subseteq Contents /\ \A c \in DOMAIN records : records[c] \in WalRecords
        /\ setting \in Modes

PagesOnDisk ==
    UNION {Versions(data[p]) : p \in Pages}
    \cup {copy.image : copy \in UNION {Versions(copies[s]) : s \in DOMAIN copies}}

\* Until promotion, no page or copy on the standby holds a change that the primary could lose.
\* WAL is compared by content.
DiskIsFlushedOnPrimary ==
    ~Stream!Chosen(S) =>
        \A page \in PagesOnDisk : Stream!AgreeUpTo(standby[S].synced, Stream!FlushedOnPrimary, page.lsn)

\* Past the bound, the standby would need WAL that may never come, or other WAL, to be consistent.
MinRecoveryWithinBound ==
    control.standby =>
        control.minRecovery <= IF Stream!KeepsTail(S) /\ ~Stream!Chosen(S) THEN standby[S].bound
                               ELSE Stream!Flushed(S)

\* The two specs agree on what is replayed, and on when there is more to replay.  Otherwise a step
\* of both could be blocked, and the properties would hold for want of anything happening.
SpecsAgree ==
    /\ Stream!IsPrefix(Decoded(standby[S].applied, records), wal)
    /\ control.standby /\ Up => replayed = Len(standby[S].applied)
    /\ control.standby /\ InRedo => (pc["startup"] = "Redo" <=> ENABLED Stream!Replay(S))
    /\ control.standby => control.redo <= Len(standby[S].applied) /\ durable = Len(wal)

AcknowledgedCommitsSurviveFailover == Stream!AcknowledgedCommitsSurviveFailover

Refuses ==
    \/ pc["startup"] = "Redo" /\ ~RedoIsAllowed(replayed + 1)
    \/ phase = "down" /\ ~MayStart(setting)

\* A safe pair is not safe by refusing, and a refused one touches no page.
NeverRefuses == ~Refuses
NoPageChanges == dirty = {} /\ \A p \in Pages : data[p] = Block(EmptyPage)
=============================================================================
