/*
 * A PostgreSQL extension with a resource manager of its own, for the harness to judge.
 *
 * The counter is the only row of a table of one bigint column. It changes in place and, like a
 * sequence, is not rolled back. The code is correct unless one of these is defined:
 *
 *   FAULT_REDO_DROPS    redo leaves out the increment
 *   FAULT_NO_WAL        the page changes with no record
 *   FAULT_NOT_DIRTY     the changed buffer is not marked dirty
 *   FAULT_REDO_PANICS   redo stops the server
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog_internal.h"
#include "access/xloginsert.h"
#include "access/xlogutils.h"
#include "catalog/pg_type_d.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(tally_add);
PG_FUNCTION_INFO_V1(tally_read);

#define RM_TALLY_ID RM_EXPERIMENTAL_ID
#define XLOG_TALLY_ADD 0x00

static int64 *counter(Page page)
{
    if (PageGetMaxOffsetNumber(page) != FirstOffsetNumber ||
        !ItemIdIsNormal(PageGetItemId(page, FirstOffsetNumber)))
        elog(ERROR, "a tally must have one row, which was never updated");
    HeapTupleHeader row =
        (HeapTupleHeader)PageGetItem(page, PageGetItemId(page, FirstOffsetNumber));
    return (int64 *)((char *)row + row->t_hoff);
}

static Buffer lock_page(Relation table, int mode)
{
    TupleDesc columns = RelationGetDescr(table);
    if (table->rd_rel->relkind != RELKIND_RELATION || columns->natts != 1 ||
        TupleDescAttr(columns, 0)->atttypid != INT8OID || !TupleDescAttr(columns, 0)->attnotnull)
        elog(ERROR, "a tally must be a table of one column, bigint NOT NULL");
    Buffer buffer = ReadBuffer(table, 0);
    LockBuffer(buffer, mode);
    return buffer;
}

static void log_addition(Buffer buffer, int64 amount)
{
#ifdef FAULT_NO_WAL
    return;
#endif
    XLogBeginInsert();
    XLogRegisterData((char *)&amount, sizeof amount);
    XLogRegisterBuffer(0, buffer, REGBUF_STANDARD);
    XLogRecPtr end = XLogInsert(RM_TALLY_ID, XLOG_TALLY_ADD);
    PageSetLSN(BufferGetPage(buffer), end);
}

Datum tally_add(PG_FUNCTION_ARGS)
{
    int64 amount = PG_GETARG_INT64(1);
    /* Only a transaction with an ID flushes the WAL when it commits. */
    (void)GetTopTransactionId();
    Relation table = table_open(PG_GETARG_OID(0), RowExclusiveLock);
    Buffer buffer = lock_page(table, BUFFER_LOCK_EXCLUSIVE);
    int64 *value = counter(BufferGetPage(buffer));

    START_CRIT_SECTION();
    int64 sum = *value += amount;
#ifndef FAULT_NOT_DIRTY
    MarkBufferDirty(buffer);
#endif
    if (RelationNeedsWAL(table))
        log_addition(buffer, amount);
    END_CRIT_SECTION();

    UnlockReleaseBuffer(buffer);
    table_close(table, NoLock);
    PG_RETURN_INT64(sum);
}

Datum tally_read(PG_FUNCTION_ARGS)
{
    Relation table = table_open(PG_GETARG_OID(0), AccessShareLock);
    Buffer buffer = lock_page(table, BUFFER_LOCK_SHARE);
    int64 value = *counter(BufferGetPage(buffer));
    UnlockReleaseBuffer(buffer);
    table_close(table, NoLock);
    PG_RETURN_INT64(value);
}

static int64 amount_in(XLogReaderState *record)
{
    int64 amount;
    memcpy(&amount, XLogRecGetData(record), sizeof amount);
    return amount;
}

static void tally_redo(XLogReaderState *record)
{
#ifdef FAULT_REDO_PANICS
    elog(PANIC, "tally_redo: planted fault");
#endif
    Buffer buffer;
    if (XLogReadBufferForRedo(record, 0, &buffer) == BLK_NEEDS_REDO) {
        Page page = BufferGetPage(buffer);
#ifndef FAULT_REDO_DROPS
        *counter(page) += amount_in(record);
#endif
        PageSetLSN(page, record->EndRecPtr);
        MarkBufferDirty(buffer);
    }
    if (BufferIsValid(buffer))
        UnlockReleaseBuffer(buffer);
}

static void tally_desc(StringInfo out, XLogReaderState *record)
{
    appendStringInfo(out, "amount " INT64_FORMAT, amount_in(record));
}

static const char *tally_identify(uint8 info)
{
    return (info & ~XLR_INFO_MASK) == XLOG_TALLY_ADD ? "ADD" : NULL;
}

static RmgrData manager = {
    .rm_name = "tally",
    .rm_redo = tally_redo,
    .rm_desc = tally_desc,
    .rm_identify = tally_identify,
    .rm_mask = heap_mask,
};

void _PG_init(void)
{
    RegisterCustomRmgr(RM_TALLY_ID, &manager);
}
