/*
 * A request to a guest, and its answer. The guest is hostile: here its replies are held
 * against what the request allows, in kind, order and amount, so that owners need not check.
 */
#pragma once

#include "core/sandbox.h"

/* In the answer to PROCESSES. */
#define RUNNING_PROCESSES_MAX 4096

struct query;

struct query_handler {
    /* Optional. Each reply with content: ENTRY, CHANGE, DATA, USAGE, or PROCESS and `strings`. */
    void (*on_reply)(void *owner, const struct message *reply);
    /* Optional. As in guest_handler. */
    void (*on_drain)(void *owner);
    /* Comes last, with NULL for success. The query is gone by then. */
    void (*on_done)(void *owner, const struct error *error);
};

/*
 * `request` is GET_USAGE, INPUT, SIGNAL, RESIZE, GET_PROCESS, PROCESSES, or one of FILE_ and
 * WATCHER_. A FILE_WATCH lasts until it fails or is canceled. No callback runs inside a call to
 * this module.
 */
struct query *query_start(struct sandbox *sandbox, const struct message *request,
                          const struct query_handler *handler, void *owner, struct error *error);
/* No callback follows. Allowed inside callbacks, and for NULL. */
void query_cancel(struct query *query);

/* The content of a FILE_WRITE or an INPUT. False asks the owner to wait for on_drain. */
bool query_write(struct query *query, struct span content);
/* The same for any message before the last END, as in a FILE_BATCH. */
bool query_write_message(struct query *query, const struct message *message);
void query_write_end(struct query *query);

/* Holds back replies, and the guest with them. */
void query_pause(struct query *query);
void query_resume(struct query *query);
