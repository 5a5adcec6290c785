"""Three sessions take turns at random SQL."""

from walproof.pg.scenarios import _broad, _random

SETTINGS = _broad.SETTINGS
TABLES = False
STANDBY = True
SWEEP = True
PROGRAMS = _random.PROGRAMS
EXAMPLES = 2
IMAGES = 16
