/*
 * MCP's messages, which are JSON-RPC. No I/O; trusts nothing.
 *
 * Since 2026-07-28 each request names its version. Earlier versions begin with a handshake, but
 * nothing that it settles matters to a server of tools, so no state is kept for them either.
 */
#pragma once

#include "base/json.h"
#include "http/head.h"

#define RPC_MESSAGE_MAX MIB(8)

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_HEADER_MISMATCH = -32020,
    RPC_UNSUPPORTED_VERSION = -32022,
};

/* Borrows from the JSON that it was read from. */
struct rpc_message {
    json_t *id;          /* NULL unless it is a request */
    const char *method;  /* NULL for a response */
    json_t *params;      /* or NULL */
    const char *version; /* NULL if the client has begun with a handshake */
};

/* These three return NULL, or the error response that refuses the message. */

/* The caller releases *document either way. */
json_t *rpc_parse(struct span text, json_t **document);
json_t *rpc_read(json_t *document, struct rpc_message *message);
/* Over HTTP, fields of the head repeat parts of a request, and must agree with it. */
json_t *rpc_check_head(const struct rpc_message *request, const struct http_head *head);

/* The id of the request that this message cancels, or NULL. */
json_t *rpc_canceled_id(const struct rpc_message *message);

json_t *rpc_versions(void);
/* The version with which to answer a handshake. `wanted` may be NULL. */
const char *rpc_agree_on_version(const char *wanted);
json_t *rpc_server_info(void);

/* Takes over `result`. */
json_t *rpc_result(const struct rpc_message *request, json_t *result);
/* `id` may be NULL. */
json_t *rpc_error(json_t *id, enum rpc_code code, const char *format, ...) PRINTF(3);
