#include "core/query.h"

#include "base/memory.h"

/* An answer is `first`, then any `repeated` ones, then `last`. 0 stands for none. */
struct answer_shape {
    enum message_type first;
    enum message_type repeated;
    enum message_type last;
    uint64_t allowance; /* how many may be repeated; for DATA, how many bytes */
};

struct query {
    struct guest_stream *stream;
    const struct query_handler *handler;
    void *owner;
    struct answer_shape expected; /* what is still to come */
    bool is_about_a_path;
    bool is_writing;
    bool is_delivering;
    struct buffer process; /* a PROCESS whose strings still arrive, encoded */
    struct buffer strings;
};

static struct answer_shape answer_to(const struct message *request)
{
    switch (request->type) {
    case MESSAGE_GET_USAGE:
        return (struct answer_shape){.last = MESSAGE_USAGE};
    case MESSAGE_GET_PROCESS:
        return (struct answer_shape){.last = MESSAGE_PROCESS};
    case MESSAGE_FILE_STAT:
    case MESSAGE_WATCHER_CREATE:
        return (struct answer_shape){.last = MESSAGE_ENTRY};
    case MESSAGE_PROCESSES:
        return (struct answer_shape){0, MESSAGE_PROCESS, MESSAGE_OK, RUNNING_PROCESSES_MAX};
    case MESSAGE_FILE_LIST:
        return (struct answer_shape){0, MESSAGE_ENTRY, MESSAGE_OK, request->file.entries_max};
    case MESSAGE_FILE_READ:
        return (struct answer_shape){MESSAGE_ENTRY, MESSAGE_DATA, MESSAGE_END,
                                     request->file.length};
    case MESSAGE_FILE_WRITE:
    case MESSAGE_FILE_MKDIR:
    case MESSAGE_FILE_RENAME:
        return (struct answer_shape){request->file.detailed ? MESSAGE_ENTRY : 0,
                                     .last = MESSAGE_OK};
    case MESSAGE_FILE_BATCH:
        /* Each detailed FILE_WRITE in it adds to the allowance. */
        return (struct answer_shape){0, MESSAGE_ENTRY, MESSAGE_OK, 0};
    case MESSAGE_FILE_WATCH:
        return (struct answer_shape){MESSAGE_ENTRY, MESSAGE_CHANGE, 0, UINT64_MAX};
    case MESSAGE_WATCHER_POLL:
        return (struct answer_shape){0, MESSAGE_CHANGE, MESSAGE_OK, POLLED_CHANGES_MAX};
    default:
        return (struct answer_shape){.last = MESSAGE_OK};
    }
}

static bool accept_reply(struct answer_shape *expected, const struct message *reply)
{
    if (expected->first) {
        bool matches = reply->type == expected->first;

        expected->first = 0;
        return matches;
    }
    if (reply->type != expected->repeated)
        return reply->type == expected->last;

    uint64_t cost = reply->type == MESSAGE_DATA ? reply->data.length : 1;
    if (cost == 0 || cost > expected->allowance)
        return false;
    expected->allowance -= cost;
    return true;
}

static void finish(struct query *query, const struct error *error)
{
    const struct query_handler *handler = query->handler;
    void *owner = query->owner;

    query_cancel(query);
    handler->on_done(owner, error);
}

static void query_free(struct query *query)
{
    buffer_release(&query->process);
    buffer_release(&query->strings);
    free(query);
}

/* False if the owner canceled the query. */
static bool deliver(struct query *query, const struct message *reply)
{
    if (reply->type == MESSAGE_OK || reply->type == MESSAGE_END || !query->handler->on_reply)
        return true;
    query->is_delivering = true;
    query->handler->on_reply(query->owner, reply);
    query->is_delivering = false;
    if (query->stream)
        return true;
    query_free(query);
    return false;
}

static void take_reply(struct query *query, const struct message *reply)
{
    struct error error;

    /* A watched directory may be quiet for ever. */
    if (!query->expected.last)
        guest_stream_set_timeout(query->stream, 0);
    if ((query->is_writing && reply->type != query->expected.repeated) ||
        !accept_reply(&query->expected, reply)) {
        guest_blame(&error);
        finish(query, &error);
    } else if (deliver(query, reply) && reply->type == query->expected.last) {
        finish(query, NULL);
    }
}

static void gather_strings(struct query *query, const struct message *reply)
{
    struct message whole;
    struct error error;

    CHECK(message_decode(buffer_span(&query->process), &whole));
    size_t missing = whole.process.strings_size - query->strings.length;
    if (reply->type != MESSAGE_DATA || reply->data.length == 0 || reply->data.length > missing) {
        guest_blame(&error);
        finish(query, &error);
        return;
    }
    buffer_append_span(&query->strings, reply->data);
    if (reply->data.length < missing)
        return;

    /* The owner may end the query while it looks at these. */
    struct buffer process = query->process;
    struct buffer strings = query->strings;
    query->process = query->strings = (struct buffer){0};
    whole.process.strings = buffer_span(&strings);
    take_reply(query, &whole);
    buffer_release(&process);
    buffer_release(&strings);
}

static void on_message(void *owner, const struct message *reply)
{
    struct query *query = owner;

    if (query->process.length > 0)
        gather_strings(query, reply);
    else if (reply->type == MESSAGE_PROCESS && reply->process.strings_size > 0)
        message_encode(reply, &query->process);
    else
        take_reply(query, reply);
}

static void on_drain(void *owner)
{
    struct query *query = owner;

    if (query->is_writing)
        guest_stream_set_timeout(query->stream, 0);
    if (query->handler->on_drain)
        query->handler->on_drain(query->owner);
}

static void on_failure(void *owner, const struct error *error)
{
    struct query *query = owner;
    struct error detailed = *error;

    if (query->is_about_a_path && error->code == ERROR_NOT_FOUND)
        error_add_detail(&detailed, "resource", "path");
    query->stream = NULL;
    finish(query, &detailed);
}

struct query *query_start(struct sandbox *sandbox, const struct message *request,
                          const struct query_handler *handler, void *owner, struct error *error)
{
    static const struct guest_handler guest_handler = {on_message, on_drain, on_failure};
    AUTO_FREE struct query *query = NEW(struct query);

    query->handler = handler;
    query->owner = owner;
    query->expected = answer_to(request);
    query->is_about_a_path =
        (request->type >= MESSAGE_FILE_STAT && request->type <= MESSAGE_FILE_BATCH) ||
        request->type == MESSAGE_FILE_SET_TIME || request->type == MESSAGE_FILE_WATCH ||
        request->type == MESSAGE_WATCHER_CREATE;
    query->is_writing = request->type == MESSAGE_FILE_WRITE ||
                        request->type == MESSAGE_FILE_SET_TIME ||
                        request->type == MESSAGE_FILE_BATCH || request->type == MESSAGE_INPUT;
    query->stream = sandbox_open_stream(sandbox, request, &guest_handler, query, error);
    if (!query->stream)
        return NULL;
    /* While it is the owner's turn to send, silence is not the guest's fault. */
    if (query->is_writing)
        guest_stream_set_timeout(query->stream, 0);
    return TAKE(query);
}

void query_cancel(struct query *query)
{
    if (!query)
        return;
    guest_stream_close(TAKE(query->stream));
    if (!query->is_delivering)
        query_free(query);
}

/* Once there is no room, it is the guest's turn. */
static bool note_room(struct query *query, bool has_room)
{
    if (!has_room)
        guest_stream_set_timeout(query->stream, GUEST_REPLY_TIMEOUT_MS);
    return has_room;
}

bool query_write(struct query *query, struct span content)
{
    return note_room(query, guest_stream_send_data(query->stream, content));
}

bool query_write_message(struct query *query, const struct message *message)
{
    if (message->type == MESSAGE_FILE_WRITE && message->file.detailed)
        query->expected.allowance++;
    return note_room(query, guest_stream_send(query->stream, message));
}

void query_write_end(struct query *query)
{
    query->is_writing = false;
    guest_stream_send(query->stream, &(struct message){MESSAGE_END});
    guest_stream_set_timeout(query->stream, GUEST_REPLY_TIMEOUT_MS);
}

void query_pause(struct query *query)
{
    guest_stream_pause(query->stream);
}

void query_resume(struct query *query)
{
    guest_stream_resume(query->stream);
}
