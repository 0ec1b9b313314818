#include "api/e2b/sandbox_fields.h"

#include "api/e2b/members.h"
#include "base/clock.h"
#include "base/text.h"

#define TEMPLATE_NAME_MAX KIB(1)
/* No port has as many digits as this has letters, so filling it in never lengthens a mask. */
#define PORT_MARK "${PORT}"
#define HOST_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-:[]"

int e2b_timeout_read(json_t *body, int64_t default_seconds, int64_t *length_ms, struct error *error)
{
    int64_t seconds = default_seconds;

    if (field_integer(body, "timeout", 0, E2B_TIMEOUT_MAX, &seconds, error) < 0)
        return -1;
    *length_ms = SECONDS_IN_MS(seconds);
    return 0;
}

int e2b_retention_read(json_t *body, int64_t *retention_ms, struct error *error)
{
    int64_t seconds = 0;

    if (field_integer(body, E2B_RETENTION, 1, E2B_CENTURY, &seconds, error) < 0)
        return -1;
    *retention_ms = SECONDS_IN_MS(seconds);
    return 0;
}

int e2b_shape_read(json_t *body, struct shape *shape, struct error *error)
{
    int64_t vcpu = 0;
    int64_t memory_mib = 0;

    if (field_integer(body, "cpuCount", SHAPE_MIN.vcpu, SHAPE_MAX.vcpu, &vcpu, error) < 0 ||
        field_integer(body, "memoryMB", SHAPE_MIN.memory_mib, SHAPE_MAX.memory_mib, &memory_mib,
                      error) < 0)
        return -1;
    *shape = (struct shape){.vcpu = (uint32_t)vcpu, .memory_mib = (uint32_t)memory_mib};
    return 0;
}

void e2b_mask_fill(const char *mask, uint16_t port, char host[MASKED_HOST_SIZE])
{
    size_t length = 0;

    for (const char *mark; (mark = strstr(mask, PORT_MARK)); mask = mark + strlen(PORT_MARK)) {
        text_format(host + length, MASKED_HOST_SIZE - length, "%.*s%u", (int)(mark - mask), mask,
                    port);
        length = strlen(host);
    }
    text_copy(host + length, MASKED_HOST_SIZE - length, mask);
}

static int read_ingress(json_t *body, struct terms_record *terms, struct error *error)
{
    const char *mask = "";
    json_t *tls_ports = NULL;
    char host[MASKED_HOST_SIZE];

    terms->has_public_ports = true;
    if (field_boolean(body, "network.allowPublicTraffic", &terms->has_public_ports, error) < 0 ||
        field_text(body, "network.maskRequestHost", 0, MASKED_HOST_SIZE - 1, &mask, error) < 0 ||
        field_array(body, "network.httpsPorts", 0, SIZE_MAX, &tls_ports, error) < 0)
        return -1;
    if (json_array_size(tls_ports) > 0)
        return FAIL(error, ERROR_INVALID,
                    "Airlock does not support `httpsPorts`: its proxy speaks plain HTTP to guests");

    e2b_mask_fill(mask, 1, host);
    if (host[strspn(host, HOST_CHARACTERS)])
        return FAIL_FIELD(error, ERROR_INVALID, "network.maskRequestHost",
                          "must be a host, as in \"localhost:" PORT_MARK "\"");
    text_copy(terms->masked_host, sizeof(terms->masked_host), mask);
    return 0;
}

static int read_ending(json_t *body, struct terms_record *terms, struct error *error)
{
    bool pauses = false;
    bool keeps_memory = true;

    if (field_boolean(body, "autoPause", &pauses, error) < 0 ||
        field_boolean(body, "autoPauseMemory", &keeps_memory, error) < 0 ||
        field_boolean(body, "autoResume.enabled", &terms->wakes_on_access, error) < 0 ||
        e2b_check_members(field_get(body, "autoResume"), "`autoResume`", MEMBERS("enabled"),
                          error) < 0)
        return -1;
    if (terms->wakes_on_access && !keeps_memory)
        return FAIL_FIELD(error, ERROR_INVALID, "autoResume",
                          "needs the memory, which `autoPauseMemory: false` drops");
    if (pauses)
        terms->ending = keeps_memory ? ENDING_SUSPEND : ENDING_STOP;
    return 0;
}

int e2b_create_read(json_t *body, int64_t default_seconds, struct e2b_create *create,
                    struct error *error)
{
    /* `secure` can only ask for less than we do: envd always wants its token. */
    const char *const *known = MEMBERS("templateID", "timeout", "envVars", "metadata", "cpuCount",
                                       "memoryMB", "autoPause", "autoPauseMemory", "autoResume",
                                       "secure", "network", "allow_internet_access", E2B_RETENTION);

    *create = (struct e2b_create){0};
    if (e2b_check_members(body, "a new sandbox", known, error) < 0 ||
        field_require(body, "templateID", error) < 0 ||
        field_text(body, "templateID", 1, TEMPLATE_NAME_MAX, &create->template_name, error) < 0 ||
        field_env(body, "envVars", ENV_NAMES_ANY, &create->env, error) < 0 ||
        field_metadata(body, "metadata", &create->metadata, error) < 0 ||
        e2b_shape_read(body, &create->shape, error) < 0 ||
        e2b_retention_read(body, &create->terms.retention_ms, error) < 0 ||
        e2b_timeout_read(body, default_seconds, &create->terms.length_ms, error) < 0 ||
        read_ending(body, &create->terms, error) < 0)
        return -1;
    return read_ingress(body, &create->terms, error);
}
