"""The standby compares each page after each record, before a later image can mend a wrong redo."""

from walproof.pg.scenarios import _broad, _random

LONG = True
SETTINGS = {**_broad.SETTINGS, "wal_consistency_checking": "all", "wal_keep_size": "1GB"}
TABLES = False
STANDBY = True
PROGRAMS = _random.PROGRAMS
IMAGES = 1
