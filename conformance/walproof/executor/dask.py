"""The workers of a Dask cluster. Each of their threads runs a session in a process of its own."""

import asyncio
import contextlib
import functools
import logging
import pickle
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from walproof import digest, progress
from walproof.errors import BadInput, NoVerdict
from walproof.executor import child
from walproof.executor.session import Lost, Session, Where
from walproof.tools import parallel

try:
    import distributed
except ImportError as error:
    raise NoVerdict("--scheduler needs Dask: pip install 'walproof[dask]'") from error

_SECONDS_TO_CONNECT = 8
_SECONDS_FOR_A_WORKER = 15


class Cluster(contextlib.ExitStack):
    def __init__(self, where: Where) -> None:
        super().__init__()
        assert where.run
        self._where, self._wanted = where, _state_of(pickle.dumps(where.run))
        # By address: why the worker is refused, or None.
        self._vetted: dict[str, str | None] = {}
        # All that goes wrong is reported here, once.
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            client = distributed.Client(where.scheduler, timeout=_SECONDS_TO_CONNECT)
        except ValueError as error:
            raise BadInput(f"--scheduler {where.scheduler}: {error}") from error
        except OSError as error:
            raise NoVerdict(f"the scheduler {where.scheduler} cannot be reached") from error
        self._client = client
        self.callback(client.close)

    def workers(self, session: Session[Any, Any]) -> list[Callable[[threading.Event], Any]]:
        """One for each thread. With none at first, that is an error."""
        first, deadline = not self._vetted, time.monotonic() + _SECONDS_FOR_A_WORKER
        while not (threads := self._threads()) and time.monotonic() < deadline:
            time.sleep(0.2)
        for address in threads.keys() - self._vetted.keys():
            self._vetted[address] = self._refusal(address)
            if reason := self._vetted[address]:
                progress.say(f"the worker {address} is refused: {reason}")
        fit = [
            functools.partial(self._open, session, address, count)
            for turn in range(max(threads.values(), default=0))
            for address, count in threads.items()
            if turn < count and not self._vetted[address]
        ]
        if first and not fit:
            reasons = sorted({reason for reason in self._vetted.values() if reason})
            why = (
                f"every worker is refused: {'; '.join(reasons)}" if reasons else "it has no worker"
            )
            raise NoVerdict(f"--scheduler {self._where.scheduler}: {why}")
        return [*fit[: self._where.jobs]]

    def _threads(self) -> dict[str, int]:
        """None once the scheduler has gone."""
        with contextlib.suppress(Exception):
            if self._client.status == "running":
                return dict(self._client.nthreads())
        return {}

    def _refusal(self, address: str) -> str | None:
        try:
            given = pickle.dumps(self._where.run)
            state = self._client.run(_state_of, given, workers=[address])[address]
        except Exception as error:
            return f"it cannot run this walproof ({type(error).__name__}: {error})"
        unlike = [name for name, wanted in self._wanted.items() if state.get(name) != wanted]
        return f"it has another version of {', '.join(unlike)}" if unlike else None

    @contextlib.contextmanager
    def _open(
        self, session: Session[Any, Any], address: str, threads: int, cancelled: threading.Event
    ) -> Iterator[Callable[[Any], Any]]:
        key, opening = uuid.uuid4().hex, pickle.dumps((session, str(Path.cwd()), threads))

        def ask(task: Any) -> Any:
            lost = Lost(f"the worker {address} was lost")
            try:
                future = self._client.submit(
                    _ask, key, opening, pickle.dumps(task), workers=[address], pure=False
                )
                while not _is_done(future):
                    if cancelled.is_set() or address not in self._threads():
                        future.cancel()
                        break
                answer, error = pickle.loads(future.result(_SECONDS_TO_CONNECT))
            except Exception as failure:
                raise NoVerdict("interrupted") if cancelled.is_set() else lost from failure
            if error:
                raise error
            return answer

        try:
            yield ask
        finally:
            if address in self._threads():
                with contextlib.suppress(Exception):
                    self._client.run(_close, key, workers=[address])


def _is_done(future: Any) -> bool:
    with contextlib.suppress(TimeoutError):
        distributed.wait(future, 1)
    return bool(future.done())


# ---- On a worker. Only bytes pass through the scheduler, which need not know what they mean. ----


class _Open(contextlib.ExitStack):
    def __init__(self, opening: bytes) -> None:
        super().__init__()
        session, folder, threads = pickle.loads(opening)
        self.cancelled, self.lock = threading.Event(), threading.Lock()
        process = child.Process(session, folder if Path(folder).is_dir() else None)
        cores = max(1, parallel.cores() // threads)
        self.ask = self.enter_context(process.open(self.cancelled, cores))

    def end(self) -> None:
        self.cancelled.set()
        with self.lock:
            self.close()


_sessions: dict[str, _Open] = {}


def _state_of(run: bytes) -> dict[str, str]:
    return digest.of_everything(pickle.loads(run))


def _ask(key: str, opening: bytes, task: bytes) -> bytes:
    if key not in _sessions:
        _sessions[key] = _Open(opening)
    try:
        with _sessions[key].lock:
            return pickle.dumps((_sessions[key].ask(pickle.loads(task)), None))
    except Exception as error:
        return pickle.dumps((None, error))


async def _close(key: str) -> None:
    if session := _sessions.pop(key, None):
        await asyncio.to_thread(session.end)
