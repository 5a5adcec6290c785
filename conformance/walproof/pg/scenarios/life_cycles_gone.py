"""Without page images, a standby or a new primary recovers pages that are gone by then."""

from hypothesis import strategies as st

from walproof.pg.workloads.programs import Program, Verb, any_of, verb
from walproof.pg.workloads.sql_topics import TOPICS

LIFE_CYCLES = True
NARROW = True
SETTINGS = {"autovacuum": "off", "max_standby_streaming_delay": "0"}
IMAGES = 2

_BEGIN = verb("begin", "wal_keep_size", "young", full_page_writes="off")
# The others have no pages of their own.
_OF_PAGES = [each for each in TOPICS if each not in ("databases", "slots", "catalogs", "unlogged")]


def _episode(topics: list[str], seed: int, ending: str, recovers: str) -> list[Verb]:
    """Redo would make anew any page that is younger than the checkpoint."""
    server = int(recovers == "a standby")
    return [
        *(verb("random_sql", topic, seed=seed) for topic in topics),
        verb("checkpoint", 1),
        *[verb("transact", 8), verb("fail_over", 1, "fast")] * (recovers == "a new primary"),
        *(verb("random_sql", topic, seed=seed + 1) for topic in topics),
        verb("end_transactions"),
        verb("run", ending),
        *[verb("catch_up")] * server,
        verb("restart", server, "immediate"),
    ]


def _program(pool: str, episodes: list[list[Verb]]) -> Program:
    return Program(pool, (_BEGIN, *(each for episode in episodes for each in episode)))


_episodes = st.builds(
    _episode,
    st.lists(any_of(*_OF_PAGES), min_size=2, max_size=3, unique=True),
    st.integers(0, 9999),
    any_of("drop all", "empty all"),
    any_of("a new primary", "a new primary", "a standby"),
)
PROGRAMS = st.builds(_program, any_of("512kB", "16MB"), st.lists(_episodes, min_size=2, max_size=4))
