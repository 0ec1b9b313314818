/* Putting secrets into a request's fields: by rule, and in place of placeholders. */
#include <strings.h>

#include "base/crypto.h"
#include "base/memory.h"
#include "base/text.h"
#include "gateway/credential.h"
#include "proto/policy.h"

#define BASIC_SCHEME "Basic "
#define USES_MAX (CREDENTIALS_MAX + POLICY_HEADERS_MAX)

struct job {
    struct credentials *credentials;
    const struct credential_request *request;
    int64_t wall_ms;
    struct injection *injection;
    struct credential *used[USES_MAX]; /* beside the injection's events; NULL for a rule's text */
    size_t replacements;
};

/* The first refusal stands. Always returns false. */
static bool refuse(struct job *job, int status, const char *secret, const char *rule,
                   const char *reason)
{
    struct injection *injection = job->injection;

    if (injection->refusal_status)
        return false;
    injection->refusal_status = status;
    text_format(injection->refusal, sizeof(injection->refusal),
                "Airlock did not send this request to %s with the secret %s: %s.",
                job->request->host, secret, reason);
    if (!injection->events)
        injection->events = NEW(struct injection_event);
    injection->events[0] = (struct injection_event){AUDIT_DENY, secret, rule, reason};
    injection->event_count = 1;
    return false;
}

static void note_use(struct job *job, struct credential *credential, const char *name,
                     const char *rule)
{
    struct injection *injection = job->injection;
    size_t index = injection->event_count++;

    job->used[index] = credential;
    injection->events = xrealloc(injection->events, (index + 1) * sizeof(*injection->events));
    injection->events[index] = (struct injection_event){AUDIT_INJECT, name, rule, ""};
    if (credential)
        injection->events[index].serial = credential->serial;
}

/* Whether the secret may go into this request. Several uses in one request count as one. */
static bool use(struct job *job, struct credential *credential, const char *rule)
{
    struct injection *injection = job->injection;
    const char *name = credential->name;

    if (injection->refusal_status)
        return false;
    for (size_t i = 0; i < injection->event_count; i++) {
        if (job->used[i] == credential)
            return true;
    }
    if (!credential->value)
        return refuse(job, 403, name, rule, "the secret has been deleted");
    if (!credential_is_bound(credential, job->request->host))
        return refuse(job, 403, name, rule, "the secret is not bound to this host");
    if (credential->expires_ms && job->wall_ms >= credential->expires_ms)
        return refuse(job, 403, name, rule, "the secret has expired");
    injection->retry_after_seconds = credential_wait(credential, job->wall_ms);
    if (injection->retry_after_seconds > 0)
        return refuse(job, 429, name, rule, "the secret's rate limit is used up for this minute");

    note_use(job, credential, name, rule);
    return true;
}

static const char *own(struct injection *injection, char *text)
{
    injection->owned = xrealloc(injection->owned, (injection->owned_count + 1) * sizeof(char *));
    return injection->owned[injection->owned_count++] = text;
}

/* Moves past the first placeholder of a secret that is bound to this host, if there is one. */
static struct credential *take_placeholder(const struct job *job, struct span *text,
                                           struct span *before)
{
    struct credential *first = NULL;

    *before = *text;
    for (size_t i = 0; i < job->credentials->count; i++) {
        struct credential *credential = &job->credentials->all[i];
        const char *placeholder = credential->placeholder;
        const uint8_t *found =
            placeholder ? memmem(text->data, text->length, placeholder, strlen(placeholder)) : NULL;

        if (found && (size_t)(found - text->data) < before->length &&
            credential_is_bound(credential, job->request->host)) {
            before->length = (size_t)(found - text->data);
            first = credential;
        }
    }
    size_t taken = before->length + (first ? strlen(first->placeholder) : 0);
    *text = span_of(text->data + taken, text->length - taken);
    return first;
}

/* Returns false if there is nothing to replace, or the request is refused. */
static bool replace(struct job *job, struct span text, struct buffer *replaced)
{
    struct credential *credential;
    struct span before;
    size_t growth = 0;

    for (struct span rest = text; (credential = take_placeholder(job, &rest, &before));) {
        if (++job->replacements > INJECTION_REPLACEMENTS_MAX)
            return refuse(job, 400, credential->name, "placeholder",
                          "the request holds too many placeholders");
        if (!use(job, credential, "placeholder"))
            return false;
        growth += strlen(credential->value);
    }
    if (growth == 0)
        return false;

    buffer_reserve(replaced, text.length + growth + 1);
    while ((credential = take_placeholder(job, &text, &before))) {
        buffer_append_span(replaced, before);
        buffer_append_span(replaced, span_of_text(credential->value));
    }
    buffer_append_span(replaced, before);
    return true;
}

/* The new value, or NULL to keep it. */
static char *replace_in_value(struct job *job, const char *value)
{
    AUTO_BUFFER struct buffer decoded = {0};
    AUTO_WIPED_BUFFER struct buffer replaced = {0};
    AUTO_WIPED_BUFFER struct buffer encoded = {0};

    if (replace(job, span_of_text(value), &replaced))
        return xstrdup(buffer_text(&replaced));
    if (strncasecmp(value, BASIC_SCHEME, strlen(BASIC_SCHEME)) != 0)
        return NULL;

    value += strlen(BASIC_SCHEME);
    if (!base64_decode(&decoded, span_of_text(value + strspn(value, " "))) ||
        !replace(job, buffer_span(&decoded), &replaced))
        return NULL;
    buffer_reserve(&encoded, sizeof(BASIC_SCHEME) + 2 * replaced.length + 4);
    buffer_append_span(&encoded, span_of_text(BASIC_SCHEME));
    base64_encode(&encoded, buffer_span(&replaced));
    return xstrdup(buffer_text(&encoded));
}

/* These say where a message goes and where it ends, and were judged as the guest wrote them. */
static bool is_structural(const char *name)
{
    static const char *const names[] = {
        "host", "connection", "content-length", "transfer-encoding", "te", "trailer", "upgrade",
    };

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (strcasecmp(name, names[i]) == 0)
            return true;
    }
    return false;
}

static bool is_set_by(const struct policy_binding *bindings, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(bindings[i].header_name, name) == 0)
            return true;
    }
    return false;
}

/* Its value, or "" if the request is refused. */
static const char *use_by_id(struct job *job, const char *id, const char *rule)
{
    struct credential *credential = credentials_find(job->credentials, id);

    if (!credential)
        refuse(job, 403, id, rule, "the secret has been deleted");
    return credential && use(job, credential, rule) ? credential->value : "";
}

/* A part that is still sealed names no secret, and so is refused. */
static const char *use_part(struct job *job, const json_t *part, const char *rule)
{
    const char *text = json_string_value(json_object_get(part, "text"));

    return text ?: use_by_id(job, json_string_value(json_object_get(part, "secret")) ?: "", rule);
}

static char *join_parts(struct job *job, const struct policy_binding *binding)
{
    AUTO_WIPED_BUFFER struct buffer value = {0};
    bool has_secret = false;
    size_t length = 0;
    size_t index;
    json_t *part;

    json_array_foreach (binding->parts, index, part) {
        length += strlen(use_part(job, part, binding->rule_id));
        has_secret |= json_object_get(part, "secret") != NULL;
    }
    buffer_reserve(&value, length);
    json_array_foreach (binding->parts, index, part)
        buffer_append_span(&value, span_of_text(use_part(job, part, binding->rule_id)));
    if (binding->needs_tls && !has_secret && !job->injection->refusal_status)
        note_use(job, NULL, binding->header_name, binding->rule_id);

    struct span trimmed = span_trim(buffer_span(&value));
    return xstrndup((const char *)trimmed.data, trimmed.length);
}

static void apply_binding(struct job *job, const struct policy_binding *binding)
{
    struct injection *injection = job->injection;
    char *value = binding->parts ? join_parts(job, binding)
                                 : xstrdup(use_by_id(job, binding->secret_id, binding->rule_id));

    injection->fields[injection->field_count++] = (struct http_field){
        own(injection, xstrdup(binding->header_name)),
        own(injection, value),
    };
}

/* Those that the request's transport may carry. */
static size_t find_bindings(const struct policy *policy, const struct credential_request *request,
                            struct policy_binding bindings[POLICY_HEADERS_MAX])
{
    const struct policy_request judged = {
        request->host, request->port, span_of_text(request->method), span_of_text(request->target)};
    size_t count = request->is_echoed ? 0 : policy_find_bindings(policy, &judged, bindings);
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        if (request->is_verified_tls || !bindings[i].needs_tls)
            bindings[kept++] = bindings[i];
    }
    return kept;
}

void credentials_inject(struct credentials *credentials, const struct policy *policy,
                        const struct credential_request *request, int64_t wall_ms,
                        struct injection *injection)
{
    struct policy_binding bindings[POLICY_HEADERS_MAX];
    size_t count = find_bindings(policy, request, bindings);
    bool may_replace = request->is_verified_tls && !request->is_echoed;
    struct job job = {credentials, request, wall_ms, injection};

    *injection = (struct injection){
        .fields = xzalloc((request->field_count + count) * sizeof(struct http_field)),
    };
    for (size_t i = 0; i < request->field_count; i++) {
        struct http_field field = request->fields[i];

        if (is_set_by(bindings, count, field.name))
            continue;
        char *value =
            may_replace && !is_structural(field.name) ? replace_in_value(&job, field.value) : NULL;
        if (value)
            field.value = own(injection, value);
        injection->fields[injection->field_count++] = field;
    }
    for (size_t i = 0; i < count; i++)
        apply_binding(&job, &bindings[i]);

    if (injection->refusal_status) {
        injection->field_count = 0;
        return;
    }
    for (size_t i = 0; i < injection->event_count; i++) {
        if (job.used[i])
            credential_count_use(job.used[i]);
    }
    injection->has_secret = injection->event_count + count > 0;
}

void injection_release(struct injection *injection)
{
    for (size_t i = 0; i < injection->owned_count; i++)
        free_wiped(injection->owned[i]);
    free(injection->owned);
    free(injection->fields);
    free(injection->events);
    *injection = (struct injection){0};
}
