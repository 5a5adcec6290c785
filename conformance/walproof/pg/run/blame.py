"""What it means when a scenario breaks off: a finding, a refusal, or no verdict."""

import contextlib
import re
from collections.abc import Iterator

import psycopg

from walproof.cluster import space
from walproof.cluster.node import Node, StartFailed
from walproof.errors import BadInput, NoVerdict
from walproof.pg import user_files
from walproof.pg.finding import INVALID_PAGE, Finding, is_no_evidence, shows_damage
from walproof.pg.run import node_settings
from walproof.pg.run.topology import Topology

# As against a signal that the workload has sent.
_OWN_CRASH = re.compile(r"PANIC: |TRAP: |terminated by signal (6|11)\b")
_CORRUPTION = ("XX001", "XX002")


class Refused(Exception):
    """A server will not run with its settings. The message is its own."""

    def __init__(self, node: str, message: str, names: set[str]) -> None:
        super().__init__(message)
        # Those of the user's settings that it names.
        self.node, self.names = node, names


@contextlib.contextmanager
def blaming(nodes: Topology, findings: list[Finding], doubts: list[str]) -> Iterator[None]:
    """Turns a failure in the block into a finding, a refusal or a doubt. Stops the servers."""
    try:
        yield
    except (NoVerdict, StartFailed, psycopg.Error) as error:
        if nodes.harness.box.cancelled.is_set():
            raise NoVerdict("interrupted") from error
        space.blame_if_short(nodes.harness.box.root, str(error))
        dead = next((node for node in nodes.servers.values() if node.failed()), None)
        said = dead.last_words() if dead else str(error)
        if any(node.lacked_resources() for node in nodes.servers.values()):
            raise NoVerdict(f"the machine ran short:\n{said}") from error
        if finding := _as_finding(nodes, dead, said, error):
            findings.append(finding)
        elif dead:
            doubts.append(f"the {dead.name} failed before any power loss:\n{said}")
        else:
            doubts.append(said if isinstance(error, NoVerdict) else f"a query failed: {said}")
    except (Exception, SystemExit) as error:
        if (file := nodes.scenario.file) and not isinstance(error, BadInput | OSError):
            raise BadInput(f"--scenario {file}: {user_files.fault_in(file, error)}") from error
        raise
    finally:
        nodes.stop()


def _as_finding(nodes: Topology, dead: Node | None, said: str, error: Exception) -> Finding | None:
    """Damage takes a replay of WAL, a race, or SQL of ours. Raises if settings are the cause."""
    if dead and dead.starts == 1 and dead.refused() and not INVALID_PAGE.search(said):
        harness, scenario = nodes.harness, nodes.scenario
        own, primarys = (node_settings.chosen(harness, scenario, n) for n in (dead.name, "primary"))
        differing = {name for name in {*own, *primarys} if own.get(name) != primarys.get(name)}
        differing &= {*harness.settings, *harness.standby_settings}
        named = differing & set(re.findall(r"[\w.]*\w", said.lower()))
        if named or (not dead.was_ready and "WAL redo" not in said):
            raise Refused(dead.name, said, named) from error
    is_raced = nodes.scenario.sweeps or nodes.scenario.rivals
    if dead and is_raced and _OWN_CRASH.search(said):
        return Finding.of_error(f"the {dead.name} fails while its processes race: {said}")
    if not dead and is_raced and getattr(error, "sqlstate", None) in _CORRUPTION:
        return Finding.of_error(f"a query fails while the server's processes race: {said}")
    # Nothing has been done to such a server but to run SQL that any other can.
    if nodes.scenario.programs is not None and not (nodes.scenario.sabotage or nodes.scenario.file):
        if dead and dead.name == "primary" and _OWN_CRASH.search(said):
            return Finding.of_error(f"the primary fails under its workload: {said}")
        if not dead and getattr(error, "sqlstate", None) in _CORRUPTION:
            return Finding.of_error(f"a query fails on the primary: {said}")
    replayed = [
        node for node in nodes.servers.values() if node.starts > 1 or node.name != "primary"
    ]
    if dead in replayed:
        assert dead
        doing = "after its restart" if dead.starts > 1 else "as it follows the primary"
        doing = "after its promotion" if dead.promoted else doing
        return Finding.of_error(f"the {dead.name} fails {doing}: {said}")
    writers = [node for node in replayed if not node.recovering]
    if writers and not dead and isinstance(error, psycopg.Error) and not is_no_evidence(error):
        how = "promoted" if writers[-1].promoted else "restarted"
        return Finding.of_error(f"a query fails on the {how} {writers[-1].name}: {said}")
    if (
        replayed
        and not dead
        and isinstance(error, psycopg.Error)
        and error.sqlstate
        and shows_damage(error)
    ):
        return Finding.of_error(f"a query fails while the {replayed[-1].name} follows: {said}")
    return None
