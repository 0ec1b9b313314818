/*
 * What a client sends to a process: bytes for its stdin, signals and terminal sizes. Each is
 * acknowledged once the guest has acted on it. Bytes wait for the signals and sizes before them,
 * but those do not wait for bytes, so a process that reads nothing can still be interrupted.
 */
#pragma once

#include "core/session.h"

/* Past this much unacknowledged input, the owner is asked to wait for on_drain. */
#define INPUT_BACKLOG_MAX MIB(1)

struct input;

enum input_kind {
    INPUT_BYTES,
    INPUT_END,
    INPUT_SIGNAL,
    INPUT_RESIZE,
};

struct input_item {
    enum input_kind kind;
    uint64_t tag; /* the owner's */
    struct span bytes;
    uint32_t signal;
    uint32_t columns;
    uint32_t rows;
};

/* Callbacks may run inside input_start and input_send, and must not call this module. */
struct input_handler {
    /* `error` is NULL if the item was delivered. Its bytes are gone. */
    void (*on_done)(void *owner, const struct input_item *item, const struct error *error);
    void (*on_drain)(void *owner);
};

/* Items wait until input_start says that the process exists. */
struct input *input_new(struct core *core, const struct session_record *session,
                        const struct input_handler *handler, void *owner);
void input_start(struct input *input);
/* Drops what has not been acknowledged. Harmless on NULL. */
void input_free(struct input *input);

/* Copies the item. False asks the owner to wait for on_drain. */
bool input_send(struct input *input, const struct input_item *item);
