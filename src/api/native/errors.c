#include "api/native/errors.h"

static const struct error_spelling spellings[] = {
    [ERROR_INTERNAL] = {500, "internal", true},
    [ERROR_INVALID] = {400, "invalid_request", false},
    [ERROR_UNAUTHORIZED] = {401, "unauthorized", false},
    [ERROR_FORBIDDEN] = {403, "forbidden", false},
    [ERROR_NOT_FOUND] = {404, "not_found", false},
    [ERROR_CONFLICT] = {409, "conflict", false},
    [ERROR_PRECONDITION] = {412, "failed_precondition", false},
    [ERROR_BUSY] = {429, "rate_limited", true},
    [ERROR_QUOTA] = {429, "quota_exceeded", false},
    [ERROR_CAPACITY] = {503, "capacity_unavailable", true},
    [ERROR_UNAVAILABLE] = {503, "service_unavailable", true},
    [ERROR_DISK_FULL] = {507, "insufficient_storage", false},
    [ERROR_MISFIT] = {422, "invalid_request", false},
    [ERROR_METHOD] = {405, "invalid_request", false},
    [ERROR_MEDIA_TYPE] = {415, "invalid_request", false},
    [ERROR_KEY_REUSED] = {409, "idempotency_conflict", false},
    [ERROR_ATTACHED] = {409, "conflict", true},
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
