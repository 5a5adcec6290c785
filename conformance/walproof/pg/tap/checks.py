"""Crash-tests each life of a test's servers."""

import re
from dataclasses import dataclass, replace
from random import Random

from walproof import progress
from walproof.crash.disk import Disk, as_read, everything_survives
from walproof.crash.history import History
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg import user_files
from walproof.pg.case import Case
from walproof.pg.checkers import io_rules
from walproof.pg.examine import check_end
from walproof.pg.finding import Examination
from walproof.pg.harness import Harness
from walproof.pg.io import layout
from walproof.pg.io.log import Log
from walproof.pg.run.recording import PROMOTING, Glossary, Recording
from walproof.pg.scenario import Scenario
from walproof.pg.search import images, trial, workers
from walproof.pg.tap import running
from walproof.pg.tap.lives import Life, Lives
from walproof.pg.workloads import commit_watch

_FEWEST_IMAGES = 3
_COMMENT = re.compile(r"(^|\s)#.*")
_SIGNALS = {"standby.signal", "recovery.signal"}
_SETTINGS = {"archive_mode": "off", "log_statement": "none", "logging_collector": "off"}
# These would stop an image's recovery early, or run the test's commands once more.
_STEERING = re.compile(
    rb"^\s*(recovery_(target\w*|end_command|min_apply_delay)|archive_cleanup_command)\b.*",
    re.MULTILINE | re.IGNORECASE,
)


@dataclass(frozen=True)
class _OfTest(Recording):
    """Its images have the test's configuration files in them."""

    def as_recovered(self, image: Image) -> Image:
        return _tamed(image).with_files(PROMOTING if image.files.keys() & _SIGNALS else {})

    def reference(self, image: Image | None) -> Image | None:
        start = super().reference(image)
        return start and _tamed(start)

    def case(self, image: Image) -> Case:
        case = super().case(image)
        return replace(case, target="own timeline") if image.files.keys() & _SIGNALS else case


def _tamed(image: Image) -> Image:
    confs = image.files.keys() & {*layout.CONFIGURATION_FILES}
    tamed = {name: _STEERING.sub(b"", bytes(image.files[name])) for name in confs}
    return image.with_files({**tamed, "pg_hba.conf": b"local all all trust\n"})


def examine(harness: Harness, scenario: Scenario, found: Examination, label: str) -> None:
    assert scenario.tap
    text, random = user_files.text(scenario.tap, "--tap"), Random(f"{scenario.name} {harness.seed}")
    # A test whose code names one of these gives up a safeguard on purpose.
    text = _COMMENT.sub("", text)
    minimal, tears = "minimal" in text, "full_page_writes" not in text
    with harness.box.folder() as folder, Lives(harness, folder, minimal) as lives:
        failure = running.run(harness, scenario.tap, folder, lives.environment)
        lives.end_all()
        for doubt in filter(None, [failure, *lives.doubts]):
            found.doubt(doubt)
        steps = sum(len(history.steps) for _, history in lives.ended)
        progress.say(f"{label}: recorded {len(lives.ended)} lives, of {steps:,} I/O steps")
        if minimal:
            found.notes.append("the test may set wal_level = minimal, so no replay is compared")
        if not tears:
            found.notes.append("the test sets full_page_writes, so no page tears, and no I/O rules")
        for life, history in lives.ended:
            count = max(_FEWEST_IMAGES, scenario.images * len(history.steps) // steps)
            share = replace(scenario, images=count)
            try:
                recording = _recording(harness, share, life, history, lives)
                recording = replace(recording, replayable=recording.replayable and not minimal)
                _crash(harness, recording, tears, random, found, label)
            except NoVerdict as error:
                found.doubt(f"{life.name} was not crash-tested: {error}")
            if found.new():
                found.notes.append(f"It is {life.name} that shows it.")
                return
    if not (found.crash_images or found.doubts or harness.is_out_of_time()):
        found.doubt("the test started no server with pg_ctl")


def _recording(
    harness: Harness, scenario: Scenario, life: Life, history: History, lives: Lives
) -> Recording:
    """Only the WAL of a primary on the first timeline can be read, and replayed from the start."""
    files = life.base.image.files
    is_first = files.keys().isdisjoint({*_SIGNALS, "backup_label"}) and not any(
        path.startswith("pg_wal/") and path.endswith(".history") for path in files
    )
    begin = 0 if is_first else history.steps_before(life.ready or 0)
    # For the others, an empty log.
    read = history if is_first else lives.ended[0][1].until(0)
    recording = _OfTest(
        scenario,
        "primary" if is_first else "server",
        life.base,
        {**harness.settings, **_SETTINGS},
        history,
        range(begin, len(history.steps) + 1),
        Log(read, life.base.layout),
        Glossary(life.roles or {}),
        verify=harness.verify,
        replayable=is_first,
    )
    reports = life.watch.reports if is_first else ()
    return replace(recording, told=list(commit_watch.told(recording, reports, harness.settings)))


def _crash(
    harness: Harness,
    recording: Recording,
    tears: bool,
    random: Random,
    found: Examination,
    label: str,
) -> None:
    _refuse_prior_damage(harness, recording)
    # After a crash the rules would need the WAL of the life before.
    if tears and recording.node == "primary" and _is_shut_down(recording.base.image):
        io_rules.check(harness, recording, found, label)
    final = as_read(recording.history)
    if recording.replayable and _is_shut_down(final) and not found.has_damage():
        samples = check_end(harness, recording, _tamed(final), "live", found).samples
        recording = replace(recording, samples=samples)
    if found.has_damage():
        return
    count = recording.scenario.images
    if not tears:
        workers.search(harness, recording, images.untorn(recording, count, random), found, label)
    elif recording.node != "primary":
        workers.search(harness, recording, images.sampled(recording, count, random), found, label)
    else:
        for _, crashed in images.of(harness, recording, random):
            if found.has_damage() or workers.search(harness, recording, crashed, found, label):
                return


def _is_shut_down(image: Image) -> bool:
    return layout.state(bytes(image.files[layout.CONTROL_FILE])) == layout.SHUT_DOWN


def _refuse_prior_damage(harness: Harness, recording: Recording) -> None:
    """A test may have damaged the stopped server's files, which is no fault of the build's."""
    disk = Disk(recording.history)
    disk.advance(recording.span.start)
    start = disk.crash(everything_survives)
    case = replace(recording.case(start), compared=False)
    for finding in trial.judge(harness, case, recording.as_recovered(start), None).findings:
        raise NoVerdict(f"it fails the checks from its start: {finding.cause}")
