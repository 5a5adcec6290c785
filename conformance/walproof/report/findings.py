"""The end of a run's text: how many causes its violations have, and what each is."""

import textwrap
from collections.abc import Iterator, Sequence

from walproof.report.verdicts import count
from walproof.results import Finding

_WIDTH = 100


def as_lines(findings: Sequence[Finding]) -> Iterator[str]:
    if not (new := [each for each in findings if not each.known]):
        return
    scenarios = {name for each in new for name in each.scenarios}
    found = f"{count(len(new), 'finding')} in {count(len(scenarios), 'scenario')}"
    yield f"\n{found}{', the worst first' * (len(new) > 1)}:"
    for number, each in enumerate(new, 1):
        yield f"\n{number:4}. {each.harm or 'finding'}: {each.property}"
        for line in filter(None, [each.summary, rule(each), f"in {', '.join(each.scenarios)}"]):
            yield from textwrap.wrap(
                line,
                _WIDTH,
                initial_indent=" " * 6,
                subsequent_indent=" " * 6,
                break_on_hyphens=False,
            )
        yield f"      read {each.saved}/account.txt"
        if each.model:
            yield f"      a model of it: walproof check {each.model}"


def rule(finding: Finding) -> str | None:
    """The first I/O rule that it breaks, which tells apart findings with the same symptom."""
    lines = (finding.cause or "").splitlines()
    first = next((line for line in lines if line.startswith("I/O rule ")), None)
    return None if first == finding.summary else first
