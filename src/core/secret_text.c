/* The texts of header rules, which are often credentials, and so rest encrypted in their policy. */

#include "base/memory.h"
#include "base/text.h"
#include "core/secret_seal.h"

/* Beside a secret, a text that is shorter than this is a word such as "Bearer ". */
#define SEALED_TEXT_MIN 8

/* A sealed text opens only for the tenant, the host and the header that it was given for. */
static json_t *binding_of(const struct header_part *part)
{
    AUTO_FREE char *name = text_make_lower(xstrdup(part->header));

    return json_pack("[ssss]", "header", part->tenant, part->host, name);
}

int header_parts_change(struct core *core, const char *tenant, json_t *policy,
                        header_part_changer *change, struct error *error)
{
    struct header_part part = {.tenant = tenant};
    size_t rule_index;
    size_t part_index;
    json_t *rule;
    json_t *parts;

    json_array_foreach (json_object_get(policy, "header_rules"), rule_index, rule) {
        part.host = header_rule_host(rule);
        json_object_foreach (json_object_get(rule, "headers"), part.header, parts) {
            part.is_alone = json_array_size(parts) == 1;
            json_array_foreach (parts, part_index, part.value) {
                if (change(core, &part, error) < 0)
                    return FAIL_WRAP(error, "the header %s for %s", part.header, part.host);
            }
        }
    }
    return 0;
}

static int seal_part(struct core *core, const struct header_part *part, struct error *error)
{
    json_t *text = json_object_get(part->value, "text");

    if (!text || (!part->is_alone && json_string_length(text) < SEALED_TEXT_MIN))
        return 0;

    AUTO_JSON json_t *binding = binding_of(part);
    AUTO_JSON json_t *content = json_pack("[O]", text);
    AUTO_FREE char *sealed = seal_json(core, binding, content, error);
    if (!sealed)
        return -1;
    json_object_clear(part->value);
    return json_object_set_new(part->value, "sealed", json_string(sealed));
}

static int open_part(struct core *core, const struct header_part *part, struct error *error)
{
    const char *sealed = json_string_value(json_object_get(part->value, "sealed"));

    if (!sealed)
        return 0;

    AUTO_JSON json_t *binding = binding_of(part);
    AUTO_JSON json_t *content = unseal_json(core, binding, sealed);
    if (!content)
        return FAIL(error, ERROR_INVALID,
                    "its text was sealed for another host, header, tenant or installation");
    json_object_clear(part->value);
    return json_object_set(part->value, "text", json_array_get(content, 0));
}

const char *header_rule_host(const json_t *rule)
{
    return json_string_value(json_object_get(rule, "domain")
                                 ?: json_object_get(rule, "wildcard_domain"));
}

int secrets_seal_policy(struct core *core, const char *tenant, json_t *policy, struct error *error)
{
    return header_parts_change(core, tenant, policy, seal_part, error);
}

json_t *secrets_open_policy(struct core *core, const char *tenant, const json_t *policy,
                            struct error *error)
{
    AUTO_JSON json_t *opened = json_deep_copy(policy);

    return header_parts_change(core, tenant, opened, open_part, error) < 0 ? NULL : TAKE(opened);
}
