"""A folder whose I/O is journalled."""

from collections.abc import Callable
from pathlib import Path

from walproof.cluster.sandbox import Sandbox
from walproof.crash import disk, history, journal, recorder
from walproof.crash.history import History
from walproof.crash.image import Image


class RecordedFolder:
    """Programs that run with `environment` journal what they do to the folder."""

    def __init__(
        self, sandbox: Sandbox, folder: Path, image: Image | None = None, into: Path | None = None
    ) -> None:
        self._folder, self.image = folder, image
        self._start = history.snapshot(folder, image.files if image else None)
        self.journal = into or folder.with_name("journal")
        journal.create(self.journal)
        sandbox.give(self.journal)
        self._empty = self.now()
        self._final: History | None = None
        library = sandbox.library(recorder.build)
        self.environment = recorder.environment(library, folder, self.journal)
        self.environment["WALPROOF_CALLERS"] = "on"

    def now(self) -> int:
        return journal.now(self.journal)

    def has_steps(self) -> bool:
        return self.now() > self._empty

    def history(self, foreign: Callable[[str], object] = lambda _path: False) -> History:
        """For when the programs have ended. Checks that the recording explains the folder.

        Others may have written the `foreign` paths.
        """
        if self._final:
            return self._final
        recorded = history.load(self._start, self.journal)
        disk.check_replay(recorded, self._folder, foreign)
        return recorded

    @property
    def has_ended(self) -> bool:
        return self._final is not None

    def end(self) -> History:
        """The folder may be put to another use afterwards."""
        self._final = self.history()
        return self._final
