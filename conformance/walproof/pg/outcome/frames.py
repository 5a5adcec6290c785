"""What the OS cache and the disk have of each thing that a finding's timeline speaks of."""

from collections.abc import Sequence
from dataclasses import replace

from walproof.crash.history import Create, Move, Resize, Write
from walproof.crash.image import Loss
from walproof.pg.io.breaches import Breach
from walproof.pg.run.recording import Recording
from walproof.pg.workloads.ledger import Commit
from walproof.results import Frame
from walproof.traces import story
from walproof.traces.values import Trace

# The state at a breach takes a pass over all that came before it.
_MOST_LINES = 50_000

Layers = tuple[str, str, str]


def of_crash(
    recording: Recording, point: int, losses: Sequence[Loss], commit: Commit | None
) -> tuple[Frame, ...]:
    """Each loss has a row of its own, as two writes to one block may fare differently."""
    start: dict[str, Layers] = {}
    end: dict[str, Layers] = {}
    between = []
    for loss in losses:
        subject, old, new = _change(recording, loss.step)
        subject += f", at step {loss.step + 1}" * (subject in start)
        kept = sum(loss.survived)
        left = f"TORN: {kept} of {len(loss.survived)} sectors are new" if kept else old
        start[subject], end[subject] = ("", old, old), ("", "", left)
        between.append(Frame("", {subject: ("", f"{new} (not synced)", old)}, loss.step + 1))
    if commit and commit.acknowledged <= point:
        told = {f"transaction {commit.stamp}": ("acknowledged", "", "")}
        between.append(Frame("", told, commit.acknowledged))
    between.sort(key=lambda frame: frame.step or 0)
    return (Frame("", start, 0), *between, Frame("", end, point + 1)) if between else ()


def blocks_of(recording: Recording, write: Write) -> str | None:
    """None if its file has no blocks."""
    if not (page := recording.layout.first_page(write.path)):
        return None
    first = page.block + write.offset // recording.layout.block_size
    last = page.block + (write.offset + write.size - 1) // recording.layout.block_size
    return f"block {first}" if first == last else f"blocks {first} to {last}"


def _change(recording: Recording, number: int) -> tuple[str, str, str]:
    """What that step changes, from what, and to what."""
    step = recording.history.steps[number]
    file = recording.glossary.relation(step.path) or step.path
    match step:
        case Write() if blocks := blocks_of(recording, step):
            return f"{blocks} of {file}", "old", "new"
        case Write():
            return f"{step.size} bytes at {step.offset} in {file}", "old", "new"
        case Resize():
            return f"the size of {file}", "old", f"{step.size} bytes"
        case Move(new=None):
            return f"the name {step.path}", "there", "removed"
        case Create() | Move():
            return f"the name {step.path}", "not as yet", "there"
        case _:
            return file, "old", "new"


def of_breach(trace: Trace, breach: Breach) -> tuple[Frame, ...]:
    """Just before the step that breaks the rule, and after it."""
    if breach.line > _MOST_LINES:
        return ()
    so_far = replace(trace, steps=[trace.steps[line] for line in range(breach.line + 1)])
    *earlier, last = story.frames(so_far, violated=[f"{breach.rule} {breach.page}"])
    before = {subject: layers for frame in earlier for subject, layers in frame.changes.items()}
    return Frame("", before, 0), Frame("", last.changes, trace.steps[breach.line].state.at + 1)
