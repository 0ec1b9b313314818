#include "gateway/http_request.h"

#include <strings.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "gateway/gateway.h"

void request_audit(const struct request *request, struct audit_event event)
{
    event.method = request->method;
    event.path = request->path;
    flow_audit(request->flow, event);
}

/* Takes `text`. */
static void set_reply(struct request *request, int status, char *text)
{
    free(request->reply.text);
    request->reply = (struct local_reply){.status = status, .text = text};
}

static void deny(struct request *request, int status, const char *rule, const char *reason,
                 char *text)
{
    set_reply(request, status, text);
    request_audit(request,
                  (struct audit_event){.decision = AUDIT_DENY, .rule = rule, .reason = reason});
}

/* For what no policy could allow. Returns false. */
static bool refuse(struct request *request, int status, const char *reason)
{
    const char *host = request->flow->host;

    deny(request, status, NULL, reason,
         xprintf("Airlock refused this request%s%s: %s.\n", *host ? " to " : "", host, reason));
    return false;
}

static void refuse_as_the_flow_does(struct request *request)
{
    const struct refusal *refusal = &request->flow->refusal;

    deny(request, (int)refusal->status, refusal->rule, refusal->reason, xstrdup(refusal->text));
}

static void refuse_by_policy(struct request *request)
{
    const struct verdict *verdict = &request->verdict;
    const char *host = request->flow->host;

    if (text_equal(verdict->rule, CEILING_RULE)) {
        deny(request, 403, verdict->rule, verdict->reason,
             xprintf("Airlock blocked this %s request to %s: %s.\n" CEILING_ADVICE, request->method,
                     host, verdict->reason));
        return;
    }
    /* No allow rule would help against a deny rule. */
    AUTO_FREE char *advice = text_after(verdict->rule, "deny")
                                 ? xprintf("remove egress.%s from", verdict->rule)
                                 : xprintf("use `airlock run --allow %s`, or change", host);

    deny(request, 403, verdict->rule, verdict->reason,
         xprintf("Airlock blocked this %s request to %s: %s.\nTo allow it, %s the sandbox's "
                 "network policy.\n",
                 request->method, host, verdict->reason, advice));
}

static bool refuse_other_host(struct request *request, struct span authority)
{
    const struct flow *flow = request->flow;
    AUTO_FREE char *named =
        xstrndup((const char *)authority.data, LESSER(authority.length, HOST_SIZE));

    text_make_printable(named);
    AUTO_FREE char *reason = xprintf("the request names another host or port: %s", named);
    deny(request, 403, NULL, reason,
         xprintf("Airlock blocked this request: it names %s, but its connection is to %s:%u.\n"
                 "Connect to the host that you name. To allow a host, use "
                 "`airlock run --allow HOST`, or change the sandbox's network policy.\n",
                 named, flow->host, flow->port));
    return false;
}

static uint16_t default_port(const struct flow *flow)
{
    return flow->is_tls ? HTTPS_PORT : HTTP_PORT;
}

/* A flow never has an IPv6 address for its host, so the first colon starts the port. */
static bool claim_authority(struct request *request, struct span authority)
{
    struct flow *flow = request->flow;
    struct span digits = authority;
    struct span host = authority;
    uint64_t port = default_port(flow);
    bool has_port = span_take_until(&digits, ':', &host) && digits.length > 0;

    if ((has_port && !text_parse_number(digits, UINT16_MAX, &port)) || port != flow->port ||
        !flow_claim_host(flow, host)) {
        if (flow->upstream_state != UPSTREAM_REFUSED)
            return refuse_other_host(request, authority);
        refuse_as_the_flow_does(request);
        return false;
    }
    /* A port that need not be there stays, since a signature may cover it. */
    if (has_port && !request->authority)
        request->authority = xprintf("%s:%u", flow->host, flow->port);
    return true;
}

static bool read_target(struct request *request, const struct request_head *head)
{
    const char *scheme = request->flow->is_tls ? "https://" : "http://";
    const char *path = head->target;
    struct span authority = {0};

    if (strncasecmp(path, scheme, strlen(scheme)) == 0) {
        path += strlen(scheme);
        authority = span_of(path, strcspn(path, "/?"));
        path += authority.length;
    }
    request->path = xprintf("%s%s", authority.data && *path != '/' ? "/" : "", path);
    if (strcasecmp(head->method, "CONNECT") == 0)
        return refuse(request, 403, "CONNECT is never allowed, and no proxy setting is needed");
    if (request->path[0] != '/' && !(text_equal(path, "*") && text_equal(head->method, "OPTIONS")))
        return refuse(request, 400, "the target must be a path, or a URL of this connection");
    if (strpbrk(path, "# \t"))
        return refuse(request, 400, "the target has a character that must be escaped");
    return !authority.data || claim_authority(request, authority);
}

static bool read_authority(struct request *request, const struct request_head *head)
{
    const struct flow *flow = request->flow;

    if (head->authority && !claim_authority(request, span_of_text(head->authority)))
        return false;
    for (size_t i = 0; i < head->field_count; i++) {
        if (strcasecmp(head->fields[i].name, "Host") == 0 &&
            !claim_authority(request, span_of_text(head->fields[i].value)))
            return false;
    }
    if (flow->host[0] == '\0' && flow->upstream_state != UPSTREAM_REFUSED)
        return refuse(request, 400, "it names no host");
    if (!request->authority) {
        request->authority = flow->port == default_port(flow)
                                 ? xstrdup(flow->host)
                                 : xprintf("%s:%u", flow->host, flow->port);
    }
    return true;
}

static void add_passing_fields(struct field_list *list, const struct http_field *fields,
                               size_t count)
{
    AUTO_FIELDS struct field_list end_to_end = {0};

    field_list_add_end_to_end(&end_to_end, fields, count);
    for (size_t i = 0; i < end_to_end.count; i++) {
        if (!field_reroutes(end_to_end.items[i].name))
            field_list_add(list, end_to_end.items[i].name, end_to_end.items[i].value);
    }
}

static bool read_fields(struct request *request, const struct request_head *head)
{
    static const char *const vital[] = {"Authorization", "Content-Length", "Host",
                                        "Transfer-Encoding"};

    for (size_t i = 0; i < ARRAY_SIZE(vital); i++) {
        if (fields_list_item(head->fields, head->field_count, "Connection", vital[i]))
            return refuse(request, 400, "Connection must not name Host, Authorization or framing");
    }
    add_passing_fields(&request->fields, head->fields, head->field_count);
    if (fields_list_item(head->fields, head->field_count, "TE", "trailers"))
        field_list_add(&request->fields, "TE", "trailers");
    field_list_add_length(&request->fields, head->content_length);
    return true;
}

/* The answer to these repeats the request. */
static bool is_echoed(const char *method)
{
    return strcasecmp(method, "TRACE") == 0 || strcasecmp(method, "TRACK") == 0;
}

static struct policy_request as_judged(const struct request *request, const char *method)
{
    return (struct policy_request){
        .host = request->flow->host,
        .port = request->flow->port,
        .method = span_of_text(method),
        .path = span_of_text(request->path),
    };
}

/* Whether each credential that the first would get is meant for the second too. */
static bool shares_credentials(struct policy_request sent, struct policy_request meant)
{
    struct policy_binding given[POLICY_HEADERS_MAX];
    struct policy_binding due[POLICY_HEADERS_MAX];
    size_t given_count = policy_find_bindings(gateway.policy, &sent, given);
    size_t due_count = policy_find_bindings(gateway.policy, &meant, due);
    size_t shared = 0;

    for (size_t i = 0; i < given_count; i++) {
        for (size_t j = 0; j < due_count; j++) {
            shared += text_equal(given[i].header_name, due[j].header_name) &&
                      given[i].parts == due[j].parts &&
                      (given[i].parts || text_equal(given[i].secret_id, due[j].secret_id));
        }
    }
    return shared == given_count;
}

static struct verdict judge_override(const struct request *request, const char *method)
{
    struct policy_request meant = as_judged(request, method);

    if (!http_is_token(meant.method) || is_echoed(method) || strcasecmp(method, "CONNECT") == 0)
        return (struct verdict){.reason = "a header overrides its method with a forbidden one"};
    if (!shares_credentials(as_judged(request, request->method), meant))
        return (struct verdict){.reason = "a header overrides its method with one that the "
                                          "credential rule does not cover"};
    return policy_judge_request(gateway.policy, &meant);
}

static bool judge(struct request *request)
{
    struct policy_request sent = as_judged(request, request->method);

    request->verdict = policy_judge_request(gateway.policy, &sent);
    for (size_t i = 0; i < request->fields.count && request->verdict.is_allowed; i++) {
        if (!field_is_among(request->fields.items[i].name, method_override_fields))
            continue;
        struct verdict verdict = judge_override(request, request->fields.items[i].value);
        if (!verdict.is_allowed)
            request->verdict = verdict;
    }
    return request->verdict.is_allowed;
}

void request_start(struct request *request, struct flow *flow, const struct request_head *head)
{
    *request = (struct request){.flow = flow, .method = xstrdup(head->method)};
    if (!read_target(request, head) || !read_authority(request, head) ||
        !read_fields(request, head))
        return;
    if (flow->upstream_state == UPSTREAM_REFUSED)
        refuse_as_the_flow_does(request);
    else if (!judge(request))
        refuse_by_policy(request);
    else
        flow_dial(flow);
}

void request_start_broken(struct request *request, struct flow *flow, struct http_fault fault)
{
    *request = (struct request){.flow = flow, .method = xstrdup("")};
    refuse(request, fault.status, fault.message);
}

void request_release(struct request *request)
{
    free(request->method);
    free(request->path);
    free(request->authority);
    free(request->reply.text);
    free(request->secrets);
    field_list_release(&request->fields);
    *request = (struct request){0};
}

/* What comes back will be scrubbed, and compression would only have to be undone. */
static void ask_for_no_compression(struct field_list *fields)
{
    static const char *const offers[] = {"accept-encoding", "connect-accept-encoding",
                                         "grpc-accept-encoding", "sec-websocket-extensions", NULL};

    field_list_remove(fields, offers);
    field_list_add(fields, "Accept-Encoding", "identity");
}

static void remember_secret(struct request *request, uint64_t serial)
{
    request->secrets = xrealloc(request->secrets, (request->secret_count + 1) * sizeof(serial));
    request->secrets[request->secret_count++] = serial;
}

static bool inject(struct request *request, struct injection *injection)
{
    const struct flow *flow = request->flow;
    struct credential_request asked = {
        .host = flow->host,
        .port = flow->port,
        .is_verified_tls = flow->is_tls,
        .method = request->method,
        .target = request->path,
        .fields = request->fields.items,
        .field_count = request->fields.count,
        .is_echoed = is_echoed(request->method),
    };

    credentials_inject(gateway.credentials, gateway.policy, &asked, clock_wall_ms(), injection);
    if (injection->refusal_status == 0)
        request_audit(request,
                      (struct audit_event){.decision = AUDIT_ALLOW, .rule = request->verdict.rule});
    for (size_t i = 0; i < injection->event_count; i++) {
        const struct injection_event *event = &injection->events[i];

        request_audit(request, (struct audit_event){.decision = event->decision,
                                                    .rule = event->rule,
                                                    .secret = event->secret,
                                                    .reason = event->reason});
        if (event->serial)
            remember_secret(request, event->serial);
    }
    if (injection->refusal_status == 0)
        return true;
    set_reply(request, injection->refusal_status, xprintf("%s\n", injection->refusal));
    request->reply.retry_after_seconds = injection->retry_after_seconds;
    injection_release(injection);
    return false;
}

enum request_outcome request_prepare(struct request *request, struct injection *injection)
{
    struct flow *flow = request->flow;

    if (request->reply.status == 0 && flow->upstream_state == UPSTREAM_REFUSED)
        refuse_as_the_flow_does(request);
    if (request->reply.status != 0)
        return REQUEST_REFUSED;
    /* The dialer has a deadline of its own. */
    flow_set_deadline(flow, 0);
    if (flow->upstream_state != UPSTREAM_READY)
        return REQUEST_WAITS;
    if (credentials_scrubber(gateway.credentials, flow->host))
        ask_for_no_compression(&request->fields);
    return inject(request, injection) ? REQUEST_PASSES : REQUEST_REFUSED;
}

/* Why a secret could now reach the guest through it, or NULL. */
static const char *find_objection(const struct request *request)
{
    const struct scrubber *scrubber =
        credentials_scrubber(gateway.credentials, request->flow->host);

    if (request->is_unscrubbed && scrubber)
        return "a secret was bound to its host after its response had begun unscrubbed";
    for (size_t i = 0; i < request->secret_count; i++) {
        if (!scrubber || !scrubber_has(scrubber, request->secrets[i]))
            return "a value that it was sent with is too old to be scrubbed";
    }
    return NULL;
}

bool request_is_still_allowed(struct request *request)
{
    if (request->reply.status != 0)
        return true;
    if (!judge(request)) {
        refuse_by_policy(request);
        return false;
    }

    const char *objection = find_objection(request);
    if (objection)
        request_audit(request, (struct audit_event){.decision = AUDIT_DENY, .reason = objection});
    return !objection;
}

void request_fail(struct request *request, const char *problem)
{
    set_reply(request, 502,
              xprintf("Airlock could not pass on an answer from %s. The server %s.\n",
                      request->flow->host, problem));
}

void request_add_reply_fields(const struct request *request, struct field_list *list)
{
    field_list_add(list, "X-Airlock-Gateway", request->reply.status < 500 ? "denied" : "failed");
    field_list_add(list, "Cache-Control", "no-store");
    if (request->reply.retry_after_seconds > 0) {
        AUTO_FREE char *seconds = xprintf("%u", request->reply.retry_after_seconds);

        field_list_add(list, "Retry-After", seconds);
    }
}

void request_pass_trailers(const struct field_list *trailers, struct field_list *list)
{
    /* Some servers merge trailers into the head, which has been judged without them. */
    add_passing_fields(list, trailers->items, trailers->count);
    field_list_remove(list, method_override_fields);
    field_list_remove(list, (const char *const[]){"authorization", NULL});
}
