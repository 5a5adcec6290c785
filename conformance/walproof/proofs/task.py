"""One thing for `walproof prove` to check."""

from collections.abc import Callable
from dataclasses import dataclass

from walproof.results import Result


@dataclass(frozen=True)
class Task:
    name: str
    purpose: str
    # Gives the outcome and its details. The job fills in the rest.
    check: Callable[[], Result]
    # The property that it has to violate, if it is not to hold.
    breaks: str | None = None
