#include "cli/settings.h"

#include <getopt.h>
#include <stdlib.h>
#include <strings.h>

#include "base/text.h"
#include "cli/config_file.h"
#include "cli/mcp_profile.h"
#include "core/template.h"
#include "http/listener.h"
#include "proto/address.h"

#define DEFAULT_POOL_SIZE 2
#define OVERCOMMIT_MAX 1000.0
#define HELP_COLUMN 26

typedef int setting_reader(void *field, char *value, struct error *error);

static int read_text(void *field, char *value, struct error *error)
{
    *(const char **)field = value;
    return value[0] ? 0 : FAIL(error, ERROR_INVALID, "the value is empty");
}

static int read_another(void *field, char *value, struct error *error)
{
    struct texts *texts = field;

    if (texts->count == TEXTS_MAX)
        return FAIL(error, ERROR_INVALID, "it can be given at most %d times", TEXTS_MAX);
    return read_text(&texts->items[texts->count++], value, error);
}

static int read_range(void *field, char *value, struct error *error)
{
    struct cidr range;

    if (!cidr_parse(value, &range))
        return FAIL(error, ERROR_INVALID, "'%s' is not a range such as 10.0.0.0/8", value);
    return read_another(field, value, error);
}

static int read_address(void *field, char *value, struct error *error)
{
    return http_listener_check_address(value, error) < 0 ? -1 : read_text(field, value, error);
}

static int read_runtime(void *field, char *value, struct error *error)
{
    return runtime_check_name(text_make_lower(value), error) < 0 ? -1
                                                                 : read_text(field, value, error);
}

static int read_log_format(void *field, char *value, struct error *error)
{
    if (!text_equal(text_make_lower(value), "text") && !text_equal(value, "json"))
        return FAIL(error, ERROR_INVALID, "'%s' is neither text nor json", value);
    *(bool *)field = text_equal(value, "json");
    return 0;
}

static int read_log_level(void *field, char *value, struct error *error)
{
    for (enum log_level level = 0; level < LOG_LEVEL_COUNT; level++) {
        if (text_equal(text_make_lower(value), log_level_names[level])) {
            *(enum log_level *)field = level;
            return 0;
        }
    }
    return FAIL(error, ERROR_INVALID, "'%s' is none of info, warning and error", value);
}

static int read_domain(void *field, char *value, struct error *error)
{
    size_t length = strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789-.");
    const char *port = text_after(value + length, ":");
    uint64_t number;

    if (length == 0 ||
        (port ? !text_parse_number(span_of_text(port), UINT16_MAX, &number) : value[length]))
        return FAIL(error, ERROR_INVALID, "'%s' is not a lower-case name such as example.com",
                    value);
    return read_text(field, value, error);
}

/* Only a config file gives it a value. */
static int read_flag(void *field, char *value, struct error *error)
{
    bool is_set = !value || strcasecmp(value, "true") == 0;

    if (!is_set && strcasecmp(value, "false") != 0)
        return FAIL(error, ERROR_INVALID, "'%s' is neither true nor false", value);
    *(bool *)field = is_set;
    return 0;
}

static int read_number(const char *text, uint32_t least, uint32_t most, uint32_t *number,
                       struct error *error)
{
    uint64_t value;

    if (!text_parse_number(span_of_text(text), most, &value) || value < least)
        return FAIL(error, ERROR_INVALID, "'%s' is not a whole number from %u to %u", text, least,
                    most);
    *number = (uint32_t)value;
    return 0;
}

static int read_rate(void *field, char *value, struct error *error)
{
    return read_number(value, 0, 10000000, field, error);
}

static int read_quota(void *field, char *value, struct error *error)
{
    uint32_t number;

    if (read_number(value, 0, UINT32_MAX, &number, error) < 0)
        return -1;
    *(uint64_t *)field = number;
    return 0;
}

static int read_ratio(void *field, char *value, struct error *error)
{
    char *end;
    double ratio = strtod(value, &end);

    if (*end || !(ratio > 0 && ratio <= OVERCOMMIT_MAX))
        return FAIL(error, ERROR_INVALID, "'%s' is not a number above 0 and up to %g", value,
                    OVERCOMMIT_MAX);
    *(double *)field = ratio;
    return 0;
}

static int read_shape_part(struct shape *shape, const char *part, struct error *error)
{
    const char *vcpu = text_after(part, "vcpu=");
    const char *memory = text_after(part, "memory=");
    const char *disk = text_after(part, "disk=");

    if (vcpu)
        return read_number(vcpu, SHAPE_MIN.vcpu, SHAPE_MAX.vcpu, &shape->vcpu, error);
    if (memory)
        return read_number(memory, SHAPE_MIN.memory_mib, SHAPE_MAX.memory_mib, &shape->memory_mib,
                           error);
    if (disk)
        return read_number(disk, SHAPE_MIN.disk_mib, SHAPE_MAX.disk_mib, &shape->disk_mib, error);
    return FAIL(error, ERROR_INVALID, "'%s' is none of vcpu=N, memory=MIB and disk=MIB", part);
}

static int read_pool(void *field, char *value, struct error *error)
{
    struct settings *settings = CONTAINER_OF(field, struct settings, pools);
    char *name = strsep(&value, "=");
    const char *tenant = strchr(name, '/') ? strsep(&name, "/") : NULL;
    struct pool_config pool = {tenant, name};

    if (!value || !template_reference_is_valid(pool.template_name))
        return FAIL(error, ERROR_INVALID, "expected TEMPLATE=N, as in base=4 or acme/web:v2=4");
    if (settings->core.pool_count == POOLS_MAX)
        return FAIL(error, ERROR_INVALID, "there can be at most %d pools", POOLS_MAX);
    if (read_number(strsep(&value, ","), 0, POOL_SIZE_MAX, &pool.size, error) < 0)
        return -1;
    while (value) {
        if (read_shape_part(&pool.shape, strsep(&value, ","), error) < 0)
            return -1;
    }
    settings->pools[settings->core.pool_count++] = pool;
    return 0;
}

#define FIELD(member) offsetof(struct settings, member)

static const struct setting {
    const char *name;
    const char *operand; /* NULL if it takes none */
    setting_reader *read;
    size_t field;
    const char *help; /* NULL if it is not for users */
    bool is_never_a_key;
} table[] = {
    {"config", "FILE", read_text, FIELD(config_path),
     "read these options from lines of `name = value`; flags override them", true},
    {"check", NULL, read_flag, FIELD(wants_check), "only check the options, and exit", true},
    {"listen", "HOST:PORT", read_address, FIELD(listen), "where to listen (127.0.0.1:8080)"},
    {"domain", "NAME[:PORT]", read_domain, FIELD(domain),
     "guest ports are <port>-<id>.NAME (localhost, with the port that the client used)"},
    {"tls-cert", "FILE", read_text, FIELD(certificate), "serve TLS with this PEM chain"},
    {"tls-key", "FILE", read_text, FIELD(key), "and this PEM key"},
    {"data-dir", "DIR", read_text, FIELD(data_directory),
     "database, keys and VMs ($AIRLOCK_DATA_DIR)"},
    {"secrets-key", "FILE", read_text, FIELD(core.secrets_key_path),
     "encrypt secrets under this key, 64 hex digits (secrets.key in the data directory)"},
    {"log-format", "FORMAT", read_log_format, FIELD(log.as_json), "text or json (text)"},
    {"log-level", "LEVEL", read_log_level, FIELD(log.least),
     "info, which has a line for each request, warning or error (info)"},
    {"public-metrics", NULL, read_flag, FIELD(has_public_metrics),
     "serve /metrics without an admin key"},
    {"runtime", "NAME", read_runtime, FIELD(runtime), "auto, firecracker or qemu (auto)"},
    {"pool", "TEMPLATE=N", read_pool, FIELD(pools),
     "keep N VMs warm (base=2); add ,vcpu=N ,memory=MIB or ,disk=MIB for another shape"},
    {"upstream-ca", "FILE", read_another, FIELD(core.upstream_roots),
     "gateways trust these PEM roots too"},
    {"allow-private", "CIDR", read_range, FIELD(core.allow_private),
     "let policies admit these private or local addresses"},
    {"egress-ceiling", "FILE", read_text, FIELD(ceiling_path),
     "let no sandbox reach more than this network policy allows"},
    {"memory-overcommit", "X", read_ratio, FIELD(core.memory_overcommit),
     "promise up to X times the host's memory (2)"},
    {"disk-overcommit", "X", read_ratio, FIELD(core.disk_overcommit),
     "promise up to X times the data directory's file system (10)"},
    {"quota-sandboxes", "N", read_quota, FIELD(core.default_quota.sandboxes),
     "a tenant's default limit on sandboxes (0, none)"},
    {"quota-vcpu", "N", read_quota, FIELD(core.default_quota.vcpu), "on their vCPUs together"},
    {"quota-memory-mib", "N", read_quota, FIELD(core.default_quota.memory_mib), "on their memory"},
    {"quota-disk-mib", "N", read_quota, FIELD(core.default_quota.disk_mib), "on their disks"},
    {"disk-rate", "MIB", read_rate, FIELD(core.rates.disk_mib),
     "per disk and second (1024; 0 is no limit)"},
    {"disk-iops", "N", read_rate, FIELD(core.rates.disk_operations),
     "requests per disk and second (50000)"},
    {"network-rate", "MIB", read_rate, FIELD(core.rates.network_mib),
     "per sandbox, direction and second, on Firecracker (256)"},
    {"mcp-template", "NAME", read_text, FIELD(mcp.template),
     "the template of the sandboxes that are made through /mcp (base)"},
    {"mcp-vcpu", "N", read_text, FIELD(mcp.vcpu), "their vCPUs"},
    {"mcp-memory", "SIZE", read_text, FIELD(mcp.memory), "their memory, as in 2g"},
    {"mcp-disk", "SIZE", read_text, FIELD(mcp.disk), "their disk"},
    {"mcp-allow", "HOST", read_another, FIELD(mcp.allowed), "what they may reach (nothing)"},
    {"mcp-policy", "FILE", read_text, FIELD(mcp.policy), "or their whole network policy"},
    {"mcp-secret", "VAR=NAME", read_another, FIELD(mcp.secrets), "a secret that they may use"},
    {"mcp-idle-timeout", "TIME", read_text, FIELD(mcp.idle_timeout),
     "delete each after this long unused (1h)"},
    {"mcp-max-sandboxes", "N", read_text, FIELD(mcp.max_sandboxes),
     "how many of them a key may have (16)"},
    {"help", NULL, read_flag, FIELD(wants_help), "show this", true},
    {"embedded", NULL, read_flag, FIELD(core.ephemeral), NULL, true},
};

_Static_assert(ARRAY_SIZE(table) <= SETTINGS_MAX, "each setting needs room in `is_flagged`");

static void set_defaults(struct settings *settings)
{
    *settings = (struct settings){
        .listen = "127.0.0.1:8080",
        .runtime = "auto",
        .core = {.memory_overcommit = 2,
                 .disk_overcommit = 10,
                 .rates = RATE_LIMITS_DEFAULT,
                 .pools = settings->pools,
                 .pool_count = 1},
        .pools = {{.template_name = TEMPLATE_BASE, .size = DEFAULT_POOL_SIZE}},
    };
}

static int check_together(const struct settings *settings, struct error *error)
{
    if (!settings->certificate != !settings->key)
        return FAIL(error, ERROR_INVALID, "--tls-cert and --tls-key go together");
    if (mcp_settings_check(settings->mcp, error) < 0)
        return FAIL_WRAP(error, "among the --mcp-* options");
    return 0;
}

int settings_parse(struct settings *settings, int argc, char **argv, struct error *error)
{
    struct option options[ARRAY_SIZE(table) + 1] = {0};
    int index = 0;

    set_defaults(settings);
    for (size_t i = 0; i < ARRAY_SIZE(table); i++)
        options[i] =
            (struct option){table[i].name, table[i].operand != NULL, .val = 0x100 + (int)i};

    optind = 0;
    for (int found; (found = getopt_long(argc, argv, "+:h", options, &index)) != -1;) {
        if (found == ':')
            return FAIL(error, ERROR_INVALID, "%s needs a value", argv[optind - 1]);
        if (found == '?')
            return FAIL(error, ERROR_INVALID, "there is no option %s", argv[optind - 1]);
        if (found == 'h')
            settings->wants_help = true;
        else if (table[index].read((char *)settings + table[index].field, optarg, error) < 0)
            return FAIL_WRAP(error, "--%s", table[index].name);
        else
            settings->is_flagged[index] = true;
    }
    if (optind < argc)
        return FAIL(error, ERROR_INVALID, "'%s' is not an option", argv[optind]);
    return settings->config_path ? 0 : check_together(settings, error);
}

static const struct setting *find_key(const char *key, struct error *error)
{
    for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
        if (text_equal(table[i].name, key) && !table[i].is_never_a_key)
            return &table[i];
    }
    if (text_after(key, "--"))
        error_set(error, ERROR_INVALID, "write '%s' without its dashes", key);
    else
        error_set(error, ERROR_INVALID, "there is no key '%s'", key);
    return NULL;
}

static bool is_repeatable(const struct setting *setting)
{
    return setting->read == read_another || setting->read == read_range ||
           setting->read == read_pool;
}

/* A flag may be the other of the two. */
static int check_tls_keys(const struct settings *settings, const unsigned *lines,
                          struct config_file *file, struct error *error)
{
    const char *given = settings->key ? "tls-key" : "tls-cert";
    unsigned line = lines[find_key(given, error) - table];

    if (!line || (settings->certificate && settings->key))
        return 0;
    file->line = line;
    return FAIL(error, ERROR_INVALID, "%s needs %s", given, settings->key ? "tls-cert" : "tls-key");
}

static int read_keys(struct settings *settings, struct config_file *file, struct error *error)
{
    unsigned lines[ARRAY_SIZE(table)] = {0};
    struct settings overridden; /* a mistake must not lie in wait behind a flag */
    struct config_entry entry;
    int found;

    set_defaults(&overridden);
    while ((found = config_file_next(file, &entry, error)) > 0) {
        const struct setting *setting = find_key(entry.key, error);
        if (!setting)
            return -1;

        ptrdiff_t index = setting - table;
        struct settings *target = settings->is_flagged[index] ? &overridden : settings;
        if (lines[index] && !is_repeatable(setting))
            return FAIL(error, ERROR_INVALID, "%s is set on line %u already", entry.key,
                        lines[index]);
        if (setting->read((char *)target + setting->field, entry.value, error) < 0 ||
            (text_after(entry.key, "mcp-") && mcp_settings_check(target->mcp, error) < 0))
            return FAIL_WRAP(error, "%s", entry.key);
        lines[index] = file->line;
    }
    return found < 0 ? -1 : check_tls_keys(settings, lines, file, error);
}

int settings_parse_file(struct settings *settings, char *text, size_t length, struct error *error)
{
    struct config_file file = config_file_of(text, length);

    if (read_keys(settings, &file, error) < 0)
        return FAIL_WRAP(error, "%s:%u", settings->config_path, file.line);
    return check_together(settings, error) < 0 ? FAIL_WRAP(error, "%s", settings->config_path) : 0;
}

void settings_describe(FILE *to)
{
    for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
        char usage[HELP_COLUMN];

        text_format(usage, sizeof(usage), "--%s %s", table[i].name,
                    table[i].operand ? table[i].operand : "");
        if (table[i].help)
            fprintf(to, "  %-*s%s\n", HELP_COLUMN, usage, table[i].help);
    }
}
