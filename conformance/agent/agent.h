/*
 * An LD_PRELOAD library that asks an unmodified postgres what only its own code knows. It includes
 * none of PostgreSQL's headers, and finds what it needs among the symbols that the server exports
 * for extensions. In any other program it does nothing. It also logs the call stack of a process
 * that crashes (faults.c).
 *
 *   WALPROOF_COMMITS   a socket that hears of each commit before the client does (commits.c)
 *   WALPROOF_HOLDS     a socket whose other end may hold any process in mid-operation (holds.c)
 *   WALPROOF_SAMPLES   beside WALPROOF_HOLDS: some records are checked by redo (redo_checks.c)
 *   WALPROOF_RMGRS     a socket on which the resource managers' functions are served (rmgrs.c)
 */
#ifndef WALPROOF_AGENT_H
#define WALPROOF_AGENT_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/un.h>

/* An address for connect(). Its path is empty if the variable is not set. */
struct sockaddr_un address_in(const char *variable);

/* A connected socket, or -1. */
int connect_to(const struct sockaddr_un *address);

/* Each moves all of the bytes, or returns false. */
bool send_all(int fd, const void *bytes, size_t length);
bool receive_all(int fd, void *bytes, size_t length);

/* For x86-64. The other end of `fd` moves the first instructions. Gives the original, or NULL. */
void *detour(int fd, uint8_t *code, void *replacement);

/* The `info` to give XLogInsert. */
uint8_t with_redo_check(uint8_t rmgr, uint8_t info, const void *caller);

#define SERVER(name) dlsym(RTLD_DEFAULT, name)

#endif
