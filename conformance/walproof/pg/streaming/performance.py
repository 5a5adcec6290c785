"""Plays a scenario on real servers, and keeps all that its verdict is made from."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from random import Random

import psycopg

from walproof.crash.history import History
from walproof.errors import BadInput, NoVerdict
from walproof.pg import space
from walproof.pg.recovery import INVALID_PAGE
from walproof.pg.server import StartFailed
from walproof.pg.setup import Setup
from walproof.pg.streaming import clients
from walproof.pg.streaming.clients import Clients
from walproof.pg.streaming.damage import Damage
from walproof.pg.streaming.nodes import Postgres
from walproof.pg.streaming.observer import Observation, Observer
from walproof.pg.streaming.pair import Pair
from walproof.pg.streaming.scenario import Scenario
from walproof.pg.streaming.topology import Topology


class Refused(Exception):
    """The standby will not run with settings other than the primary's. The message is its own."""

    def __init__(self, message: str, names: set[str]) -> None:
        super().__init__(message)
        self.names = names


@dataclass(frozen=True)
class Performance:
    seen: list[Observation]
    lives: dict[str, list[History]]
    clients: Clients
    damage: list[Damage]
    # Why the scenario did not reach its end, or did not test what it is for.
    doubt: str | None
    logs: dict[str, str]
    block_size: int


def perform(setup: Setup, scenario: Scenario, random: Random) -> Performance:
    observer, doubt = Observer(), None
    with contextlib.ExitStack() as folders:
        # A client that waits ends only once its server has.
        with (
            ThreadPoolExecutor(clients.COUNT) as pool,
            Topology(setup, scenario, observer, folders) as nodes,
        ):
            primary = nodes.add_server("primary")
            pair = Pair(nodes, observer, pool, random)
            try:
                primary.start()
                _prepare(primary, scenario)
                scenario.drive(pair)
                nodes.look()
            except NoVerdict as error:
                space.blame_if_short(setup.box.root, str(error))
                doubt = str(error)
            except (StartFailed, psycopg.Error) as error:
                space.blame_if_short(setup.box.root, _failure(nodes, error))
                if damage := _explain(setup, scenario, nodes, error):
                    pair.inspector.found.append(damage)
                doubt = _failure(nodes, error)
            for tap in nodes.taps.values():
                tap.cut()
        if any(node.server.lacked_resources() for node in nodes.servers.values()):
            raise NoVerdict(f"the machine ran short:\n{doubt or primary.last_words()}")
        return Performance(
            observer.seen,
            {node: [life.history() for life in lives] for node, lives in observer.lives.items()},
            pair.clients,
            pair.inspector.found,
            doubt or next(iter(pair.doubts), None),
            {name: node.log() for name, node in nodes.servers.items()},
            nodes.layout.block_size,
        )


def _prepare(primary: Postgres, scenario: Scenario) -> None:
    if int(str(primary.ask("SHOW max_wal_senders"))) < 2:
        raise NoVerdict("max_wal_senders is too low to stream; give --scenario 'storage-*'")
    if scenario.slot:
        primary.ask("SELECT 1 FROM pg_create_physical_replication_slot(%s, true)", scenario.slot)


def _explain(setup: Setup, scenario: Scenario, nodes: Topology, error: Exception) -> Damage | None:
    """Only a server that has been down can be damaged. Raises if the settings are the cause."""
    dead = next((node for node in nodes.servers.values() if node.failed()), None)
    said = dead.last_words() if dead else str(error)
    if any(node.server.lacked_resources() for node in nodes.servers.values()):
        return None
    if dead and dead.starts == 1:
        own, primarys = (scenario.chosen(setup, name) for name in (dead.name, "primary"))
        differing = {name for name in {*own, *primarys} if own.get(name) != primarys.get(name)}
        # To fail on a setting that only the scenario chose is no refusal.
        differing &= {*setup.settings, *setup.standby_settings}
        named = differing & set(re.findall(r"[\w.]*\w", said.lower()))
        if named and said.startswith("FATAL"):
            raise Refused(said, named) from error
        if isinstance(error, StartFailed):
            raise BadInput(f"the {dead.name} will not start:\n{said}") from error
    if INVALID_PAGE.search(said) and any(node.starts > 1 for node in nodes.servers.values()):
        return Damage("NoTornPageServed", said)
    if dead and dead.starts > 1:
        return Damage("RecoverySucceeds", f"the {dead.name} fails after its restart:\n{said}")
    return None


def _failure(nodes: Topology, error: Exception) -> str:
    dead = next((node for node in nodes.servers.values() if node.failed()), None)
    return f"the {dead.name} failed:\n{dead.last_words()}" if dead else f"a query failed: {error}"
