#include "core/file_change.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/query.h"

struct file_change {
    struct list node; /* in core->file_changes */
    struct list waiters;
    struct core *core;
    char tenant[TENANT_NAME_SIZE];
    char sandbox_id[ID_SIZE];
    /* These two are NULL without an Idempotency-Key. */
    char *route;
    char *key;
    char fingerprint[SHA256_HEX_SIZE];

    struct file_steps steps;
    struct span later_steps;
    struct span unsent; /* of the current step's content */
    struct query *query;
};

static void append_sized(struct buffer *to, struct span bytes)
{
    buffer_append_u32(to, (uint32_t)bytes.length);
    buffer_append_span(to, bytes);
}

static struct span take_sized(struct span *from)
{
    uint32_t length;
    struct span bytes;

    CHECK(span_take_u32(from, &length) && span_take(from, length, &bytes));
    return bytes;
}

void file_steps_add(struct file_steps *steps, const struct message *request, struct span content)
{
    AUTO_BUFFER struct buffer encoded = {0};

    message_encode(request, &encoded);
    append_sized(&steps->encoded, buffer_span(&encoded));
    append_sized(&steps->encoded, content);
}

void file_steps_release(struct file_steps *steps)
{
    buffer_release(&steps->encoded);
}

static void remember(const struct file_change *change)
{
    struct idempotency idempotency = {change->tenant, change->route, change->key};
    struct error error;

    text_copy(idempotency.fingerprint, sizeof(idempotency.fingerprint), change->fingerprint);
    if (store_put_idempotent(change->core->store, &idempotency, change->sandbox_id,
                             FILE_CHANGE_MEMORY_MS, &error) < 0)
        log_warning("cannot remember a file change: %s", error.message);
}

static void finish(struct file_change *change, const struct error *error)
{
    struct file_waiter *waiter;

    list_remove(&change->node);
    if (!error && change->key)
        remember(change);
    while ((waiter = LIST_FIRST(&change->waiters, struct file_waiter, node))) {
        list_remove(&waiter->node);
        waiter->on_done(waiter, error);
    }
    query_cancel(change->query);
    file_steps_release(&change->steps);
    free(change->route);
    free(change->key);
    free(change);
}

/* A piece at a time, so that the stream never holds a second copy of it all. */
static void send_content(struct file_change *change)
{
    struct span piece;
    bool has_room = true;

    while (has_room && change->unsent.length > 0 &&
           span_take(&change->unsent, LESSER(change->unsent.length, MESSAGE_DATA_MAX), &piece))
        has_room = query_write(change->query, piece);
    if (change->unsent.length == 0)
        query_write_end(change->query);
}

static void on_drain(void *owner)
{
    struct file_change *change = owner;

    if (change->unsent.length > 0)
        send_content(change);
}

static void on_step_done(void *owner, const struct error *error);

static int start_step(struct file_change *change, struct error *error)
{
    static const struct query_handler handler = {.on_drain = on_drain, .on_done = on_step_done};
    struct message request;

    struct sandbox *sandbox = sandbox_find(change->core, change->tenant, change->sandbox_id, error);
    if (!sandbox)
        return -1;
    CHECK(message_decode(take_sized(&change->later_steps), &request));
    change->unsent = take_sized(&change->later_steps);
    change->query = query_start(sandbox, &request, &handler, change, error);
    if (!change->query)
        return -1;
    if (request.type == MESSAGE_FILE_WRITE)
        send_content(change);
    return 0;
}

static void on_step_done(void *owner, const struct error *error)
{
    struct file_change *change = owner;
    struct error next_error;

    change->query = NULL;
    if (error || change->later_steps.length == 0)
        finish(change, error);
    else if (start_step(change, &next_error) < 0)
        finish(change, &next_error);
}

static struct file_change *find_twin(struct core *core, const struct idempotency *idempotency)
{
    LIST_EACH (change, &core->file_changes, struct file_change, node) {
        if (change->key && text_equal(change->key, idempotency->key) &&
            text_equal(change->route, idempotency->route) &&
            text_equal(change->tenant, idempotency->tenant))
            return change;
    }
    return NULL;
}

static int check_room(struct core *core, size_t bytes, struct error *error)
{
    size_t count = 0;

    LIST_EACH (change, &core->file_changes, struct file_change, node) {
        bytes += change->steps.encoded.length;
        count++;
    }
    if (count >= FILE_CHANGES_MAX || bytes > FILE_CHANGES_BYTES_MAX)
        return FAIL(error, ERROR_BUSY, "too many file changes are in progress");
    return 0;
}

static struct file_change *change_new(struct sandbox *sandbox, struct file_steps *steps,
                                      const struct idempotency *idempotency)
{
    struct file_change *change = NEW(struct file_change);

    list_append(&sandbox->core->file_changes, &change->node);
    list_init(&change->waiters);
    change->core = sandbox->core;
    text_copy(change->tenant, sizeof(change->tenant), sandbox->record.tenant);
    text_copy(change->sandbox_id, sizeof(change->sandbox_id), sandbox->record.id);
    if (idempotency) {
        change->route = xstrdup(idempotency->route);
        change->key = xstrdup(idempotency->key);
        text_copy(change->fingerprint, sizeof(change->fingerprint), idempotency->fingerprint);
    }
    change->steps = *steps;
    *steps = (struct file_steps){0};
    change->later_steps = buffer_span(&change->steps.encoded);
    return change;
}

int file_change_start(struct sandbox *sandbox, struct file_steps *steps,
                      const struct idempotency *idempotency, struct file_waiter *waiter,
                      struct error *error)
{
    struct file_change *change = idempotency ? find_twin(sandbox->core, idempotency) : NULL;

    if (change && !text_equal(change->fingerprint, idempotency->fingerprint)) {
        error_set(error, ERROR_CONFLICT, "this Idempotency-Key is in use by a different request");
        error_add_detail(error, "reason", "idempotency_conflict");
        return -1;
    }
    if (!change) {
        if (check_room(sandbox->core, steps->encoded.length, error) < 0)
            return -1;
        change = change_new(sandbox, steps, idempotency);
        if (start_step(change, error) < 0) {
            finish(change, error);
            return -1;
        }
    }
    list_append(&change->waiters, &waiter->node);
    return 0;
}

void file_changes_abandon(struct core *core)
{
    struct error error;

    error_set(&error, ERROR_UNAVAILABLE, "the server is stopping");
    LIST_EACH (change, &core->file_changes, struct file_change, node)
        finish(change, &error);
}
