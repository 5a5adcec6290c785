/* Raw system calls keep these out of the wrappers in commits.c, and out of the recorder's. */
#include "agent.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

struct sockaddr_un address_in(const char *variable)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *path = getenv(variable);

    snprintf(address.sun_path, sizeof address.sun_path, "%s", path ? path : "");
    return address;
}

int connect_to(const struct sockaddr_un *address)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd >= 0 && syscall(SYS_connect, fd, address, sizeof *address) != 0) {
        close(fd);
        return -1;
    }
    return fd;
}

bool send_all(int fd, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        long sent =
            syscall(SYS_sendto, fd, (const char *)bytes + done, length - done, MSG_NOSIGNAL, 0, 0);
        if (sent < 0 && errno != EINTR)
            return false;
        done += sent < 0 ? 0 : (size_t)sent;
    }
    return true;
}

bool receive_all(int fd, void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        long got = syscall(SYS_recvfrom, fd, (char *)bytes + done, length - done, 0, 0, 0);
        if (got == 0 || (got < 0 && errno != EINTR))
            return false;
        done += got < 0 ? 0 : (size_t)got;
    }
    return true;
}
