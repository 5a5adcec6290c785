"""The recorder, under small programs that call libc by name."""

import contextlib
import ctypes.util
import errno
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from walproof.crash import disk, history, journal, recorder
from walproof.crash.history import Sync, Write
from walproof.errors import NoVerdict
from walproof.tools import cc

PRELUDE = """
import ctypes, os
from ctypes import byref, c_long as L, c_void_p as P
from os import O_CREAT, O_RDWR, O_TRUNC, O_WRONLY
c = ctypes.CDLL(None, use_errno=True)
c.fopen.restype = c.fopen64.restype = c.fdopen.restype = P
HERE = -100
fd = os.open("old", O_RDWR)
class Part(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_char_p), ("length", L)]
parts = (Part * 2)((b"a", 1), (b"b", 1))
"""
OLD = b"0123456789"


@pytest.fixture
def record(tmp_path):
    """Runs Python code in a recorded folder that holds the file `old` and the folder `sub`."""
    folder, journal_file = tmp_path / "data", tmp_path / "journal"
    (folder / "sub").mkdir(parents=True)
    (folder / "old").write_bytes(OLD)
    journal.create(journal_file)

    def run(code, beneath=None, keep_journal=False):
        start = history.snapshot(folder)
        if not keep_journal:
            journal.create(journal_file)
        environment = os.environ | recorder.environment(recorder.build(), folder, journal_file)
        if beneath:
            environment["LD_PRELOAD"] += f" {beneath}"
        command = [sys.executable, "-ISc", PRELUDE + code]
        subprocess.run(command, cwd=folder, env=environment, check=True, timeout=120)
        recorded = history.load(start, journal_file)
        disk.check_replay(recorded, folder)
        return recorded

    return run


def crash(recorded, survives):
    played = disk.Disk(recorded)
    played.advance(len(recorded.steps))
    return played.crash(lambda _, sectors: [survives] * sectors)


def files(recorded, survives):
    return {path: bytes(content) for path, content in crash(recorded, survives).files.items()}


def both(code):
    """The code with each plain name, and with its large-file twin."""
    return [code.replace("@", ""), code.replace("@", "64")]


CHANGES = {
    b"01ab456789": [
        "os.lseek(fd, 2, 0); c.write(fd, b'ab', 2)",
        "os.lseek(fd, 2, 0); c.writev(fd, parts, 2)",
        "os.lseek(fd, 2, 0); c.write(os.dup(fd), b'ab', 2)",
        "os.lseek(fd, 2, 0); c.dprintf(fd, b'%sb', b'a')",
        "os.lseek(fd, 2, 0); c.__dprintf_chk(fd, 1, b'%sb', b'a')",
        "os.lseek(fd, 2, 0); os.dup2(fd, 1); os.execv('/bin/sh', ['sh', '-c', 'printf ab'])",
        "r, w = os.pipe(); os.write(w, b'ab'); os.splice(r, fd, 2, offset_dst=2)",
        "f = P(c.fdopen(fd, b'r+')); c.fseek(f, L(2), 0); c.fputs(b'ab', f); c.fclose(f)",
        *both("c.pwrite@(fd, b'ab', 2, L(2))"),
        *both("c.pwritev@(fd, parts, 2, L(2))"),
        "c.pwritev2(fd, parts, 2, L(2), 0)",
        "c.pwritev64v2(fd, parts, 2, L(2), 0)",
    ],
    b"0123456789ab": [
        "os.pwrite(os.open('old', O_WRONLY | os.O_APPEND), b'ab', 0)",
        *both("c.fputs(b'ab', P(c.fopen@(b'old', b'a')))  # flushed only at exit"),
    ],
    b"8923456789": [
        "os.copy_file_range(os.open('old', 0), fd, 2, 8, 0)",
        *both("c.sendfile@(fd, os.open('old', 0), byref(L(8)), L(2))"),
    ],
    b"012": [*both("c.ftruncate@(fd, L(3))"), *both("c.truncate@(b'old', L(3))")],
    b"0123456789\0\0": [
        *both("c.posix_fallocate@(fd, L(4), L(8))"),
        *both("c.fallocate@(fd, 0, L(4), L(8))"),
    ],
    b"": [
        *both("c.open@(b'old', O_WRONLY | O_TRUNC)"),
        *both("c.__open@_2(b'old', O_WRONLY | O_TRUNC)"),
        *both("c.__openat@_2(HERE, b'old', O_WRONLY | O_TRUNC)"),
        *both("c.fopen@(b'old', b'w')"),
    ],
}


@pytest.mark.parametrize(
    ("code", "content"), [(code, content) for content in CHANGES for code in CHANGES[content]]
)
def test_a_change_of_content_is_recorded_as_volatile(record, code, content):
    recorded = record(code)
    assert files(recorded, survives=True) == {"old": content}
    assert files(recorded, survives=False) == {"old": OLD}


@pytest.mark.parametrize("before", [0, 1, 512, 70_000])
@pytest.mark.parametrize("zeros", [511, 8192, 100_001])
def test_trailing_zeros_overwrite_but_take_no_room(record, tmp_path, before, zeros):
    recorded = record(f"os.pwrite(fd, b'x' * {before} + bytes({zeros}), 3)")
    assert files(recorded, survives=True) == {"old": b"012" + b"x" * before + bytes(zeros)}
    assert (tmp_path / "journal").stat().st_size < before + 900


NAMINGS = {
    "old sub sub/new": [
        *both("c.open@(b'sub/new', O_CREAT, 0o600)"),
        *both("c.openat@(os.open('sub', 0), b'new', O_CREAT, 0o600)"),
        *both("c.creat@(b'sub/new', 0o600)"),
        *both("c.mkstemp@(n := ctypes.create_string_buffer(b'XXXXXX')); c.rename(n, b'sub/new')"),
        "c.link(b'old', b'sub/new')",
        "c.linkat(HERE, b'old', os.open('sub', 0), b'new', 0)",
        "c.mkdir(b'sub/new/', 0o700)",
        "c.mkdirat(os.open('sub', 0), b'new', 0o700)",
    ],
    "sub sub/new": [
        "c.rename(b'old', os.path.abspath('sub/new').encode())",
        "c.renameat(HERE, b'old', os.open('sub', 0), b'new')",
        "c.renameat2(HERE, b'sub/../old', HERE, b'sub/new', 1)",
    ],
    "new new/old": ["os.rename('old', 'sub/old'); os.rename('sub', 'new')"],
    "sub": ["c.unlink(b'old')", "c.unlinkat(HERE, b'old', 0)", "c.remove(b'old')"],
    "old": ["c.rmdir(b'sub')", "c.remove(b'sub')"],
}


@pytest.mark.parametrize(
    ("code", "names"), [(code, names) for names in NAMINGS for code in NAMINGS[names]]
)
def test_a_change_of_names_is_recorded_as_volatile(record, code, names):
    recorded = record(code)
    for survives, expected in ((True, names), (False, "old sub")):
        image = crash(recorded, survives)
        assert sorted([*image.files, *image.folders]) == expected.split()


@pytest.mark.parametrize(
    "code",
    [
        "os.write(fd, b'ab'); c.fsync(fd)",
        "os.write(fd, b'ab'); c.fdatasync(os.open('old', O_WRONLY))",
        "os.write(os.open('old', O_WRONLY | os.O_SYNC), b'ab')",
        "os.write(os.dup(os.open('old', O_WRONLY | os.O_DSYNC)), b'ab')",
        "c.pwritev2(fd, parts, 2, L(0), os.RWF_DSYNC)",
        "f = P(c.fopen(b'old', b'r+')); c.fputs(b'ab', f); c.fflush(f); c.fsync(c.fileno(f))",
    ],
)
def test_a_sync_makes_a_write_durable(record, code):
    assert files(record(code), survives=False) == {"old": b"ab23456789"}


@pytest.fixture
def beneath(tmp_path):
    """Builds a library that stands between the recorder and libc."""

    def build(code):
        source = tmp_path / "beneath.c"
        source.write_text(f"#include <unistd.h>\n{code}\n")
        return cc.build("beneath.so", [source], flags=["-fPIC"], link=["-shared"])

    return build


@pytest.mark.parametrize("call", ["c.sync()", "c.syncfs(os.open('sub', 0))"])
def test_a_sync_of_everything_covers_names_and_contents(record, beneath, call):
    # The real calls would flush the whole machine's cache.
    idle = beneath("void sync(void) {} int syncfs(int fd) { return 0; }")
    recorded = record(f"os.write(fd, b'ab'); os.rename('old', 'new'); {call}", idle)
    assert files(recorded, survives=False) == {"new": b"ab23456789"}


def test_a_sync_does_not_cover_a_write_made_while_it_runs(record, beneath):
    busy = beneath('int fsync(int fd) { return pwrite(fd, "late", 4, 6) != 4; }')
    recorded = record("os.write(fd, b'ab'); os.fsync(fd)", busy)
    assert files(recorded, survives=True) == {"old": b"ab2345late"}
    assert files(recorded, survives=False) == {"old": b"ab23456789"}


def test_a_failed_sync_and_sync_file_range_cover_nothing(record, beneath):
    failing = beneath("int fsync(int fd) { return -1; }")
    code = "os.write(fd, b'ab'); c.fsync(fd); c.sync_file_range(fd, L(0), L(0), 7)"
    assert not any(isinstance(step, Sync) for step in record(code, failing).steps)


def test_racing_processes_and_threads_are_journalled_in_their_real_order(record):
    recorded = record("""
import threading
def append(mark):
    for _ in range(200):
        os.write(fd, mark)
child = os.fork()
threads = [threading.Thread(target=append, args=(bytes([n, bool(child)]),)) for n in range(2)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
if child:
    os.wait()
""")
    assert [step.offset for step in recorded.steps] == list(range(0, 1600, 2))
    assert len({step.pid for step in recorded.steps}) == 2


def test_a_file_is_seen_though_its_folder_appears_during_the_call(record):
    recorded = record("""
if not os.fork():
    for n in range(300):
        os.mkdir(f"sub/{n}")
        while not os.path.exists(f"sub/{n}/file"):
            os.sched_yield()
    os._exit(0)
for n in range(300):
    while (made := c.open(f"sub/{n}/file".encode(), O_CREAT | O_WRONLY, 0o600)) < 0:
        pass
    os.write(made, b"x")
    os.close(made)
os.wait()
""")
    assert len(files(recorded, survives=True)) == 301


def test_a_program_may_close_every_descriptor_and_use_their_numbers(record):
    recorded = record("""
os.closerange(fd + 1, 1000)
outside = os.open("../outside", O_CREAT | O_RDWR)
os.dup2(outside, 100)
os.write(fd, b"ab")
os.dup2(outside, fd)
os.write(fd, b"x")
assert os.fstat(outside).st_size == 1
""")
    assert files(recorded, survives=True) == {"old": b"ab23456789"}


def test_a_reused_inode_is_another_file(record):
    code = "os.close(fd); os.unlink('old'); os.write(os.open('new', O_CREAT | O_RDWR), b'x')"
    removal, _, write = record(code).steps
    assert isinstance(write, Write)
    assert write.file != removal.file


def test_failed_calls_and_other_folders_leave_no_record_and_keep_errno(record):
    recorded = record("""
open("../data-too", "w").write("x")
for call, error in ((lambda: os.mkdir("sub"), 17), (lambda: os.unlink("absent"), 2)):
    try:
        call()
    except OSError as raised:
        assert raised.errno == error
os.write(fd, b"a")
""")
    assert len(recorded.steps) == 1


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("pass", "saw no I/O"),
        ("import mmap; mmap.mmap(fd, 5)", "mmap"),
        ("os.symlink('old', 'new')", "symbolic link"),
        ("os.rename('old', '../gone')", "leaves the folder"),
        ("c.fallocate(fd, 3, L(0), L(2))", "punch"),
        ("os.write(fd, b'a'); ctypes.CDLL('libc.so.6').write(fd, b'b', 1)", "not reproduce old"),
        ("os.write(ctypes.CDLL('libc.so.6').creat(b'new', 0o600), b'b')", "did not see appear"),
    ],
)
def test_io_that_the_recorder_cannot_see_gives_no_verdict(record, code, cause):
    with pytest.raises(NoVerdict, match=cause):
        record(code)


@pytest.fixture
def ring_setup():
    setup = "c.syscall(425, 4, ctypes.create_string_buffer(120))"
    if subprocess.run(
        [sys.executable, "-c", f"import ctypes; c = ctypes.CDLL(None); exit({setup} < 0)"]
    ).returncode:
        pytest.skip("this kernel refuses io_uring")
    return setup


def test_io_uring_without_a_shared_liburing_gives_no_verdict(record, ring_setup):
    with pytest.raises(NoVerdict, match="io_uring"):
        record(f"os.write(fd, b'a'); {ring_setup}")


READ, WRITE = 22, 23
# One request for two bytes of `old`, laid out as struct io_uring_sqe.
THROUGH_LIBURING = """
import struct
os.write(fd, b"a")
ring, buffer = ctypes.create_string_buffer(512), ctypes.create_string_buffer(2)
assert c.io_uring_queue_init(4, ring, 0) == 0
c.io_uring_get_sqe.restype = P
request = struct.pack("=B3xiQQI36x", {opcode}, fd, 0, ctypes.addressof(buffer), 2)
ctypes.memmove(c.io_uring_get_sqe(ring), request, len(request))
assert c.io_uring_submit_and_wait(ring, 1) == 1
assert buffer.raw == os.pread(fd, 2, 0)
"""


@pytest.mark.usefixtures("ring_setup")
@pytest.mark.parametrize("opcode", [READ, WRITE])
def test_io_uring_through_a_shared_liburing_may_only_read(record, opcode):
    if not (library := ctypes.util.find_library("uring")):
        pytest.skip("liburing is not installed")
    refused = pytest.raises(NoVerdict, match="io_uring for more than reads")
    with refused if opcode == WRITE else contextlib.nullcontext():
        assert len(record(THROUGH_LIBURING.format(opcode=opcode), library).steps) == 1


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content.replace(b"journal 4", b"journal 5"), "of version 4"),
        (lambda content: content[:-1], "ends inside"),
        (lambda content: content + bytes(40), "damaged at byte"),
    ],
)
def test_a_damaged_journal_is_refused(record, tmp_path, damage, cause):
    record("os.write(fd, b'ab')")
    file = tmp_path / "damaged"
    file.write_bytes(damage((tmp_path / "journal").read_bytes()))
    with pytest.raises(NoVerdict, match=cause):
        list(journal.records(journal.mapped(file)))


def test_a_place_taken_after_a_call_follows_its_steps(record):
    recorded = record("""
os.write(fd, b"a"); os.fsync(fd)
os.write(fd, b"%d" % os.stat("../journal").st_size)
""")
    assert recorded.steps_before(int(bytes(recorded.steps[2].data))) == 2


@pytest.mark.parametrize(
    ("calls", "held_call", "meanwhile"),
    [
        ("writes", "os.write(fd, b'ab')", OLD),
        ("syncs", "os.write(fd, b'ab'); os.fsync(fd)", b"ab23456789"),
        ("syncs", "os.write(os.open('old', O_RDWR | os.O_DSYNC), b'ab')", OLD),
    ],
)
def test_a_held_call_waits_and_other_files_do_not(record, tmp_path, calls, held_call, meanwhile):
    elsewhere = "new = os.open('new', O_CREAT | O_RDWR); os.write(new, b'x'); os.fsync(new)"
    with ThreadPoolExecutor() as pool:
        with journal.holding(tmp_path / "journal", calls, "ol") as held:
            run = pool.submit(record, f"{elsewhere}; {held_call}", keep_journal=True)
            while not held() and not run.done():
                time.sleep(0.01)
            assert (held(), run.done()) == (1, False)
            assert (tmp_path / "data/new").read_bytes() == b"x"
            assert (tmp_path / "data/old").read_bytes() == meanwhile
        assert files(run.result(), survives=True)["old"] == b"ab23456789"


@pytest.mark.parametrize(
    "growth",
    [
        "os.lseek(fd, 0, 2); os.write(fd, b'x')",
        "os.pwrite(fd, b'x', 10)",
        "if c.pwritev(fd, parts, 2, L(10)) < 0: raise OSError(ctypes.get_errno(), '')",
        "os.posix_fallocate(fd, 10, 1)",
    ],
)
def test_on_a_full_disk_only_the_chosen_files_cannot_grow(record, tmp_path, growth):
    code = f"""
try:
    {growth}
except OSError as error:
    os.write(os.open("new", O_CREAT | O_RDWR), b"%d" % error.errno)
os.pwrite(fd, b"ab", 0)
"""
    with journal.out_of_space(tmp_path / "journal", "ol") as failures:
        recorded = record(code, keep_journal=True)
        assert failures() == 1
    assert files(recorded, survives=True) == {"old": b"ab23456789", "new": b"%d" % errno.ENOSPC}
    assert len(files(record(growth), survives=True)["old"]) > len(OLD)
