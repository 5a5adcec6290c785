"""The end of a run's text: how many causes its violations have, and what each is."""

import textwrap
from collections.abc import Iterator, Sequence

from walproof.results import Finding

_WIDTH = 100


def as_lines(findings: Sequence[Finding]) -> Iterator[str]:
    if not (new := [each for each in findings if not each.known]):
        return
    scenarios = {name for each in new for name in each.scenarios}
    yield f"\n{len(scenarios)} scenario(s) show {len(new)} finding(s), the worst first:"
    for number, each in enumerate(new, 1):
        yield f"\n{number:4}. {each.harm or 'finding'}: {each.property}"
        told = each.summary, f"in {', '.join(each.scenarios)}"
        for line in told:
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
