#include "api/mcp/rpc.h"

#include <stdarg.h>
#include <stdio.h>

#include "api/common/body.h"
#include "api/common/fields.h"
#include "base/crypto.h"
#include "base/text.h"

#define META_VERSION "io.modelcontextprotocol/protocolVersion"
#define META_CAPABILITIES "io.modelcontextprotocol/clientCapabilities"
#define META_SERVER "io.modelcontextprotocol/serverInfo"
#define VERSION_FIELD "MCP-Protocol-Version"

/* Newest first. */
static const char *const versions[] = {"2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26",
                                       "2024-11-05"};
#define FIRST_WITH_HANDSHAKE 1

static bool is_among(const char *version, size_t first)
{
    for (size_t i = first; i < ARRAY_SIZE(versions); i++) {
        if (text_equal(version, versions[i]))
            return true;
    }
    return false;
}

json_t *rpc_versions(void)
{
    json_t *list = json_array();

    for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
        json_array_append_new(list, json_string(versions[i]));
    return list;
}

const char *rpc_agree_on_version(const char *wanted)
{
    return wanted && is_among(wanted, FIRST_WITH_HANDSHAKE) ? wanted
                                                            : versions[FIRST_WITH_HANDSHAKE];
}

json_t *rpc_server_info(void)
{
    return json_pack("{ss ss ss}", "name", "airlock", "title", "Airlock", "version",
                     AIRLOCK_VERSION);
}

/* Responses. */

json_t *rpc_result(const struct rpc_message *request, json_t *result)
{
    if (request->version)
        json_object_update_new(result, json_pack("{ss s{so}}", "resultType", "complete", "_meta",
                                                 META_SERVER, rpc_server_info()));
    return json_pack("{ss sO so}", "jsonrpc", "2.0", "id", request->id, "result", result);
}

json_t *rpc_error(json_t *id, enum rpc_code code, const char *format, ...)
{
    char message[ERROR_MESSAGE_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    text_make_utf8(message);
    return json_pack("{ss sO? s{si ss}}", "jsonrpc", "2.0", "id", id, "error", "code", code,
                     "message", message);
}

static json_t *refuse_version(json_t *id, const char *version)
{
    json_t *response = rpc_error(id, RPC_UNSUPPORTED_VERSION, "unsupported protocol version");

    json_object_set_new(
        json_object_get(response, "error"), "data",
        json_pack("{so so?}", "supported", rpc_versions(), "requested", json_string(version)));
    return response;
}

/* Requests. */

static json_t *id_of(const json_t *document)
{
    json_t *id = json_object_get(document, "id");

    return json_is_string(id) || json_is_integer(id) ? id : NULL;
}

json_t *rpc_parse(struct span text, json_t **document)
{
    struct error error;

    if (body_parse(text, document, &error) == 0)
        return NULL;
    if (json_is_array(*document))
        return rpc_error(NULL, RPC_INVALID_REQUEST, "batches are not supported");
    return rpc_error(id_of(*document), *document ? RPC_INVALID_REQUEST : RPC_PARSE_ERROR, "%s",
                     error.message);
}

static json_t *read_version(struct rpc_message *request)
{
    json_t *meta = json_object_get(request->params, "_meta");
    json_t *version = json_object_get(meta, META_VERSION);

    if (!version && !text_equal(request->method, "server/discover"))
        return NULL;
    request->version = json_string_value(version) ?: "";
    if (json_is_string(version) && !is_among(request->version, 0))
        return refuse_version(request->id, request->version);
    if (!json_is_string(version) || !json_is_object(json_object_get(meta, META_CAPABILITIES)))
        return rpc_error(request->id, RPC_INVALID_PARAMS,
                         "`_meta` must have " META_VERSION " and " META_CAPABILITIES);
    return NULL;
}

json_t *rpc_read(json_t *document, struct rpc_message *message)
{
    const char *dialect = json_string_value(json_object_get(document, "jsonrpc"));

    *message = (struct rpc_message){
        .id = id_of(document),
        .method = json_string_value(json_object_get(document, "method")),
        .params = field_get(document, "params"),
    };
    if (!dialect || !text_equal(dialect, "2.0"))
        return rpc_error(message->id, RPC_INVALID_REQUEST, "`jsonrpc` must be \"2.0\"");
    if (!message->method && (field_get(document, "result") || field_get(document, "error"))) {
        message->id = NULL;
        return NULL;
    }
    if (!message->method)
        return rpc_error(message->id, RPC_INVALID_REQUEST, "`method` must be a string");
    if (!message->id && json_object_get(document, "id"))
        return rpc_error(NULL, RPC_INVALID_REQUEST, "`id` must be a string or an integer");
    if (message->params && !json_is_object(message->params))
        return rpc_error(message->id, RPC_INVALID_REQUEST, "`params` must be an object");
    return message->id ? read_version(message) : NULL;
}

json_t *rpc_canceled_id(const struct rpc_message *message)
{
    return message->method && !message->id && text_equal(message->method, "notifications/cancelled")
               ? json_object_get(message->params, "requestId")
               : NULL;
}

/* The head. */

/* A name may come as =?base64?...?= */
static bool spells_name(const char *value, const char *name)
{
    AUTO_BUFFER struct buffer decoded = {0};
    const char *encoded = text_after(value, "=?base64?");
    size_t length = encoded ? strcspn(encoded, "?") : 0;

    if (!encoded || !text_equal(encoded + length, "?="))
        return text_equal(value, name);
    return base64_decode(&decoded, span_of(encoded, length)) &&
           span_equal(buffer_span(&decoded), span_of_text(name));
}

static json_t *check_field(const struct rpc_message *request, const struct http_head *head,
                           const char *field, const char *expected,
                           bool (*agree)(const char *, const char *))
{
    if (http_head_count(head, field) == 1 && agree(http_head_field(head, field), expected))
        return NULL;
    return rpc_error(request->id, RPC_HEADER_MISMATCH, "the header %s must be \"%s\"", field,
                     expected);
}

static json_t *check_head_after_handshake(const struct rpc_message *request,
                                          const struct http_head *head)
{
    const char *version = http_head_field(head, VERSION_FIELD);

    if (!version || is_among(version, FIRST_WITH_HANDSHAKE) ||
        text_equal(request->method, "initialize"))
        return NULL;
    if (!is_among(version, 0))
        return refuse_version(request->id, version);
    return rpc_error(request->id, RPC_INVALID_PARAMS, "`_meta` must have " META_VERSION);
}

json_t *rpc_check_head(const struct rpc_message *request, const struct http_head *head)
{
    const char *name = json_string_value(json_object_get(request->params, "name"));

    if (!request->version)
        return check_head_after_handshake(request, head);

    json_t *refusal = check_field(request, head, VERSION_FIELD, request->version, text_equal)
                          ?: check_field(request, head, "Mcp-Method", request->method, text_equal);
    if (refusal || !name || !text_equal(request->method, "tools/call"))
        return refusal;
    return check_field(request, head, "Mcp-Name", name, spells_name);
}
