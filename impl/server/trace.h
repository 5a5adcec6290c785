/*
 * --trace: one line of JSON for each step, with this side's state after it.  A line is written
 * under the mutex that its step held, so the lines are in the order of the steps.
 * conformance/walproof/traces/server.py reads them.  Without --trace, these do nothing.
 */
#ifndef SERVER_TRACE_H
#define SERVER_TRACE_H

#include "node.h"

wp_status open_trace(server_node *node);
void close_trace(server_node *node);

void trace_step(server_node *node, const char *name);

/* The client is about to hear that its commit is done. */
void trace_answer(server_node *node, const wp_waiter *waiter);

/* The process takes no further step.  A start that follows no such line may follow a lost one. */
void trace_crash(server_node *node);

#endif
