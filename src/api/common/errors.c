#include "api/common/errors.h"

static const struct error_spelling spellings[] = {
    [ERROR_INTERNAL] = {"internal", 500, true},
    [ERROR_INVALID] = {"invalid_request", 400, false},
    [ERROR_UNAUTHORIZED] = {"unauthorized", 401, false},
    [ERROR_FORBIDDEN] = {"forbidden", 403, false},
    [ERROR_NOT_FOUND] = {"not_found", 404, false},
    [ERROR_CONFLICT] = {"conflict", 409, false},
    [ERROR_PRECONDITION] = {"failed_precondition", 412, false},
    [ERROR_BUSY] = {"rate_limited", 429, true},
    [ERROR_QUOTA] = {"quota_exceeded", 429, false},
    [ERROR_CAPACITY] = {"capacity_unavailable", 503, true},
    [ERROR_UNAVAILABLE] = {"service_unavailable", 503, true},
    [ERROR_DISK_FULL] = {"insufficient_storage", 507, false},
    [ERROR_NO_USER] = {"invalid_request", 400, false},
    [ERROR_MISFIT] = {"invalid_request", 422, false},
    [ERROR_METHOD] = {"invalid_request", 405, false},
    [ERROR_MEDIA_TYPE] = {"invalid_request", 415, false},
    [ERROR_KEY_REUSED] = {"idempotency_conflict", 409, false},
    [ERROR_ATTACHED] = {"conflict", 409, true},
    [ERROR_UPSTREAM] = {"service_unavailable", 502, true},
};

struct error_spelling error_spell(enum error_code code)
{
    bool is_known = (size_t)code < ARRAY_SIZE(spellings) && spellings[code].code;

    return spellings[is_known ? code : ERROR_INTERNAL];
}

json_t *error_to_json(const struct error *error, bool always_details)
{
    struct error_spelling spelling = error_spell(error->code);
    AUTO_JSON json_t *details = json_array();

    for (size_t i = 0; i < ERROR_DETAILS_MAX && error->details[i].key; i++)
        json_array_append_new(details, json_pack("{ss ss}", "key", error->details[i].key, "value",
                                                 error->details[i].value));
    return json_pack("{ss ss sb sO*}", "code", spelling.code, "message", error->message,
                     "retryable", spelling.retryable, "details",
                     always_details || json_array_size(details) > 0 ? details : NULL);
}
