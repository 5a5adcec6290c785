"""Recovery has a smaller pool than the work had, so redo must write pages that were never written.

Only after that does it come to the pages that can be torn.
"""

from walproof.pg.workload import Workload

SETTINGS: dict[str, str] = {}
IMAGES = 5
EXPECTS = ("eviction",)


def drive(work: Workload) -> None:
    work.configure("shared_buffers", "4MB")
    work.crash_and_restart()
    work.configure("shared_buffers", "256kB")
    work.load("table", 1)
    work.load("table", 2000)
    work.run("VACUUM (FREEZE) items")
    work.load("last", 1)
