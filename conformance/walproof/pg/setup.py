"""What all scenarios of one `walproof pg` share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from walproof.crash.image import Image
from walproof.pg.installation import Installation
from walproof.pg.sandbox import Sandbox
from walproof.pg.settings import Settings
from walproof.traces.checker import Checkers


@dataclass(frozen=True)
class Setup:
    out: Path
    box: Sandbox
    installed: Installation
    cluster: Image
    settings: Settings
    seed: int
    command: str
    standby_settings: Settings = field(default_factory=dict)
    # The same running TLCs at every call.
    checkers: Callable[[], Checkers] = Checkers

    def repeat(self, scenario: str) -> str:
        return f"{self.command} --scenario {scenario}"
