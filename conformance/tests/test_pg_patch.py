"""--patch: reading a diff, and telling which of its functions and lines ran."""

import gzip
import os
import signal
import subprocess

import pytest

from walproof.errors import BadInput
from walproof.pg import patch
from walproof.pg.patch.changes import changes

FILE = "src/backend/main/main.c"
MODULE = "contrib/bloom/blutils.c"
FILLER = "".join(f"\tsink += {n};\n" for n in range(8))
SERVER_USER = {"user": "nobody"} if os.geteuid() == 0 else {}


def function(name, body="", kind="static __attribute__((noinline)) void"):
    return f"/*\n * Does {name}.\n */\n{kind}\n{name}(int n)\n{{\n{body}}}\n\n"


def diff(folder, old, new, *options):
    """Of two trees, each given as texts by path."""
    for side, files in (("old", old), ("new", new)):
        for name, text in files.items():
            (folder / side / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / side / name).write_text(text)
    command = options or ("git", "diff", "--no-index", "--no-prefix")
    done = subprocess.run([*command, "old", "new"], cwd=folder, capture_output=True, check=False)
    assert done.returncode == 1, done.stderr
    return done.stdout


def read(folder, content):
    (folder / "change.patch").write_bytes(content)
    return patch.read(folder / "change.patch")


def named(folder, content):
    files = read(folder, content).files
    return {change.function for lines in files.values() for change in changes(lines)}


# ---- Reading ----

FIRST = function("first", FILLER)
SECOND = function("second", f"\tsink = 1;\n{FILLER}\tsink = 2;\n{FILLER}")
TABLE = f"static const int table[] = {{\n{FILLER.replace(';', ',')}}};\n"
OLD = f"static void second(int n,\n\tint m);\nstatic int sink;\n\n{FIRST}{SECOND}{TABLE}"


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"sink = 1": "sink = 9"}, {"second"}),
        ({"sink = 2": "sink = 9"}, {"second"}),
        ({"\tsink = 2;\n": ""}, {"second"}),
        ({SECOND: function("fresh", "\tn++;\n") + SECOND}, {"fresh"}),
        ({SECOND: "int one(void) { return 1; }\nint two(void) {\n}\n" + SECOND}, {"one", "two"}),
        ({"\nsecond(": "\nrenamed(", "sink = 2": "sink = 9"}, {"renamed"}),
        ({"int m": "long m", "sink = 2": "sink = 9"}, {"second"}),
        ({FIRST: ""}, set()),
        ({"Does second": "Did second", "sink = 2;": "sink  = 2; /* why */"}, set()),
        ({"+= 5,": "+= 50,", "static int sink": "static long sink"}, set()),
    ],
)
def test_the_changed_functions_are_found_whatever_the_heading_says(tmp_path, edits, expected):
    new = OLD
    for before, after in edits.items():
        new = new.replace(before, after)
    assert named(tmp_path, diff(tmp_path, {FILE: OLD}, {FILE: new})) == expected


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text[text.index(b"--- ") :],
        lambda text: text.replace(b"Does", b"D\xe9j\xe0"),
        lambda text: text.decode().encode("utf-16"),
        lambda text: text.replace(b"\n \n", b"\n\n"),
    ],
    ids=["CRLF", "BOM", "Latin-1", "UTF-16", "trimmed"],
)
def test_a_diff_as_editors_save_it(tmp_path, saved):
    new = OLD.replace(SECOND, function("fresh", "\tn++;\n") + SECOND)
    content = saved(diff(tmp_path, {FILE: OLD}, {FILE: new}, "diff", "-ru"))
    assert list(read(tmp_path, content).files) == [FILE]
    assert named(tmp_path, content) == {"fresh"}


def test_a_series_counts_what_is_left_at_its_end(tmp_path):
    middle = OLD.replace("sink = 2", "sink = 9").replace(FIRST, function("passing") + FIRST)
    last = middle.replace(function("passing"), function("staying", FILLER))
    mail = b"From %s Mon Sep 17 00:00:00 2001\nSubject: x\n\n@@ -1 +1 @@\n---\n%s-- \n2.39\n\n"
    steps = [diff(tmp_path, {FILE: a}, {FILE: b}) for a, b in ((OLD, middle), (middle, last))]
    series = b"".join(mail % (b"a" * 40, step) for step in steps)
    found = changes(read(tmp_path, series).files[FILE])
    assert [change.function for change in found] == ["staying", "second"]
    assert found[1].added == (last.split("\n").index("\tsink = 9;") + 1,)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"SELECT 1;\n", "holds no unified diff"),
        (gzip.compress(b"--- a/x.c\n"), "not text"),
        (b"*** a/x.c\n--- b/x.c\n***************\n*** 1 ****\n! a\n", "context diff"),
        (b"--- a/x.c\n+++ b/x.c\n@@ -1,3 +1,3 @@\n a\n-b\n", "cut short"),
        (b"--- a/x.c\n+++ b/x.c\n@@ -1,2 +1,2 @@\n a\nwrapped\n", "wraps lines: .*wrapped"),
        (b"--- a/x.c\n+++ b/x.c\n@@ -99999999999 +1 @@\n-a\n+b\n", "cannot have a line"),
    ],
    ids=range(7),
)
def test_what_is_no_diff_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(BadInput, match=f"change.patch: .*{cause}"):
        read(tmp_path, content)


def test_a_missing_diff_is_refused(tmp_path):
    with pytest.raises(BadInput, match="No such file"):
        patch.read(tmp_path / "none.patch")


# ---- Tracing ----

HEAD = """#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
static volatile int sink;

"""
MAIN = """int
main(int argc, char **argv)
{
	sigset_t all;
	struct sigaction action = {.sa_handler = in_handler};

	if (strcmp(argv[1], "--version") == 0)
		return puts("postgres (PostgreSQL) 18.0") < 0;
	if (strcmp(argv[1], "--trap") == 0)
		__asm__("int3");
	sigfillset(&action.sa_mask);
	sigaction(SIGUSR1, &action, NULL);
	raise(SIGUSR1);
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	if (fork() == 0)
	{
		in_killed_child(argc);
		raise(SIGKILL);
	}
	wait(NULL);
	inlined(argc);
	exported(argc);
	if (argc > 5)
	{
		idle(argc);
		idle_inlined(argc);
	}
	((void (*)(int)) dlsym(dlopen(argv[1], RTLD_NOW), "_PG_init"))(argc);
	return 0;
}
"""
INLINE = "static inline __attribute__((always_inline)) void"
RAN = {"in_handler", "in_killed_child", "inlined", "exported", "_PG_init"}
IDLE = {"idle", "idle_inlined", "idle_exported"}


def sources(mark):
    def changed(name, *kind):
        return function(name, f"\tsink = {mark}{sum(name.encode())};\n", *kind)

    branch = f"{FILLER}\tif (n > 5)\n\t\tsink = {mark}01;\n\telse\n\t\tsink = {mark}02;\n{FILLER}"
    functions = [changed(name) for name in ("in_handler", "in_killed_child", "idle")]
    functions += [changed("idle_inlined", INLINE), changed("idle_exported", "void")]
    functions += ["#ifdef WIN32\n", changed("elsewhere"), "#endif\n"]
    functions += ['#include "../../include/inline.h"\n', function("exported", branch, "void")]
    return {
        FILE: HEAD + "".join(functions) + MAIN,
        "src/include/inline.h": changed("inlined", INLINE),
        MODULE: HEAD + changed("_PG_init", "void"),
        "src/bin/psql/startup.c": HEAD + changed("main", "int"),
    }


class Build:
    def __init__(self, folder, *flags, side="new", compiler="cc", differ=()):
        self.folder = folder
        self.patch = read(folder, diff(folder, sources(1), sources(2), *differ))
        for source, output, kind in (
            (FILE, "postgres", ["-rdynamic"]),
            (MODULE, "bloom.so", ["-shared", "-fPIC"]),
        ):
            command = [compiler, *flags, *kind, f"{side}/{source}", "-o", output, "-ldl"]
            subprocess.run(command, cwd=folder, check=True)
        (folder / "other.so").write_bytes((folder / "bloom.so").read_bytes())

    def trace(self, argument="./bloom.so", bin_dir=None, status=0):
        bin_dir = bin_dir or self.folder
        tracer = patch.Tracer(self.patch, bin_dir, self.folder, self.folder)
        assert tracer.coverage().ran == ()
        command = [bin_dir / "postgres", argument]
        done = subprocess.run(command, cwd=self.folder, env=tracer.environment, **SERVER_USER)
        assert done.returncode == status
        return tracer.coverage()


def line_of(text):
    return f"{FILE}:{sources(2)[FILE].split(text)[0].count(chr(10)) + 1}"


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("cc", "-O0 -g"),
        ("cc", "-O2 -g"),
        ("cc", "-Og -g1"),
        ("cc", "-O2 -gdwarf-4 -no-pie"),
        ("cc", "-O2 -g -flto"),
        ("clang", "-O2 -g"),
    ],
)
def test_what_ran_is_told_from_what_did_not(public, compiler, flags):
    coverage = Build(public(), *flags.split(), compiler=compiler).trace()
    assert (set(coverage.ran), set(coverage.not_run)) == (RAN, IDLE)
    reasons = dict(coverage.untraceable)
    assert reasons.keys() == {"elsewhere", "main"}
    assert "not in the build" in reasons["elsewhere"] and "client" in reasons["main"]


def test_symbols_alone_find_all_but_inlined_functions(public):
    coverage = Build(public(), "-O2").trace()
    assert set(coverage.ran) == RAN - {"inlined"}
    assert "inlined" in dict(coverage.untraceable)["inlined"]


def test_a_stripped_build_shows_only_what_it_exports(public):
    coverage = Build(public(), "-O2", "-s").trace()
    assert (set(coverage.ran), coverage.not_run) == ({"exported", "_PG_init"}, ("idle_exported",))
    assert "stripped" in dict(coverage.untraceable)["in_handler"]


def test_another_modules_function_of_the_same_name_does_not_count(public):
    assert "_PG_init" in Build(public(), "-s").trace("./other.so").not_run


def test_an_unpatched_build_runs_none_of_the_patch(public):
    coverage = Build(public(), "-g", side="old").trace()
    assert not coverage.ran
    assert "does not have this change" in dict(coverage.untraceable)["exported"]


def test_without_headings_or_sources_the_line_table_names_the_function(public):
    build = Build(public(), "-g", differ=("diff", "-ru"))
    (build.folder / "new" / FILE).unlink()
    assert set(build.trace().ran) == RAN


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_coverage_build_has_lines_too_at_their_place_in_its_source(public, level):
    build = Build(public(), "--coverage", "-g", level)
    shifted = [{FILE: "\n" * 7 + sources(mark)[FILE]} for mark in (1, 2)]
    build.patch = read(build.folder, diff(public(), *shifted))
    coverage = build.trace()
    assert line_of("sink = 202") in coverage.lines_run
    assert line_of("sink = 201") in coverage.lines_not_run
    assert not list(build.folder.glob("*.gcda"))


def test_the_lines_of_a_killed_process_count(public):
    line = line_of(f"sink = 2{sum(b'in_killed_child')}")
    assert line in Build(public(), "--coverage", "-g").trace().lines_run


def test_a_wrapper_script_is_seen_through(public):
    build, folder = Build(public(), "-g"), public()
    script = f'#!/bin/sh\n/bin/true\nexec {build.folder}/postgres "$@"\n'
    (folder / "postgres").write_text(script)
    (folder / "postgres").chmod(0o755)
    assert set(build.trace(bin_dir=folder).ran) == RAN


def test_the_programs_own_trap_still_ends_it(public):
    assert not Build(public(), "-g").trace("--trap", status=-signal.SIGTRAP).ran
