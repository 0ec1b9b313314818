#include "api/console/console.h"

#include "api/common/dispatch.h"
#include "api/console/assets.h"
#include "base/text.h"

#define ROOT "/console"
#define TERMINAL_DIRECTORY "terminal/"

#define SHARED_POLICY                                                                              \
    "default-src 'none'; script-src 'self'; base-uri 'none'; form-action 'none'; "                 \
    "require-trusted-types-for 'script'; trusted-types 'none'; "

/* With no Trusted Types policy, the browser refuses every way to turn a string into markup. */
static const char page_policy[] =
    SHARED_POLICY "style-src 'self'; img-src 'self'; connect-src 'self'; frame-src 'self'; "
                  "frame-ancestors 'none'";

/*
 * xterm.js parses what guests print, and needs inline styles. So it runs in a frame with no origin
 * and no connections, which never sees the key.
 */
static const char terminal_policy[] =
    SHARED_POLICY "style-src 'self' 'unsafe-inline'; frame-ancestors 'self'; sandbox allow-scripts";

static const struct asset *find_asset(const char *path)
{
    for (const struct asset *asset = console_assets; asset->path; asset++) {
        if (text_equal(asset->path, path))
            return asset;
    }
    return NULL;
}

static void add_fields(struct http_exchange *exchange, const struct asset *asset)
{
    bool is_for_terminal = text_after(asset->path, TERMINAL_DIRECTORY);

    http_reply_field(exchange, "Content-Security-Policy",
                     is_for_terminal ? terminal_policy : page_policy);
    /* A frame with no origin fetches even its own modules as a stranger. */
    if (is_for_terminal)
        http_reply_field(exchange, "Access-Control-Allow-Origin", "*");
    else
        http_reply_field(exchange, "Cross-Origin-Opener-Policy", "same-origin");
    http_reply_field(exchange, "X-Content-Type-Options", "nosniff");
    http_reply_field(exchange, "Referrer-Policy", "no-referrer");
    http_reply_field(exchange, "Cache-Control", "no-cache");
    http_reply_field(exchange, "ETag", asset->tag);
}

static int get_asset(struct call *call, struct error *error)
{
    const char *path = text_after(http_request_target(call->exchange)->path, ROOT "/");
    const struct asset *asset = find_asset(path && *path ? path : "index.html");

    if (!asset)
        return FAIL(error, ERROR_NOT_FOUND, "the console has no such file; it begins at " ROOT);
    add_fields(call->exchange, asset);
    if (http_head_lists(http_request_head(call->exchange), "If-None-Match", asset->tag))
        http_reply(call->exchange, 304, NULL, span_of("", 0));
    else
        http_reply(call->exchange, 200, asset->type, asset->content);
    return 0;
}

static int lead_to_console(struct call *call, UNUSED struct error *error)
{
    http_reply_field(call->exchange, "Location", ROOT);
    return call_reply(call, 302, NULL);
}

static const struct route routes[] = {
    {"GET", ROOT "*", get_asset, BODY_UNREAD, ACCESS_PUBLIC},
    {"GET", "/", lead_to_console, BODY_UNREAD, ACCESS_PUBLIC},
    {0},
};

/* Only a browser is led there from the root. */
bool console_claims(const struct http_exchange *exchange)
{
    const char *path = http_request_target(exchange)->path;

    if (text_equal(path, "/"))
        return http_head_lists(http_request_head(exchange), "Accept", "text/html");
    return route_match(ROOT "*", path, NULL);
}

int console_serve(struct call *call, struct error *error)
{
    static const struct route *const tables[] = {routes, NULL};
    const char *path = http_request_target(call->exchange)->path;

    http_reply_field(call->exchange, "X-Request-Id", call->request_id);
    if (call_route(call, tables, path) && call->route)
        return call_handle(call, error);
    return call_refuse_unrouted(call, tables, path, error);
}
