---------------------------- MODULE PreflushMends ----------------------------
(***************************************************************************)
(* Small changes to the patch.  Each replaces the DECISION operator that   *)
(* its comment names first.                                                *)
(***************************************************************************)
EXTENDS PreflushPatch

\* WorthSending: also send an empty message when the flush has covered more of what was sent.
DataOrNewFlush(count) == count > 0 \/ sender.announced < Min(primary.flushed, sender.sent)

\* TakesFlushFrom: set SenderFlush in XLogWalRcvProcessMsg.
AnyMessage(message) == TRUE

\* ReadableUpTo: what has left the buffers has been written, so read it with WALRead.
BuffersOrFile(start, end) == end

\* ClientSendRqstPtr: a client that has not asked for early WAL gets none.
FlushPosition == primary.flushed

\* WillSync: drop the new condition.
WheneverWritten(caller) == receiver.flush < receiver.write

\* That one change mends three callers.  Each of these leaves one as posted, to isolate it.
AllBut(posted, caller) ==
    WheneverWritten(caller) /\ (caller = posted => receiver.flush < receiver.senderFlush)
ButNotInLoop(caller) == AllBut("loop", caller)
ButNotOnClose(caller) == AllBut("close", caller)
ButNotOnExit(caller) == AllBut("exit", caller)

\* BoundMoves: update flushedUpto outside the block with the fsync.
EveryCall(caller) == TRUE

\* LimitAtStart, LimitAfterStream and LimitAtPromotion: replay stops at flushedUpto.
\* BoundAfterCrash: and that is made durable whenever it moves.
TheBound == standby.flushedUpto

\* BoundAfterRestore: an archived segment is confirmed.
PastRestored(end) == Max(standby.flushedUpto, end)

\* StreamStart: stream again all that is not confirmed.
NoLaterThanBound == SegmentStart(Min(RecPtr, TheBound))

\* Report: promise only what a promotion would replay.
ReportUpToBound == [
    write |-> Min(receiver.write, TheBound), flush |-> Min(receiver.flush, TheBound),
    apply |-> Replayed]

\* ArchiveLimit: create the .ready file when flushedUpto passes the segment's end.
ReadyAndConfirmed == Min(standby.ready, TheBound)

\* EndAfterRetry: go back to where the first read began.
SameBytesAgain(start, end) == end
=============================================================================
