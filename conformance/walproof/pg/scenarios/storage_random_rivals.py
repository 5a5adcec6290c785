"""A statement, or a search on the standby, is held while another session works on its table."""

from hypothesis import strategies as st

from walproof.pg.scenarios import _broad
from walproof.pg.workloads.programs import Program, any_of, call
from walproof.pg.workloads.sql_topics import TOPICS

SETTINGS = _broad.SETTINGS
# So that redo does not wait for long for a search that is held.
STANDBY_SETTINGS = {"max_standby_streaming_delay": "20ms"}
TABLES = False
STANDBY = True
RIVALS = True
LONG = True
IMAGES = 2

# With the others, a statement waits for whole sessions to end.
_topic = any_of(*(each for each in TOPICS if each not in ("databases", "tablespaces", "slots")))
_verb = call("random_sql", _topic, seed=st.integers(0, 9999)) | call("checkpoint")
PROGRAMS = st.builds(Program, any_of("16MB", "1MB"), st.lists(_verb, max_size=9).map(tuple))
