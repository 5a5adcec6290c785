"""Random SQL under wal_level = minimal, where what clients saw is all there is to go by."""

from walproof.pg.scenarios import _random

SETTINGS = {
    "wal_level": "minimal",
    "max_wal_senders": "0",
    # Smaller files are logged at the commit, and larger ones synced.
    "wal_skip_threshold": "24kB",
    "max_prepared_transactions": "10",
    "autovacuum": "off",
}
TABLES = False
SWEEP = True
PROGRAMS = _random.PROGRAMS
EXAMPLES = 2
IMAGES = 24
