/* Finding sandboxes, and reaching into them. */
#include <search.h>

#include "base/memory.h"
#include "base/text.h"
#include "core/blueprint.h"
#include "core/lifecycle.h"
#include "core/vm.h"

/* The tree holds each sandbox by the address of its id. */
static int compare_ids(const void *a, const void *b)
{
    return strcmp(a, b);
}

struct sandbox *sandbox_add(struct core *core, struct sandbox_record *record)
{
    struct sandbox *sandbox = NEW(struct sandbox);

    sandbox->record = *record;
    *record = (struct sandbox_record){0};
    sandbox->core = core;
    sandbox->base = base_find(core, blueprint_read(sandbox->record.blueprint).base);
    if (sandbox->record.saved[0])
        sandbox->saved = saved_get(core, sandbox->record.saved, sandbox->record.tenant,
                                   sandbox->record.blueprint);
    list_init(&sandbox->operations);
    list_init(&sandbox->streams);
    list_init(&sandbox->connected);
    idle_init(sandbox);
    rolling_init(sandbox);
    list_append(&core->sandboxes, &sandbox->node);
    CHECK(tsearch(sandbox->record.id, &core->sandboxes_by_id, compare_ids));
    return sandbox;
}

struct sandbox *sandbox_lookup(struct core *core, const char *id)
{
    char **found = tfind(id, &core->sandboxes_by_id, compare_ids);

    return found ? CONTAINER_OF(*found, struct sandbox, record.id) : NULL;
}

void sandbox_free(struct sandbox *sandbox)
{
    CHECK(list_is_empty(&sandbox->streams));
    guest_streams_dismiss(&sandbox->connected, NULL);
    LIST_EACH (operation, &sandbox->operations, struct operation, node)
        free(operation);
    tdelete(sandbox->record.id, &sandbox->core->sandboxes_by_id, compare_ids);
    list_remove(&sandbox->node);
    list_remove(&sandbox->rolling_alarm.node);
    idle_release(sandbox);
    if (sandbox->vm)
        vm_detach(sandbox->vm);
    saved_release(sandbox->saved);
    base_release(sandbox->base);
    sandbox_record_release(&sandbox->record);
    free(sandbox);
}

struct sandbox *sandbox_find(struct core *core, const char *tenant, const char *id,
                             struct error *error)
{
    struct sandbox *sandbox = sandbox_lookup(core, id);

    if (sandbox && text_equal(sandbox->record.tenant, tenant))
        return sandbox;
    error_set(error, ERROR_NOT_FOUND, "there is no sandbox %s", id);
    return NULL;
}

int sandbox_list(struct core *core, const char *tenant, int64_t before, int limit,
                 struct sandbox **sandboxes, struct error *error)
{
    AUTO_FREE char(*ids)[ID_SIZE] = xzalloc((size_t)limit * ID_SIZE);
    int listed = store_list_sandboxes(core->store, tenant, before, limit, ids, error);
    int count = 0;

    for (int i = 0; i < listed; i++) {
        struct sandbox *sandbox = sandbox_lookup(core, ids[i]);
        if (sandbox)
            sandboxes[count++] = sandbox;
    }
    return listed < 0 ? -1 : count;
}

bool sandbox_is_live(const struct sandbox *sandbox)
{
    enum sandbox_state state = sandbox->record.state;

    return state == SANDBOX_CREATING || state == SANDBOX_RUNNING || state == SANDBOX_PAUSED ||
           (sandbox->vm && !sandbox->vm->is_stopping);
}

static int check_will_run(const struct sandbox *sandbox, struct error *error)
{
    const struct sandbox_record *record = &sandbox->record;
    enum sandbox_state destination = sandbox_destination(sandbox);
    const char *state = sandbox_state_name(sandbox_state(sandbox));

    if (destination == SANDBOX_RUNNING)
        return 0;

    const struct error *wake_failure = idle_wake_failure(sandbox);
    if (wake_failure && destination == SANDBOX_SUSPENDED) {
        *error = *wake_failure;
        return -1;
    }
    if (record->state == SANDBOX_FAILED && record->failure)
        error_set(error, ERROR_CONFLICT, "the sandbox has failed: %s", record->failure);
    else if (record->failure)
        error_set(error, ERROR_CONFLICT, "the sandbox is %s: %s", state, record->failure);
    else if (destination != record->state && record->state != SANDBOX_DELETING)
        error_set(error, ERROR_CONFLICT, "the sandbox is about to be %s",
                  sandbox_state_name(destination));
    else
        error_set(error, ERROR_CONFLICT, "the sandbox is %s", state);
    error_add_detail(error, "reason", "sandbox_not_running");
    error_add_detail(error, "state", state);
    return -1;
}

int sandbox_use(struct sandbox *sandbox, enum activity activity, struct error *error)
{
    if (idle_wake(sandbox, activity, error) < 0 || check_will_run(sandbox, error) < 0)
        return -1;
    idle_touch(sandbox, activity);
    return 0;
}

void sandbox_settle_streams(struct sandbox *sandbox)
{
    struct error error;

    if (!list_is_empty(&sandbox->streams)) {
        if (check_will_run(sandbox, &error) < 0)
            guest_streams_fail(&sandbox->streams, &error);
        else if (sandbox_is_reachable(sandbox))
            guest_streams_connect(&sandbox->streams, sandbox->vm->socket_path, &sandbox->connected);
    }
    guest_streams_set_patient(&sandbox->connected,
                              sandbox->run || sandbox->record.state == SANDBOX_PAUSED);
}

static enum activity activity_of(enum message_type request)
{
    switch (request) {
    case MESSAGE_GET_USAGE:
    case MESSAGE_GET_PROCESS:
        return ACTIVITY_NONE;
    case MESSAGE_SPAWN:
    case MESSAGE_ATTACH:
        return ACTIVITY_COMMAND;
    default:
        return ACTIVITY_ACCESS;
    }
}

/* Input comes from a client that is attached already, and a pause must not cost it any. */
static bool waits_out_pause(const struct sandbox *sandbox, enum message_type request)
{
    return request == MESSAGE_STDIN && sandbox->vm && !sandbox->vm->is_stopping &&
           sandbox_destination(sandbox) == SANDBOX_PAUSED;
}

struct guest_stream *sandbox_open_stream(struct sandbox *sandbox, const struct message *request,
                                         const struct guest_handler *handler, void *owner,
                                         struct error *error)
{
    enum activity activity = activity_of(request->type);
    bool will_run = sandbox_use(sandbox, activity, error) == 0;

    if (!will_run && !waits_out_pause(sandbox, request->type))
        return NULL;

    struct guest_stream *stream =
        guest_stream_new(sandbox->core->loop, &sandbox->streams, request, handler, owner);
    idle_hold(sandbox, activity, stream);
    if (!will_run)
        guest_streams_connect(&sandbox->streams, sandbox->vm->socket_path, &sandbox->connected);
    sandbox_settle_streams(sandbox);
    return stream;
}
