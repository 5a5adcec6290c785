"""Has the real server promote crash images of the standby, and judges them like a primary's."""

import functools
from dataclasses import replace
from random import Random

from walproof import progress
from walproof.crash import sampling
from walproof.crash.image import Image
from walproof.pg import recovery, scenarios, search
from walproof.pg.examination import Examination
from walproof.pg.io.review import Review
from walproof.pg.recording import Glossary, Recording
from walproof.pg.setup import Setup
from walproof.pg.streaming.performance import Performance
from walproof.pg.streaming.scenario import Scenario

# Recovery replays all of pg_wal, insists on reaching a consistent state, and promotes.
_PROMOTING = {
    "recovery.signal": b"",
    "postgresql.auto.conf": b"restore_command = 'false'\n",
}


def examine(
    setup: Setup, scenario: Scenario, performance: Performance, random: Random, label: str
) -> Examination:
    """Power fails at points of the standby's first life, from its first reply on."""
    history = performance.lives["standby"][0]
    first_reply = next(each for each in performance.seen if each.action == "Reply")
    began = history.steps_before(first_reply.places["standby"].offset)
    recording = Recording(
        {**scenario.chosen(setup, "standby"), "hot_standby": "off"},
        history,
        range(began, len(history.steps) + 1),
        performance.clients.standby_ledger(history.steps_before),
        Glossary({step.pid: "standby" for step in history.steps}, {}, performance.block_size),
        scenarios.Scenario(scenario.name, {}),
    )
    found = search.first_failure(
        map(_promoting, sampling.images(history, recording.span, scenario.images, random)),
        functools.partial(recovery.recover, setup.box, setup.installed, recording),
        lambda count: progress.say(f"{label}: {count} crash images"),
    )
    return Examination(Review(), found, recording)


def _promoting(image: Image) -> Image:
    files = {path: data for path, data in image.files.items() if path != "standby.signal"}
    return replace(image, files=files | _PROMOTING)
