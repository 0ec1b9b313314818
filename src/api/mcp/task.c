#include "api/mcp/task.h"

#include <stdarg.h>
#include <stdio.h>

#include "api/mcp/content.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"

static struct list tasks = {&tasks, &tasks};

static void task_free(void *context)
{
    struct task *task = context;

    if (task->work)
        task->release_work(task->work);
    list_remove(&task->node);
    list_remove(&task->deadline.node);
    profile_release(&task->profile);
    json_decref(task->arguments);
    json_decref(task->document);
    free(task);
}

static void on_deadline(struct alarm *alarm)
{
    struct error error;

    error_set(&error, ERROR_UNAVAILABLE, "the sandbox did not answer in time");
    task_fail(CONTAINER_OF(alarm, struct task, deadline), &error);
}

struct task *task_open(struct call *call)
{
    static const struct call_watcher watcher = {.on_close = task_free};
    struct task *task = NEW(struct task);

    task->call = call;
    task->deadline.ring = on_deadline;
    list_init(&task->deadline.node);
    list_append(&tasks, &task->node);
    call_watch(call, &watcher, task);
    return task;
}

int task_take_profile(struct task *task, json_t *document, struct error *error)
{
    if (profile_read(document, &task->profile, error) < 0)
        return -1;

    AUTO_FREE char *identity = profile_identity(&task->profile);
    AUTO_FREE char *subject = xprintf("%s %s", task->call->key.id, identity);
    api_derive_token(task->call->api, LABEL_KEY, subject, task->label);
    return 0;
}

void task_cancel_other(const struct task *task, const json_t *id)
{
    const char *session = call_header(task->call, SESSION_FIELD);
    struct error error;

    error_set(&error, ERROR_CONFLICT, "the call was canceled");
    LIST_EACH (other, &tasks, struct task, node) {
        if (session && json_equal(other->request.id, id) &&
            text_equal(other->call->key.id, task->call->key.id) &&
            token_equal(call_header(other->call, SESSION_FIELD), session))
            task_fail(other, &error);
    }
}

const char *task_text(const struct task *task, const char *name, const char *usual)
{
    const char *text = json_string_value(json_object_get(task->arguments, name));

    return text && *text ? text : usual;
}

int64_t task_integer(const struct task *task, const char *name)
{
    return json_integer_value(json_object_get(task->arguments, name));
}

bool task_owns(const struct task *task, const struct sandbox *sandbox)
{
    const json_t *label = json_object_get(sandbox->record.metadata, LABEL_KEY);

    return text_equal(sandbox->record.tenant, task->call->tenant) &&
           token_equal(json_string_value(label), task->label);
}

struct sandbox *task_sandbox(const struct task *task, struct error *error)
{
    const char *id = task_text(task, "sandbox_id", "");
    struct sandbox *sandbox = sandbox_find(task->call->core, task->call->tenant, id, error);

    if (sandbox && task_owns(task, sandbox)) {
        call_address(task->call, sandbox); /* for the log */
        return sandbox;
    }
    error_set(error, ERROR_NOT_FOUND,
              "there is no sandbox %s; it may have been deleted after lying unused. "
              "list_sandboxes shows yours, and create_sandbox makes a new one",
              id);
    return NULL;
}

void task_set_deadline(struct task *task, int64_t seconds)
{
    alarm_set(task->call->core, &task->deadline, clock_wall_ms() + SECONDS_IN_MS(seconds));
}

static void reply(struct task *task, json_t *content, json_t *object, bool has_failed)
{
    json_t *result = json_pack("{so so* sb}", "content", content, "structuredContent", object,
                               "isError", has_failed);

    call_reply(task->call, 200, rpc_result(&task->request, result));
}

static json_t *only_text(const char *text)
{
    return json_pack("[o]", content_text(span_of_text(text)));
}

void task_reply(struct task *task, json_t *content, bool has_failed)
{
    reply(task, content, NULL, has_failed);
}

void task_reply_text(struct task *task, const char *format, ...)
{
    char text[ERROR_MESSAGE_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    reply(task, only_text(text), NULL, false);
}

void task_reply_object(struct task *task, json_t *object)
{
    AUTO_FREE char *text = json_dumps(object, 0);

    CHECK(text);
    reply(task, only_text(text), object, false);
}

void task_fail(struct task *task, const struct error *error)
{
    if (error->code == ERROR_INTERNAL)
        log_event(LOG_LEVEL_ERROR, "request failed", LOG_TEXT("request_id", task->call->request_id),
                  LOG_TEXT("error", error->message));
    reply(task, only_text(error->message), NULL, true);
}
