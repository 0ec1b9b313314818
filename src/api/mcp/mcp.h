/* The Model Context Protocol, over streamable HTTP and for the bridge from stdio. */
#pragma once

#include "api/common/call.h"

#define MCP_PATH "/mcp"
/*
 * Takes {"profile", "message"} from `airlock mcp`, and answers as MCP_PATH does. The message lies
 * beside the profile, so nothing that a host or its model sends can become part of that.
 */
#define MCP_BRIDGE_PATH "/mcp/bridge/v1"

bool mcp_claims(const struct http_exchange *exchange);
int mcp_serve(struct call *call, struct error *error);
call_refuser mcp_refuse;
