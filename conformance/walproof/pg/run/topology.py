"""The nodes of one scenario: their settings, the lines between them, starting and ending them."""

import contextlib
import signal
from collections import defaultdict
from pathlib import Path

from walproof.cluster import node as nodes
from walproof.cluster.node import Node
from walproof.cluster.recorded import RecordedFolder
from walproof.cluster.sandbox import PATIENCE_SECONDS, joined
from walproof.crash.disk import Disk, Survival
from walproof.pg.harness import Harness
from walproof.pg.run import node_settings
from walproof.pg.run.observer import Observer
from walproof.pg.scenario import Scenario
from walproof.pg.streaming.proxy import Proxy

UPSTREAM = {"standby": "primary", "cascade": "standby", "receivewal": "primary"}


class Topology(contextlib.ExitStack):
    """`stop` ends every program. Leaving it also removes their folders and journals."""

    def __init__(self, harness: Harness, scenario: Scenario) -> None:
        super().__init__()
        self.harness, self.scenario = harness, scenario
        self.base = harness.base(scenario)
        self.observer = Observer()
        self.servers: dict[str, Node] = {}
        self.proxies: dict[str, Proxy] = {}
        self.other_pids: list[int] = []
        self.archive = self._folder() if scenario.archives else None
        # By node, beside the harness's.
        self.environments: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._wiring: dict[str, dict[str, str]] = {}
        self._programs = contextlib.ExitStack()

    def __exit__(self, *_details: object) -> None:
        try:
            self.stop()
        finally:
            super().__exit__(None, None, None)

    def stop(self) -> None:
        for proxy in self.proxies.values():
            proxy.cut()
        self._programs.close()

    def add_server(self, name: str) -> Node:
        """A standby is a copy of the cluster from before the primary's start."""
        node = self.enter_context(Node(self.harness.box, self.harness.installed, name))
        image, wiring = self.base.image, self._wiring.setdefault(name, {})
        if name != "primary":
            node.recovering = True
            image = image.with_files({"standby.signal": b""})
            direct = nodes.conninfo(self.servers[UPSTREAM[name]].folder)
            streaming = self.scenario.streaming
            wiring["primary_conninfo"] = self._add_proxy(name).conninfo if streaming else direct
        if archive := self.archive:
            draft, final = f"{archive}/.{name}", f"{archive}/%f"
            wiring["archive_command"] = (
                f"test -f {final} || (cat %p > {draft} && mv {draft} {final})"
            )
            wiring["restore_command"] = f"test -f {final} && cat {final} > %p"
        node.install(image, recorded=True)
        self.observer.begin_life(name, node.lives[-1])
        self.servers[name] = node
        self._programs.callback(node.halt)
        return node

    def start(self, name: str) -> Node:
        """Adds the server if it is new. One that is running has an immediate shutdown first."""
        node = self.servers.get(name) or self.add_server(name)
        settings = node_settings.of(self.harness, self.scenario, name) | self._wiring[name]
        # The user's own workload takes as long as it likes.
        patience = None if self.scenario.options else PATIENCE_SECONDS
        node.halt()
        if len(node.lives) > len(self.observer.lives[name]):
            self.observer.begin_life(name, node.lives[-1])
        self.observer.note("Start", name)
        node.start(settings, joined(self.harness.environment, self.environments[name]), patience)
        return node

    def lose_unsynced(self, name: str, survival: Survival) -> None:
        """The halted server's next start is on what a power loss now leaves."""
        node = self.servers[name]
        history = node.lives[-1].history()
        disk = Disk(history)
        disk.advance(len(history.steps))
        node.install(disk.crash(survival), recorded=True)

    def add_receivewal(self) -> None:
        """Runs the build's pg_receivewal on the slot of that name."""
        box, installed = self.harness.box, self.harness.installed
        conninfo, folder = self._add_proxy("receivewal").conninfo, self._folder()
        segments = folder / "segments"
        segments.mkdir()
        box.give(segments)
        recorded = RecordedFolder(box, segments)
        self.observer.begin_life("receivewal", recorded)
        options = ["--synchronous", "--no-loop", "--slot=receivewal", f"--dbname={conninfo}"]
        command = [str(installed.program("pg_receivewal")), *options, f"--directory={segments}"]
        variables = joined(installed.environment, recorded.environment)
        running = box.spawn(command, folder / "log", variables, signal.SIGINT)
        self.other_pids.append(self._programs.enter_context(running).pid)

    def lines_of(self, name: str) -> list[Proxy]:
        return [proxy for node, proxy in self.proxies.items() if name in (node, UPSTREAM[node])]

    def _add_proxy(self, name: str) -> Proxy:
        upstream = self.servers[UPSTREAM[name]]
        proxy = Proxy(self.observer, name, self._folder(), lambda: upstream.folder)
        self.proxies[name] = proxy
        self._programs.callback(proxy.close)
        return proxy

    def _folder(self) -> Path:
        return self.enter_context(self.harness.box.folder())
