"""Random SQL is cancelled, is terminated, or meets an I/O error, in the middle of a statement."""

from walproof.pg.scenarios import _broad, _random

SETTINGS = _broad.SETTINGS
TABLES = False
STANDBY = True
SABOTAGE = True
PROGRAMS = _random.PROGRAMS
IMAGES = 4
