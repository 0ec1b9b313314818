/* `airlock audit`: the newest events, in the order in which they happened. */
#include "base/buffer.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "cli/remote.h"

#define DEFAULT_COUNT 100
#define PAGE_MAX 1000

/* One cell for the members that differ from one kind of event to the next. */
static void add_summary(json_t *event)
{
    AUTO_BUFFER struct buffer text = {0};
    const char *method = reply_text(event, "method");
    const char *host = reply_text(event, "host");
    const char *reason = reply_text(event, "reason");
    json_int_t port = reply_number(event, "port");
    json_int_t count = reply_number(event, "count");

    if (*reply_text(event, "key_id"))
        buffer_printf(&text, "%s by %s", reply_text(event, "target"), reply_text(event, "key_id"));
    if (count > 0)
        buffer_printf(&text, "%" JSON_INTEGER_FORMAT " events", count);
    if (*method)
        buffer_printf(&text, "%s ", method);
    if (*reply_text(event, "protocol"))
        buffer_printf(&text, strchr(host, ':') ? "%s://[%s]" : "%s://%s",
                      reply_text(event, "protocol"), host);
    if (port > 0)
        buffer_printf(&text, ":%" JSON_INTEGER_FORMAT, port);
    buffer_printf(&text, "%s", reply_text(event, "path"));
    if (*reason)
        buffer_printf(&text, " (%s)", reason);
    json_object_set_new(event, "summary", json_string(buffer_text(&text)));
}

static json_t *fetch(struct client *client, const struct arguments *arguments, size_t count,
                     struct error *error)
{
    AUTO_BUFFER struct buffer path = {0};
    char id[ID_SIZE];

    buffer_printf(&path, "/v1/audit?limit=%zu", LESSER(count, PAGE_MAX));
    if (arguments->operand_count > 0) {
        if (remote_find(client, arguments->operands[0], id, error) < 0)
            return NULL;
        buffer_printf(&path, "&sandbox_id=%s", id);
    }
    return client_list_some(client, buffer_text(&path), count, error);
}

int command_audit(struct client *client, const struct arguments *arguments, struct error *error)
{
    static const struct column columns[] = {
        {"TIME", "time"}, {"SANDBOX", "sandbox_id"}, {"ACTION", "action"},
        {"RULE", "rule"}, {"SECRET", "secret"},      {"WHAT", "summary"},
    };
    uint64_t count = DEFAULT_COUNT;

    if (arguments->count &&
        (!text_parse_number(span_of_text(arguments->count), INT32_MAX, &count) || count == 0))
        return FAIL(error, ERROR_INVALID, "--limit wants a whole number above 0");
    if (client_open(client, CLIENT_MAY_EMBED, error) < 0)
        return -1;

    AUTO_JSON json_t *newest = fetch(client, arguments, count, error);
    AUTO_JSON json_t *events = json_array();
    if (!newest)
        return -1;
    for (size_t i = LESSER(json_array_size(newest), count); i-- > 0;) {
        if (!arguments->wants_json)
            add_summary(json_array_get(newest, i));
        json_array_append(events, json_array_get(newest, i));
    }
    print_list(events, columns, ARRAY_SIZE(columns), arguments);
    return 0;
}
