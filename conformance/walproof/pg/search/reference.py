"""A clean replay of an image's WAL from the start. Images with the same WAL share one."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping

from walproof.cluster.node import Node, StartFailed
from walproof.cluster.settings import Settings
from walproof.crash.image import Image
from walproof.pg.checkers import catalog, rows
from walproof.pg.checkers.catalog import Databases, Relation
from walproof.pg.harness import Harness
from walproof.pg.search import recovery

# Reading it is to evict nothing, so that its files stay as redo left them.
_SETTINGS = {"fsync": "off", "shared_buffers": "16MB", "bgwriter_lru_maxpages": "0"}
_BEFORE_THE_TARGET = {"recovery_target_inclusive": "off", "recovery_target_action": "promote"}


class Reference(contextlib.ExitStack):
    """Its server is started on first use."""

    def __init__(self, harness: Harness, image: Image, settings: Settings) -> None:
        super().__init__()
        self.image = image
        # Digests of its files.
        self.files: Mapping[str, bytes] = {}
        self._harness, self._settings = harness, settings
        self._rows: defaultdict[str, dict[int, rows.Digest]] = defaultdict(dict)
        self._used_up = False
        self._new_node()

    def _new_node(self) -> None:
        self.node = self.enter_context(self._create_node())
        self._databases = Databases(self.node)

    def _create_node(self) -> Node:
        return recovery.node_for(self._harness, "reference", self.image)

    def replay(self, until: str | None = None) -> None:
        """Again only if its use has changed it. Raises StartFailed.

        `until` is the LSN of the first record to leave out, and the same in every call.
        """
        if self.node.starts:
            if self.node.pid and not self._used_up and recovery.files_of(self.node) == self.files:
                return
            self.close()
            self._new_node()
        self.node.install(self.image)
        target = {"recovery_target_lsn": until, **_BEFORE_THE_TARGET} if until else {}
        settings = {**self._settings, **_SETTINGS}
        try:
            recovery.start(self._harness, self.node, settings | target, self.image)
        except StartFailed as error:
            if recovery.NO_RECORD_FOLLOWS not in str(error):
                raise
            recovery.start(self._harness, self.node, settings, self.image)
        self.files, self._used_up = recovery.files_of(self.node), False

    def is_of(self, image: Image) -> bool:
        ours, theirs = self.image.files, image.files
        return ours.keys() == theirs.keys() and all(
            content is ours[path] or content.digest() == ours[path].digest()
            for path, content in theirs.items()
        )

    @functools.cached_property
    def of_cluster(self) -> tuple[set[str], list[str]]:
        return catalog.of_cluster(self._databases["postgres"].connection)

    def rows(self, database: str, tables: Iterable[Relation]) -> Mapping[int, rows.Digest]:
        if unread := [table for table in tables if table.oid not in self._rows[database]]:
            self._rows[database] |= rows.digests(self._databases[database], unread, [])
        return self._rows[database]

    def for_scripts(self) -> Node:
        """With its prepared transactions committed."""
        catalog.commit_prepared(self._databases)
        self._used_up = True
        return self.node
