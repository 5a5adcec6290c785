"""Runs jobs that wait on child processes side by side, one a core."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from walproof.tools import children

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def cores() -> int:
    return len(os.sched_getaffinity(0))


def side_by_side(job: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    with ThreadPoolExecutor(cores()) as pool:
        futures = []
        try:
            for item in items:
                futures.append(pool.submit(job, item))
            return [future.result() for future in futures]
        except BaseException:
            running = {future for future in futures if not future.cancel()}
            # A job that is between two children would start the next one.
            while running:
                children.kill_all()
                running = wait(running, 0.05).not_done
            raise
