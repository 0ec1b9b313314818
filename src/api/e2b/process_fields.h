/* The requests of process.Process. No I/O; trusts nothing. Values are borrowed from the request. */
#pragma once

#include "api/common/fields.h"
#include "proto/message.h"
#include "store/sessions.h"

/* Leaves the user and the timeout, which come as headers. Puts `cmd` in front of the `args`. */
int process_read_start(json_t *request, struct command *command, const char **tag,
                       struct error *error);
int process_read_selector(json_t *request, struct process_selector *process, struct error *error);

/* Each makes the request to the agent. */

int process_read_update(json_t *request, struct message *resize, struct error *error);
int process_read_signal(json_t *request, struct message *signal, struct error *error);
/* Appends the input to `bytes`. */
int process_read_input(json_t *request, struct message *input, struct buffer *bytes,
                       struct error *error);

/* What the messages of a StreamInput have said so far. */
struct streamed_input {
    bool has_started;
    bool has_had_data;
    bool is_for_terminal;
    struct buffer bytes; /* appended to */
};

/* Returns 1 and the process for the message that starts the stream, and 0 for a later one. */
int process_read_streamed(json_t *message, struct streamed_input *input,
                          struct process_selector *process, struct error *error);
