"""The settings that each server of a scenario gets, and those of the user's that it cannot."""

from dataclasses import replace
from random import Random

from walproof.pg.harness import Harness
from walproof.pg.run import variety
from walproof.pg.run.base_cluster import IN_PLACE
from walproof.pg.scenario import Scenario

# On a full disk the recorder ends any process on the spot. These see to it that the postmaster
# makes no shared memory after its start, and its children none at all, that would then stay behind.
TIDY = {"restart_after_crash": "off", "min_dynamic_shared_memory": "8MB"}

_SHARE_AGED, _SHARE_WITHOUT_CHECKSUMS = 0.3, 0.25

_STREAMING_DEFAULTS = {"shared_buffers": "16MB", "wal_buffers": "1MB", "autovacuum": "off"}
# Enough for a standby that receives as fast as it can, and takes no slot that a workload would see.
_FOLLOWED_DEFAULTS = {"wal_keep_size": "64MB", "wal_retrieve_retry_interval": "50ms"}

# Other values would make a sound server wait, refuse a query, or drop a standby or its WAL.
_STREAMING_WIRING = {
    "default_transaction_isolation": "read committed",
    "hot_standby": "on",
    "max_slot_wal_keep_size": "-1",
    "primary_slot_name": "",
    "recovery_min_apply_delay": "0",
    "statement_timeout": "0",
    # Each transaction sets its own.
    "synchronous_commit": "on",
    "synchronous_standby_names": "",
    "wal_keep_size": "1GB",
    "wal_receiver_status_interval": "10s",
    "wal_receiver_timeout": "60s",
    "wal_retrieve_retry_interval": "50ms",
    "wal_sender_timeout": "60s",
}
_STANDBY_WIRING = ("hot_standby", "primary_slot_name", "recovery_min_apply_delay")


def of(harness: Harness, scenario: Scenario, node: str) -> dict[str, str]:
    return chosen(harness, scenario, node) | _wiring(scenario, node)


def varied(harness: Harness, scenario: Scenario) -> dict[str, str]:
    """What this seed adds to a generated or swept workload of ours."""
    if not harness.seed or not _is_drawn(scenario):
        return {}
    drawn = variety.drawn(Random(f"{scenario.name} {harness.seed}"), harness.known_settings)
    fixed = {*scenario.settings, *harness.settings, *harness.standby_settings}
    return {name: value for name, value in drawn.items() if name not in fixed}


def with_its_cluster(harness: Harness, scenario: Scenario) -> Scenario:
    """This seed may have it run on an aged cluster, or on one without checksums."""
    if not _is_drawn(scenario) or scenario.life_cycles:
        return scenario
    random = Random(f"cluster {scenario.name} {harness.seed}")
    aged, checksums = random.random() < _SHARE_AGED, random.random() > _SHARE_WITHOUT_CHECKSUMS
    if not harness.seed:
        # Checksums give every dirty page an image, whose replay undoes a change that has no WAL.
        aged, checksums = False, not (scenario.sweeps and scenario.long)
    # PostgreSQL itself lets a page tear then, and only a checksum tells that fault from others.
    checksums |= {**scenario.settings, **harness.settings}.get("wal_level") == "minimal"
    return replace(scenario, aged=aged, checksums=checksums, may_refuse=not checksums)


def _is_drawn(scenario: Scenario) -> bool:
    is_broad = scenario.programs is not None or (scenario.sweeps and scenario.long)
    return is_broad and not scenario.options


def chosen(harness: Harness, scenario: Scenario, node: str) -> dict[str, str]:
    """The user's win over the scenario's."""
    defaults = _STREAMING_DEFAULTS if scenario.streaming else {}
    defaults = _FOLLOWED_DEFAULTS if scenario.standby or scenario.sweeps else defaults
    own = {} if node == "primary" else {"autovacuum": "off", **scenario.standby_settings}
    return {
        **TIDY,
        **IN_PLACE,
        **defaults,
        **varied(harness, scenario),
        **scenario.settings,
        **own,
        **_users(harness, scenario, node),
    }


def overridden(harness: Harness, scenario: Scenario) -> list[str]:
    """The user's settings that the scenario would have to replace with its own."""
    is_followed = scenario.streaming or scenario.standby or scenario.life_cycles
    nodes = ("primary", "standby") if is_followed else ("primary",)
    return sorted(
        {
            f"{name}={value}"
            for node in nodes
            for name, value in _users(harness, scenario, node).items()
            if _wiring(scenario, node).get(name, value).lower() != value.lower()
        }
    )


def _users(harness: Harness, scenario: Scenario, node: str) -> dict[str, str]:
    if node == "primary":
        return dict(harness.settings)
    return {**(harness.settings if scenario.standby_inherits else {}), **harness.standby_settings}


def _wiring(scenario: Scenario, node: str) -> dict[str, str]:
    if not scenario.streaming:
        return {name: _STREAMING_WIRING[name] for name in _STANDBY_WIRING if node != "primary"}
    wiring = _STREAMING_WIRING | ({"archive_mode": "always"} if scenario.archives else {})
    if node == "primary":
        wiring["synchronous_standby_names"] = "standby"
        wiring |= {"wal_keep_size": "0"} if scenario.slot else {}
    if node == scenario.slot:
        wiring["primary_slot_name"] = node
    return wiring
