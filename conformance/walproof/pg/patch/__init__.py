"""Which of the functions and lines that a patch changes did a run reach?"""

from walproof.pg.patch.diff import Patch, read
from walproof.pg.patch.tracer import PatchCoverage, Tracer, Untraceable, joined

__all__ = ["Patch", "PatchCoverage", "Tracer", "Untraceable", "joined", "read"]
