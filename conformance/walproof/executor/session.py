"""What a job gives the executor, and what the user says of where it is to run."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol, TypeVar

from walproof.runs import Run

Task = TypeVar("Task", contravariant=True)
Answer = TypeVar("Answer", covariant=True)


class Session(Protocol[Task, Answer]):
    """All that one worker sets up once for its tasks. It, they and their answers must pickle."""

    def open(
        self, cancelled: threading.Event, cores: int, /
    ) -> AbstractContextManager[Callable[[Task], Answer]]: ...


@dataclass(frozen=True)
class Where:
    jobs: int | None = None
    scheduler: str | None = None
    # A worker on another machine must have all that this run rests on.
    run: Run | None = None


class Lost(Exception):
    """The worker has gone, and another may do its task."""
