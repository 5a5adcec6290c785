"""A workload as data, so that it can be generated, shrunk and printed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from hypothesis import strategies as st

from walproof.pg.workload import Workload
from walproof.pg.workloads.sql_topics import COMMITS, LEFT_OPEN, TOPICS

Argument = str | int | float | None

# More than any `shrink` keeps.
_ROWS_FOR_A_MISSING_TABLE = 600


@dataclass(frozen=True)
class Verb:
    """A call of one of Workload's methods."""

    name: str
    arguments: tuple[Argument, ...]
    options: tuple[tuple[str, Argument], ...]

    def __str__(self) -> str:
        options = [f"{name}={value!r}" for name, value in self.options]
        return f"{self.name}({', '.join([*map(repr, self.arguments), *options])})"


def verb(name: str, *arguments: Argument, **options: Argument) -> Verb:
    """An option that is None is left out."""
    return Verb(name, arguments, tuple(item for item in options.items() if item[1] is not None))


def any_of(*choices: Any) -> st.SearchStrategy[Any]:
    """Shrinking prefers the first."""
    return st.sampled_from(choices)


def call(
    name: str, *arguments: st.SearchStrategy[Any], **options: st.SearchStrategy[Any]
) -> st.SearchStrategy[Verb]:
    return st.builds(verb, st.just(name), *arguments, **options)


def random_sql(**options: st.SearchStrategy[Any]) -> st.SearchStrategy[Verb]:
    return call("random_sql", any_of(*TOPICS), seed=st.integers(0, 9999), **options)


LEAVE_OPEN = call("random_sql", any_of(LEFT_OPEN), seed=st.integers(0, 9999))
COMMIT_ALL = call("random_sql", any_of(COMMITS), seed=any_of(0))


@dataclass(frozen=True)
class Program:
    shared_buffers: str
    verbs: tuple[Verb, ...]

    def drive(self, work: Workload) -> None:
        for each in self.verbs:
            getattr(work, each.name)(*each.arguments, **dict(each.options))

    def features(self) -> set[str]:
        """What a search counts: each verb but for its seed, and roughly what comes before it.

        That is the program's first settings, the verb before, and the random SQL before that.
        """
        exact = {str(verb(v.name, *v.arguments, **dict(v.options, seed=None))) for v in self.verbs}
        settings = [str(v) for each in self.verbs if each.name == "begin" for v in _values(each)]
        pairs, before = set[str](), list[str]()
        for each in self.verbs:
            words = (a for a in each.arguments if isinstance(a, str))
            rough = " ".join([each.name, *words, *dict(each.options)])
            is_sql = each.name == "random_sql"
            pairs |= {f"{first}; {rough}" for first in ([] if is_sql else [*settings, *before])}
            before = [*before, rough] if is_sql else [rough]
        return exact | pairs

    def needs_templates(self) -> bool:
        return any(
            "databases" in (*each.arguments, *dict(each.options).values()) for each in self.verbs
        )

    def size(self) -> tuple[int, float]:
        """Fewer verbs count first, then smaller numbers and fewer options."""
        values = [v for each in self.verbs for v in (*each.arguments, *dict(each.options).values())]
        return len(self.verbs), sum(v if isinstance(v, int | float) else 1 for v in values)


def _values(each: Verb) -> list[object]:
    return [*each.arguments, *each.options]


def runnable(shared_buffers: str, verbs: Iterable[Verb]) -> Program:
    """Loads a side table before any verb that needs it, or needs more of its rows.

    A script runs only once, as it leaves its tables behind.
    """
    mended: list[Verb] = []
    rows: dict[Argument, int] = {}
    for each in verbs:
        match each.name, each.arguments:
            case "script", _ if each in mended:
                continue
            case "load", (table, int(count)):
                rows[table] = count
            case "shrink", (table, int(count)):
                if rows.get(table, 0) <= count:
                    mended.append(verb("load", table, _ROWS_FOR_A_MISSING_TABLE))
                rows[table] = count
            case "drop", (table,):
                if not rows.pop(table, 0):
                    mended.append(verb("load", table, _ROWS_FOR_A_MISSING_TABLE))
        mended.append(each)
    return Program(shared_buffers, tuple(mended))
