/* Telling a repeated request by its Idempotency-Key. */
#include <ctype.h>

#include "api/common/call.h"
#include "base/memory.h"

#define IDEMPOTENCY_KEY_MAX 1024

static bool is_idempotency_key(const char *key)
{
    size_t length = 0;

    while (isprint((unsigned char)key[length]) || key[length] == '\t')
        length++;
    return !key[length] && length >= 1 && length <= IDEMPOTENCY_KEY_MAX;
}

/* Spacing, the order of keys and fields that are null make no difference. */
static void fingerprint_request(const struct call *call, char fingerprint[SHA256_HEX_SIZE])
{
    const struct http_target *target = http_request_target(call->exchange);
    AUTO_BUFFER struct buffer request = {0};
    AUTO_JSON json_t *fields = json_object();
    const char *name;
    json_t *value;

    for (size_t i = 0; i < ROUTE_PARAMETERS_MAX && call->match.values[i]; i++)
        buffer_append(&request, call->match.values[i], strlen(call->match.values[i]) + 1);
    for (size_t i = 0; i < target->parameter_count; i++) {
        const struct http_parameter *parameter = &target->parameters[i];

        buffer_append(&request, parameter->name, strlen(parameter->name) + 1);
        buffer_append(&request, parameter->value, strlen(parameter->value) + 1);
    }
    json_object_foreach (call->body, name, value) {
        if (!json_is_null(value))
            json_object_set(fields, name, value);
    }
    AUTO_FREE char *text = json_dumps(fields, JSON_COMPACT | JSON_SORT_KEYS);
    CHECK(text);
    buffer_append_span(&request, span_of_text(text));
    sha256_hex(fingerprint, buffer_span(&request));
}

int call_find_replay(struct call *call, char result[ID_SIZE], struct error *error)
{
    const char *key = call_header(call, "Idempotency-Key");

    if (!key)
        return 0;
    if (!is_idempotency_key(key))
        return FAIL(error, ERROR_INVALID,
                    "Idempotency-Key must be 1 to %d bytes of printable ASCII",
                    IDEMPOTENCY_KEY_MAX);
    if (!call->idempotency) {
        call->idempotency_route = xprintf("%s %s", call->route->method, call->route->path);
        call->idempotency_storage = (struct idempotency){
            .tenant = call->tenant,
            .route = call->idempotency_route,
            .key = key,
        };
        fingerprint_request(call, call->idempotency_storage.fingerprint);
        call->idempotency = &call->idempotency_storage;
    }

    int found = store_find_idempotent(call->core->store, call->idempotency, result, error);
    if (found < 0 && error->code == ERROR_CONFLICT)
        error->code = ERROR_KEY_REUSED;
    return found;
}
