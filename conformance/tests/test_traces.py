import json
import re

import pytest

from walproof import paths
from walproof.errors import BadInput
from walproof.traces import file, job

REPAIR = paths.TRACES / "storage-repair.ndjson"


def edited(tmp_path, edit, name="edited.ndjson"):
    lines = [json.loads(line) for line in REPAIR.read_text().splitlines()]
    edit(lines)
    (tmp_path / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return tmp_path / name


def test_the_saved_storage_traces(walproof):
    done = walproof("trace", "check", *sorted(paths.TRACES.glob("storage-*.ndjson")), results=True)
    verdicts = {r["name"].rpartition("/")[2]: r.get("property", r["outcome"]) for r in done.results}
    assert verdicts == {
        "storage-no-doublewrite-fsync.ndjson": "ConformsToSpec",
        "storage-off-torn-page.ndjson": "NoTornPageServed",
        "storage-repair.ndjson": "holds",
    }
    assert done.returncode == 1


def test_show(walproof):
    done = walproof("trace", "show", REPAIR)
    assert done.returncode == 0
    assert "page A is torn" in done.stdout and "restores page A from its copy" in done.stdout


def spoil(value):
    """Another value of the same type."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | str):
        return value + ("x" if isinstance(value, str) else 1)
    if isinstance(value, list):
        return [*value[:-1], spoil(value[-1])] if value else [1]
    last = list(value)[-1]
    return {**value, last: spoil(value[last])}


def test_every_variable_is_compared(tmp_path):
    state = json.loads(REPAIR.read_text().splitlines()[4])["state"]
    files = [
        edited(tmp_path, lambda lines, n=name: lines[4]["state"].update({n: spoil(state[n])}), name)
        for name in state
        if name not in ("data", "copies", "backup", "batch")
    ]
    nested = {
        "data": lambda s: s["data"][0]["durable"].update(hint=True),
        "copies": lambda s: s["copies"][0]["cached"].update(page=2),
        "backup": lambda s: s["backup"]["label"].update(redo=1),
        "batch": lambda s: s["batch"]["evictor1"].update(redo=7),
    }
    files += [edited(tmp_path, lambda ls, e=e: e(ls[4]["state"]), n) for n, e in nested.items()]
    for path, result in zip(files, job.check(files), strict=True):
        assert (result.outcome, result.steps) == ("violated", 3)
        assert result.cause.splitlines()[1].startswith(path.name)


def test_steps_that_the_spec_forbids_or_requires(tmp_path):
    def block_an_enabled_step(lines):
        lines[3].update(blocked=True, state=lines[2]["state"])

    edits = {
        "does not allow this step": lambda lines: lines[2].update(action="Redo", args={}),
        "does not allow this step here": lambda lines: lines[2]["args"].update(page=60),
        "was blocked, but the spec allows it": block_an_enabled_step,
        "acked: expected 0, actual 1": lambda lines: lines[1]["state"].update(acked=1),
    }
    files = [edited(tmp_path, edit, str(n)) for n, edit in enumerate(edits.values())]
    *rejected, whole = job.check([*files, REPAIR])
    for cause, result in zip(edits, rejected, strict=True):
        assert result.outcome == "violated" and cause in result.cause
    assert whole.outcome == "holds"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (list.clear, ":1: the file is empty"),
        (list.pop, "the trace is cut off"),
        (lambda lines: lines.pop(0), ":1: the first line must be a header"),
        (lambda lines: lines.pop(1), ":2: Init must be the first step"),
        (lambda lines: lines.pop(-2), "the last line counts"),
        (lambda lines: lines.append(lines[-1]), "more after the last line"),
        (lambda lines: lines[0].update(version=2), ":1: the format version is 2"),
        (lambda lines: lines[0].update(spec="other"), ":1: the spec is 'other'"),
        (lambda lines: lines[0]["constants"].update(Backends=['"}\nINIT X']), ":1: .*Backends"),
        (lambda lines: lines[2].update(action="Fly"), ":3: .*no action 'Fly'"),
        (lambda lines: lines[2].update(args={}), ":3: LockPage takes by"),
        (lambda lines: lines[2]["state"].pop("acked"), ":3: .*missing.*acked"),
        (lambda lines: lines[2]["state"].update(phase="a b"), ":3: .*phase"),
        (lambda lines: lines[2]["state"].update(acked=2**40), ":3: .*acked"),
    ],
)
def test_a_bad_trace_is_refused_with_its_line(tmp_path, edit, message):
    with pytest.raises(BadInput, match=message):
        file.read(edited(tmp_path, edit))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"action":"Commit","state":' + b"[" * 1_000_000, ":3: "),
        (b'{"state":{"x":' + b'{"x":' * 500_000, ":3: "),
        (b" " * file.MAX_LINE_BYTES + b"{}", ":3: the line is longer than"),
        (b'{"action":"\xff"}', ":3: "),
    ],
    ids=range(4),
)
def test_a_line_beyond_the_limits_is_refused(tmp_path, line, message):
    (tmp_path / "t").write_bytes(b"".join([*REPAIR.read_bytes().splitlines(True)[:2], line]))
    with pytest.raises(BadInput, match=message):
        file.read(tmp_path / "t")


@pytest.mark.parametrize(
    ("number", "key"),
    [(1, b'"version":'), (3, b'"action":'), (3, b'"acked":'), (3, b'"hint":'), (27, b'"end":')],
)
def test_a_key_that_comes_twice_is_refused(tmp_path, number, key):
    lines = REPAIR.read_bytes().splitlines(True)
    pair = re.search(re.escape(key) + rb"[^,}]+", lines[number - 1])[0]
    lines[number - 1] = lines[number - 1].replace(pair, pair + b"," + pair, 1)
    (tmp_path / "t").write_bytes(b"".join(lines))
    with pytest.raises(BadInput, match=f":{number}: .*same key twice"):
        file.read(tmp_path / "t")


@pytest.mark.parametrize("name", ["io-dwb-stale-slot", "replication-preflush-promotion"])
def test_an_event_may_lack_only_the_fields_that_are_for_the_reader(tmp_path, name):
    header, *steps, _ = map(json.loads, (paths.TRACES / f"{name}.ndjson").read_text().splitlines())
    for step in {step["action"]: step for step in steps[1:]}.values():
        unread = {"name", "lsns", "calls"} | ({"file"} if step["action"] == "RemoveWal" else set())
        for field in step["state"].keys() - unread:
            state = {key: value for key, value in step["state"].items() if key != field}
            lines = header, steps[0], step | {"state": state}, {"end": 1}
            (tmp_path / "t").write_text("\n".join(map(json.dumps, lines)))
            with pytest.raises(BadInput, match=f":3: .*missing.*`{field}`"):
                file.read(tmp_path / "t")


def test_the_order_of_keys_makes_no_difference(tmp_path):
    lines = [json.dumps(json.loads(x), sort_keys=True) for x in REPAIR.read_text().splitlines()]
    (tmp_path / "t").write_text("\n".join(lines))
    assert file.read(tmp_path / "t") == file.read(REPAIR)


def test_a_trace_saved_on_windows_reads_the_same(tmp_path):
    saved = tmp_path / "é trace.ndjson"
    saved.write_bytes(b"\xef\xbb\xbf\r\n" + REPAIR.read_bytes().strip().replace(b"\n", b"\r\n\r\n"))
    assert file.read(saved) == file.read(REPAIR)
