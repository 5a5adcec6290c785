"""Words for WAL in the streaming specs.

A record is shown as its position and a letter for its content, so 2a and 2b are different records
at the same position.
"""

from collections.abc import Iterable, Sequence
from string import ascii_lowercase

from walproof.timeline.narrate import State

# As in StreamingValues and StreamingVariants. A negative content opens a long record.
HOLE = 0
_NAMED_PIECES = {HOLE: "a hole", 98: "start record", 99: "OVERWRITE_CONTRECORD"}


def records(contents: Sequence[int], start: int = 0) -> str:
    """Names the records that follow position `start`."""
    return _named([_record(at, content) for at, content in enumerate(contents, start + 1)])


def commits(acknowledged: Iterable[State]) -> str:
    pairs = sorted((commit["position"], commit["content"]) for commit in acknowledged)
    return _named([_record(*pair) for pair in pairs])


def positions(report: State) -> str:
    return f"write {report['write']}, flush {report['flush']}, apply {report['apply']}"


def _record(position: int, content: int) -> str:
    if content in _NAMED_PIECES:
        return f"{position} ({_NAMED_PIECES[content]})"
    if content < 0:
        return f"{_record(position, -content)} (first part)"
    if 1 <= content <= len(ascii_lowercase):
        return f"{position}{ascii_lowercase[content - 1]}"
    return f"{position}({content})"


def _named(names: Sequence[str]) -> str:
    if not names:
        return "nothing"
    return f"record{'s' if len(names) > 1 else ''} {', '.join(names)}"
