"""How a server is started on an image that is to be checked."""

import functools
import re
from collections.abc import Callable

from walproof.cluster.node import Node, StartFailed
from walproof.cluster.sandbox import PATIENCE_SECONDS
from walproof.cluster.settings import Settings
from walproof.crash.image import Image
from walproof.pg.case import Case
from walproof.pg.harness import Harness
from walproof.pg.io import layout

# How the server says that the WAL ends exactly at its target.
NO_RECORD_FOLLOWS = "before configured recovery target"

# Nothing but the checkers is to change a page, or to reach out of the sandbox.
_QUIET = {
    "autovacuum": "off",
    "max_logical_replication_workers": "0",
    "restart_after_crash": "off",
    "synchronous_standby_names": "",
}
_PROMOTING = {"restore_command": "false", "hot_standby": "off"}
_SEGMENT = re.compile(r"pg_wal/(\w{8})\w{16}")
_LARGEST_IN_MEMORY = 100 << 20
_BYTES_PER_SECOND_OF_PATIENCE = 1 << 18


def node_for(harness: Harness, role: str, image: Image) -> Node:
    # There a hole also takes no room when it is read.
    is_small = image.size < _LARGEST_IN_MEMORY or image.size_of_data < _LARGEST_IN_MEMORY // 2
    return Node(harness.box, harness.installed, role, fast=is_small, reuses=is_small)


def start(
    harness: Harness, node: Node, settings: Settings, image: Image, waits: bool = True
) -> None:
    promoting = _PROMOTING if (node.data / "recovery.signal").exists() else {}
    # Version 17 brought triggers that fire on login.
    triggers = {"event_triggers": "off"} if node.installation.major >= 17 else {}
    # No power loss follows, so syncing only takes time.
    given = {"fsync": "off", **settings, **_QUIET, **promoting, **triggers}
    patience = PATIENCE_SECONDS + image.size / _BYTES_PER_SECOND_OF_PATIENCE
    node.start(given, harness.environment, patience, waits)


def to_target(
    node: Node, case: Case, image: Image, start: Callable[[Settings], object]
) -> tuple[Settings, str | None]:
    """Gives the settings, and the LSN at which recovery has ended, if more WAL followed."""
    try:
        return _along("current", node, case, start)
    except StartFailed as error:
        # It may have read the end of its own timeline from the next one's first segment.
        timelines = {found[1] for found in map(_SEGMENT.fullmatch, image.files) if found}
        if len(timelines) < 2 or "WAL ends before consistent recovery point" not in str(error):
            raise
    return _along("latest", node, case, start)


def _along(
    timeline: str, node: Node, case: Case, start: Callable[[Settings], object]
) -> tuple[Settings, str | None]:
    settings = {**case.settings, "recovery_target_timeline": timeline}
    if case.target == "first consistent point":
        try:
            start(settings | {"recovery_target": "immediate", "recovery_target_action": "promote"})
            history = max((node.data / "pg_wal").glob("*.history")).read_text("utf-8")
            return settings, history.strip().splitlines()[-1].split()[1]
        except StartFailed as error:
            if NO_RECORD_FOLLOWS not in str(error):
                raise
    start(settings)
    return settings, None


def files_of(node: Node) -> dict[str, bytes]:
    """Digests of what its recovery has left, but for what holds the time of day."""
    control = layout.timeless((node.data / layout.CONTROL_FILE).read_bytes())
    return node.digests(_differs_anyway) | {layout.CONTROL_FILE: control}


@functools.lru_cache(maxsize=1 << 14)
def _differs_anyway(path: str) -> bool:
    return path.startswith("pg_wal/") or layout.is_dispensable(path)
