#include "guest/watchers.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "base/text.h"
#include "guest/file_watch.h"
#include "guest/loop.h"

#define WATCHERS_MAX 128
/* A poll ends early after this much, and leaves the rest for the next. */
#define POLLED_BYTES_MAX MIB(1)

struct watcher {
    struct exchange exchange; /* its stream is NULL between requests */
    struct list node;
    struct watch socket;
    char id[WATCHER_ID_SIZE];
    bool is_kept;

    enum message_type request;
    /* A poll that ends early leaves its question behind, and only the latest answer counts. */
    unsigned open_questions;
    size_t changes_sent;
    size_t bytes_sent;
};

static struct list watchers = {&watchers, &watchers};

static enum progress pass_on(struct watcher *watcher, struct span message)
{
    struct stream *stream = watcher->exchange.stream;

    if (message.data[0] == MESSAGE_OK)
        return --watcher->open_questions == 0 ? reply_ok(stream) : PROGRESS_WAITING;
    stream_send_encoded(stream, message);
    if (message.data[0] == MESSAGE_ERROR)
        return PROGRESS_DONE;
    if (watcher->request == MESSAGE_WATCHER_CREATE) {
        watcher->is_kept = true;
        return PROGRESS_DONE;
    }
    watcher->changes_sent++;
    watcher->bytes_sent += message.length;
    return PROGRESS_WAITING;
}

static bool is_poll_full(const struct watcher *watcher)
{
    return watcher->request == MESSAGE_WATCHER_POLL &&
           (watcher->changes_sent == POLLED_CHANGES_MAX || watcher->bytes_sent >= POLLED_BYTES_MAX);
}

static enum progress advance_watcher(struct exchange *exchange, struct error *error)
{
    struct watcher *watcher = CONTAINER_OF(exchange, struct watcher, exchange);
    struct stream *stream = exchange->stream;
    enum progress progress = PROGRESS_WAITING;

    if (stream->peer_closed)
        return PROGRESS_DONE;
    while (progress == PROGRESS_WAITING && stream_can_send(stream)) {
        if (is_poll_full(watcher))
            return reply_ok(stream);

        struct span message;
        enum progress taken = worker_take_reply(watcher->socket.fd, &message);
        if (taken == PROGRESS_WAITING)
            break;
        if (taken == PROGRESS_FAILED)
            return FAIL(error, ERROR_PRECONDITION, "the watcher has ended");
        progress = pass_on(watcher, message);
    }
    watch_set(&watcher->socket, stream_can_send(stream) ? EPOLLIN : 0);
    return progress;
}

static void release_watcher(struct exchange *exchange)
{
    struct watcher *watcher = CONTAINER_OF(exchange, struct watcher, exchange);

    exchange->stream = NULL;
    watch_set(&watcher->socket, 0);
    if (watcher->is_kept)
        return;
    watch_close(&watcher->socket);
    list_remove(&watcher->node);
    free(watcher);
}

static void on_socket_ready(struct watch *watch)
{
    stream_mark_ready(CONTAINER_OF(watch, struct watcher, socket)->exchange.stream);
}

static enum progress serve(struct watcher *watcher, struct stream *stream,
                           enum message_type request)
{
    watcher->exchange = (struct exchange){advance_watcher, release_watcher, stream};
    watcher->request = request;
    watcher->changes_sent = 0;
    watcher->bytes_sent = 0;
    return exchange_begin(&watcher->exchange);
}

enum progress handle_watch(struct stream *stream, const struct message *request,
                           struct error *error)
{
    if (list_count(&watchers) >= WATCHERS_MAX)
        return FAIL(error, ERROR_BUSY, "the sandbox has %d watchers already", WATCHERS_MAX);

    int socket = worker_run_apart(request, file_watch_job);
    if (socket < 0)
        return FAIL(error, ERROR_BUSY, "cannot start a watcher: %s", strerror(errno));

    struct watcher *watcher = NEW(struct watcher);
    watcher->socket = (struct watch){.fd = socket, .on_ready = on_socket_ready};
    if (request->type == MESSAGE_WATCHER_CREATE)
        text_copy(watcher->id, sizeof(watcher->id), request->file.watcher);
    list_append(&watchers, &watcher->node);
    return serve(watcher, stream, request->type);
}

static struct watcher *find(const char *id, struct error *error)
{
    LIST_EACH (watcher, &watchers, struct watcher, node) {
        if (watcher->is_kept && text_equal(watcher->id, id))
            return watcher;
    }
    error_set(error, ERROR_NOT_FOUND, "there is no watcher %s", id);
    return NULL;
}

enum progress handle_watcher_poll(struct stream *stream, const struct message *request,
                                  struct error *error)
{
    static const uint8_t question = MESSAGE_PING;
    struct watcher *watcher = find(request->file.watcher, error);

    if (!watcher)
        return PROGRESS_FAILED;
    if (watcher->exchange.stream)
        return FAIL(error, ERROR_BUSY, "the watcher is being polled already");
    /* This fails if the child has ended, which reading will show, or has many questions open. */
    if (send(watcher->socket.fd, &question, sizeof(question), MSG_DONTWAIT) > 0)
        watcher->open_questions++;
    return serve(watcher, stream, request->type);
}

enum progress handle_watcher_remove(struct stream *stream, const struct message *request,
                                    struct error *error)
{
    struct watcher *watcher = find(request->file.watcher, error);

    if (!watcher)
        return PROGRESS_FAILED;
    /* A poll that is under way finishes first. */
    watcher->is_kept = false;
    if (!watcher->exchange.stream)
        release_watcher(&watcher->exchange);
    return reply_ok(stream);
}
