"""Runs the engine through conformance/bench/, on real files."""

import contextlib
import dataclasses
import functools
import math
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from walproof import paths
from walproof.device import BARE, LIMITED, Device, Limiter
from walproof.errors import NoVerdict
from walproof.measuring import Context
from walproof.tools import cc, children

_SECONDS = 1800

# The engine's wp_mode and wp_compression.
PROTECTIONS = {
    "off": (0, 0),
    "full_pages": (1, 0),
    "pglz": (1, 1),
    "lz4": (1, 2),
    "zstd": (1, 3),
    "double_writes": (2, 0),
}
BUFFER = "double_writes"
# The buffer's rivals. pglz is far slower than either.
COMPRESSORS = ("lz4", "zstd")
# Of a row's 128 bytes, this many are random. pgbench's accounts compress about as well.
COMPRESSIBLE, INCOMPRESSIBLE = 8, 128
LATENCIES_TO_FILL = 64
_PAGE_BYTES = 8192


def slots_by_rule(device: Device) -> int:
    """A full buffer costs a sync of each data file, so it should take many latencies to fill."""
    in_one_latency = device.megabytes_per_second * 1e3 * device.latency_ms
    return math.ceil(LATENCIES_TO_FILL * in_one_latency / _PAGE_BYTES)


@dataclass(frozen=True)
class Setup:
    """The defaults are the second test of the buffer's benchmark mail, at a sixteenth its size."""

    protection: str = "off"
    device: Device = BARE
    pages: int = 12_288
    noise: int = COMPRESSIBLE
    pool: int = 8_192
    # 0 stands for the rule's size: on the bare device, that for the limited one.
    slots: int = 0
    combine: int = 16
    in_place: bool = False
    # Whether a timed checkpoint finds its pages gone from the OS cache.
    uncached: bool = False
    clients: int = 64
    # A checkpoint is due after this much WAL, or if that is 0 after this many transactions.
    after_wal: int = 2 << 20
    after_transactions: int = 0
    milliseconds: int = 1000

    def scaled(self, context: Context) -> "Setup":
        sizes = ("pages", "pool", "slots", "after_wal", "after_transactions", "milliseconds")
        whole = vars(self) | {
            "slots": self.slots or slots_by_rule(LIMITED if self.device == BARE else self.device)
        }
        shrunk = {size: context.scaled(whole[size]) for size in sizes if whole[size]}
        return dataclasses.replace(self, **shrunk)  # type: ignore[arg-type]


@functools.cache
def _program() -> Path:
    return cc.engine_program("driver", paths.IMPL, sorted(paths.CONFORMANCE.glob("bench/*.c")))


class Stage:
    """Copies of a loaded store, on one device."""

    def __init__(self, folder: Path, setup: Setup, template: Path) -> None:
        self._folder, self._setup, self._template = folder, setup, template
        self._environment = (
            {} if setup.device == BARE else Limiter(folder, setup.device).environment
        )

    def new_store(self, name: str) -> Path:
        store = shutil.copytree(self._template, self._folder / name)
        # So that a run does not pay for the copying.
        for file in store.iterdir():
            with file.open("rb") as opened:
                os.fsync(opened.fileno())
        return store

    def run(self, command: str, store: Path) -> dict[str, float]:
        return _run(command, store, self._setup, self._environment)


@contextlib.contextmanager
def stage(context: Context, setup: Setup) -> Iterator[Stage]:
    setup = setup.scaled(context)
    template = context.scratch / f"loaded-{setup.pages}-{setup.noise}"
    if not template.is_dir():
        template.mkdir()
        try:
            _run("load", template, Setup(pages=setup.pages, noise=setup.noise, slots=1), {})
        except NoVerdict:
            shutil.rmtree(template)
            raise
    with tempfile.TemporaryDirectory(dir=context.scratch) as folder:
        yield Stage(Path(folder), setup, template)


def _run(
    command: str, store: Path, setup: Setup, environment: Mapping[str, str]
) -> dict[str, float]:
    mode, compression = PROTECTIONS[setup.protection]
    numbers = {name: int(value) for name, value in vars(setup).items() if isinstance(value, int)}
    numbers |= {"mode": mode, "compression": compression}
    settings = [f"{name}={value}" for name, value in numbers.items()]
    with (
        children.spawn([_program(), command, store, *settings], environment=environment) as child,
        children.deadline(child, _SECONDS),
    ):
        said, _ = child.communicate()
    if child.returncode:
        raise NoVerdict(f"the engine's {command} ended with status {child.returncode}: {said}")
    return {name: float(value) for name, value in map(str.split, said.splitlines())}
