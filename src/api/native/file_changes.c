/* Changing a guest's files with JSON requests, which may be repeated under an Idempotency-Key. */
#include "api/common/fields.h"
#include "api/native/file_fields.h"
#include "api/native/routes.h"
#include "base/memory.h"
#include "core/file_change.h"

#define WRITE_MAX MIB(16)
#define BATCH_ENTRIES_MAX 256
#define BATCH_BYTES_MAX MIB(3)
/* Enough for the above in base64, so that what is just too large is refused by name. */
#define WRITE_BODY_MAX MIB(24)
#define BATCH_BODY_MAX MIB(8)

enum repeats {
    REPEAT_RUNS_AGAIN,
    REPEAT_SHARES_OUTCOME,
};

struct pending_change {
    struct file_waiter waiter;
    struct call *call;
    json_t *success;
};

static void on_done(struct file_waiter *waiter, const struct error *error)
{
    struct pending_change *pending = CONTAINER_OF(waiter, struct pending_change, waiter);

    if (error)
        call_fail(pending->call, error);
    else
        call_reply(pending->call, 200, TAKE(pending->success));
}

static void on_close(void *context)
{
    struct pending_change *pending = context;

    list_remove(&pending->waiter.node);
    json_decref(pending->success);
    free(pending);
}

/* Takes over `success`, the reply if all goes well. */
static int apply(struct call *call, struct file_steps *steps, enum repeats repeats, json_t *success,
                 struct error *error)
{
    static const struct call_watcher watcher = {.on_close = on_close};
    struct pending_change *pending = NEW(struct pending_change);
    char unused[ID_SIZE];

    *pending = (struct pending_change){{.on_done = on_done}, call, success};
    list_init(&pending->waiter.node);
    call_watch(call, &watcher, pending);

    int is_replay = call_find_replay(call, unused, error);
    if (is_replay != 0)
        return is_replay < 0 ? -1 : call_reply(call, 200, TAKE(pending->success));

    struct sandbox *sandbox = call_sandbox(call, error);
    if (!sandbox)
        return -1;
    if (file_change_start(sandbox, steps,
                          repeats == REPEAT_SHARES_OUTCOME ? call->idempotency : NULL,
                          &pending->waiter, error) == 0)
        return 0;
    if (error_has_reason(error, "idempotency_conflict"))
        error->code = ERROR_KEY_REUSED;
    return -1;
}

static int apply_one(struct call *call, const struct message *request, enum repeats repeats,
                     struct error *error)
{
    AUTO_FILE_STEPS struct file_steps steps = {0};

    file_steps_add(&steps, request);
    return apply(call, &steps, repeats, json_pack("{sb}", "ok", true), error);
}

/* `request` has what all entries share. Returns the size of the content. */
static long add_write(struct file_steps *steps, json_t *entry, struct message *request,
                      struct error *error)
{
    AUTO_BUFFER struct buffer content = {0};

    request->file.append = false;
    if (file_field_path(entry, "path", &request->file.path, error) < 0 ||
        file_field_mode(entry, &request->file.mode, error) < 0 ||
        field_boolean(entry, "append", &request->file.append, error) < 0 ||
        field_require(entry, "data_base64", error) < 0 ||
        field_base64(entry, "data_base64", WRITE_MAX, &content, error) < 0)
        return -1;
    file_steps_add(steps, request);
    file_steps_add_content(steps, buffer_span(&content));
    return (long)content.length;
}

static int read_with_parents(struct call *call, const char *path_field, struct message *request,
                             struct error *error)
{
    if (file_request_read(call, path_field, request, error) < 0)
        return -1;
    return field_boolean(call->body, "parents", &request->file.parents, error);
}

static int write_file(struct call *call, struct error *error)
{
    AUTO_FILE_STEPS struct file_steps steps = {0};
    struct message request = {MESSAGE_FILE_WRITE};

    if (read_with_parents(call, NULL, &request, error) < 0)
        return -1;

    long size = add_write(&steps, call->body, &request, error);
    if (size < 0)
        return -1;
    return apply(call, &steps, REPEAT_SHARES_OUTCOME,
                 json_pack("{sI}", "bytes_written", (json_int_t)size), error);
}

static int read_entries(struct call *call, json_t **entries, struct error *error)
{
    json_t *entry;
    size_t index;

    if (field_require(call->body, "entries", error) < 0 ||
        field_array(call->body, "entries", 1, BATCH_ENTRIES_MAX, entries, error) < 0)
        return -1;
    json_array_foreach (*entries, index, entry) {
        if (!json_is_object(entry))
            return FAIL_FIELD(error, ERROR_MISFIT, "entries", "must hold only objects");
    }
    return 0;
}

static int write_batch(struct call *call, struct error *error)
{
    AUTO_FILE_STEPS struct file_steps steps = {0};
    struct message request = {MESSAGE_FILE_WRITE};
    json_t *entries = NULL;
    json_t *entry;
    size_t index;
    size_t total = 0;

    if (read_with_parents(call, NULL, &request, error) < 0 ||
        read_entries(call, &entries, error) < 0)
        return -1;
    file_steps_add(&steps, &(struct message){MESSAGE_FILE_BATCH, .file.user = request.file.user});
    json_array_foreach (entries, index, entry) {
        long size = add_write(&steps, entry, &request, error);
        if (size < 0)
            return FAIL_WRAP(error, "entry %zu", index);
        total += (size_t)size + strlen(request.file.path);
    }
    file_steps_add(&steps, &(struct message){MESSAGE_END});
    if (total > BATCH_BYTES_MAX)
        return FAIL_FIELD(error, ERROR_INVALID, "entries",
                          "hold more than %zu bytes of data and paths", BATCH_BYTES_MAX);
    return apply(call, &steps, REPEAT_SHARES_OUTCOME,
                 json_pack("{sI}", "files_written", (json_int_t)json_array_size(entries)), error);
}

static int set_times(struct call *call, struct error *error)
{
    AUTO_FILE_STEPS struct file_steps steps = {0};
    struct message request = {MESSAGE_FILE_SET_TIME};
    json_t *entries = NULL;
    json_t *entry;
    size_t index;

    if (file_request_read(call, NULL, &request, error) < 0 ||
        read_entries(call, &entries, error) < 0)
        return -1;
    json_array_foreach (entries, index, entry) {
        if (file_field_path(entry, "path", &request.file.path, error) < 0 ||
            field_require(entry, "modified_at", error) < 0 ||
            field_time(entry, "modified_at", &request.file.modified_ms, error) < 0)
            return FAIL_WRAP(error, "entry %zu", index);
        file_steps_add(&steps, &request);
    }
    file_steps_add(&steps, &(struct message){MESSAGE_END});
    return apply(call, &steps, REPEAT_RUNS_AGAIN, json_pack("{sb}", "ok", true), error);
}

static int make_directory(struct call *call, struct error *error)
{
    struct message request = {MESSAGE_FILE_MKDIR, .file.parents = true};

    if (read_with_parents(call, "path", &request, error) < 0 ||
        file_field_mode(call->body, &request.file.mode, error) < 0)
        return -1;
    return apply_one(call, &request, REPEAT_RUNS_AGAIN, error);
}

static int remove_path(struct call *call, struct error *error)
{
    struct message request = {MESSAGE_FILE_REMOVE};

    if (file_request_read(call, "path", &request, error) < 0 ||
        field_boolean(call->body, "recursive", &request.file.recursive, error) < 0)
        return -1;
    return apply_one(call, &request, REPEAT_RUNS_AGAIN, error);
}

static int rename_path(struct call *call, struct error *error)
{
    struct message request = {MESSAGE_FILE_RENAME};

    if (file_request_read(call, "old_path", &request, error) < 0 ||
        file_field_path(call->body, "new_path", &request.file.other, error) < 0)
        return -1;
    return apply_one(call, &request, REPEAT_SHARES_OUTCOME, error);
}

static int make_symlink(struct call *call, struct error *error)
{
    struct message request = {MESSAGE_FILE_SYMLINK};

    if (read_with_parents(call, "path", &request, error) < 0 ||
        file_field_path(call->body, "target", &request.file.other, error) < 0)
        return -1;
    return apply_one(call, &request, REPEAT_SHARES_OUTCOME, error);
}

const struct route file_change_routes[] = {
    {"POST", "/v1/sandboxes/{sandbox_id}/files:write", write_file, BODY_JSON,
     .body_max = WRITE_BODY_MAX},
    {"POST", "/v1/sandboxes/{sandbox_id}/files:write_batch", write_batch, BODY_JSON,
     .body_max = BATCH_BODY_MAX},
    {"POST", "/v1/sandboxes/{sandbox_id}/files:mkdir", make_directory, BODY_JSON},
    {"POST", "/v1/sandboxes/{sandbox_id}/files:remove", remove_path, BODY_JSON},
    {"POST", "/v1/sandboxes/{sandbox_id}/files:rename", rename_path, BODY_JSON},
    {"POST", "/v1/sandboxes/{sandbox_id}/files:symlink", make_symlink, BODY_JSON},
    {"POST", "/v1/sandboxes/{sandbox_id}/files:set_times", set_times, BODY_JSON},
    {0},
};
