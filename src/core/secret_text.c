/* The texts of header rules, which are often credentials, and so rest encrypted in their policy. */
#include <ctype.h>

#include "base/memory.h"
#include "core/secret_seal.h"

/* Beside a secret, a text that is shorter than this is a word such as "Bearer ". */
#define SEALED_TEXT_MIN 8

typedef int part_changer(struct core *core, const json_t *binding, const json_t *parts,
                         json_t *part, struct error *error);

/* A sealed text opens only for the tenant, the host and the header that it was given for. */
static json_t *binding_of(const char *tenant, const json_t *rule, const char *header)
{
    AUTO_FREE char *name = xstrdup(header);

    for (char *at = name; *at; at++)
        *at = (char)tolower((uint8_t)*at);
    return json_pack("[ssss]", "header", tenant, header_rule_host(rule), name);
}

static int change_parts(struct core *core, const char *tenant, json_t *policy, part_changer *change,
                        struct error *error)
{
    size_t rule_index;
    size_t part_index;
    const char *header;
    json_t *rule;
    json_t *parts;
    json_t *part;

    json_array_foreach (json_object_get(policy, "header_rules"), rule_index, rule) {
        json_object_foreach (json_object_get(rule, "headers"), header, parts) {
            AUTO_JSON json_t *binding = binding_of(tenant, rule, header);

            json_array_foreach (parts, part_index, part) {
                if (change(core, binding, parts, part, error) < 0)
                    return FAIL_WRAP(error, "the header %s for %s", header, header_rule_host(rule));
            }
        }
    }
    return 0;
}

static int seal_part(struct core *core, const json_t *binding, const json_t *parts, json_t *part,
                     struct error *error)
{
    json_t *text = json_object_get(part, "text");

    if (!text || (json_array_size(parts) > 1 && json_string_length(text) < SEALED_TEXT_MIN))
        return 0;

    AUTO_JSON json_t *content = json_pack("[O]", text);
    AUTO_FREE char *sealed = seal_json(core, binding, content, error);
    if (!sealed)
        return -1;
    json_object_clear(part);
    return json_object_set_new(part, "sealed", json_string(sealed));
}

static int open_part(struct core *core, const json_t *binding, UNUSED const json_t *parts,
                     json_t *part, struct error *error)
{
    const char *sealed = json_string_value(json_object_get(part, "sealed"));

    if (!sealed)
        return 0;

    AUTO_JSON json_t *content = unseal_json(core, binding, sealed);
    if (!content)
        return FAIL(error, ERROR_INVALID,
                    "its text was sealed for another host, header, tenant or installation");
    json_object_clear(part);
    return json_object_set(part, "text", json_array_get(content, 0));
}

const char *header_rule_host(const json_t *rule)
{
    return json_string_value(json_object_get(rule, "domain")
                                 ?: json_object_get(rule, "wildcard_domain"));
}

int secrets_seal_policy(struct core *core, const char *tenant, json_t *policy, struct error *error)
{
    return change_parts(core, tenant, policy, seal_part, error);
}

json_t *secrets_open_policy(struct core *core, const char *tenant, const json_t *policy,
                            struct error *error)
{
    AUTO_JSON json_t *opened = json_deep_copy(policy);

    return change_parts(core, tenant, opened, open_part, error) < 0 ? NULL : TAKE(opened);
}
