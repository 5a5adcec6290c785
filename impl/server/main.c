/* walproof-server: a primary or a standby, on real files and over TCP.  See node.h. */
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "clients.h"
#include "clone.h"
#include "lobby.h"
#include "trace.h"

/* Before any thread starts, so that all of them leave these signals to the descriptor. */
static wp_status catch_signals(int *signals)
{
    sigset_t caught;
    sigemptyset(&caught);
    sigaddset(&caught, SIGTERM);
    sigaddset(&caught, SIGINT);
    sigaddset(&caught, SIGQUIT);
    WP_TRY(wp_io(pthread_sigmask(SIG_BLOCK, &caught, NULL), "block", "signals"));
    WP_TRY(wp_io(signal(SIGPIPE, SIG_IGN) == SIG_ERR ? errno : 0, "ignore", "SIGPIPE"));
    *signals = signalfd(-1, &caught, SFD_CLOEXEC);
    return wp_io(*signals < 0 ? errno : 0, "catch", "signals");
}

static void obey_signal(server_node *node, int signals)
{
    struct signalfd_siginfo caught;
    must(wp_io(read(signals, &caught, sizeof caught) < 0 ? errno : 0, "read", "a signal"));
    enter(node);
    if (caught.ssi_signo == SIGQUIT) {
        trace_crash(node);
        (void)raise(SIGKILL);
    } else if (node->life == SERVING) {
        say("shutting down");
        node->life = STOPPING;
        raise_wakeup(node->link_wakeup);
    } else if (!node->is_standby) {
        wp_connection_fail(node->primary.connection,
                           WP_FAIL(WP_REFUSED, "the primary was told not to wait for it"));
    }
    wake_all(node);
    leave(node);
}

static void take_connections_and_signals(server_node *node, int listener, int signals)
{
    enum {
        STOP,
        SIGNALS,
        LISTENER,
        LOBBY
    };
    struct pollfd watched[LOBBY + LOBBY_SIZE] = {
        {node->stop_wakeup, POLLIN, 0}, {signals, POLLIN, 0}, {listener, POLLIN, 0}};
    while (!watched[STOP].revents) {
        int milliseconds;
        size_t strangers = watch_lobby(watched + LOBBY, &milliseconds);
        if (poll(watched, LOBBY + strangers, milliseconds) < 0) {
            must(wp_io(errno == EINTR ? 0 : errno, "wait for", "connections"));
            continue;
        }
        if (watched[SIGNALS].revents)
            obey_signal(node, signals);
        attend_lobby(node, watched + LOBBY);
        if (watched[LISTENER].revents)
            accept_stranger(listener);
    }
}

static void serve(server_node *node, int listener, int signals)
{
    /* The first two wait on a standby until it is promoted. */
    void *(*const jobs[])(void *) = {run_wal_writer, run_checkpointer, run_walreceiver,
                                     run_startup};
    pthread_t threads[4];
    int count = node->is_standby ? 4 : 2;
    for (int i = 0; i < count; i++)
        must(wp_io(pthread_create(&threads[i], NULL, jobs[i], node), "start", "a thread"));
    take_connections_and_signals(node, listener, signals);
    close(listener);
    close_lobby();
    end_clients();
    for (int i = 0; i < count; i++)
        must(wp_io(pthread_join(threads[i], NULL), "join", "a thread"));
}

static wp_status print(const char *text, const char *more)
{
    bool failed = printf("%s%s\n", text, more) < 0 || fflush(stdout) != 0;
    return wp_io(failed ? errno : 0, "write", "standard output");
}

static wp_status run(const server_options *options)
{
    static server_node node;
    int listener, signals;
    tcp_address address;
    node = (server_node){.options = options, .is_standby = options->command == RUN_STANDBY};
    WP_TRY(catch_signals(&signals));
    WP_TRY(open_wakeup(&node.link_wakeup));
    WP_TRY(open_wakeup(&node.stop_wakeup));
    /* First, so that a port in use leaves the folder untouched. */
    WP_TRY(tcp_listen(&options->listen, &listener));
    WP_TRY(tcp_local_address(listener, &address));
    wp_status status = open_node(&node);
    if (status == WP_OK)
        status = print("listening on ", address.text);
    if (status == WP_OK) {
        serve(&node, listener, signals);
        say("stopped");
    }
    close_node(&node);
    return status;
}

int main(int count, char **arguments)
{
    static server_options options;
    if (parse_options(count, arguments, &options) != WP_OK) {
        say("%s (see --help)", wp_error());
        return EXIT_BAD_INPUT;
    }
    wp_status status = options.command == RUN_HELP    ? print(USAGE, "")
                       : options.command == RUN_CLONE ? clone_primary(&options)
                                                      : run(&options);
    if (status == WP_OK)
        return 0;
    say("%s", wp_error());
    return EXIT_BAD_INPUT;
}
