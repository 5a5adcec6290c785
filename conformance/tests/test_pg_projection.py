"""A trace that is split by page breaks the same rules as the whole."""

from pathlib import Path

import pytest

from walproof import paths
from walproof.pg.io import breaches, projection
from walproof.traces import file
from walproof.traces.checker import Checkers


def whole(trace, checkers):
    judged = checkers.get(trace.kind, trace.constants).judge_all(trace.steps)
    return {
        (*text.split(" "), line)
        for line, (_, verdict) in enumerate(judged)
        for text in verdict.violated
    }


@pytest.mark.deep
def test_the_parts_break_the_same_rules_at_the_same_lines(walproof, tmp_path, monkeypatch):
    (tmp_path / "busy.py").write_text(
        "SETTINGS = {'shared_buffers': '512kB'}\nIMAGES = 1\n"
        "def drive(work):\n"
        "    work.transact(30)\n"
        "    work.run('CHECKPOINT')\n"
        "    work.load('table', 300)\n"
        "    work.shrink('table', 10)\n"
        "    work.transact(30)\n"
    )
    done = walproof("pg", "--scenario", "busy.py", "-c", "full_page_writes=off", results=True)
    recorded = Path(done.results[0]["saved"], "io.ndjson")
    monkeypatch.setattr(projection, "PAGES_IN_A_PART", 20)
    with Checkers() as checkers:
        for trace in map(file.read, [recorded, *paths.TRACES.glob("io-*.ndjson")]):
            expected = whole(trace, checkers)
            assert expected and set(breaches.find(trace, checkers)) == expected
    assert len(list(projection.parts(file.read(recorded).steps))) > 3
