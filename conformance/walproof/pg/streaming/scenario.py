"""What a `streaming-…` scenario is, and the settings that each of its servers gets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from walproof.pg.recording import TIDY
from walproof.pg.settings import Settings
from walproof.pg.setup import Setup

if TYPE_CHECKING:
    from walproof.pg.streaming.pair import Pair

_DEFAULTS = {**TIDY, "shared_buffers": "16MB", "wal_buffers": "1MB", "autovacuum": "off"}

# Other values would make a sound server wait, refuse a query, or drop a standby or its WAL.
_WIRING = {
    "default_transaction_isolation": "read committed",
    "hot_standby": "on",
    "max_slot_wal_keep_size": "-1",
    "primary_slot_name": "",
    "recovery_min_apply_delay": "0",
    "statement_timeout": "0",
    "synchronous_standby_names": "",
    "wal_keep_size": "1GB",
    "wal_receiver_status_interval": "10s",
    "wal_receiver_timeout": "60s",
    "wal_retrieve_retry_interval": "50ms",
    "wal_sender_timeout": "60s",
}


@dataclass(frozen=True)
class Scenario:
    name: str
    drive: Callable[["Pair"], None]
    settings: Settings = field(default_factory=dict)
    standby_settings: Settings = field(default_factory=dict)
    # Whether the user's -c settings are the standby's too.
    standby_inherits: bool = True
    # The node that has a slot on the primary. Without one, the primary keeps all WAL.
    slot: Literal["standby", "receivewal"] | None = None
    # Whether primary and standby fill one archive, from which the standby also restores.
    archives: bool = False
    # How many crash images of the standby are promoted and checked.
    images: int = 0

    def chosen(self, setup: Setup, node: str) -> Settings:
        if node == "primary":
            return {**_DEFAULTS, **self.settings, **setup.settings}
        inherited = setup.settings if self.standby_inherits else {}
        own = {**self.standby_settings, **inherited, **setup.standby_settings}
        return {**_DEFAULTS, **self.settings, **own}

    def wiring(self, node: str) -> dict[str, str]:
        wiring = dict(_WIRING)
        if node == "primary":
            wiring["synchronous_standby_names"] = "standby"
            wiring |= {"wal_keep_size": "0"} if self.slot else {}
        if node == self.slot:
            wiring["primary_slot_name"] = node
        return wiring
