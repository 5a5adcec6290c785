/* The server's log, on standard error. */
#ifndef SERVER_LOG_H
#define SERVER_LOG_H

enum {
    EXIT_PANIC = 1,
    EXIT_BAD_INPUT = 2
};

__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* Says wp_error(), and ends the process as a crash would.  The next start recovers. */
_Noreturn void panic(void);

#endif
