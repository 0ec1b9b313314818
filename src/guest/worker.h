/*
 * Requests that may block, which is all that touch files. Each runs in a forked child, as plain
 * sequential code, and the agent relays its messages with the stream's back-pressure. An abandoned
 * worker gets SIGTERM, which ends it wherever it waits.
 *
 * A fork costs more than a small file does, so a worker whose job has succeeded stays for a moment,
 * as the spare, and takes the next request for the same job.
 */
#pragma once

#include <sys/types.h>

#include "guest/exchange.h"

/* A child's end of its socket. */
#define AGENT_FILENO 3

/*
 * Runs in the child. It sends every reply but a failure, which it returns. The request's text is
 * valid until worker_receive.
 */
typedef int worker_job(const struct message *request, struct error *error);

int workers_init(struct error *error);
enum progress worker_start(struct stream *stream, const struct message *request, worker_job *job,
                           struct error *error);
/*
 * Runs the job in a child that is no worker: the caller relays its messages, and ends it by closing
 * the socket that this returns. Fails with errno set.
 */
int worker_run_apart(const struct message *request, worker_job *job);
/* The next message from that socket, valid until the next call. It fails once the child is gone. */
enum progress worker_take_reply(int socket, struct span *reply);
/* For before a snapshot, or each clone would have to. */
void workers_dismiss_spare(void);
/* Takes note of a reaped child. False if it was no worker. */
bool workers_on_exit(pid_t pid);

/* For jobs. These end the worker if the request has been abandoned. */
void worker_send(const struct message *message);
/* Returns 0. */
int worker_send_ok(void);
/* The message is valid until the next call. */
void worker_receive(struct message *message);
