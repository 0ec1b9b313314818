/* Processes. The guest alone knows them, whichever API started one. */
#include <signal.h>

#include "api/common/fields.h"
#include "api/common/inquiry.h"
#include "api/common/process_strings.h"
#include "api/native/command_fields.h"
#include "api/native/page.h"
#include "api/native/routes.h"
#include "base/memory.h"
#include "base/string_list.h"

static json_t *text_or_null(const char *text)
{
    return json_text(*text ? text : NULL);
}

static json_t *process_to_json(const struct message *reply)
{
    return json_pack("{so sI so so so so}", "process_id", json_text(reply->process.id), "pid",
                     (json_int_t)reply->process.pid, "command", process_arguments(reply), "cwd",
                     text_or_null(reply->process.cwd), "user", text_or_null(reply->process.user),
                     "tag", text_or_null(reply->process.tag));
}

/* Each is gathered as two strings: its id, and its JSON. */
static int gather_process(struct inquiry *inquiry, const struct message *reply, struct error *error)
{
    AUTO_JSON json_t *process = process_to_json(reply);
    AUTO_FREE char *text = json_dumps(process, JSON_COMPACT);
    AUTO_BUFFER struct buffer pair = {0};

    CHECK(text);
    STRINGS_ADD(&pair, reply->process.id, text);
    return gathered_add(&inquiry->gathered, inquiry->call->tenant, buffer_span(&pair), error);
}

static int compare_pairs(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static int reply_with_page(struct call *call, struct span gathered, struct error *error)
{
    AUTO_FREE char **strings = strings_to_array(gathered);
    AUTO_JSON json_t *data = json_array();
    const char *last_id = NULL;
    size_t count = 0;
    size_t bytes = 0;
    struct page page;

    if (page_read(call, &page, error) < 0)
        return -1;
    while (strings[2 * count])
        count++;
    qsort(strings, count, 2 * sizeof(*strings), compare_pairs);
    for (char **pair = strings; *pair; pair += 2) {
        if (strcmp(pair[0], page.after) <= 0)
            continue;
        if (json_array_size(data) == (size_t)page.limit || bytes >= PAGE_BYTES_MAX)
            return page_reply(call, TAKE(data), last_id);
        bytes += strlen(pair[1]);
        json_array_append_new(data, json_loads(pair[1], 0, NULL));
        last_id = pair[0];
    }
    return page_reply(call, TAKE(data), NULL);
}

static void reply_with_processes(struct inquiry *inquiry)
{
    struct error error;

    if (reply_with_page(inquiry->call, buffer_span(&inquiry->gathered.bytes), &error) < 0)
        call_fail(inquiry->call, &error);
}

static int list_processes(struct call *call, struct error *error)
{
    static const struct inquiry_handler handler = {gather_process, reply_with_processes};
    struct page page;

    if (page_read(call, &page, error) < 0)
        return -1;
    return inquiry_start(call, &(struct message){MESSAGE_PROCESSES}, &handler, error);
}

static const char *read_process_id(const struct call *call, struct error *error)
{
    const char *id = call_parameter(call, "process_id");

    if (strlen(id) <= PROCESS_ID_MAX)
        return id;
    error_set(error, ERROR_INVALID, "a process id has at most %d bytes", PROCESS_ID_MAX);
    return NULL;
}

static int reply_with_process(struct inquiry *inquiry, const struct message *reply,
                              UNUSED struct error *error)
{
    json_t *json = process_to_json(reply);

    if (reply->process.status) {
        json_object_set_new(json, "state", json_string("exited"));
        json_object_set_new(json, "exit_code", json_integer(reply->process.code));
        json_object_set_new(json, "exit_status",
                            json_string(exit_status_name(reply->process.status)));
        json_object_set_new(json, "ended_at", json_time(reply->process.ended_ms));
        if (reply->process.signal)
            json_object_set_new(json, "signal", json_integer(reply->process.signal));
    }
    return call_reply(inquiry->call, 200, json);
}

static int get_process(struct call *call, struct error *error)
{
    static const struct inquiry_handler handler = {reply_with_process};
    struct message request = {MESSAGE_GET_PROCESS, .target = {read_process_id(call, error)}};

    return request.target.id ? inquiry_start(call, &request, &handler, error) : -1;
}

static void reply_ok(struct inquiry *inquiry)
{
    call_reply(inquiry->call, 200, json_pack("{sb}", "ok", true));
}

static int send_signal(struct call *call, uint32_t number, bool whole_tree, struct error *error)
{
    static const struct inquiry_handler handler = {.on_success = reply_ok};
    struct message request = {MESSAGE_SIGNAL,
                              .signal = {{read_process_id(call, error)}, number, whole_tree}};

    return request.signal.process.id ? inquiry_start(call, &request, &handler, error) : -1;
}

static int kill_process(struct call *call, struct error *error)
{
    return send_signal(call, SIGKILL, true, error);
}

static int signal_process(struct call *call, struct error *error)
{
    int64_t number = 0;

    if (field_require(call->body, "signal", error) < 0 ||
        field_integer(call->body, "signal", 1, SIGNAL_NUMBER_MAX, &number, error) < 0)
        return -1;
    return send_signal(call, (uint32_t)number, false, error);
}

const struct route process_routes[] = {
    {"GET", "/v1/sandboxes/{sandbox_id}/processes", list_processes},
    {"GET", "/v1/sandboxes/{sandbox_id}/processes/{process_id}", get_process},
    {"POST", "/v1/sandboxes/{sandbox_id}/processes/{process_id}:kill", kill_process},
    {"POST", "/v1/sandboxes/{sandbox_id}/processes/{process_id}:signal", signal_process, BODY_JSON},
    {0},
};
