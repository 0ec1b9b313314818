#include "api/proxy/passage.h"

#include <inttypes.h>
#include <strings.h>

#include "api/proxy/location.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/key.h"
#include "core/session.h"
#include "http/frame.h"

#define PROTOCOLS_FIELD "Sec-WebSocket-Protocol"
/* Each field is looked for among these, so the work grows with their product. */
#define CONNECTION_OPTIONS_MAX KIB(1)

static const char *const withheld_from_guest[] = {
    "e2b-sandbox-*",
    "e2b-traffic-access-token",
    "expect",
    "host",
    "sec-websocket-protocol",
    "trailer",
    NULL,
};

/* On the API's host these are the API's, or those of whatever guards it. */
static const char *const withheld_on_shared_origin[] = {
    "cookie",
    "x-access-token",
    "x-api-key",
    NULL,
};

/* The last four would be orders to a reverse proxy in front of us. */
static const char *const withheld_from_client[] = {
    "alt-svc",          "date",       "trailer",       "x-accel-expires",
    "x-accel-redirect", "x-sendfile", "x-reproxy-url", NULL,
};

/* What a browser or a cache would remember about the origin, or do in its name. */
static const char *const without_say_on_shared_origin[] = {
    "accept-ch",
    "access-control-*",
    "airlock-*",
    "cache-control",
    "cdn-cache-control",
    "clear-site-data",
    "content-location",
    "critical-ch",
    "expires",
    "nel",
    "refresh",
    "report-to",
    "reporting-endpoints",
    "service-worker-allowed",
    "set-cookie*",
    "set-login",
    "strict-transport-security",
    "surrogate-control",
    "use-as-dictionary",
    "www-authenticate",
    "x-content-type-options",
    "x-request-id",
    NULL,
};

static bool is_named(const struct http_field *field, const char *name)
{
    return strcasecmp(field->name, name) == 0;
}

bool passage_is_upgrade(const struct passage *passage)
{
    const struct http_head *request = passage->request;

    return text_equal(request->method, "GET") && request->minor_version > 0 &&
           !request->is_chunked && request->content_length == 0 &&
           http_head_lists(request, "Upgrade", "websocket") &&
           http_head_lists(request, "Connection", "upgrade");
}

/* The request. */

static bool holds_token(const char *text, const char *prefix, size_t digits)
{
    for (; (text = strstr(text, prefix)); text++) {
        if (strspn(text + strlen(prefix), "0123456789abcdefABCDEF") >= digits)
            return true;
    }
    return false;
}

static bool holds_session_token(const char *text)
{
    return holds_token(text, SESSION_TOKEN_PREFIX, 2 * SESSION_TOKEN_BYTES);
}

static bool holds_credential(const char *text, const char *const *secrets)
{
    for (; *secrets; secrets++) {
        if (strstr(text, *secrets))
            return true;
    }
    return holds_token(text, KEY_PREFIX, 2 * KEY_RANDOM_BYTES) || holds_session_token(text);
}

/* A browser sends every other scheme unasked, as it does cookies. */
static bool is_ambient_authorization(const struct http_field *field)
{
    return is_named(field, "Authorization") &&
           strncasecmp(field->value, "Bearer ", strlen("Bearer ")) != 0;
}

static bool may_reach_guest(const struct passage *passage, const struct http_field *field,
                            const char *const *secrets)
{
    if (field_is_among(field->name, withheld_from_guest) || holds_credential(field->value, secrets))
        return false;
    return passage->has_own_origin || !(field_is_among(field->name, withheld_on_shared_origin) ||
                                        is_ambient_authorization(field));
}

/* The next subprotocol on offer, which the caller frees, or NULL. */
static char *take_protocol(struct span *list)
{
    struct span item;

    return http_list_next(list, &item) ? xstrndup((const char *)item.data, item.length) : NULL;
}

/* A browser can put a token nowhere but among them. */
static void write_protocols(const char *offer, const char *const *secrets, struct buffer *to)
{
    AUTO_BUFFER struct buffer kept = {0};
    struct span list = span_of_text(offer);

    for (char *name; (name = take_protocol(&list)); free(name)) {
        if (!holds_credential(name, secrets))
            buffer_printf(&kept, "%s%s", kept.length ? ", " : "", name);
    }
    if (kept.length > 0)
        buffer_printf(to, PROTOCOLS_FIELD ": %s\r\n", buffer_text(&kept));
}

static void write_framing(const struct passage *passage, struct buffer *to)
{
    const struct http_head *request = passage->request;

    if (request->is_chunked)
        buffer_printf(to, "Transfer-Encoding: chunked\r\n");
    else if (request->has_content_length)
        buffer_printf(to, "Content-Length: %" PRIu64 "\r\n", request->content_length);
    if (passage_is_upgrade(passage))
        buffer_printf(to, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    else
        buffer_printf(to, "Connection: close\r\n");
}

void passage_write_request(const struct passage *passage, const char *const *secrets,
                           struct buffer *to)
{
    const struct http_head *request = passage->request;
    const char *host = http_head_field(request, "Host");
    AUTO_FIELDS struct field_list fields = {0};

    field_list_add_end_to_end(&fields, request->fields, request->field_count);
    /* A reverse proxy in front of us knows better. */
    if (host && !field_list_find(&fields, "X-Forwarded-Host"))
        field_list_add(&fields, "X-Forwarded-Host", host);
    if (!field_list_find(&fields, "X-Forwarded-Proto"))
        field_list_add(&fields, "X-Forwarded-Proto", passage->is_secure ? "https" : "http");

    buffer_printf(to, "%s %s HTTP/1.1\r\nHost: %s\r\n", request->method, passage->target,
                  passage->host);
    for (size_t i = 0; i < fields.count; i++) {
        const struct http_field *field = &fields.items[i];

        if (is_named(field, PROTOCOLS_FIELD))
            write_protocols(field->value, secrets, to);
        else if (!is_named(field, ENVIRONMENT_FIELD) && may_reach_guest(passage, field, secrets))
            buffer_printf(to, "%s: %s\r\n", field->name, field->value);
    }
    if (passage->environment)
        buffer_printf(to, ENVIRONMENT_FIELD ": %s\r\n", passage->environment);
    write_framing(passage, to);
    buffer_printf(to, "\r\n");
}

/* The reply. */

/* With a Domain, a cookie would go to other sandboxes' hosts, and perhaps to the API's. */
static void add_cookie(struct field_list *fields, const char *cookie)
{
    AUTO_BUFFER struct buffer kept = {0};
    size_t length = strcspn(cookie, ";");

    buffer_append(&kept, cookie, length);
    while (*(cookie += length)) {
        struct span name = http_trimmed(span_of(cookie + 1, strcspn(cookie + 1, "=;")));

        length = 1 + strcspn(cookie + 1, ";");
        if (!span_equal_in_any_case(name, "Domain"))
            buffer_append(&kept, cookie, length);
    }
    field_list_add(fields, "Set-Cookie", buffer_text(&kept));
}

/*
 * Clients repeat their own headers when they follow a redirect. So on the API's host, one may lead
 * to this same port and nowhere else.
 */
static void add_location(const struct passage *passage, struct field_list *fields,
                         const char *location)
{
    AUTO_BUFFER struct buffer path = {0};
    const char *asked_host = http_head_field(passage->request, "Host");
    bool is_masked = !asked_host || !text_equal(asked_host, passage->host);

    if ((is_masked || !passage->has_own_origin) && location_resolve(passage, location, &path))
        field_list_add(fields, "Location", buffer_text(&path));
    else
        field_list_add(fields, passage->has_own_origin ? "Location" : FOREIGN_LOCATION_FIELD,
                       location);
}

static void add_field(const struct passage *passage, struct field_list *fields,
                      const struct http_field *field)
{
    if (field_is_among(field->name, withheld_from_client) ||
        (!passage->has_own_origin && field_is_among(field->name, without_say_on_shared_origin)))
        return;
    if (is_named(field, "Set-Cookie"))
        add_cookie(fields, field->value);
    else if (is_named(field, "Location"))
        add_location(passage, fields, field->value);
    else
        field_list_add(fields, field->name, field->value);
}

static bool accepts_websocket(const struct passage *passage, const struct http_head *reply)
{
    const char *key = http_head_field(passage->request, "Sec-WebSocket-Key");
    const char *answer = http_head_field(reply, "Sec-WebSocket-Accept");
    AUTO_BUFFER struct buffer expected = {0};

    if (!passage_is_upgrade(passage) || !key || !answer ||
        !http_head_lists(reply, "Upgrade", "websocket"))
        return false;
    websocket_answer_key(&expected, key);
    return text_equal(answer, buffer_text(&expected));
}

/* A browser hangs up unless one of its subprotocols is chosen, and the guest never saw this one. */
static void choose_token_as_protocol(const struct passage *passage, struct field_list *fields)
{
    const char *offer = http_head_field(passage->request, PROTOCOLS_FIELD);
    struct span list = span_of_text(offer ? offer : "");

    for (char *name; (name = take_protocol(&list)); free(name)) {
        if (holds_session_token(name) && !field_list_find(fields, PROTOCOLS_FIELD))
            field_list_add(fields, PROTOCOLS_FIELD, name);
    }
}

static const char *find_flaw(const struct passage *passage, const struct http_head *reply)
{
    size_t options = 0;

    for (size_t i = 0; i < reply->field_count; i++) {
        if (is_named(&reply->fields[i], "Connection"))
            options += strlen(reply->fields[i].value);
    }
    if (options > CONNECTION_OPTIONS_MAX)
        return "the Connection field is longer than 1 KiB";
    if (http_head_count(reply, "Location") > 1)
        return "there is more than one Location";
    if (reply->status == 101 && !accepts_websocket(passage, reply))
        return "a 101 must accept the WebSocket that was asked for";
    return NULL;
}

const char *passage_translate_reply(const struct passage *passage, const struct http_head *reply,
                                    struct field_list *fields)
{
    AUTO_FIELDS struct field_list offered = {0};
    const char *flaw = find_flaw(passage, reply);

    if (flaw)
        return flaw;
    if (!passage->has_own_origin) {
        /* A policy of the guest's own can only add to this one. */
        field_list_add(fields, "Content-Security-Policy", "sandbox");
        field_list_add(fields, "X-Content-Type-Options", "nosniff");
        /* Or a cache would later give this for a URL of the API's. */
        field_list_add(fields, "Cache-Control", "no-store");
    }
    field_list_add_end_to_end(&offered, reply->fields, reply->field_count);
    for (size_t i = 0; i < offered.count; i++)
        add_field(passage, fields, &offered.items[i]);
    if (reply->status == 101) {
        field_list_add(fields, "Upgrade", "websocket");
        choose_token_as_protocol(passage, fields);
    }
    return NULL;
}
