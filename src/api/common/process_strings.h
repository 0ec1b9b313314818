/* The strings of a PROCESS, as JSON. No I/O; a guest chose them. */
#pragma once

#include "base/json.h"
#include "proto/message.h"

/* The most that a command may have. What a guest reports beyond these is left out. */
#define COMMAND_ARGUMENTS_MAX 4096
#define COMMAND_VARIABLES_MAX 1024

/* A new array, with the program first, and a new object. Bytes that are not UTF-8 become '?'. */
json_t *process_arguments(const struct message *process);
json_t *process_variables(const struct message *process);

const char *exit_status_name(enum exit_status status);
