"""Each module here is one scenario, in the verbs of workload.py. Scenario lists its fields."""

from collections.abc import Callable
from dataclasses import dataclass

from hypothesis.strategies import SearchStrategy

from walproof.pg.programs import Program
from walproof.pg.settings import Settings
from walproof.pg.workload import Workload


@dataclass(frozen=True)
class Scenario:
    name: str
    settings: Settings
    drive: Callable[[Workload], None] = lambda _work: None
    images: int = 16
    checksums: bool = True
    # If given, recovery is tried with these settings alone, and without the user's.
    recovery_settings: Settings | None = None
    # How many crash images have their recovery recorded, for a second power loss.
    recoveries: int = 0
    # Runs statements first, alone on the server. They are recorded, but power holds meanwhile.
    prelude: Callable[[Callable[[str], object]], None] | None = None
    # If given, `examples` of these are run in place of `drive`, and share the images.
    programs: SearchStrategy[Program] | None = None
    examples: int = 1
