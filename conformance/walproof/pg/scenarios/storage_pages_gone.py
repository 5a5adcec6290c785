"""Without page images, redo meets pages that are ahead of it, cut off, or dropped."""

from walproof.pg.scenarios import _broad
from walproof.pg.workload import Workload

SETTINGS = {**_broad.SETTINGS, "full_page_writes": "off", "wal_keep_size": "1GB"}
TABLES = False
REDOES_MORE = True
EXPECTS = ("checkpoint", "truncation")
IMAGES = 40

_FOR_EACH_TABLE = """DO $$ DECLARE t regclass; BEGIN FOR t IN
    SELECT oid FROM pg_class WHERE relkind = 'r' AND oid >= 16384 AND relpersistence = 'p'
LOOP EXECUTE {}; END LOOP; END $$"""
_HALF = "pg_relation_size(t) / current_setting('block_size')::int / 2"
_CUT = f"format('DELETE FROM ONLY %s WHERE ctid >= ''(%s,0)''', t, greatest(1, {_HALF}))"


def drive(work: Workload) -> None:
    for script in ("brin_hash", "heap", "btree", "gin", "gist"):
        work.script(script)
    work.run("SET session_replication_role = replica")
    work.run(_FOR_EACH_TABLE.format(_CUT))
    work.run("VACUUM")
    work.checkpoint()
    work.run(_FOR_EACH_TABLE.format("format('DROP TABLE %s CASCADE', t)"))
    work.checkpoint()
