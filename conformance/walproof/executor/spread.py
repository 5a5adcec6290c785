"""Hands tasks to workers as they come free, and to another if one is lost."""

import contextlib
import functools
import threading
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Generic, TypeVar

from walproof import progress
from walproof.errors import NoVerdict
from walproof.executor import child
from walproof.executor.session import Lost, Session, Where
from walproof.tools import parallel

Task = TypeVar("Task", bound=Hashable)
Answer = TypeVar("Answer")

# Opens a session on one worker.
Worker = Callable[[threading.Event], AbstractContextManager[Callable[[Any], Any]]]

NO_WORKER = "no worker was left to run it"

_ATTEMPTS = 2


def run(
    session: Session[Task, Answer],
    tasks: Iterable[Task],
    finished: Callable[[Task, Answer], None],
    where: Where,
    *,
    jobs: int,
    in_threads: bool = False,
    lost: dict[Task, str] | None = None,
) -> dict[Task, str]:
    """Gives why, for each task whose workers were lost. `jobs` is for this machine.

    It fills in `lost`, if given, so that the caller has it after Ctrl-C too.
    Taking the next task and `finished` never overlap, so the one may depend on the other.
    """
    queue = _Queue(iter(tasks), finished)
    queue.lost = {} if lost is None else lost
    with contextlib.ExitStack() as stack:
        workers: Callable[[], Sequence[Worker]]
        if where.scheduler:
            from walproof.executor import dask

            workers = functools.partial(stack.enter_context(dask.Cluster(where)).workers, session)
        else:
            local = session.open if in_threads or jobs == 1 else child.Process(session).open
            cores = max(1, parallel.cores() // jobs)

            def workers() -> Sequence[Worker]:
                return [lambda cancelled: local(cancelled, cores)] * jobs

        parallel.interruptibly(lambda cancelled: queue.drain(workers, cancelled))
    return queue.lost


class _Queue(Generic[Task, Answer]):
    def __init__(self, tasks: Iterator[Task], finished: Callable[[Task, Answer], None]) -> None:
        self.lost: dict[Task, str] = {}
        self._tasks, self._finished = tasks, finished
        self._waiting: deque[Task] = deque()
        self._attempts = Counter[Task]()
        self._lock = threading.Lock()
        self._has_answers = self._gave_up = False

    def drain(self, workers: Callable[[], Sequence[Worker]], cancelled: threading.Event) -> None:
        failures: list[BaseException] = []

        def work(worker: Worker) -> None:
            try:
                while self._work(worker, cancelled):
                    pass
            except BaseException as failure:
                # The others then fail too, for no cause of their own.
                failures.append(failure)
                cancelled.set()

        while not cancelled.is_set() and (task := self._take()) is not None:
            self._waiting.appendleft(task)
            if self._gave_up or not (present := workers()):
                self.lost |= dict.fromkeys(self._waiting, NO_WORKER)
                return
            parallel.side_by_side(work, present, len(present))
        if failures:
            raise failures[0]

    def _take(self) -> Task | None:
        with self._lock:
            return self._waiting.popleft() if self._waiting else next(self._tasks, None)

    def _work(self, worker: Worker, cancelled: threading.Event) -> bool:
        """Whether the session was lost, and the worker may open another."""
        if cancelled.is_set() or (task := self._take()) is None:
            return False
        try:
            with worker(cancelled) as do:
                while task is not None and not cancelled.is_set():
                    answer = do(task)
                    with self._lock:
                        self._finished(task, answer)
                        self._has_answers = True
                    task = self._take()
        except Lost as lost:
            if task is not None:
                self._put_back(task, lost)
            return isinstance(lost, child.Died)
        except (NoVerdict, OSError) as error:
            # One worker's trouble, such as a full disk, must not cost the verdicts that there are.
            if task is None or cancelled.is_set() or not self._has_answers:
                raise
            self.lost[task], self._gave_up = str(error), True
        return False

    def _put_back(self, task: Task, lost: Lost) -> None:
        with self._lock:
            self._attempts[task] += 1
            if again := self._attempts[task] < _ATTEMPTS:
                self._waiting.appendleft(task)
            else:
                self.lost[task] = str(lost)
        progress.say(f"{lost}; its task {'runs again' if again else 'has no verdict'}")
