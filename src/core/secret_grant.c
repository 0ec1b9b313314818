/* Which secrets a sandbox has: those behind its variables, and those that its policy names. */
#include "base/memory.h"
#include "core/secret_seal.h"
#include "proto/host.h"

/* What a request names and the tenant lacks is a fault of that request. */
static int fail_on_field(struct error *error, const char *field)
{
    if (error->code == ERROR_NOT_FOUND)
        error->code = ERROR_INVALID;
    if (error->code == ERROR_INVALID)
        error_add_detail(error, "field", field);
    return -1;
}

static bool is_unbound(const struct secret_record *record)
{
    return json_array_size(record->hosts) == 0;
}

static int grant(struct core *core, const char *tenant, const json_t *variables, json_t *env,
                 json_t *grants, struct error *error)
{
    char placeholder[PLACEHOLDER_SIZE];
    const char *variable;
    json_t *name;

    if (json_object_size(variables) > SANDBOX_SECRETS_MAX)
        return FAIL(error, ERROR_INVALID, "`secrets` can have at most %d entries",
                    SANDBOX_SECRETS_MAX);
    json_object_foreach ((json_t *)variables, variable, name) {
        AUTO_SECRET struct secret_record record = {0};

        if (secret_get(core, tenant, json_is_string(name) ? json_string_value(name) : "", &record,
                       error) < 0)
            return FAIL_WRAP(error, "`secrets.%s`", variable);
        if (is_unbound(&record))
            return FAIL(error, ERROR_INVALID,
                        "the secret %s names no hosts, so its placeholder would go nowhere; set it "
                        "again with hosts",
                        record.name);
        secret_placeholder(&record, placeholder);
        json_object_set_new(env, variable, json_string(placeholder));
        json_object_set_new(grants, variable, json_string(record.id));
    }
    return 0;
}

json_t *secrets_grant(struct core *core, const char *tenant, const json_t *variables, json_t *env,
                      struct error *error)
{
    AUTO_JSON json_t *grants = json_object();

    if (grant(core, tenant, variables, env, grants, error) == 0)
        return TAKE(grants);
    fail_on_field(error, "secrets");
    return NULL;
}

static const char *member_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));

    return text ? text : "";
}

static void note_use(json_t *uses, const char *id, const char *host, json_t *rule)
{
    if (!json_object_get(uses, id))
        json_object_set_new(uses, id, json_object());
    json_object_set_new(json_object_get(uses, id), host, rule);
}

static void note_header_rule(json_t *uses, const json_t *rule)
{
    const char *host = header_rule_host(rule);
    const char *header;
    size_t index;
    json_t *parts;
    json_t *part;

    json_object_foreach (json_object_get(rule, "headers"), header, parts) {
        json_array_foreach (parts, index, part) {
            if (json_object_get(part, "secret"))
                note_use(uses, member_text(part, "secret"), host,
                         json_sprintf("the header %s for %s", header, host));
        }
    }
}

/* {"secret id": {"host or pattern": "the rule, for people"}}, for all that the rules name. */
static json_t *uses_of(const json_t *policy)
{
    json_t *uses = json_object();
    size_t rule_index;
    size_t binding_index;
    json_t *rule;
    json_t *binding;

    json_array_foreach (json_object_get(policy, "network_credential_rules"), rule_index, rule) {
        const char *host = member_text(json_object_get(rule, "destination"), "exact_host");

        json_array_foreach (json_object_get(rule, "credential_header_bindings"), binding_index,
                            binding)
            note_use(uses, member_text(binding, "credential_reference_id"), host,
                     json_sprintf("credential rule %s", member_text(rule, "rule_id")));
    }
    json_array_foreach (json_object_get(policy, "header_rules"), rule_index, rule)
        note_header_rule(uses, rule);
    return uses;
}

/* `host` may be a pattern, which one of the secret's then has to cover. */
static bool is_bound(const struct secret_record *record, const char *host)
{
    size_t index;
    json_t *pattern;

    json_array_foreach (record->hosts, index, pattern) {
        if (json_is_string(pattern) && host_pattern_matches(json_string_value(pattern), host))
            return true;
    }
    return false;
}

static int check_uses(struct core *core, const char *tenant, const char *id, json_t *uses,
                      struct error *error)
{
    AUTO_SECRET struct secret_record record = {0};
    int found = store_get_secret(core->store, tenant, id, &record, error);
    const char *host;
    json_t *rule;

    if (found < 0)
        return -1;
    json_object_foreach (uses, host, rule) {
        if (!found || record.deleted_ms)
            return FAIL(error, ERROR_INVALID, "%s: what it names is not the `id` of a secret",
                        json_string_value(rule));
        if (!is_unbound(&record) && !is_bound(&record, host))
            return FAIL(error, ERROR_INVALID, "%s: the secret %s is not bound to %s",
                        json_string_value(rule), record.name, host);
    }
    return 0;
}

int secrets_check_policy(struct core *core, const char *tenant, const json_t *policy,
                         struct error *error)
{
    AUTO_JSON json_t *all_uses = uses_of(policy);
    const char *id;
    json_t *uses;

    if (json_object_size(all_uses) > SANDBOX_SECRETS_MAX) {
        error_set(error, ERROR_INVALID, "a policy's rules can name at most %d secrets",
                  SANDBOX_SECRETS_MAX);
        return fail_on_field(error, "network_policy");
    }
    json_object_foreach (all_uses, id, uses) {
        if (check_uses(core, tenant, id, uses, error) < 0)
            return fail_on_field(error, "network_policy");
    }
    if (!json_object_get(policy, "header_rules"))
        return 0;

    AUTO_JSON json_t *opened = secrets_open_policy(core, tenant, policy, error);
    return opened ? 0 : fail_on_field(error, "network_policy");
}

/* To a gateway, an unbound secret is bound to the hosts whose rules name it. */
static json_t *hosts_for_gateway(const struct secret_record *record, json_t *uses)
{
    const char *host;
    json_t *rule;

    if (!is_unbound(record))
        return json_incref(record->hosts);

    json_t *hosts = json_array();
    json_object_foreach (uses, host, rule)
        json_array_append_new(hosts, json_string(host));
    return hosts;
}

/* `use` is true if a variable holds its placeholder, and otherwise its entry in uses_of. */
static int append_for_gateway(struct core *core, const struct secret_record *record, json_t *use,
                              json_t *secrets, struct error *error)
{
    char placeholder[PLACEHOLDER_SIZE];
    json_t *values = secret_unseal(core, record, error);
    json_t *current = NULL;

    if (!values)
        return -1;
    if (!record->deleted_ms) {
        current = json_incref(json_array_get(values, 0));
        json_array_remove(values, 0);
    }
    secret_placeholder(record, placeholder);
    // clang-format off
    return json_array_append_new(secrets, json_pack("{ss ss ss? so so? so sI sI}",
                                 "id", record->id,
                                 "name", record->name,
                                 "placeholder", json_is_true(use) ? placeholder : NULL,
                                 "hosts", hosts_for_gateway(record, use),
                                 "value", current,
                                 "former_values", values,
                                 "expires_ms", (json_int_t)record->expires_ms,
                                 "per_minute", (json_int_t)record->per_minute));
    // clang-format on
}

json_t *secrets_for_gateway(struct core *core, const char *tenant, const json_t *grants,
                            const json_t *policy, struct error *error)
{
    AUTO_JSON json_t *wanted = uses_of(policy);
    AUTO_JSON json_t *secrets = json_array();
    const char *key;
    json_t *value;

    json_object_foreach ((json_t *)grants, key, value)
        json_object_set_new(wanted, json_string_value(value), json_true());
    json_object_foreach (wanted, key, value) {
        AUTO_SECRET struct secret_record record = {0};
        int found = store_get_secret(core->store, tenant, key, &record, error);

        if (found < 0 || (found && append_for_gateway(core, &record, value, secrets, error) < 0))
            return NULL;
    }
    return TAKE(secrets);
}
