"""TLC accepts the threaded server's traces, and rejects a bug in the engine or a line that lies."""

import shutil

import pytest
from msgspec.structs import replace

from walproof import paths
from walproof.conform import server, server_log, server_order
from walproof.errors import NoVerdict
from walproof.tools import engine_server
from walproof.traces.checker import Checkers

ROLES = ("primary", "standby")
ALWAYS_TAKEN = """
    PrimaryInsert PrimaryWrite PrimaryFlush ReleaseCommits Answer Connect SendWal
    ReceiveReply StopSender ReceiveWal CompareTail CutTail StandbyWrite StandbyFlush SaveBound
    SendReply StopReceiver Replay BeginPromotion Promote BeginShutdown FinishShutdown
    PrimaryCrash PrimaryRestart StandbyCrash StandbyRestart
"""


@pytest.fixture(scope="module")
def checkers():
    with Checkers() as running:
        yield running


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overlapped")
    assert server.record("overlapped", engine_server.build(), folder) is None
    return {role: server_log.read(folder / f"{role}.trace") for role in ROLES}


def judge(logs, checkers):
    return server.judge("overlapped", logs["primary"], logs["standby"], checkers)


def first(logs, role, step):
    return next(number for number, line in enumerate(logs[role]) if line.step == step)


def spliced(logs, role, number, *lines):
    return {**logs, role: [*logs[role][:number], *lines, *logs[role][number + 1 :]]}


def test_a_real_run_is_accepted_and_meets_the_hard_cases(logs, checkers):
    trace, violated, cause = judge(logs, checkers)
    assert (violated, cause) == (None, None)
    assert {step.action for step in trace.steps} >= set(ALWAYS_TAKEN.split())


@pytest.mark.parametrize(
    ("role", "step"),
    [
        ("primary", "PrimaryFlush"),
        ("primary", "ReleaseCommits"),
        ("standby", "StandbyFlush"),
        ("standby", "SaveBound"),
        ("standby", "CutTail"),
    ],
)
def test_a_missing_step_is_rejected(logs, checkers, role, step):
    _, violated, _ = judge(spliced(logs, role, first(logs, role, step)), checkers)
    assert violated == "ConformsToSpec"


def test_a_message_that_changed_on_the_way_is_rejected(logs, checkers):
    number = first(logs, "standby", "ReceiveWal")
    line = logs["standby"][number]
    (end, crc), *rest = line.message.records
    changed = replace(line, message=replace(line.message, records=((end, crc ^ 1), *rest)))
    trace, violated, cause = judge(spliced(logs, "standby", number, changed), checkers)
    assert (violated, trace.steps[-1].action) == ("ConformsToSpec", "ReceiveWal")
    assert "message[1].records" in cause


def test_an_answer_before_its_release_is_rejected(logs, checkers):
    number = next(n for n, line in enumerate(logs["primary"]) if line.primary.waiting)
    insert = logs["primary"][number]
    answer = replace(insert, step="Answer", commit=insert.primary.waiting[0])
    trace, violated, _ = judge(spliced(logs, "primary", number, insert, answer), checkers)
    assert (violated, trace.steps[-1].action) == ("ConformsToSpec", "Answer")


def test_a_death_that_may_have_cost_a_line_gives_no_verdict(logs, checkers):
    with pytest.raises(NoVerdict, match="a step may be missing"):
        judge(spliced(logs, "primary", first(logs, "primary", "PrimaryCrash")), checkers)


def order(primary, standby):
    """Steps of one connection, after each side's start."""
    logs = [
        [
            server_log.Line(f"{role.title()}Restart", 0),
            *(server_log.Line(s, 7) for s in steps.split()),
        ]
        for role, steps in zip(ROLES, (primary, standby), strict=True)
    ]
    actions = [event.action for event in server_order.merge(*logs)][3:]
    return " ".join(action for action in actions if not action.endswith("Restart"))


@pytest.mark.parametrize(
    ("primary", "standby", "merged"),
    [
        (
            "ConnectAccept SendWal PrimaryCrash",
            "ConnectFinish ReceiveWal SendReply StopReceiver",
            "Connect SendWal ReceiveWal SendReply Disconnect StopReceiver PrimaryCrash",
        ),
        (
            "ConnectAccept SendWal StopSender",
            "Replay StandbyCrash",
            "Replay Connect SendWal StandbyCrash StopSender",
        ),
        ("StopSender", "StopReceiver", "GiveUpHandshake GiveUpHandshake"),
    ],
)
def test_the_order_of_rare_endings(primary, standby, merged):
    assert order(primary, standby) == merged


def test_a_message_that_nobody_sent_gives_no_verdict():
    with pytest.raises(NoVerdict, match="fit no order"):
        order("ConnectAccept", "ConnectFinish ReceiveWal")


@pytest.mark.deep
def test_an_engine_that_acknowledges_before_its_flush_is_rejected(tmp_path, walproof):
    engine = tmp_path / "engine"
    for part in ("include", "src"):
        shutil.copytree(paths.IMPL / part, engine / part)
    file = engine / "src/streaming/primary.c"
    text, old = file.read_text(), "case WP_COMMIT_LOCAL:"
    assert text.count(old) == 1
    file.write_text(text.replace(old, f"{old} return primary->store->wal.inserted;"))

    result = server.check("staged", engine_server.build(engine), tmp_path, "walproof conform")
    assert (result.outcome, result.property) == ("violated", "ConformsToSpec")
    assert result.timeline[-1].does == "takes ReleaseCommits"
    saved = tmp_path / "failures" / "server-staged"
    assert (saved / "primary.trace").is_file()

    again = walproof("trace", "check", saved / "merged.ndjson", results=True)
    assert (again.returncode, again.results[0]["steps"]) == (1, result.steps)
    assert "takes PrimaryInsert" in walproof("trace", "show", saved / "merged.ndjson").stdout
