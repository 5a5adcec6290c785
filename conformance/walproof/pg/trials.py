"""The data folders that a scenario has the server recover."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from walproof.crash import sampling
from walproof.crash.disk import Disk
from walproof.crash.history import Step, Write
from walproof.crash.image import Image
from walproof.pg import recording
from walproof.pg.installation import Installation
from walproof.pg.io import formats
from walproof.pg.recording import Recording
from walproof.pg.sandbox import Sandbox

_RELATION_FILE = re.compile(r"(base/[0-9]+|global)/[0-9]")
_SECTOR = 512
_FORMATS = formats.known()


def of(
    sandbox: Sandbox, installation: Installation, first: Recording, random: Random
) -> Iterator[tuple[Recording, Iterator[Image]]]:
    """Images with the recording that they come from. Ask for more only if all have recovered."""
    scenario = first.scenario
    if first.backup:
        label = {"backup_label": first.backup.encode()}
        copies = sampling.copies(first.history, first.span, scenario.images, random, _backup_tears)
        yield first, (replace(copy, files=copy.files | label) for copy in copies)
    elif scenario.recoveries:
        crashes = list(sampling.images(first.history, first.span, scenario.recoveries, random))
        yield first, iter(crashes)
        for crashed in crashes:
            second = recording.record_recovery(sandbox, installation, first, crashed)
            count = scenario.images // scenario.recoveries
            yield second, sampling.images(second.history, second.span, count, random)
    elif not scenario.checksums:
        half = scenario.images // 2
        yield first, _plausible_tears(first, half)
        yield first, sampling.images(first.history, first.span, scenario.images - half, random)
    else:
        yield first, sampling.images(first.history, first.span, scenario.images, random)


def _plausible_tears(recorded: Recording, count: int) -> Iterator[Image]:
    """At evenly spaced points, each unsynced page gets only its first sector, with the new LSN."""

    def survival(step: Step, sectors: int) -> Sequence[bool]:
        per_page = recorded.glossary.block_size // _SECTOR if _is_page_write(step) else 1
        return [sector % per_page == 0 for sector in range(sectors)]

    disk, span = Disk(recorded.history, _SECTOR), recorded.span
    for number in range(1, count + 1):
        disk.advance(span[(len(span) - 1) * number // count])
        yield disk.crash(survival)


def _backup_tears(step: Step) -> bool:
    """It reads a patch's copies of pages as it does pages. It takes the WAL afterwards, whole."""
    of_copies = any(known.PATH.fullmatch(step.path) for known in _FORMATS)
    return _is_page_write(step) or (isinstance(step, Write) and of_copies)


def _is_page_write(step: Step) -> bool:
    return isinstance(step, Write) and bool(_RELATION_FILE.match(step.path))
