"""Shows why a crash image failed: which losses it takes, and who made those writes."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from walproof.crash.disk import Disk
from walproof.crash.history import FailedSync
from walproof.crash.image import Image, Loss
from walproof.crash.sampling import kind_of
from walproof.errors import NoVerdict
from walproof.pg.finding import Finding, Known
from walproof.pg.harness import Harness
from walproof.pg.io import layout
from walproof.pg.io.log import redo_points
from walproof.pg.outcome import callers, story
from walproof.pg.run.recording import Recording
from walproof.pg.search import narrowing, trial

_MOST_TOLD = 3

Excuse = Callable[[Finding], Known | None]


def of_damage(harness: Harness, recording: Recording, excuse: Excuse, finding: Finding) -> Finding:
    """With the smallest image that was found to do the same damage."""
    assert finding.crash
    if recording.backup:
        return replace(finding, mechanism=("backup",))
    first, judge = finding.crash.image, _judge(harness, recording, excuse, finding)
    shown, is_fewest = narrowing.fewest(recording.history, first, judge)
    crash = (shown or finding).crash
    assert crash
    losses = crash.image.losses
    if not is_fewest or not (shown or len(losses) <= 1):
        told = f"It was not found out which of the {len(losses)} unsynced changes it takes."
        return replace(finding, how=f"{finding.how} {told}")
    sentences = _sentences(recording, crash.image, len(first.losses))
    narrowed = story.told(recording, shown or finding, are_needed=True)
    explained = replace(
        narrowed,
        first_id=finding.id(),
        due_to=finding.due_to if losses else None,
        how=" ".join([narrowed.how, *sentences]),
        mechanism=(*_circumstances(recording, crash.image), *_kinds(recording, crash.image)),
        control="If all is synced first, the same crash does no such damage." * bool(losses),
    )
    return at_step(harness, recording, losses[-1].step, explained) if losses else explained


def needs_a_loss(harness: Harness, recording: Recording, excuse: Excuse, finding: Finding) -> bool:
    assert finding.crash
    disk = Disk(recording.history)
    disk.advance(finding.crash.image.point)
    return not _judge(harness, recording, excuse, finding)(disk.crash_losing([]))


def at_step(harness: Harness, recording: Recording, number: int, finding: Finding) -> Finding:
    """With the C call stack of that step."""
    functions = callers.functions(recording.history.callers(number), harness.installed.bin)
    heading = f"At step {number + 1}, the {story.actor(recording, number)} is in:"
    return replace(finding, stack=(heading, *functions) if functions else ())


def _judge(
    harness: Harness, recording: Recording, excuse: Excuse, finding: Finding
) -> narrowing.Judge:
    def judge(image: Image) -> Finding | None:
        given = recording.case(image), recording.as_recovered(image), recording.reference(image)
        try:
            shown = trial.judge(harness, *given).findings
        except NoVerdict:
            if harness.box.cancelled.is_set():
                raise
            return None
        # A smaller image that only shows a known fault would explain nothing.
        alike = (story.told(recording, f) for f in shown if f.property == finding.property)
        return next((each for each in alike if excuse(each) == excuse(finding)), None)

    return judge


def _sentences(recording: Recording, image: Image, unsynced: int) -> Iterator[str]:
    for hold in story.last_holds(recording.holds, image.point)[-1:]:
        role = hold.role.removeprefix("client ")
        yield f"The {role} had been held {hold.where}, and {hold.racer} was let run meanwhile."
    if not image.losses:
        yield "No write has to be lost: it is enough that all processes stop at that moment."
        return
    needed = len(image.losses)
    enough = "One unsynced change is" if needed == 1 else f"{needed} unsynced changes are"
    yield f"{enough} enough{f', of the {unsynced} that were first harmed' * (unsynced > needed)}."
    for loss in image.losses[-_MOST_TOLD:]:
        who, deed = story.actor(recording, loss.step), story.deed(recording, loss.step)
        yield f"The {who} {deed}, and {story.fate(loss)}."
    if _is_old(recording, image, image.losses[-1]):
        yield "A checkpoint has ended since, so recovery takes that change to be on disk."


def _is_old(recording: Recording, image: Image, loss: Loss) -> bool:
    lost = {each.step for each in image.losses}
    ends = (at for at, _ in redo_points(recording.history.until(image.point)) if at not in lost)
    return loss.step < max(ends, default=0)


def _circumstances(recording: Recording, image: Image) -> Iterator[str]:
    yield from ["no checksums"] * (not recording.layout.checksums)
    yield from ["other settings"] * (recording.scenario.recovery_settings is not None)
    yield from ["stopped early"] * (recording.case(image).target == "first consistent point")
    steps = recording.history.steps[: image.point]
    yield from ["failed sync"] * any(isinstance(step, FailedSync) for step in steps)


def _kinds(recording: Recording, image: Image) -> list[str]:
    """Alike for the same fault in another run, relation or database."""
    kinds = set()
    for loss in image.losses:
        step = recording.history.steps[loss.step]
        page = layout.first_page(step.path)
        file = f"{layout.FORKS[page.fork]} fork" if page else kind_of(step.path)
        age = "old " if _is_old(recording, image, loss) else ""
        fate = "torn" if any(loss.survived) else "lost"
        kinds.add(f"{age}{fate} {type(step).__name__.lower()} of {file}")
    return sorted(kinds)
