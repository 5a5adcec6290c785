"""JUnit XML, with a suite for each run. No verdict is an error, since a skipped test would pass."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from xml.etree.ElementTree import Element, SubElement, indent, tostring
from xml.sax.saxutils import escape

from walproof import text
from walproof.report import formats
from walproof.results import Result, as_expected, has_verdict

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def of(results: Sequence[Result]) -> str:
    root = Element("testsuites")
    for (run, job), group in groupby(results or [formats.NOTHING], lambda r: (r.run, r.job)):
        name = _legal(formats.inputs(run) if run else job or "walproof")
        suite, own = SubElement(root, "testsuite", name=name), list(group)
        suite.extend(_case(result, name) for result in own)
        suite.set("time", f"{sum(result.seconds for result in own):.2f}")
    for element in (root, *root):
        for key, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(key, str(len(element.findall(f".//{tag}"))))
    indent(root)
    # In ASCII, it is the same file whatever the locale.
    return tostring(root, "us-ascii", xml_declaration=True).decode()  # type: ignore[no-any-return]


def of_lines(result: Result, lines: Iterable[str]) -> Iterator[str]:
    """For a result without a verdict, whose lines need not fit in memory."""
    before, closing, after = of([result]).rpartition("</error>")
    yield before
    yield from (
        escape(_legal(line)).encode("ascii", "xmlcharrefreplace").decode() for line in lines
    )
    yield closing + after


def _case(result: Result, suite: str) -> Element:
    case = Element("testcase", name=_legal(result.name), classname=suite)
    case.set("time", f"{result.seconds:.2f}")
    story = _legal(formats.story(result, full=False))
    if as_expected(result):
        SubElement(case, "system-out").text = story
    else:
        tag = "failure" if has_verdict(result) else "error"
        kind = _legal(result.property or result.outcome)
        SubElement(case, tag, type=kind, message=story.partition("\n")[0]).text = story
    return case


def _legal(words: str) -> str:
    return _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], text.encodable(words))
