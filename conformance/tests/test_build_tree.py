"""--bin takes a bin folder, a prefix, or a tree that is built but not installed."""

import os
import subprocess

import pytest

from walproof.cluster.build_tree import bin_of, is_tree, library_path
from walproof.errors import BadInput

TOP = """include src/Makefile.global
programs = src/backend/postgres src/bin/initdb/initdb psql pg_config
all: $(programs) src/test/regress/regress.so
libpq.so.5 src/test/regress/regress.so: library.c
\tmkdir -p $(@D) && $(CC) -shared -fPIC -Wl,-soname,libpq.so.5 $< -o $@
$(programs): program.c libpq.so.5
\tmkdir -p $(@D) && $(CC) $^ -Wl,-rpath,$(prefix)/lib,--enable-new-dtags -o $@
install: all
\tmkdir -p '$(DESTDIR)$(prefix)/bin' '$(DESTDIR)$(prefix)/lib/pgxs/src/test/regress'
\tinstall $(programs) '$(DESTDIR)$(prefix)/bin'
\tinstall libpq.so.5 '$(DESTDIR)$(prefix)/lib'
\tinstall psql '$(DESTDIR)$(prefix)/lib/pgxs/src/test/regress/pg_regress'
\tprintf '#!/bin/sh\\necho "$(DESTDIR)$(prefix)/lib"' >'$(DESTDIR)$(prefix)/bin/pg_config'
"""
CONTRIB = """top_builddir = ../..
include $(top_builddir)/src/Makefile.global
{0}.so: {0}.c
\t$(CC) -shared -fPIC $< -o $@
install: {0}.so
\tinstall $< '$(DESTDIR)$(prefix)/lib'
"""
LIBRARY = "int answer(void) { return 42; }\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def make(folder, *arguments):
    subprocess.run(["make", "-s", "-C", folder, *arguments], check=True)


def state(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*")}


@pytest.fixture
def tree(tmp_path):
    files = {
        "GNUmakefile": TOP,
        "src/Makefile.global": f"prefix := {tmp_path}/prefix\n",
        "library.c": LIBRARY,
        "program.c": "int answer(void);\nint main(void) { return answer(); }\n",
    }
    for name in ("amcheck", "bloom", "hstore"):
        files[f"contrib/{name}/Makefile"] = CONTRIB.format(name)
        files[f"contrib/{name}/{name}.c"] = LIBRARY
    write(tmp_path / "tree", files)
    return tmp_path / "tree"


def test_a_make_tree_is_installed_elsewhere_for_any_user_and_left_as_it_was(tree, public):
    make(tree)
    make(tree / "contrib/bloom")
    before, scratch = state(tree), public()
    umask = os.umask(0o077)
    try:
        folder = bin_of(tree, scratch)
    finally:
        os.umask(umask)
    assert is_tree(tree) and folder.is_relative_to(scratch)
    assert state(tree) == before and not (tree.parent / "prefix").exists()
    modules = {file.name for file in folder.parent.rglob("*.so")}
    assert modules == {"amcheck.so", "bloom.so", "regress.so"}
    assert all(file.stat().st_mode & 0o005 == 0o005 for file in scratch.rglob("*"))
    variables = {"LD_LIBRARY_PATH": library_path(folder)}
    assert subprocess.run([folder / "psql"], env=variables).returncode == 42


def test_a_prefix_and_its_bin_folder_are_used_as_they_are(tree, tmp_path):
    make(tree, "install")
    folder = tmp_path / "prefix" / "bin"
    assert bin_of(folder.parent, tmp_path) == bin_of(folder, tmp_path) == folder
    assert not is_tree(folder.parent) and library_path(folder) is None


def test_the_leaks_of_an_asan_build_do_not_hide_its_libraries(tree, tmp_path):
    folder, libraries = tmp_path / "prefix" / "bin", tmp_path / "moved"
    make(tree, "install")
    (tmp_path / "prefix" / "lib").rename(libraries)
    main = f'int main(void) {{ for (int i = 9; i--;) malloc(9); puts("{libraries}"); }}'
    write(tmp_path, {"leaks.c": f"#include <stdio.h>\n#include <stdlib.h>\n{main}\n"})
    build = ["cc", "-fsanitize=address", tmp_path / "leaks.c", "-o", folder / "pg_config"]
    subprocess.run(build, check=True)
    assert library_path(folder) == str(libraries)


def test_a_tree_that_is_unbuilt_or_out_of_date_is_refused_and_not_built(tree, tmp_path):
    with pytest.raises(BadInput, match="postgres is not built; run `make -C"):
        bin_of(tree, tmp_path)
    make(tree)
    os.utime(tree / "psql", (0, 0))
    before = state(tree)
    with pytest.raises(BadInput, match="out of date"):
        bin_of(tree, tmp_path)
    assert state(tree) == before


def test_a_meson_directory_is_installed_by_the_meson_that_set_it_up(tmp_path):
    meson = """#!/bin/sh
[ "$1 $4 $6" = "install --no-rebuild --destdir" ] || exit 1
mkdir -p "$7/pgsql/bin" && cp "$3/src/backend/postgres" "$3/src/bin/initdb/initdb" "$7/pgsql/bin"
"""
    rules = f"build install: phony\n COMMAND = {tmp_path}/own/meson install --no-rebuild\n"
    built = ["meson-private/coredata.dat", "src/backend/postgres", "src/bin/initdb/initdb"]
    write(tmp_path / "build", {"build.ninja": rules, **dict.fromkeys(built, "built")})
    write(tmp_path, {"own/meson": meson})
    (tmp_path / "own/meson").chmod(0o755)
    assert (bin_of(tmp_path / "build", tmp_path) / "postgres").read_text() == "built"
    write(tmp_path, {"own/meson": "#!/bin/sh\necho ERROR: bloom.so is missing; exit 1\n"})
    with pytest.raises(BadInput, match=r"failed:\nERROR: bloom\.so"):
        bin_of(tmp_path / "build", tmp_path)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([], "no such folder"),
        (["README"], "no program named initdb"),
        (["src/backend/Makefile"], "not configured; build it"),
        (["src/backend/Makefile", "out/build.ninja"], "not configured; give .*/out"),
    ],
)
def test_anything_else_is_refused_with_the_cause(tmp_path, files, cause):
    write(tmp_path / "given", dict.fromkeys(files, ""))
    with pytest.raises(BadInput, match=cause):
        bin_of(tmp_path / "given", tmp_path)
