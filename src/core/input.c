#include "core/input.h"

#include "base/memory.h"
#include "core/query.h"

struct entry {
    struct list node;
    struct input_item item;
    size_t replies_due;
    uint8_t bytes[];
};

struct input {
    struct core *core;
    struct session_record session;
    const struct input_handler *handler;
    void *owner;

    bool has_started;
    bool owes_drain;
    size_t backlog;
    struct list unsent;

    struct guest_stream *stdin_stream; /* opened on first use */
    struct list unacknowledged;
    bool stdin_has_ended;

    struct query *control; /* one signal or resize at a time, which keeps them in order */
    struct entry *control_entry;
};

static size_t entry_size(const struct input_item *item)
{
    return sizeof(struct entry) + item->bytes.length;
}

static void complete(struct input *input, struct entry *entry, const struct error *error)
{
    list_remove(&entry->node);
    input->backlog -= entry_size(&entry->item);
    input->handler->on_done(input->owner, &entry->item, error);
    free(entry);
    if (input->owes_drain && input->backlog <= INPUT_BACKLOG_MAX) {
        input->owes_drain = false;
        input->handler->on_drain(input->owner);
    }
}

static void on_stdin_failure(void *owner, const struct error *error)
{
    struct input *input = owner;

    input->stdin_stream = NULL;
    /* Later bytes would follow a hole. */
    input->stdin_has_ended = true;
    LIST_EACH (entry, &input->unacknowledged, struct entry, node)
        complete(input, entry, error);
}

static void on_stdin_reply(void *owner, const struct message *reply)
{
    struct input *input = owner;
    struct entry *entry = LIST_FIRST(&input->unacknowledged, struct entry, node);
    struct error error;

    if (!entry || reply->type != MESSAGE_OK) {
        guest_stream_close(input->stdin_stream);
        guest_blame(&error);
        on_stdin_failure(input, &error);
    } else if (--entry->replies_due == 0) {
        if (entry->item.kind == INPUT_END)
            guest_stream_close(TAKE(input->stdin_stream));
        complete(input, entry, NULL);
    }
}

static struct sandbox *find_sandbox(const struct input *input, struct error *error)
{
    return sandbox_find(input->core, input->session.tenant, input->session.sandbox_id, error);
}

static int open_stdin(struct input *input, struct error *error)
{
    static const struct guest_handler handler = {.on_message = on_stdin_reply,
                                                 .on_failure = on_stdin_failure};
    struct message request = {MESSAGE_STDIN, .target = {input->session.id}};

    struct sandbox *sandbox = find_sandbox(input, error);
    if (!sandbox)
        return -1;
    input->stdin_stream = sandbox_open_stream(sandbox, &request, &handler, input, error);
    if (!input->stdin_stream)
        return -1;
    /* A process may take as long as it likes to read. */
    guest_stream_set_timeout(input->stdin_stream, 0);
    return 0;
}

static int send_to_stdin(struct input *input, struct entry *entry, struct error *error)
{
    struct span rest = entry->item.bytes;
    struct message message = {entry->item.kind == INPUT_END ? MESSAGE_END : MESSAGE_DATA};

    if (input->stdin_has_ended)
        return FAIL(error, ERROR_PRECONDITION, "the standard input of the process is closed");
    if (!input->stdin_stream && open_stdin(input, error) < 0)
        return -1;
    do {
        CHECK(span_take(&rest, LESSER(rest.length, MESSAGE_DATA_MAX), &message.data));
        guest_stream_send(input->stdin_stream, &message);
        entry->replies_due++;
    } while (rest.length > 0);
    input->stdin_has_ended = entry->item.kind == INPUT_END;
    list_append(&input->unacknowledged, &entry->node);
    return 0;
}

static void send_unsent(struct input *input);

static void on_control_done(void *owner, const struct error *error)
{
    struct input *input = owner;

    input->control = NULL;
    complete(input, TAKE(input->control_entry), error);
    send_unsent(input);
}

static int send_control(struct input *input, struct entry *entry, struct error *error)
{
    static const struct query_handler handler = {.on_done = on_control_done};
    const struct input_item *item = &entry->item;
    const char *id = input->session.id;
    struct message signal = {MESSAGE_SIGNAL, .signal = {{id}, item->signal}};
    struct message resize = {MESSAGE_RESIZE, .resize = {{id}, item->columns, item->rows}};

    struct sandbox *sandbox = find_sandbox(input, error);
    if (!sandbox)
        return -1;
    input->control = query_start(sandbox, item->kind == INPUT_SIGNAL ? &signal : &resize, &handler,
                                 input, error);
    if (!input->control)
        return -1;
    input->control_entry = entry;
    return 0;
}

static void send_unsent(struct input *input)
{
    struct error error;

    LIST_EACH (entry, &input->unsent, struct entry, node) {
        bool is_control = entry->item.kind == INPUT_SIGNAL || entry->item.kind == INPUT_RESIZE;

        if (!input->has_started || input->control)
            return;
        list_remove(&entry->node);
        if ((is_control ? send_control : send_to_stdin)(input, entry, &error) < 0)
            complete(input, entry, &error);
    }
}

struct input *input_new(struct core *core, const struct session_record *session,
                        const struct input_handler *handler, void *owner)
{
    struct input *input = NEW(struct input);

    input->core = core;
    input->session = *session;
    input->handler = handler;
    input->owner = owner;
    input->stdin_has_ended = !session->takes_input;
    list_init(&input->unsent);
    list_init(&input->unacknowledged);
    return input;
}

void input_start(struct input *input)
{
    input->has_started = true;
    send_unsent(input);
}

void input_free(struct input *input)
{
    if (!input)
        return;
    guest_stream_close(input->stdin_stream);
    query_cancel(input->control);
    free(input->control_entry);
    LIST_EACH (entry, &input->unsent, struct entry, node)
        free(entry);
    LIST_EACH (entry, &input->unacknowledged, struct entry, node)
        free(entry);
    free(input);
}

bool input_send(struct input *input, const struct input_item *item)
{
    struct entry *entry = xzalloc(entry_size(item));

    entry->item = *item;
    entry->item.bytes.data = entry->bytes;
    if (item->bytes.length > 0)
        memcpy(entry->bytes, item->bytes.data, item->bytes.length);
    input->backlog += entry_size(item);
    list_append(&input->unsent, &entry->node);
    send_unsent(input);
    input->owes_drain = input->backlog > INPUT_BACKLOG_MAX;
    return !input->owes_drain;
}
