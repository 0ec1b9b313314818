/* The input is a request's body. Rules that it yields survive the store, and being sent back. */
#include <string.h>

#include "api/native/idle_fields.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_same(const struct idle_rules *a, const struct idle_rules *b)
{
    CHECK(memcmp(a->wakes_on, b->wakes_on, sizeof(a->wakes_on)) == 0);
    CHECK(memcmp(a->after_s, b->after_s, sizeof(a->after_s)) == 0);
    CHECK(a->guest_extension_s == b->guest_extension_s);
}

static void check_round_trips(const struct idle_rules *rules)
{
    AUTO_JSON json_t *stored = idle_rules_to_stored(rules);
    AUTO_JSON json_t *body = json_pack("{so}", "auto_lifecycle", idle_rules_to_json(rules));
    struct idle_rules again = idle_rules_from_stored(stored);
    struct error error;

    check_same(rules, &again);
    CHECK(idle_read_create(body, &again, &error) == 1);
    check_same(rules, &again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_t *body = json_loadb((const char *)data, size, 0, NULL);
    struct idle_rules rules;
    struct rolling rolling;
    struct error error;

    if (!json_is_object(body))
        return 0;
    if (idle_read_create(body, &rules, &error) > 0)
        check_round_trips(&rules);
    if (idle_read_update(body, &rules, &error) > 0)
        check_round_trips(&rules);
    if (idle_read_rolling(body, &rolling, &error) == 0)
        CHECK(rolling.interval_s > 0 && rolling.keep > 0 && rolling.keep <= ROLLING_KEEP_MAX);
    return 0;
}
