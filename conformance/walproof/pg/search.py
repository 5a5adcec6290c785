"""Recovers crash images side by side, until one fails."""

import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg.recovery import Failure
from walproof.tools import parallel

_SECONDS_BETWEEN_REPORTS = 5


@dataclass
class Search:
    judged: int = 0
    failure: Failure | None = None
    # Why some image has no verdict.
    doubt: str | None = None


def first_failure(
    images: Iterator[Image],
    recover: Callable[[Image], Failure | None],
    report: Callable[[int], None],
) -> Search:
    search = Search()
    lock, over = threading.Lock(), threading.Event()
    reported = time.monotonic()

    def next_image() -> Image | None:
        with lock:
            return None if over.is_set() else next(images, None)

    def note(failure: Failure | None) -> None:
        nonlocal reported
        with lock:
            search.judged += 1
            if failure and not (
                search.failure and search.failure.image.point < failure.image.point
            ):
                search.failure = failure
            if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                report(search.judged)

    def work(_worker: int) -> None:
        try:
            while not search.failure and (image := next_image()):
                note(confirmed(recover, image))
        except NoVerdict as error:
            search.doubt = search.doubt or str(error)
            over.set()
        except BaseException:
            over.set()
            raise

    parallel.side_by_side(work, range(parallel.cores()))
    return search


def confirmed(recover: Callable[[Image], Failure | None], image: Image) -> Failure | None:
    """A failure counts only if the same image fails twice, which no passing mishap explains."""
    failure = recover(image)
    if failure and not recover(image):
        raise NoVerdict(f"a crash image failed once, but not again:\n{failure.violation.cause}")
    return failure
