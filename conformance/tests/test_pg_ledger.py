"""What counts as a correct database after a power loss."""

import pytest

from walproof.pg.workloads.ledger import LOADED, Commit, Contents, Ledger, SideTable

LEDGER = Ledger(
    range(2),
    [
        Commit(0, 1, frozenset({0, 2}), frozenset(), sent=10, acknowledged=20),
        Commit(0, 2, frozenset({0}), frozenset({2}), sent=30, acknowledged=40),
    ],
)
UNTOUCHED = (1, LOADED)
AFTER = [
    Contents([], [(0, LOADED), UNTOUCHED]),
    Contents([1], [(0, 1), UNTOUCHED, (2, 1)]),
    Contents([2, 1], [UNTOUCHED, (0, 2)]),
]


@pytest.mark.parametrize(
    ("point", "allowed"),
    [(10, {0}), (11, {0, 1}), (19, {0, 1}), (20, {1}), (35, {1, 2}), (40, {2})],
)
def test_a_commit_may_be_there_once_sent_and_must_be_once_acknowledged(point, allowed):
    for count, contents in enumerate(AFTER):
        violation = LEDGER.judge(point, contents)
        if count in allowed:
            assert violation is None
        else:
            too_few = count < min(allowed)
            assert violation.property == ("AckedCommitsSurvive" if too_few else "RecoveredIsPrefix")


@pytest.mark.parametrize(
    ("point", "commits", "items", "broken", "cause"),
    [
        (
            15,
            [1],
            [(0, 1), UNTOUCHED],
            "RecoveredIsPrefix",
            "key = 2 is missing, although transaction 1 wrote",
        ),
        (15, [], [(0, 1), UNTOUCHED], "RecoveredIsPrefix", "no transaction that committed has"),
        (
            25,
            [1],
            [(0, LOADED), UNTOUCHED, (2, 1)],
            "AckedCommitsSurvive",
            "key = 0 is as it was loaded",
        ),
        (25, [1, 1], AFTER[1].items, "RecoveredIsPrefix", "twice"),
        (25, [1, 9], AFTER[1].items, "RecoveredIsPrefix", "transaction 9"),
        (40, [1, 2], [(0, 2)], "RecoveredIsPrefix", "key = 1 is missing"),
        (
            40,
            [1, 2],
            [(0, 2), UNTOUCHED, UNTOUCHED],
            "RecoveredIsPrefix",
            "loaded and as it was loaded",
        ),
        (
            40,
            [1, 2],
            [(0, 2), UNTOUCHED, (2, 1)],
            "AckedCommitsSurvive",
            "key = 2 is back, although transaction 2 deleted it",
        ),
    ],
)
def test_partial_stale_doubled_and_unexplained_rows_are_found(point, commits, items, broken, cause):
    violation = LEDGER.judge(point, Contents(commits, items))
    assert violation.property == broken
    assert cause in violation.cause


def test_a_later_commit_cannot_survive_without_an_earlier_one():
    # Replies can be noted late, so neither commit counts as acknowledged here.
    commits = [Commit(0, stamp, frozenset(), frozenset(), stamp, 99) for stamp in (1, 2)]
    assert "without the earlier 1" in Ledger(range(0), commits).judge(50, Contents([2], [])).cause


@pytest.mark.parametrize(("point", "allowed"), [(10, {0}), (15, {0, 1}), (35, {1, 2}), (40, {2})])
def test_a_second_power_loss_changes_no_promise(point, allowed):
    ledger = LEDGER.after_power_loss(point)
    for later in (0, 1000):
        assert {n for n, found in enumerate(AFTER) if not ledger.judge(later, found)} == allowed


def test_a_side_table_is_as_its_last_surviving_commit_left_it():
    made, cut, gone = (SideTable("side_a", 1, rows) for rows in (9, 4, 0))
    none = frozenset()
    steps = enumerate((made, cut, gone), 1)
    ledger = Ledger([], [Commit(4, n, none, none, 0, 50, table) for n, table in steps])
    states = [none, frozenset({made}), frozenset({cut}), none]
    for survivors, right in enumerate(states):
        for state in (*states, frozenset({gone})):
            verdict = ledger.judge(10, Contents(range(1, survivors + 1), [], state))
            assert (verdict is None) == (state == right)
