"""Crash images follow the fault model: each test lists every outcome of a short history."""

import itertools
import os
import tarfile
from random import Random

import hypothesis
import pytest
from hypothesis import strategies as st

from walproof.crash import image, sampling
from walproof.crash.content import Content
from walproof.crash.disk import Disk, everything_survives, nothing_survives
from walproof.crash.history import (
    ROOT,
    Create,
    FailedSync,
    History,
    Move,
    Resize,
    Snapshot,
    Sync,
    Write,
)
from walproof.crash.mirror import Mirror

A, SUB, NEW = 1, 2, 3
START = Snapshot([".", "a", "sub"], {}, {(ROOT, "a"): A, (ROOT, "sub"): SUB}, {A: Content(b"....")})


def write(data, offset=0, file=A):
    return Write(1, file, "", offset, data)


def sync(file, *covers):
    return Sync(1, file, "", range(*covers))


def create(name, folder=ROOT):
    return Create(1, NEW, name, (folder, name), is_folder=False)


def rename(old, new, file=A, into=ROOT):
    return Move(1, file, "", (ROOT, old), new and (into, new))


def played(steps, sector=2):
    disk = Disk(History(START, list(steps), []), sector)
    disk.advance(len(steps))
    return disk


def outcomes(*steps, sector=2):
    disk, found = played(steps, sector), set()
    for choices in map(iter, itertools.product([False, True], repeat=6)):
        files = disk.crash(lambda _, count, rest=choices: [next(rest) for _ in range(count)]).files
        found.add(" ".join(f"{path}={bytes(files[path]).decode()}" for path in sorted(files)))
    return found


def test_each_sector_of_each_unsynced_write_survives_independently():
    halves = ["..", "xx", "yy"]
    expected = {f"a={first}{second}" for first in halves for second in halves}
    assert outcomes(write(b"xxxx"), write(b"yyyy")) == expected


def test_a_write_of_one_sector_is_atomic():
    assert outcomes(write(b"xxxx"), sector=4) == {"a=....", "a=xxxx"}


def test_a_sector_only_holds_what_the_cache_once_held():
    assert outcomes(write(b"x"), write(b"y", 1)) == {"a=....", "a=x...", "a=xy.."}


def test_an_extension_can_leave_a_hole_a_short_file_or_zeros():
    tails = ["", "xx", "\0\0yy", "xxyy", "xx\0\0", "\0\0\0\0"]
    assert outcomes(write(b"xxyy", 4)) == {f"a=....{tail}" for tail in tails}
    assert outcomes(write(b"xxyy", 4), sync(A, 1)) == {"a=....xxyy"}


def test_a_sync_covers_only_earlier_writes_to_its_own_file():
    assert outcomes(write(b"xx"), write(b"yy", 2), sync(A, 1)) == {"a=xx..", "a=xxyy"}
    assert outcomes(write(b"xx"), sync(ROOT, 1)) == {"a=....", "a=xx.."}


def test_a_synchronous_write_covers_only_itself_and_outlasts_older_ones():
    assert outcomes(write(b"xxxx"), write(b"yy"), sync(A, 1, 2)) == {"a=yy..", "a=yyxx"}


def test_a_truncation_is_whole_and_volatile_until_its_file_is_synced():
    truncate = Resize(1, A, "", 1)
    assert outcomes(truncate) == {"a=....", "a=."}
    assert outcomes(truncate, sync(A, 1)) == {"a=."}


@pytest.mark.parametrize(("new", "after"), [("b", "b=...."), (None, "")])
def test_a_rename_or_unlink_is_whole_and_volatile_until_its_folder_is_synced(new, after):
    assert outcomes(rename("a", new), sync(A, 1), sync(SUB, 2)) == {"a=....", after}
    assert outcomes(rename("a", new), sync(ROOT, 0)) == {"a=....", after}
    assert outcomes(rename("a", new), sync(ROOT, 1)) == {after}


def test_a_rename_between_folders_never_leaves_two_names_or_none():
    assert outcomes(rename("a", "b", into=SUB)) == {"a=....", "sub/b=...."}
    assert outcomes(rename("a", "b", into=SUB), sync(SUB, 1)) == {"sub/b=...."}


def test_a_rename_survives_only_with_those_that_it_builds_on():
    assert outcomes(rename("a", "b"), rename("b", "c")) == {"a=....", "b=....", "c=...."}


def test_syncing_a_new_file_makes_its_name_durable():
    steps = create("b"), write(b"x", file=NEW)
    assert outcomes(*steps) == {"a=....", "a=.... b=", "a=.... b=\0", "a=.... b=x"}
    assert outcomes(*steps, sync(NEW, 2)) == {"a=.... b=x"}


def test_syncing_a_new_file_makes_the_new_folders_above_it_durable_and_no_others():
    outer, inner, beside = 4, 5, 6
    steps = [
        Create(1, outer, "", (SUB, "outer"), is_folder=True),
        Create(1, inner, "", (outer, "inner"), is_folder=True),
        Create(1, beside, "", (outer, "beside"), is_folder=True),
        create("b", inner),
    ]
    assert played(steps).crash(nothing_survives).folders == ["sub"]
    left = played([*steps, sync(NEW, 4)]).crash(nothing_survives)
    assert left.folders == ["sub", "sub/outer", "sub/outer/inner"]
    assert left.files.keys() == {"a", "sub/outer/inner/b"}


def test_replacing_a_file_without_syncing_the_new_one_can_leave_it_empty():
    steps = create("b"), write(b"x", file=NEW), rename("b", "a", NEW), sync(ROOT, 3)
    assert outcomes(*steps) == {"a=", "a=\0", "a=x"}


def test_an_image_lists_its_losses():
    crashed = played([write(b"xxxx"), rename("a", "b")]).crash(lambda _, n: [True, False][:n])
    assert crashed.losses == [image.Loss(0, (True, False))]


def test_an_image_is_the_same_when_written_or_packed(tmp_path):
    crashed = played([rename("a", "b", into=SUB)]).crash(everything_survives)
    (mirror := Mirror()).update(tmp_path / "written", crashed)
    assert crashed.differences(tmp_path / "written") == []
    assert image.read(tmp_path / "written").files == crashed.files
    (tmp_path / "written/sub/b").write_bytes(b"...!")
    (tmp_path / "written/extra").mkdir()
    assert crashed.differences(tmp_path / "written") == ["extra", "sub/b"]
    mirror.update(tmp_path / "written", crashed)
    assert crashed.differences(tmp_path / "written") == []
    crashed.pack(tmp_path / "image.tar.gz", "data")
    with tarfile.open(tmp_path / "image.tar.gz") as tar:
        assert tar.getnames() == ["data", "data/sub", "data/sub/b"]
        assert tar.extractfile("data/sub/b").read() == b"...."


@pytest.fixture
def commits_and_one_checkpoint():
    steps = []
    for number in range(500):
        path = "global/pg_control" if number == 300 else f"pg_wal/{number:024X}"
        steps += [write(b"%4d" % number), Sync(1, A, path, range(len(steps) + 1))]
    return History(START, steps, [])


def test_sampling_follows_the_seed(commits_and_one_checkpoint):
    def sample(seed):
        random = Random(seed)
        points = sampling.crash_points(commits_and_one_checkpoint, range(1001), 20, random)
        return list(sampling.images(commits_and_one_checkpoint, points, random, 2))

    assert len(sample(1)) == 20
    assert sample(1) == sample(1) != sample(2)


@pytest.mark.parametrize("seed", range(5))
def test_sampling_reaches_rare_syncs_and_the_end(commits_and_one_checkpoint, seed):
    points = sampling.crash_points(commits_and_one_checkpoint, range(100, 901), 10, Random(seed))
    assert {601, 603, 900} <= set(points) <= set(range(100, 901))


def test_each_kind_of_file_has_a_point_before_any_has_two():
    steps = []
    for number in range(40):
        # Unsynced files of ever more kinds make each of these syncs unlike the last.
        steps += [Write(1, A, "x" * number, 0, b"x"), Sync(1, ROOT, "often", range(0))]
    steps += [Sync(1, ROOT, "rare", range(0)), write(b"x")]
    for seed in range(5):
        assert 80 in sampling.crash_points(History(START, steps, []), range(83), 5, Random(seed))


def test_the_variants_of_a_point_differ_only_where_they_may():
    steps = [Write(1, A, "shared", 0, b"x" * 8192), Write(1, A, "own", 8192, b"y" * 8192)]
    groups = sampling.variants(
        History(START, steps, []), [2] * 4, Random(0), lambda step: step.path == "shared"
    )
    seen = set()
    for group in groups:
        halves = [[i.files["a"].read(at, 8192).rstrip(b"\0") for i in group] for at in (0, 8192)]
        shared, own = map(set, halves)
        assert len(shared) == 1 < len(own)
        seen |= shared
    assert len(seen) > 1


@pytest.mark.parametrize("later", [sync(A, 2), Sync(1, ROOT, "", range(2), everything=True)])
def test_no_later_sync_covers_the_writes_of_a_failed_one(later):
    steps = write(b"xxxx"), FailedSync(1, A, "", range(1)), later
    assert outcomes(*steps) == {"a=....", "a=xx..", "a=..xx", "a=xxxx"}
    assert [loss.step for loss in played(steps).crash(nothing_survives).losses] == [0]


def test_a_failed_sync_gives_up_only_the_writes_that_it_covers():
    failure = FailedSync(1, A, "", range(1))
    assert outcomes(write(b"xx"), write(b"yy", 2), failure, sync(A, 3)) == {"a=..yy", "a=xxyy"}
    assert outcomes(write(b"xx"), failure, write(b"yy"), sync(A, 3)) == {"a=yy.."}


def test_a_copy_may_miss_any_write_made_meanwhile_and_none_before():
    history = History(START, [write(b"xx"), write(b"yy", 2), sync(A, 2)], [])

    def copied(may_tear):
        copies = sampling.copies(history, range(1, 4), 16, Random(0), lambda _: may_tear)
        return {bytes(copy.files["a"]) for copy in copies}

    assert copied(may_tear=False) == {b"xxyy"}
    assert copied(may_tear=True) == {b"xx..", b"xxyy"}


@pytest.mark.parametrize("name", ["data/../out", "/data/a", "other/a"])
def test_an_archive_cannot_name_a_file_outside_its_folder(tmp_path, name):
    with tarfile.open(tmp_path / "image.tar.gz", "w:gz") as tar:
        tar.addfile(tarfile.TarInfo(name))
    with pytest.raises(ValueError, match="is no file or folder in data"):
        image.unpack(tmp_path / "image.tar.gz", "data", 0)


# At and around the edges of the chunks, and anywhere.
EDGES = [0, 1, 8191, 8192, 8193, 16384]
SIZES = st.sampled_from(EDGES) | st.integers(0, 30_000)


@hypothesis.seed(0)
@hypothesis.settings(max_examples=150, database=None, deadline=None)
@hypothesis.given(SIZES, st.lists(st.tuples(st.booleans(), SIZES, SIZES, SIZES), max_size=8))
def test_content_behaves_as_a_bytearray_and_its_copies_stay_as_they_were(size, changes):
    random = Random(0)
    model = bytearray(random.randbytes(size))
    content, copies = Content(bytes(model)), []
    for resizes, offset, length, zeros in changes:
        copies.append((content.copy(), bytes(model)))
        if resizes:
            content.resize(offset)
            model = model[:offset].ljust(offset, b"\0")
        else:
            content.write(offset, data := random.randbytes(length), zeros)
            model = model.ljust(offset, b"\0")
            model[offset : offset + length + zeros] = data + bytes(zeros)
        assert (len(content), bytes(content)) == (len(model), model)
        assert content.read(length, zeros) == model[length : length + zeros]
    for copy, then in copies:
        assert bytes(copy) == then
        assert (copy == content) == (then == model)
        assert (copy.digest() == content.digest()) == (then == model)


def test_a_mirror_undoes_whatever_a_program_did_and_keeps_the_rest(tmp_path):
    files = {name: Content(name.encode()) for name in ("kept", "sub/written", "sub/a", "sub/b")}
    wanted, folder, mirror = image.Image(0, ["sub", "empty"], files, []), tmp_path / "f", Mirror()
    mirror.update(folder, wanted)
    with (folder / "kept").open() as kept:
        (folder / "sub/written").write_text("sub/WRITTEN")
        (folder / "sub/a").rename(folder / "sub/b")
        (folder / "empty").rmdir()
        (folder / "empty").symlink_to(tmp_path)
        (folder / "new/deep").mkdir(parents=True)
        mirror.update(folder, wanted)
        (folder / "sub/b").write_text("sub/B")
        digests = mirror.digests(folder, lambda path: path == "sub/a")
        assert digests.pop("sub/b") == Content(b"sub/B").digest()
        same = {path: files[path].digest() for path in ("kept", "sub/written")}
        assert digests == {**same, "sub/": b"", "empty/": b""}
        mirror.update(folder, wanted)
        assert wanted.differences(folder) == []
        assert os.fstat(kept.fileno()).st_nlink == 1
    assert not (folder / "empty").is_symlink()


def test_a_mirror_is_not_misled_by_a_file_that_returns_to_an_old_name(tmp_path):
    six, four = (image.Image(0, [], {n: Content(n.encode())}, []) for n in ("six", "four"))
    folder, mirror = tmp_path / "f", Mirror()
    mirror.update(folder, six)
    (folder / "six").rename(folder / "four")
    mirror.update(folder, four)
    (folder / "four").rename(folder / "six")
    mirror.update(folder, six)
    assert (folder / "six").read_text() == "six"


def test_a_hole_is_neither_read_nor_written_and_equals_zeros(tmp_path):
    with (sparse := tmp_path / "sparse").open("wb") as file:
        file.truncate(1 << 30)
        os.pwrite(file.fileno(), b"row", 900 << 20)
    content = Content.of_file(sparse)
    assert (len(content), content.read(900 << 20, 4)) == (1 << 30, b"row\0")
    assert content.size_of_data() < 1 << 20
    with (copy := tmp_path / "copy").open("w+b") as file:
        file.write(b"stale")
        file.flush()
        content.save(file.fileno())
        assert not list(content.unlike(file.fileno()))
    assert copy.stat().st_blocks < 4096 and Content.of_file(copy) == content
    moved = Content()
    moved.write(901 << 20, b"row")
    moved.resize(1 << 30)
    assert moved != content
