#include "api/e2b/list_filter.h"

#include "api/common/timestamp.h"
#include "api/e2b/members.h"
#include "base/memory.h"
#include "base/text.h"

/* The SDKs encode each half, then the pairs as a form, and then that as the query's value. */
static bool decode_half(char *text)
{
    for (char *plus = text; (plus = strchr(plus, '+'));)
        *plus = ' ';
    for (int round = 0; round < 2; round++) {
        if (!http_percent_decode(text))
            return false;
    }
    return text_is_utf8(span_of_text(text));
}

static int read_metadata(struct list_filter *filter, const char *text, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(text);

    if (!filter->metadata)
        filter->metadata = json_object();
    for (char *rest = copy; rest && *rest;) {
        char *value = strsep(&rest, "&");
        char *key = strsep(&value, "=");

        if (!value || !decode_half(key) || !decode_half(value))
            return FAIL(error, ERROR_INVALID,
                        "`metadata` must be KEY=VALUE pairs, percent-encoded and joined by '&'");
        json_object_set_new(filter->metadata, key, json_string(value));
    }
    return 0;
}

static int read_states(struct list_filter *filter, const char *text, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(text);

    for (char *rest = copy; rest && *rest;) {
        const char *state = strsep(&rest, ",");

        if (text_equal(state, "running"))
            filter->wants_running = true;
        else if (text_equal(state, "paused"))
            filter->wants_paused = true;
        else
            return FAIL(error, ERROR_INVALID, "`state` must list running, paused or both");
    }
    return 0;
}

static int read_parameter(struct list_filter *filter, const char *name, const char *value,
                          struct error *error)
{
    if (text_equal(name, "metadata"))
        return read_metadata(filter, value, error);
    if (text_equal(name, "state"))
        return read_states(filter, value, error);
    if (text_equal(name, "startedAfter")) {
        if (!timestamp_parse(value, &filter->started_from_ms))
            return FAIL(error, ERROR_INVALID,
                        "`startedAfter` must be a time such as 2030-01-31T12:00:00Z");
    } else if (text_equal(name, "order")) {
        filter->is_oldest_first = text_equal(value, "asc");
        if (!filter->is_oldest_first && !text_equal(value, "desc"))
            return FAIL(error, ERROR_INVALID, "`order` must be asc or desc");
    } else if (text_equal(name, "template")) {
        filter->template_name = *value ? value : NULL;
    }
    return 0;
}

int list_filter_parse(struct list_filter *filter, const struct http_target *target,
                      struct error *error)
{
    const char *const *known =
        MEMBERS("metadata", "state", "startedAfter", "order", "template", "limit", "nextToken");

    *filter = (struct list_filter){0};
    if (e2b_check_filters(target, known, error) < 0)
        return -1;
    for (size_t i = 0; i < target->parameter_count; i++) {
        const struct http_parameter *parameter = &target->parameters[i];

        if (read_parameter(filter, parameter->name, parameter->value, error) < 0)
            return -1;
    }
    if (!filter->wants_running && !filter->wants_paused)
        filter->wants_running = filter->wants_paused = true;
    return 0;
}

void list_filter_release(struct list_filter *filter)
{
    json_decref(TAKE(filter->metadata));
}
