"""A scenario: its servers, its workload with its faults, and what has to happen in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from hypothesis.strategies import SearchStrategy

from walproof.cluster.settings import Settings

if TYPE_CHECKING:
    from walproof.pg.workloads.programs import Program


@dataclass(frozen=True)
class Scenario:
    """A scenario's file sets these as constants in capitals, and as functions."""

    name: str

    # ---- The servers ----
    settings: Settings = field(default_factory=dict)
    checksums: bool = True
    # Whether template0 and template1 are kept. They are two thirds of every crash image.
    templates: bool = False
    # Whether the tables of the bookkept clients are loaded.
    tables: bool = True
    # Whether there is a table `segments`, which ends just before its first file does.
    segment_edge: bool = False
    # Whether its xids, multixacts and OIDs are about to wrap around.
    aged: bool = False
    # Whether a standby follows, and is promoted in the end.
    standby: bool = False
    # Whether `drive` takes a Pair, starts its own standbys, and has their streams checked.
    streaming: bool = False
    standby_settings: Settings = field(default_factory=dict)
    # Whether the user's -c settings are the standby's too.
    standby_inherits: bool = True
    # The node that has a slot on the primary. Without one, the primary keeps all WAL.
    slot: Literal["standby", "receivewal"] | None = None
    # Whether primary and standby fill one archive, from which the standby also restores.
    archives: bool = False

    # ---- The workload ----
    # Runs statements first, alone on the server. They are recorded, but power holds meanwhile.
    prelude: Callable[[Callable[[str], object]], None] | None = None
    drive: Callable[[Any], None] = lambda _work: None
    # If given, `examples` of these are run in place of `drive`, and share the images.
    programs: "SearchStrategy[Program] | None" = None
    examples: int = 1
    # Whether the programs are in the verbs of lifecycle/life.py.
    life_cycles: bool = False
    # A Perl test, which starts its own servers, and is run in place of `drive`.
    tap: Path | None = None
    # Whether the counterexample of the model that it is named for is acted out in place of `drive`.
    aimed: bool = False

    # Whether a search also runs it with holds, and whether this is that run.
    sweep: bool = False
    sweeps: bool = False
    # Whether it is a brief sweep, which leaves out the records that change a relation's pages.
    races: bool = False
    # Whether it is the checkpointer that its brief sweep holds.
    holds_checkpoints: bool = False
    # Whether the statements of random SQL are made to fail in the middle.
    sabotage: bool = False
    # Whether they are held in the middle, while another session works.
    rivals: bool = False
    # Whether a sample of its records is written as under wal_consistency_checking. Its standby
    # then takes the place of crash images.
    checks_redo: bool = False
    # Whether it runs only under --budget, or when it is named.
    long: bool = False
    # Whether its programs differ so little that a search gives them a small share of its time.
    narrow: bool = False

    # ---- The power losses ----
    # How many crash images are sampled. In a streaming scenario they are the standby's.
    images: int = 16
    # If given, recovery is tried with these settings alone, and without the user's.
    recovery_settings: Settings | None = None
    # Whether only the unflushed WAL is lost, at points where other files are ahead of it.
    loses_wal: bool = False
    # Whether no write is lost, and redo starts from earlier checkpoints in its place.
    redoes_more: bool = False
    # How many crash images have their recovery recorded, for a second power loss.
    recoveries: int = 0

    # ---- The verdict ----
    # What has to happen for it to hold: names from run/targets.py.
    expects: Sequence[str] = ()
    # Whether it exists to try an unsafe configuration, so that a server may refuse to run.
    may_refuse: bool = False
    # The options of `walproof pg` that run it again, if they are not `--scenario NAME`.
    options: Sequence[str] = ()
    # The user's file that defines it.
    file: Path | None = None
