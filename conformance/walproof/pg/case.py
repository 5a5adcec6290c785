"""All that it takes to judge a crash image, beside the image. A saved failure holds one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple

import msgspec

from walproof.cluster.settings import Settings
from walproof.pg.io.layout import Page
from walproof.pg.workloads.ledger import Ledger

# In place of an xid that is not known.
ANY_COMMIT = 1


class Told(NamedTuple):
    """A client was told of the commit, or the PREPARE, whose record starts at `lsn`."""

    point: int
    lsn: int
    xid: int


@dataclass(frozen=True)
class Case:
    settings: Settings
    # Settings to try first. A server may refuse to recover under them.
    other_settings: Settings | None
    checksums: bool
    block_size: Annotated[int, msgspec.Meta(ge=1)]
    ledger: Ledger | None
    # The files that lost a write.
    harmed: tuple[str, ...]
    # The last of the commits that must be there.
    told: Told | None = None
    # Each relation that the run wrote, by `key`, with the resource manager that changed it or 0.
    touched: Mapping[str, int] = field(default_factory=dict)
    # By database and table: rows of the live server's, to insert where a table is empty.
    samples: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The text of each --verify script.
    verify: tuple[str, ...] = ()
    # `live` and `promoted` are a primary and a standby that were shut down cleanly in the end.
    origin: Literal["crash", "live", "promoted"] = "crash"
    # Whether there is a replay of the WAL from the start to compare it with.
    compared: bool = False
    # Whether recovery runs with fsync on.
    syncs: bool = False
    # By the name of an object of random SQL: the states that it may have, the acknowledged first.
    seen: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The last value of the sequence `numbers` that a client was given.
    last_value: int | None = None
    # Where archive recovery ends, if not at the end of the newest timeline.
    target: Literal["own timeline", "first consistent point"] | None = None
    # By `key`, the relations whose tables get many writes after recovery.
    exercised: tuple[str, ...] = ()
    # Not if they were turned on or off meanwhile, which each server does at its own start.
    has_the_same_timestamps: bool = True
    # Whether even a live server may have lost power earlier, and so have leftovers in its SLRUs.
    has_crashed: bool = False


def key(page: Page) -> str:
    return "/".join(map(str, page.locator))
