"""What is kept of a hold, for the choice of crash images and for the story."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Hold:
    # What it has tried: the same for the same place and racer, in any run of the build.
    keys: Sequence[str]
    role: str
    # Such as "after XLogInsert of Storage/TRUNCATE, in RelationTruncate".
    where: str
    racer: str
    # Places in the journal or, in a recording, points.
    began: int
    released: int
    racer_ended: int
    # Whether it is at a record that changes a relation's page.
    is_of_a_page: bool = False
    # Those of its callers that the build exports.
    inside: Sequence[str] = ()

    def was_overtaken(self) -> bool:
        """The racer did not wait for the held process."""
        return self.racer_ended <= self.released

    def at(self, point_of: Callable[[int], int]) -> "Hold":
        began, released, ended = map(point_of, (self.began, self.released, self.racer_ended))
        return replace(self, began=began, released=released, racer_ended=ended)
