/* The tools that a model gets. Each table ends with a zeroed one. */
#pragma once

#include "api/mcp/parameters.h"
#include "api/mcp/task.h"

/* A host chooses by this what to ask its user about. */
enum tool_effect {
    TOOL_READS,
    TOOL_ADDS,
    TOOL_DESTROYS,
    TOOL_RUNS, /* may destroy, and use the network */
};

struct tool {
    const char *name;
    const char *title;
    /* The arguments have been checked. Returns 0 if it has ended the task, or will. */
    int (*start)(struct task *task, struct error *error);
    const char *description;
    struct parameter parameters[PARAMETERS_MAX + 1];
    enum tool_effect effect;
    bool describes_profile;
};

// clang-format off
#define SANDBOX_PARAMETER \
    {"sandbox_id", "From create_sandbox or fork_sandbox.", PARAMETER_TEXT, true, 1, ID_SIZE - 1}
// clang-format on

extern const struct tool sandbox_tools[];
extern const struct tool run_tools[];
extern const struct tool file_tools[];
