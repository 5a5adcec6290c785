"""The server under test, with the recorder in it."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from walproof.crash import disk, history, journal, recorder
from walproof.crash.history import History
from walproof.pg.sandbox import Sandbox
from walproof.pg.server import Connection, Server
from walproof.pg.settings import Settings


class RecordedFolder:
    """Programs that run with `environment` journal what they do to the folder."""

    def __init__(self, sandbox: Sandbox, folder: Path) -> None:
        self._folder = folder
        self._start = history.snapshot(folder)
        self.journal = folder.with_name("journal")
        # The cache may be closed to the server's user.
        library = shutil.copyfile(recorder.build(), folder.with_name("recorder.so"))
        journal.create(self.journal)
        sandbox.give(library)
        sandbox.give(self.journal)
        self.environment = recorder.environment(library, folder, self.journal)

    def now(self) -> int:
        return journal.now(self.journal)

    def history(self) -> History:
        """For when the programs have ended. Checks that the recording explains the folder."""
        recorded = history.load(self._start, self.journal)
        disk.check_replay(recorded, self._folder)
        return recorded


class Subject(contextlib.ExitStack):
    """Leaving it closes its connections, and stops the server at once."""

    def __init__(self, sandbox: Sandbox, server: Server, settings: Settings) -> None:
        super().__init__()
        self._server, self._settings = server, settings
        self.folder = RecordedFolder(sandbox, server.data)

    def restart(self) -> None:
        """Starts the server, after an immediate shutdown if it is running."""
        self.close()
        self.enter_context(self._server.running(self._settings, self.folder.environment))

    def connect(self) -> Connection:
        connection = self._server.connect()
        self.callback(connection.close)
        return connection

    def now(self) -> int:
        return self.folder.now()

    @contextlib.contextmanager
    def failing_sync(self, path: str) -> Iterator[None]:
        """The first sync of that file in the block fails."""
        request = journal.fail_next_sync(self.folder.journal, self._server.data / path)
        try:
            yield
        finally:
            request.unlink(missing_ok=True)

    def finish(self) -> History:
        """Shuts the server down cleanly, and checks that the recording explains its folder."""
        self._server.shut_down()
        self.close()
        return self.folder.history()
