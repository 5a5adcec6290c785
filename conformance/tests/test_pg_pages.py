"""Two data directories may differ only where a sound server and a replay of its WAL do."""

import struct

import pytest

from walproof.pg.checkers import pages, slrus
from walproof.pg.io import sums

SIZE = 8192
TABLE, MAP = "base/5/16400", "base/5/16400_vm"
ALL_VISIBLE = 0x4
VISIBLE, FROZEN = 0x1, 0x2


def page(fields=None, *, special=b"", flags=0, lsn=1):
    """With one row of those fields, or with none."""
    row = b"" if fields is None else struct.pack("<I18xBx", 700, 24) + fields.ljust(24, b"\0")
    end = SIZE - len(special)
    upper = end - len(row)
    pointer = struct.pack("<I", upper | 1 << 15 | len(row) << 17) if row else b""
    header = struct.pack("<II6HI", 0, lsn, 0, flags, 24 + len(pointer), upper, end, SIZE | 4, 0)
    return (header + pointer).ljust(upper, b"\0") + row + special


def sequence(value, ahead, called=True, magic=0x1717):
    return page(struct.pack("<qq?", value, ahead, called), special=struct.pack("<Q", magic))


def visibility(bits):
    return page()[:24] + bytes([bits]).ljust(SIZE - 24, b"\0")


@pytest.fixture
def folders(tmp_path_factory):
    def make(*sides):
        for files in sides:
            data = tmp_path_factory.mktemp("data")
            for name in ("pg_xact", "pg_multixact/offsets", "pg_multixact/members", "pg_commit_ts"):
                (data / name).mkdir(parents=True)
            for path, content in files.items():
                (data / path).parent.mkdir(parents=True, exist_ok=True)
                (data / path).write_bytes(content)
            yield data

    return make


@pytest.fixture
def differences(harness, folders):
    harness.rmgrs.load(harness.empty_cluster, {})

    def compare(ours, replayed, live=False):
        found = pages.Comparison(harness.rmgrs, {}, SIZE).differences(
            *folders(ours, replayed), live
        )
        return "; ".join(each.what for each in found)

    return compare


def test_a_page_that_fails_its_checksum_is_torn_and_not_silently_wrong(folders):
    content = page(b"a")
    whole = content[:8] + sums.page_checksum(content, 1).to_bytes(2, "little") + content[10:]
    sides = folders({TABLE: content + whole}, {TABLE: content + whole[:-1] + b"!"})
    second_block = pages.Difference("", TABLE, "", SIZE + 9)
    assert [pages.is_torn(data, second_block, SIZE) for data in sides] == [False, True]


def test_a_pages_lsn_may_differ_and_its_rows_may_not(differences):
    assert not differences({TABLE: page(b"a", lsn=1)}, {TABLE: page(b"a", lsn=2)})
    assert "block 0 differs from byte 8168" in differences({TABLE: page(b"a")}, {TABLE: page(b"b")})


def test_a_sequence_may_differ_only_by_the_values_that_it_logged_ahead(differences):
    def differ(ours, replayed):
        return bool(differences({TABLE: ours}, {TABLE: replayed}, live=True))

    assert not differ(sequence(1, 32), sequence(33, 0))
    assert not differ(sequence(-5, 32), sequence(-165, 0))
    assert differ(sequence(1, 32), sequence(32, 0))
    assert differ(sequence(1, 32), sequence(1, 0))
    assert differ(sequence(1, 0), sequence(33, 0))
    assert differ(sequence(1, 32), sequence(33, 1))
    assert differ(sequence(1, 32), sequence(33, 0, called=False))
    assert differ(sequence(1, 32, magic=1), sequence(33, 0, magic=1))


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(
    ("right", "risky", "flags", "allowed"),
    [
        (VISIBLE | FROZEN, 0, ALL_VISIBLE, True),
        (0, VISIBLE, ALL_VISIBLE, True),
        (0, VISIBLE, 0, False),
        (VISIBLE, VISIBLE | FROZEN, ALL_VISIBLE, False),
        # The bit of a block that the table does not have.
        (0, VISIBLE << 2, ALL_VISIBLE, False),
    ],
)
def test_the_visibility_map_may_lack_a_bit_but_not_claim_too_much(
    differences, live, right, risky, flags, allowed
):
    sides = [{TABLE: page(b"a", flags=flags), MAP: visibility(bits)} for bits in (right, risky)]
    found = differences(*(sides if live else reversed(sides)), live)
    assert found.startswith("the visibility map has a bit") == bool(found) == (not allowed)


@pytest.mark.parametrize("blank", [b"", bytes(SIZE), page()], ids=["missing", "zeros", "empty"])
def test_a_blank_page_equals_only_another(differences, blank):
    def against(other):
        return differences({TABLE: page(b"a") + blank}, {TABLE: page(b"a") + other})

    assert not against(bytes(SIZE))
    assert not against(page(special=b"x" * 16, lsn=0))
    # Two empty pages that records have made must have the same links to their siblings.
    assert bool(against(page(special=b"x" * 16))) == (blank == page())
    for other in (page(b"a"), page(special=b"x" * 24), b"\xff" * SIZE):
        assert against(other).startswith("block 1 ")


def test_a_page_that_only_looks_empty_is_compared(differences):
    range_map = page()[:100] + b"entries" + page()[107:]
    assert differences({TABLE: range_map}, {TABLE: bytes(SIZE)}).startswith("block 0 ")


def test_only_the_free_space_map_and_unlogged_rows_are_left_out(differences):
    def differ(path, **both):
        same = {f"{TABLE}_{fork}": content for fork, content in both.items()}
        return bool(differences(same | {path: page(b"a")}, same | {path: page(b"b")}))

    assert not differ(f"{TABLE}_fsm")
    assert not differ(TABLE, init=b"")
    assert differ(f"{TABLE}_init")
    assert differ("pg_tblspc/16390/PG_15_202209061/5/16400")
    assert differences({}, {TABLE: b""}) == "the replay alone has the file"


RUNNING, COMMITTED, ABORTED, SUB_COMMITTED = range(4)


@pytest.mark.parametrize(
    ("ours", "replayed", "said"),
    [
        (COMMITTED, COMMITTED, None),
        (RUNNING, ABORTED, None),
        (SUB_COMMITTED, RUNNING, None),
        (RUNNING, COMMITTED, "has not committed"),
        (SUB_COMMITTED, COMMITTED, "has not committed"),
        (COMMITTED, ABORTED, "has committed"),
    ],
)
def test_pg_xact_must_agree_on_what_has_committed(folders, ours, replayed, said):
    sides = [{"pg_xact/0001": bytes([0x55, state << 4])} for state in (ours, replayed)]
    found = list(dict(slrus.differences(*folders(*sides), SIZE, timestamps=True)))
    assert found == ([f"pg_xact says that transaction {2**20 + 6} {said}"] if said else [])


@pytest.mark.parametrize("folder", ["pg_multixact/offsets", "pg_multixact/members", "pg_commit_ts"])
def test_multixacts_and_timestamps_may_be_ahead_of_the_wal_but_not_behind(folders, folder):
    def found(ours, replayed, timestamps=True):
        return list(dict(slrus.differences(*folders(ours, replayed), SIZE, timestamps)))

    path = f"{folder}/0000"
    behind, ahead = {path: bytes(4) + b"\1\0"}, {path: bytes(4) + b"\1\2"}
    assert bool(found({path: b"\0"}, {path: b"\1"})) == (folder != "pg_multixact/offsets")
    assert not found(ahead, behind)
    unlogged = dict(slrus.differences(*folders(ahead, behind), SIZE, True, is_exact=True))
    assert list(unlogged) == [f"{path} has entries that the replay lacks"]
    assert found(behind, ahead) == found({}, ahead) == [f"{path} lacks entries"]
    assert bool(found(behind, ahead, timestamps=False)) == (folder != "pg_commit_ts")
