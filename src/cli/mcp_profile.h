/* The options that fix an MCP profile: those of `airlock mcp`, and `airlock serve`'s --mcp-*. */
#pragma once

#include "cli/arguments.h"
#include "cli/settings.h"

#define MCP_OPTIONS (TAKES_SANDBOX | TAKES_ENV | TAKES_MCP)

/* Each sets *profile, which the caller owns, to JSON that profile_read accepts. */
int mcp_profile_of_arguments(const struct arguments *arguments, json_t **profile,
                             struct error *error);
int mcp_profile_of_settings(const struct mcp_settings *settings, json_t **profile,
                            struct error *error);
/* All but the policy, so it opens no file. Not inside a loop of getopt, which it uses. */
int mcp_settings_check(struct mcp_settings settings, struct error *error);
