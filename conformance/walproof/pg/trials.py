"""The data folders that a scenario has the server recover."""

import re
from collections.abc import Iterator
from dataclasses import replace
from random import Random

from walproof.crash import sampling
from walproof.crash.history import Step, Write
from walproof.crash.image import Image
from walproof.pg import recording
from walproof.pg.installation import Installation
from walproof.pg.recording import Recording
from walproof.pg.sandbox import Sandbox

_RELATION_FILE = re.compile(r"(base/[0-9]+|global)/[0-9]")


def of(
    sandbox: Sandbox, installation: Installation, first: Recording, random: Random
) -> Iterator[tuple[Recording, Iterator[Image]]]:
    """Images with the recording that they come from. Ask for more only if all have recovered."""
    scenario = first.scenario
    if first.backup:
        label = {"backup_label": first.backup.encode()}
        copies = sampling.copies(first.history, first.span, scenario.images, random, _is_page_write)
        yield first, (replace(copy, files=copy.files | label) for copy in copies)
    elif scenario.recoveries:
        crashes = list(sampling.images(first.history, first.span, scenario.recoveries, random))
        yield first, iter(crashes)
        for crashed in crashes:
            second = recording.record_recovery(sandbox, installation, first, crashed)
            count = scenario.images // scenario.recoveries
            yield second, sampling.images(second.history, second.span, count, random)
    else:
        yield first, sampling.images(first.history, first.span, scenario.images, random)


def _is_page_write(step: Step) -> bool:
    """A backup takes the WAL afterwards, whole."""
    return isinstance(step, Write) and bool(_RELATION_FILE.match(step.path))
