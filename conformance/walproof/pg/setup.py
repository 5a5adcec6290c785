"""What all scenarios of one `walproof pg` share."""

from dataclasses import dataclass
from pathlib import Path

from walproof.crash.image import Image
from walproof.pg.installation import Installation
from walproof.pg.sandbox import Sandbox
from walproof.pg.settings import Settings


@dataclass(frozen=True)
class Setup:
    out: Path
    box: Sandbox
    installed: Installation
    cluster: Image
    settings: Settings
    seed: int
    command: str

    def repeat(self, scenario: str) -> str:
        return f"{self.command} --scenario {scenario}"
