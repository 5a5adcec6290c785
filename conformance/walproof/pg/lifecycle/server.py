"""What a life cycle knows of one of its servers, and how it tells that one is broken."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import psycopg

from walproof.cluster.node import Node
from walproof.cluster.recorded import RecordedFolder
from walproof.pg.finding import Finding
from walproof.pg.holds.gate import Gate


class Broken(Exception):
    """`seen` is as in Case. With `promised`, the server lacks what the clients' books promise."""

    def __init__(
        self,
        cause: str,
        property: str = "RecoverySucceeds",
        seen: Mapping[str, list[str]] | None = None,
        promised: bool = False,
    ) -> None:
        super().__init__(cause)
        self.finding, self.seen, self.promised = Finding(property, cause), seen or {}, promised


@dataclass(eq=False)
class Server:
    node: Node
    gate: Gate
    # None for the primary.
    upstream: "Server | None" = None
    # Whether it follows by logical replication, and so is no standby.
    subscribes: bool = False
    # Whether it was started, and has not been stopped by us.
    is_up: bool = False
    # Whether it has been consistent since a tool last wrote its data directory.
    is_consistent: bool = False
    # The timeline on which a tool last wrote its data directory, and its log's length then.
    rebuilt_on: int = 1
    earlier_log: int = 0
    # It has been seen to replay this far on the primary's present timeline.
    caught_up_to: int = 0
    # Whether its upstream has had a reason to keep WAL for it.
    is_provided_for: bool = False
    fork: Literal["none", "possible", "certain"] = "none"
    # If it has been down since the primary's WAL ended there.
    stopped_below: int = 0
    # From there on it has written its WAL as the primary, with no crash since.
    archives_from: int | None = None
    # An old timeline's segment that pg_rewind has left it, and the missing one that it needs.
    stray: tuple[str, str] | None = None
    # Where its own timeline began, if it has been promoted.
    promoted_at: int = 0
    # Whether its redo began at a shutdown checkpoint, other than the base cluster's.
    began_at_a_shutdown: bool = False
    # Facts that would hold if its recovery ended at the first consistent point.
    ahead: set[str] = field(default_factory=set)
    # The settings of the recovery that made it the primary, which nobody has removed since.
    old_target: Mapping[str, str] = field(default_factory=dict)
    # By life: from where in its journal, and until where, a power loss must do it no harm.
    spans: dict[RecordedFolder, list[int]] = field(default_factory=dict)
    # By life: places in its journal, each with a flush position that a client has been told of.
    told: dict[RecordedFolder, list[tuple[int, int]]] = field(default_factory=dict)

    def is_open(self) -> bool:
        """Whether a session can start. On a standby, redo may have locked a catalog."""
        if not self.node.is_ready():
            return False
        try:
            self.node.connect().close()
        except psycopg.OperationalError as error:
            if "lock timeout" not in str(error):
                raise
            return False
        return True

    @property
    def name(self) -> str:
        role = "subscriber" if self.subscribes else "standby" if self.upstream else "primary"
        return f"the {role} {self.node.name}"
