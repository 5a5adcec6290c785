"""Runs jobs that wait on child processes side by side, and lets them clear up."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from walproof.tools import children

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def cores() -> int:
    return len(os.sched_getaffinity(0))


def side_by_side(
    job: Callable[[Item], Answer], items: Iterable[Item], threads: int | None = None
) -> list[Answer]:
    with ThreadPoolExecutor(threads or cores()) as pool:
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


def interruptibly(work: Callable[[threading.Event], Answer]) -> Answer:
    """An interrupt sets the work's event, and is raised only once the work has ended."""
    cancelled = threading.Event()
    with _interrupts_deferred() as interrupts, ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(work, cancelled)
        # A signal that the kernel hands to another thread would not end a wait without a limit.
        while not wait([outcome], 0.05).done:
            if interrupts:
                cancelled.set()
            if cancelled.is_set():
                # TLC may be in the middle of a long trace.
                children.kill_all()
    return outcome.result()


@contextlib.contextmanager
def _interrupts_deferred() -> Iterator[list[int]]:
    """Lists the signals that would raise KeyboardInterrupt, and raises it after the block."""
    interrupts: list[int] = []
    deferred = [
        number
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) is signal.default_int_handler
        and threading.current_thread() is threading.main_thread()
    ]
    try:
        for number in deferred:
            signal.signal(number, lambda arrived, _frame: interrupts.append(arrived))
        yield interrupts
    finally:
        for number in deferred:
            signal.signal(number, signal.default_int_handler)
    if interrupts:
        raise KeyboardInterrupt
