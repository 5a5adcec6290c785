"""Clients that write to a primary side by side, and remember what it acknowledged."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from walproof.tools.engine_server import Server, ServerGone, wait_until


class Put(NamedTuple):
    level: str
    block: int
    row: int
    value: str

    @property
    def line(self) -> str:
        return f"put {self.level} {self.block} {self.row} {self.value}"


class Load:
    """Each script is one client's, which begins at once and stops if the server goes."""

    def __init__(self, server: Server, scripts: Sequence[Iterable[Put]]) -> None:
        self.answered: list[Put] = []
        pool = ThreadPoolExecutor(len(scripts))
        self._clients = [pool.submit(self._play, server, script) for script in scripts]
        pool.shutdown(wait=False)

    def _play(self, server: Server, script: Iterable[Put]) -> bool:
        try:
            with server.connect() as client:
                for put in script:
                    client.run(put.line)
                    self.answered.append(put)
        except ServerGone:
            return False
        return True

    def wait_for_answers(self, count: int) -> None:
        wait_until(
            f"{count} puts are answered",
            lambda: len(self.answered) >= count or all(each.done() for each in self._clients),
        )

    def finish(self) -> bool:
        """Whether every put was answered."""
        finished = [client.result() for client in self._clients]
        return all(finished)
