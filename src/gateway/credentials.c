/* The secrets of a configuration, and their rate limits. */
#include "base/memory.h"
#include "base/text.h"
#include "gateway/credential.h"
#include "proto/policy.h"

/* Past this, the responses of every host are scrubbed. */
#define SCRUBBED_HOSTS_MAX 8192
/* A shorter text of a header rule is a word such as "Bearer", which responses may well hold. */
#define SCRUBBED_TEXT_MIN 8

struct credentials *credentials_new(void)
{
    struct credentials *credentials = NEW(struct credentials);

    credentials->scrubber = scrubber_new();
    credentials->scrubbed_hosts = json_object();
    return credentials;
}

static void forget_all(struct credentials *credentials)
{
    for (size_t i = 0; i < credentials->count; i++) {
        struct credential *credential = &credentials->all[i];

        free(credential->id);
        free(credential->name);
        free(credential->placeholder);
        free_wiped(credential->value);
        json_decref(credential->hosts);
    }
    free(TAKE(credentials->all));
    credentials->count = 0;
}

void credentials_free(struct credentials *credentials)
{
    if (!credentials)
        return;
    forget_all(credentials);
    scrubber_free(credentials->scrubber);
    json_decref(credentials->scrubbed_hosts);
    free(credentials);
}

struct credential *credentials_find(const struct credentials *credentials, const char *id)
{
    for (size_t i = 0; i < credentials->count; i++) {
        if (text_equal(credentials->all[i].id, id))
            return &credentials->all[i];
    }
    return NULL;
}

static struct span span_of_string(const json_t *string)
{
    return span_of(json_string_value(string), json_string_length(string));
}

static char *copy_string(const json_t *string)
{
    return json_string_length(string) > 0 ? xstrdup(json_string_value(string)) : NULL;
}

static bool is_usable(const json_t *secret)
{
    const json_t *value = json_object_get(secret, "value");
    size_t index;
    json_t *item;

    json_array_foreach (json_object_get(secret, "hosts"), index, item) {
        if (!json_is_string(item))
            return false;
    }
    json_array_foreach (json_object_get(secret, "former_values"), index, item) {
        if (!scrub_accepts(span_of_string(item)))
            return false;
    }
    return json_string_length(json_object_get(secret, "id")) > 0 &&
           json_string_length(json_object_get(secret, "name")) > 0 &&
           json_is_array(json_object_get(secret, "hosts")) &&
           (json_is_null(value) || scrub_accepts(span_of_string(value)));
}

static void scrub_host(struct credentials *credentials, const char *pattern)
{
    if (json_object_size(credentials->scrubbed_hosts) <= SCRUBBED_HOSTS_MAX)
        json_object_set_new(credentials->scrubbed_hosts, pattern, json_true());
}

static void add(struct credentials *credentials, const json_t *secret,
                const struct credentials *before)
{
    struct credential *credential = &credentials->all[credentials->count++];
    size_t index;
    json_t *item;

    *credential = (struct credential){
        .id = copy_string(json_object_get(secret, "id")),
        .name = copy_string(json_object_get(secret, "name")),
        .placeholder = copy_string(json_object_get(secret, "placeholder")),
        .value = copy_string(json_object_get(secret, "value")),
        .hosts = json_deep_copy(json_object_get(secret, "hosts")),
        .expires_ms = json_integer_value(json_object_get(secret, "expires_ms")),
        .per_minute = json_integer_value(json_object_get(secret, "per_minute")),
    };
    const struct credential *earlier = credentials_find(before, credential->id);
    if (earlier)
        credential->window = earlier->window;

    json_array_foreach (json_object_get(secret, "former_values"), index, item)
        scrubber_add(credentials->scrubber, credential->name, span_of_string(item));
    if (credential->value)
        credential->serial =
            scrubber_add(credentials->scrubber, credential->name, span_of_text(credential->value));
    json_array_foreach (credential->hosts, index, item)
        scrub_host(credentials, json_string_value(item));
}

static void scrub_text(void *context, const char *host_pattern, const char *header_name,
                       const char *text)
{
    struct credentials *credentials = context;
    struct span value = span_trim(span_of_text(text));

    if (value.length < SCRUBBED_TEXT_MIN || !scrub_accepts(value))
        return;
    scrubber_add(credentials->scrubber, header_name, value);
    scrub_host(credentials, host_pattern);
}

void credentials_note_policy(struct credentials *credentials, const struct policy *policy)
{
    policy_visit_credential_texts(policy, scrub_text, credentials);
}

static void wipe_string(json_t *string)
{
    if (json_is_string(string))
        explicit_bzero((char *)json_string_value(string), json_string_length(string));
}

static void wipe_values(json_t *secrets)
{
    size_t index;
    size_t former_index;
    json_t *secret;
    json_t *former;

    json_array_foreach (secrets, index, secret) {
        wipe_string(json_object_get(secret, "value"));
        json_array_foreach (json_object_get(secret, "former_values"), former_index, former)
            wipe_string(former);
    }
}

static int check(const json_t *secrets, struct error *error)
{
    size_t index;
    json_t *secret;

    if (secrets && (!json_is_array(secrets) || json_array_size(secrets) > CREDENTIALS_MAX))
        return FAIL(error, ERROR_INVALID, "secrets: expected a list of up to %d", CREDENTIALS_MAX);
    json_array_foreach (secrets, index, secret) {
        if (!is_usable(secret))
            return FAIL(error, ERROR_INVALID, "secrets[%zu] is malformed", index);
    }
    return 0;
}

int credentials_configure(struct credentials *credentials, json_t *secrets, struct error *error)
{
    struct credentials before = *credentials;
    int result = check(secrets, error);
    size_t count = result < 0 ? 0 : json_array_size(secrets);

    credentials->all = xzalloc(count * sizeof(struct credential));
    credentials->count = 0;
    for (size_t i = 0; i < count; i++)
        add(credentials, json_array_get(secrets, i), &before);
    forget_all(&before);
    wipe_values(secrets);
    return result;
}

const struct scrubber *credentials_scrubber(const struct credentials *credentials, const char *host)
{
    const char *pattern;
    json_t *unused;

    if (json_object_size(credentials->scrubbed_hosts) > SCRUBBED_HOSTS_MAX)
        return credentials->scrubber;
    json_object_foreach (credentials->scrubbed_hosts, pattern, unused) {
        if (host_pattern_matches(pattern, host))
            return credentials->scrubber;
    }
    return NULL;
}

bool credential_is_bound(const struct credential *credential, const char *host)
{
    size_t index;
    json_t *pattern;

    json_array_foreach (credential->hosts, index, pattern) {
        if (host_pattern_matches(json_string_value(pattern), host))
            return true;
    }
    return false;
}

unsigned credential_wait(struct credential *credential, int64_t wall_ms)
{
    struct rate_window *window = &credential->window;
    const int64_t size = ARRAY_SIZE(window->uses);
    int64_t second = wall_ms / 1000;
    /* A clock that was set back moves the window along, and frees no use. */
    int64_t passed = LESSER(GREATER(second - window->newest_second, 0), size);
    int64_t total = 0;

    memmove(window->uses + passed, window->uses, (size_t)(size - passed) * sizeof(uint32_t));
    memset(window->uses, 0, (size_t)passed * sizeof(uint32_t));
    window->newest_second = second;
    for (int64_t age = 0; credential->per_minute > 0 && age < size; age++) {
        total += window->uses[age];
        if (total >= credential->per_minute)
            return (unsigned)(size - age);
    }
    return 0;
}

void credential_count_use(struct credential *credential)
{
    credential->window.uses[0]++;
}
