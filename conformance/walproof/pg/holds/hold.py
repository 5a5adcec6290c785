"""What is kept of a hold, for the choice of crash images and for the story."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Hold:
    # The same for the same pair of a place and a racer, in any run of the build.
    key: str
    role: str
    # Such as "after XLogInsert of Storage/TRUNCATE, in RelationTruncate".
    where: str
    racer: str
    # Places in the journal or, in a recording, points.
    began: int
    released: int
    racer_ended: int

    def was_overtaken(self) -> bool:
        """The racer did not wait for the held process."""
        return self.racer_ended <= self.released

    def at(self, point_of: Callable[[int], int]) -> "Hold":
        places = self.began, self.released, self.racer_ended
        return Hold(self.key, self.role, self.where, self.racer, *map(point_of, places))
