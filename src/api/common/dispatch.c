#include "api/common/dispatch.h"

#include <ctype.h>

#include "api/common/body.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

/* Collected bodies are held whole, so one tenant may have only this much of them in flight. */
#define TENANT_BODIES_MAX MIB(256)

static const struct call_watcher no_watcher;

/* The life of a call. */

static void forward_body(void *context, struct span content)
{
    struct call *call = context;

    if (call->watcher->on_body)
        call->watcher->on_body(call->watcher_context, content);
}

static void forward_body_end(void *context)
{
    struct call *call = context;

    if (call->watcher->on_body_end)
        call->watcher->on_body_end(call->watcher_context);
}

static void forward_drain(void *context)
{
    struct call *call = context;

    if (call->watcher->on_drain)
        call->watcher->on_drain(call->watcher_context);
}

static void close_call(void *context)
{
    struct call *call = context;

    if (call->watcher->on_close)
        call->watcher->on_close(call->watcher_context);
    call_log(call);
    list_remove(&call->node);
    route_match_release(&call->match);
    json_decref(call->body);
    free(call->idempotency_route);
    free(call);
}

static bool is_request_id(const char *text)
{
    size_t length = 0;

    while (isalnum((unsigned char)text[length]) || (text[length] && strchr("._:-", text[length])))
        length++;
    return !text[length] && length > 0 && length < REQUEST_ID_SIZE;
}

static void choose_request_id(struct call *call)
{
    const char *offered = call_header(call, "X-Request-Id");

    if (!offered || !*offered)
        offered = call_header(call, "X-Correlation-Id");
    if (offered && is_request_id(offered))
        text_copy(call->request_id, sizeof(call->request_id), offered);
    else
        id_generate(call->request_id, "req_");
}

struct call *call_open(struct api *api, struct http_exchange *exchange, call_refuser *refuse)
{
    static const struct http_watcher watcher = {forward_body, forward_body_end, forward_drain,
                                                close_call};
    struct call *call = NEW(struct call);

    call->api = api;
    call->core = api->core;
    call->exchange = exchange;
    call->refuse = refuse;
    call->opened_ms = clock_monotonic_ms();
    call->watcher = &no_watcher;
    list_append(&api->calls, &call->node);
    http_watch(exchange, &watcher, call);
    choose_request_id(call);
    return call;
}

struct call *call_of_exchange(struct api *api, const struct http_exchange *exchange)
{
    LIST_EACH (call, &api->calls, struct call, node) {
        if (call->exchange == exchange)
            return call;
    }
    return NULL;
}

void call_interrupt(struct call *call, int status, const char *message)
{
    struct error error;

    /* A refusal starts with no fields. */
    http_reply_field(call->exchange, "X-Request-Id", call->request_id);
    if (call->watcher->on_interrupt)
        call->watcher->on_interrupt(call->watcher_context);
    error_set(&error, status == 503 ? ERROR_UNAVAILABLE : ERROR_INVALID, "%s", message);
    call_fail_with_status(call, status, &error);
}

/* Routing and access. */

const struct route *call_route(struct call *call, const struct route *const *tables,
                               const char *path)
{
    const char *method = http_request_head(call->exchange)->method;
    const struct route *neighbour = NULL;

    for (; *tables; tables++) {
        for (const struct route *route = *tables; route->method; route++) {
            if (!route_match(route->path, path, NULL))
                continue;
            if (route_accepts(route, method) && route_match(route->path, path, &call->match))
                return call->route = route;
            neighbour = route;
        }
    }
    return neighbour;
}

int call_refuse_unrouted(struct call *call, const struct route *const *tables, const char *path,
                         struct error *error)
{
    AUTO_BUFFER struct buffer allowed = {0};

    for (; *tables; tables++) {
        for (const struct route *route = *tables; route->method; route++) {
            if (route_match(route->path, path, NULL))
                buffer_printf(&allowed, "%s%s%s", allowed.length ? ", " : "", route->method,
                              route_accepts(route, "HEAD") ? ", HEAD" : "");
        }
    }
    if (allowed.length == 0)
        return FAIL(error, ERROR_NOT_FOUND, "there is no route %s", path);
    http_reply_field(call->exchange, "Allow", buffer_text(&allowed));
    return FAIL(error, ERROR_METHOD, "this route takes %s, not %s", buffer_text(&allowed),
                http_request_head(call->exchange)->method);
}

int call_authenticate(struct call *call, struct error *error)
{
    const struct http_head *head = http_request_head(call->exchange);
    const char *key = call_bearer_token(call);

    if (http_head_count(head, "Authorization") > 1 || http_head_count(head, "X-API-Key") > 1)
        return FAIL(error, ERROR_UNAUTHORIZED, "the request repeats the header with its API key");
    if (!key)
        key = call_header(call, "X-API-Key");
    if (!key)
        return FAIL(error, ERROR_UNAUTHORIZED,
                    "send an API key, as \"Authorization: Bearer KEY\" or \"X-API-Key: KEY\"");
    if (key_authenticate(call->core, key, &call->key, error) < 0)
        return -1;
    call->tenant = call->key.tenant;
    return call_claim(call, call->tenant, error);
}

/* Bodies. */

/* jansson ends a complaint with the text that it stopped at. */
static int drop_quotation(struct error *error)
{
    char *quotation = strstr(error->message, " near '");

    if (quotation)
        *quotation = '\0';
    return -1;
}

static int handle_collected(struct call *call, struct span text, struct error *error)
{
    if (text.length == 0 && call->route->body == BODY_JSON_OPTIONAL)
        call->body = json_object();
    else if (call->route->body != BODY_BYTES && body_parse(text, &call->body, error) < 0)
        return call->route->body == BODY_JSON_SECRET ? drop_quotation(error) : -1;
    return call->route->handle(call, error);
}

static void on_collected(void *context)
{
    struct call *call = context;
    struct span text = http_body_collected(call->exchange);
    struct error error;

    call->body_reserved = text.length;
    call_watch(call, &no_watcher, NULL);
    call->core->request_id = call->request_id;
    /* A body can be dragged out for hours, and the key may have been revoked meanwhile. */
    if ((*call->key.id && call_authenticate(call, &error) < 0) ||
        handle_collected(call, text, &error) < 0)
        call_fail(call, &error);
    call->core->request_id = NULL;
}

int call_reserve_body(struct call *call, size_t size, struct error *error)
{
    size_t reserved = size;

    LIST_EACH (other, &call->api->calls, struct call, node) {
        if (other != call && text_equal(other->key.tenant, call->key.tenant))
            reserved += other->body_reserved;
    }
    if (reserved > TENANT_BODIES_MAX)
        return FAIL(error, ERROR_BUSY, "this tenant is sending too many large requests at once");
    call->body_reserved = size;
    return 0;
}

static int collect(struct call *call, struct error *error)
{
    static const struct call_watcher collector = {.on_body_end = on_collected};
    const struct http_head *head = http_request_head(call->exchange);
    size_t limit = call->route->body_max ? call->route->body_max : BODY_DEFAULT_MAX;
    size_t size = head->is_chunked ? limit : LESSER(head->content_length, limit);

    if (size == 0)
        return handle_collected(call, span_of("", 0), error);
    if (call->route->body != BODY_BYTES &&
        !http_head_lists(head, "Content-Type", "application/json"))
        return FAIL(error, ERROR_MEDIA_TYPE,
                    "send the body with the header \"Content-Type: application/json\"");
    if (call_header(call, "Content-Encoding") &&
        !http_head_lists(head, "Content-Encoding", "identity"))
        return FAIL(error, ERROR_MEDIA_TYPE, "a JSON body cannot have a Content-Encoding");
    if (call_reserve_body(call, size, error) < 0)
        return -1;
    call_watch(call, &collector, call);
    if (call->route->body == BODY_JSON_SECRET)
        http_body_keep_secret(call->exchange, size);
    http_body_collect(call->exchange, limit);
    return 0;
}

int call_handle(struct call *call, struct error *error)
{
    if (call->route->access == ACCESS_ADMIN && !call->key.admin)
        return FAIL(error, ERROR_FORBIDDEN, "this route needs an admin key");
    if (call->route->body == BODY_UNREAD)
        return call->route->handle(call, error);
    return collect(call, error);
}
