"""A workload as SQL, for the reader of a finding."""

from collections.abc import Callable, Mapping

from walproof.pg.run.observer import Place


class Transcript:
    def __init__(self, places: Callable[[], Mapping[str, Place]]) -> None:
        # Each with how far the nodes' journals had got when it began.
        self.parts: list[tuple[Mapping[str, Place], str]] = []
        # Whether psql would do the same with it.
        self.is_a_script = True
        self._places = places

    def add(self, sql: str) -> None:
        self.parts.append((self._places(), sql.strip() + "\n"))

    def describe(self, what: str) -> None:
        """For what is no SQL of one session."""
        self.add("".join(f"-- {line}\n" for line in what.splitlines()))
        self.is_a_script = False

    def add_of_a_session(self, sql: str) -> None:
        self.add(sql)
        self.is_a_script = False
