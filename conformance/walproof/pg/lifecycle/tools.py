"""Runs PostgreSQL's programs in a life cycle. It is a finding if one fails."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from walproof.cluster.node import Node
from walproof.cluster.sandbox import joined
from walproof.crash import journal
from walproof.pg.lifecycle.server import Broken, Server
from walproof.pg.lifecycle.world import World

_STALLS_AT = ("base/", "base/5/1", "base/5/26", "global/", "pg_xact")


def run(world: World, name: str, recorded: Node | None, *arguments: str | Path) -> None:
    box, installed = world.harness.box, world.harness.installed
    variables = joined(installed.environment, recorded.lives[-1].environment if recorded else {})
    status, said = box.run([installed.program(name), *arguments], variables)
    if status:
        last_lines = "\n".join(said.replace(f"{box.fast_root}/", "").splitlines()[-4:])
        # In single-user mode it is a server's recovery that fails.
        if name == "postgres" and (fatal := re.search(r"(FATAL|PANIC): .*", said, re.DOTALL)):
            raise Broken(f"a server fails in single-user mode: {fatal[0]}")
        raise Broken(f"{name} fails:\n{last_lines}")


def stalled(
    world: World, target: Server, tool: Callable[[], None], meanwhile: Callable[[], None] | None
) -> None:
    """The tool waits for `meanwhile` at its first write to some kind of file."""
    if not meanwhile:
        tool()
        return
    recording, prefix = target.node.lives[-1].journal, world.random.choice(_STALLS_AT)
    with ThreadPoolExecutor(1) as pool:
        with journal.holding(recording, "writes", prefix) as held:
            running = pool.submit(tool)
            world.wait(world.primary, lambda: held() or running.done())
            meanwhile()
        running.result()


def dry_run(world: World, name: str, target: Node, *arguments: str | Path) -> None:
    def is_scratch(path: str) -> bool:
        """It may fetch WAL from the archive."""
        return path.startswith("pg_wal/")

    before = target.digests(is_scratch)
    run(world, name, target, "--dry-run", *arguments)
    if changed := {path for path, _ in before.items() ^ target.digests(is_scratch).items()}:
        raise Broken(f"{name} --dry-run changes a file\n{min(changed)}")
