"""Small libraries that make a stock server misbehave, for the `altered` fixture."""

from walproof.tools import cc

_PRELUDE = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fnmatch.h>
#include <stdio.h>
#include <unistd.h>
static int is(int fd, const char *pattern)
{
    char link[32], path[4096] = "";
    sprintf(link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && fnmatch(pattern, path, 0) == 0;
}
#define NEXT(call) ((int (*)(int))dlsym(RTLD_NEXT, #call))
"""


def skipping_syncs(path):
    return f"""
    int fsync(int fd) {{ return is(fd, "*/{path}*") ? 0 : NEXT(fsync)(fd); }}
    int fdatasync(int fd) {{ return is(fd, "*/{path}*") ? 0 : NEXT(fdatasync)(fd); }}
    """


SYNCING_BY_SYNCFS = """
#include <fcntl.h>
int fsync(int fd)
{
    int folder = open(".", O_RDONLY), result = syncfs(folder);
    close(folder);
    return result;
}
int fdatasync(int fd) { return fsync(fd); }
"""


def line(folder, code):
    """The line of shell that preloads it, ahead of the recorder."""
    source, library = folder / "planted.c", folder / "planted.so"
    source.write_text(_PRELUDE + code)
    built = cc.build(library.name, [source], flags=["-fPIC"], link=["-shared", "-ldl"])
    library.write_bytes(built.read_bytes())
    library.chmod(0o644)
    return f'export LD_PRELOAD="{library} $LD_PRELOAD"'
