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
    struct span unsent; /* of the steps */
    struct query *query;
};

void file_steps_add(struct file_steps *steps, const struct message *message)
{
    AUTO_BUFFER struct buffer encoded = {0};

    message_encode(message, &encoded);
    buffer_append_u32(&steps->encoded, (uint32_t)encoded.length);
    buffer_append_span(&steps->encoded, buffer_span(&encoded));
}

void file_steps_add_content(struct file_steps *steps, struct span content)
{
    struct message piece = {MESSAGE_DATA};

    while (content.length > 0 &&
           span_take(&content, LESSER(content.length, MESSAGE_DATA_MAX), &piece.data))
        file_steps_add(steps, &piece);
    file_steps_add(steps, &(struct message){MESSAGE_END});
}

static struct message take_step(struct span *steps)
{
    struct message message;
    struct span encoded;
    uint32_t length;

    CHECK(span_take_u32(steps, &length) && span_take(steps, length, &encoded) &&
          message_decode(encoded, &message));
    return message;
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

/* A message at a time, so that the stream never holds a second copy of it all. */
static void send_more(void *owner)
{
    struct file_change *change = owner;

    while (change->unsent.length > 0) {
        struct message message = take_step(&change->unsent);

        if (change->unsent.length == 0)
            query_write_end(change->query);
        else if (!query_write_message(change->query, &message))
            return;
    }
}

static void on_done(void *owner, const struct error *error)
{
    struct file_change *change = owner;

    change->query = NULL;
    finish(change, error);
}

static int send_request(struct file_change *change, struct sandbox *sandbox, struct error *error)
{
    static const struct query_handler handler = {.on_drain = send_more, .on_done = on_done};
    struct message request = take_step(&change->unsent);

    change->query = query_start(sandbox, &request, &handler, change, error);
    if (!change->query)
        return -1;
    send_more(change);
    return 0;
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

/* A tenant's own changes count twice, so one whose guests stall leaves room for the others. */
static int check_room(const struct sandbox *sandbox, size_t bytes, struct error *error)
{
    size_t count = 0;

    LIST_EACH (change, &sandbox->core->file_changes, struct file_change, node) {
        size_t weight = text_equal(change->tenant, sandbox->record.tenant) ? 2 : 1;

        bytes += weight * change->steps.encoded.length;
        count += weight;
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
    change->unsent = buffer_span(&change->steps.encoded);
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
        if (check_room(sandbox, steps->encoded.length, error) < 0)
            return -1;
        change = change_new(sandbox, steps, idempotency);
        if (send_request(change, sandbox, error) < 0) {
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
