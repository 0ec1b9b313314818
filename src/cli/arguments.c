#include "cli/arguments.h"

#include <getopt.h>
#include <strings.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/network.h"

#define FORM_WIDTH 19
#define DIGITS "0123456789"
/* What getopt returns for an operand when its option string starts with '-'. */
#define OPERAND 1

/* An option that has a short form is known by its letter. */
enum {
    OPTION_TEMPLATE = 256,
    OPTION_VCPU,
    OPTION_MEMORY,
    OPTION_DISK,
    OPTION_ALLOW,
    OPTION_POLICY,
    OPTION_NAME,
    OPTION_COPY,
    OPTION_DATA_DIRECTORY,
    OPTION_TIMEOUT,
    OPTION_TENANT,
    OPTION_ADMIN,
    OPTION_SECRET,
    OPTION_HOST,
    OPTION_EXPIRES,
    OPTION_RATE,
    OPTION_LASTING,
    OPTION_SUSPENDED,
    OPTION_IDLE_TIMEOUT,
    OPTION_IDLE_ACTION,
    OPTION_ROLLING,
    OPTION_KEEP,
    OPTION_MAX_SANDBOXES,
    OPTION_ARCHIVE,
    OPTION_BUILD_ARG,
    OPTION_LOGIN,
    OPTION_TAG,
    OPTION_JSON,
    /* From here on each sets the member of `build` that has its name. */
    OPTION_IMAGE,
    OPTION_TARGET,
    OPTION_NO_CACHE,
    OPTION_PULL,
    OPTION_START,
    OPTION_START_IMAGE,
    OPTION_READY,
    /* These to a number. */
    OPTION_READY_PORT,
    OPTION_READY_TIMEOUT,
    OPTION_BUILD_TIMEOUT,
};

static const struct known_option {
    int id;
    unsigned group;
    const char *name;
    const char *value;
    const char *help;
} known_options[] = {
    {OPTION_TEMPLATE, TAKES_SANDBOX, "template", "NAME",
     "a template (default: base), or a checkpoint's ID"},
    {'f', TAKES_BUILD, "file", "FILE", "the Dockerfile (default: CONTEXT/Dockerfile)"},
    {OPTION_IMAGE, TAKES_BUILD, "image", "REFERENCE", "in its place, an image in a registry"},
    {OPTION_ARCHIVE, TAKES_BUILD, "archive", "PATH",
     "or an OCI layout, or what `docker save` wrote"},
    {OPTION_LOGIN, TAKES_BUILD, "login", "USER@HOST",
     "pull from there with $AIRLOCK_REGISTRY_PASSWORD"},
    {OPTION_TAG, TAKES_BUILD, "tag", "TAG", "tag the release (default: latest); repeatable"},
    {OPTION_BUILD_ARG, TAKES_BUILD, "build-arg", "VAR[=X]", "set an ARG, or pass on a variable"},
    {OPTION_TARGET, TAKES_BUILD, "target", "STAGE", "the stage to publish (default: the last)"},
    {OPTION_NO_CACHE, TAKES_BUILD, "no-cache", NULL, "pull every image and run every step again"},
    {OPTION_PULL, TAKES_BUILD, "pull", NULL, "pull every image again"},
    {OPTION_START, TAKES_BUILD, "start", "COMMAND", "have this running in every new sandbox"},
    {OPTION_START_IMAGE, TAKES_BUILD, "start-image-command", NULL, "or the ENTRYPOINT and CMD"},
    {OPTION_READY, TAKES_BUILD, "ready", "COMMAND", "it is ready once this succeeds"},
    {OPTION_READY_PORT, TAKES_BUILD, "ready-port", "PORT", "it is ready once this port is open"},
    {OPTION_READY_TIMEOUT, TAKES_BUILD, "ready-timeout-seconds", "N",
     "give up on that then (default: 300)"},
    {OPTION_BUILD_TIMEOUT, TAKES_BUILD, "timeout-seconds", "N",
     "give up on the build then (default: 3600)"},
    {OPTION_VCPU, TAKES_SANDBOX | TAKES_BUILD, "vcpu", "COUNT", "virtual processors"},
    {OPTION_MEMORY, TAKES_SANDBOX | TAKES_BUILD, "memory", "SIZE", "memory, as in 512m or 2g"},
    {OPTION_DISK, TAKES_SANDBOX | TAKES_BUILD, "disk", "SIZE", "disk space, as in 20g"},
    {OPTION_ALLOW, TAKES_SANDBOX | TAKES_BUILD, "allow", "HOST",
     "let it reach NAME[:PORT], *.NAME, a CIDR, a URL or *"},
    {OPTION_POLICY, TAKES_SANDBOX | TAKES_BUILD, "policy", "FILE",
     "a network policy in JSON, which --allow adds to"},
    {OPTION_SECRET, TAKES_SANDBOX | TAKES_BUILD, "secret", "VAR=NAME",
     "put a secret's placeholder in VAR"},
    {OPTION_IDLE_TIMEOUT, TAKES_IDLE, "idle-timeout", "TIME",
     "sleep after 10m, 2h... unused, and wake on use; or never"},
    {OPTION_IDLE_ACTION, TAKES_IDLE, "idle-action", "WHAT", "then suspend (the default) or delete"},
    {OPTION_ROLLING, TAKES_IDLE, "rolling", "TIME", "take a checkpoint every 10m, 1h..."},
    {OPTION_KEEP, TAKES_IDLE | TAKES_KEEP, "keep", "COUNT",
     "rolling checkpoints to keep (default: 6)"},
    {OPTION_IDLE_TIMEOUT, TAKES_MCP, "idle-timeout", "TIME",
     "delete a sandbox after this long unused (default: 1h)"},
    {OPTION_MAX_SANDBOXES, TAKES_MCP, "max-sandboxes", "N",
     "how many the model may have (default: 16)"},
    {OPTION_NAME, TAKES_NAME, "name", "NAME", "give it a name"},
    {OPTION_COPY, TAKES_COPY, "copy", "DIR", "copy DIR to ~/project in the guest, and run there"},
    {'e', TAKES_ENV, "env", "NAME[=VALUE]", "set a variable, or pass on one of yours"},
    {'u', TAKES_USER, "user", "USER", "act as this user of the guest (default: user)"},
    {'w', TAKES_PROCESS, "workdir", "DIR", "run in this directory of the guest"},
    {OPTION_TIMEOUT, TAKES_PROCESS, "timeout", "TIME", "kill it after 30s, 5m, 2h...; exit 124"},
    {'i', TAKES_STREAMS, "interactive", NULL, "pass standard input on"},
    {'t', TAKES_STREAMS, "tty", NULL, "give the command a terminal"},
    {OPTION_TENANT, TAKES_KEY, "tenant", "NAME", "the tenant that the key acts for (required)"},
    {OPTION_ADMIN, TAKES_KEY, "admin", NULL, "let the key manage keys and tenants"},
    {OPTION_HOST, TAKES_SECRET, "host", "HOST", "send it only to HOST or *.DOMAIN; repeatable"},
    {OPTION_EXPIRES, TAKES_SECRET, "expires", "WHEN", "after 12h, 30d..., or at an RFC 3339 time"},
    {OPTION_RATE, TAKES_SECRET, "rate", "COUNT", "requests per minute and sandbox (0: no limit)"},
    {'n', TAKES_LIMIT, "limit", "COUNT", "how many of the newest to show (default: 100)"},
    {'n', TAKES_FORK, "count", "COUNT", "how many children to make (default: 1)"},
    {OPTION_LASTING, TAKES_CHECKPOINT, "lasting", NULL, "keep it when the sandbox is deleted"},
    {OPTION_SUSPENDED, TAKES_ROLLBACK, "suspended", NULL, "leave the sandbox suspended"},
    {OPTION_DATA_DIRECTORY, TAKES_DATA_DIRECTORY, "data-dir", "DIR",
     "the server's data directory (default: $AIRLOCK_DATA_DIR)"},
    {'q', TAKES_QUIET, "quiet", NULL, "print only the first column, without a heading"},
    {OPTION_JSON, TAKES_JSON, "json", NULL, "print JSON"},
    {'h', 0, "help", NULL, "show this help"},
};

static bool applies(const struct known_option *option, const struct syntax *syntax)
{
    return option->group == 0 || (option->group & syntax->options);
}

static bool has_letter(const struct known_option *option)
{
    return option->id < OPTION_TEMPLATE;
}

void arguments_describe(const struct syntax *syntax, FILE *to)
{
    for (size_t i = 0; i < ARRAY_SIZE(known_options); i++) {
        const struct known_option *option = &known_options[i];
        char letter[] = {'-', (char)option->id, ',', '\0'};
        AUTO_FREE char *form = xprintf("--%s %s", option->name, option->value ? option->value : "");

        if (!applies(option, syntax))
            continue;
        fprintf(to, "  %3s %-*s", has_letter(option) ? letter : "", FORM_WIDTH, form);
        if (strlen(form) > FORM_WIDTH)
            fprintf(to, "\n      %*s", FORM_WIDTH, "");
        fprintf(to, " %s\n", option->help);
    }
}

static int set_resource(struct arguments *arguments, const char *field, uint64_t amount)
{
    return json_object_set_new(arguments->resources, field, json_integer((json_int_t)amount));
}

static int set_vcpu(struct arguments *arguments, const char *text, struct error *error)
{
    uint64_t count;

    if (!text_parse_number(span_of_text(text), INT32_MAX, &count))
        return FAIL(error, ERROR_INVALID, "--vcpu wants a whole number, not \"%s\"", text);
    return set_resource(arguments, "vcpu", count);
}

static int set_keep(struct arguments *arguments, const char *text, struct error *error)
{
    if (!text_parse_number(span_of_text(text), INT32_MAX, &arguments->keep) || !arguments->keep)
        return FAIL(error, ERROR_INVALID, "--keep wants a positive number, not \"%s\"", text);
    return 0;
}

static int set_size(struct arguments *arguments, const char *field, const char *text,
                    struct error *error)
{
    static const struct {
        const char *name;
        double mib;
    } units[] = {{"", 1},     {"m", 1},     {"mb", 1},    {"mib", 1},
                 {"g", 1024}, {"gb", 1024}, {"gib", 1024}};
    char *unit;
    double number = strtod(text, &unit);
    bool is_decimal = unit == text + strspn(text, DIGITS ".");

    for (size_t i = 0; is_decimal && i < ARRAY_SIZE(units); i++) {
        double mib = number * units[i].mib;

        if (strcasecmp(unit, units[i].name) == 0 && mib >= 1 && mib <= INT32_MAX)
            return set_resource(arguments, field, (uint64_t)mib);
    }
    return FAIL(error, ERROR_INVALID, "\"%s\" is not a size such as 512m or 2g", text);
}

static int add_variable(struct arguments *arguments, const char *text, struct error *error)
{
    size_t length = strcspn(text, "=");
    AUTO_FREE char *name = xstrndup(text, length);
    const char *value = text[length] ? text + length + 1 : getenv(name);

    if (length == 0)
        return FAIL(error, ERROR_INVALID, "a variable is given as NAME or NAME=VALUE");
    if (value && json_object_set_new(arguments->env, name, json_string(value)) < 0)
        return FAIL(error, ERROR_INVALID, "the variable %s is not UTF-8", name);
    return 0;
}

/* A bare NAME is also the variable. */
static int add_secret(struct arguments *arguments, const char *text, struct error *error)
{
    size_t length = strcspn(text, "=");
    const char *name = text[length] ? text + length + 1 : text;

    if (length == 0 || !*name)
        return FAIL(error, ERROR_INVALID, "--secret wants VAR=NAME, as in TOKEN=github");
    return json_object_setn_new(arguments->secrets, text, length, json_string(name));
}

char *arguments_duration(const char *text)
{
    bool lacks_unit = text[strspn(text, DIGITS ".")] == '\0';

    return xprintf("%s%s", text, lacks_unit ? "s" : "");
}

static int set_duration(char **duration, const char *text)
{
    free(*duration);
    *duration = arguments_duration(text);
    return 0;
}

static int set_build_member(struct arguments *arguments, int id, const char *value,
                            struct error *error)
{
    const struct known_option *option = known_options;
    uint64_t number;

    while (option->id != id)
        option++;

    AUTO_FREE char *member = xstrdup(option->name);
    for (char *dash = member; (dash = strchr(dash, '-'));)
        *dash = '_';
    if (id < OPTION_READY_PORT)
        return json_object_set_new(arguments->build, member,
                                   option->value ? json_string(value) : json_true());
    if (!text_parse_number(span_of_text(value), INT32_MAX, &number))
        return FAIL(error, ERROR_INVALID, "--%s wants a whole number, not \"%s\"", option->name,
                    value);
    return json_object_set_new(arguments->build, member, json_integer((json_int_t)number));
}

static bool *find_flag(struct arguments *arguments, int id)
{
    switch (id) {
    case 'h':
        return &arguments->wants_help;
    case 'i':
        return &arguments->is_interactive;
    case 't':
        return &arguments->wants_terminal;
    case 'q':
        return &arguments->is_quiet;
    case OPTION_ADMIN:
        return &arguments->is_admin;
    case OPTION_LASTING:
        return &arguments->is_lasting;
    case OPTION_SUSPENDED:
        return &arguments->stays_suspended;
    case OPTION_JSON:
        return &arguments->wants_json;
    default:
        return NULL;
    }
}

static int set_value(struct arguments *arguments, int id, const char *value, struct error *error)
{
    bool is_path = id == OPTION_COPY || id == OPTION_DATA_DIRECTORY || id == OPTION_POLICY ||
                   id == OPTION_ARCHIVE || id == 'f';

    if (!is_path && id != 'e' && !text_is_utf8(span_of_text(value)))
        return FAIL(error, ERROR_INVALID, "\"%s\" is not UTF-8", value);
    if (id >= OPTION_IMAGE)
        return set_build_member(arguments, id, value, error);
    switch (id) {
    case OPTION_TAG:
        return json_array_append_new(json_object_get(arguments->build, "tags"), json_string(value));
    case 'e':
    case OPTION_BUILD_ARG:
        return add_variable(arguments, value, error);
    case OPTION_SECRET:
        return add_secret(arguments, value, error);
    case OPTION_HOST:
        return json_array_append_new(arguments->hosts, json_string(value));
    case OPTION_VCPU:
        return set_vcpu(arguments, value, error);
    case OPTION_MEMORY:
        return set_size(arguments, "memory_mib", value, error);
    case OPTION_DISK:
        return set_size(arguments, "disk_mib", value, error);
    case OPTION_ALLOW:
        return json_array_append_new(arguments->allowed, json_string(value));
    case OPTION_POLICY:
        if (arguments->network_policy)
            return FAIL(error, ERROR_INVALID, "--policy can be given only once");
        return network_read_policy(value, &arguments->network_policy, error);
    case OPTION_TIMEOUT:
        return set_duration(&arguments->timeout, value);
    case OPTION_IDLE_TIMEOUT:
        return set_duration(&arguments->idle_timeout, value);
    case OPTION_ROLLING:
        return set_duration(&arguments->rolling, value);
    case OPTION_KEEP:
        return set_keep(arguments, value, error);
    case OPTION_IDLE_ACTION:
        arguments->idle_action = value;
        break;
    case OPTION_TEMPLATE:
        arguments->template = value;
        break;
    case OPTION_NAME:
        arguments->name = value;
        break;
    case OPTION_TENANT:
        arguments->tenant = value;
        break;
    case OPTION_DATA_DIRECTORY:
        arguments->data_directory = value;
        break;
    case OPTION_COPY:
        arguments->copy = value;
        break;
    case OPTION_EXPIRES:
        arguments->expires = value;
        break;
    case OPTION_RATE:
        arguments->rate = value;
        break;
    case OPTION_ARCHIVE:
        arguments->archive = value;
        break;
    case OPTION_LOGIN:
        arguments->login = value;
        break;
    case 'f':
        arguments->file = value;
        break;
    case 'n':
    case OPTION_MAX_SANDBOXES:
        arguments->count = value;
        break;
    case 'u':
        arguments->user = value;
        break;
    default:
        CHECK(id == 'w');
        arguments->directory = value;
    }
    return 0;
}

static int add_word(struct arguments *arguments, const struct syntax *syntax, const char *word,
                    struct error *error)
{
    if (arguments->operand_count < syntax->operands_max)
        arguments->operands[arguments->operand_count++] = word;
    else if (!syntax->ends_with_program)
        return FAIL(error, ERROR_INVALID, "\"%s\" is one argument too many", word);
    else if (json_array_append_new(arguments->program, json_string(word)) < 0)
        return FAIL(error, ERROR_INVALID, "the argument \"%s\" is not UTF-8", word);
    return 0;
}

static void prepare_getopt(const struct syntax *syntax, struct buffer *letters,
                           struct option *names)
{
    buffer_printf(letters, "-:");
    for (size_t i = 0; i < ARRAY_SIZE(known_options); i++) {
        const struct known_option *option = &known_options[i];

        if (!applies(option, syntax))
            continue;
        *names++ = (struct option){option->name, option->value != NULL, NULL, option->id};
        if (has_letter(option))
            buffer_printf(letters, "%c%s", option->id, option->value ? ":" : "");
    }
}

static int read_options(struct arguments *arguments, const struct syntax *syntax, int argc,
                        char **argv, struct error *error)
{
    AUTO_BUFFER struct buffer letters = {0};
    struct option names[ARRAY_SIZE(known_options) + 1] = {0};

    prepare_getopt(syntax, &letters, names);
    while (json_array_size(arguments->program) == 0) {
        const char *word = argv[optind];
        int id = getopt_long(argc, argv, buffer_text(&letters), names, NULL);
        bool *flag = find_flag(arguments, id);

        if (id < 0)
            break;
        if (id == '?')
            return FAIL(error, ERROR_INVALID, "there is no option %s", word);
        if (id == ':')
            return FAIL(error, ERROR_INVALID, "%s needs a value", word);
        if (flag)
            *flag = true;
        else if (id == OPERAND ? add_word(arguments, syntax, optarg, error) < 0
                               : set_value(arguments, id, optarg ? optarg : "", error) < 0)
            return -1;
    }
    return 0;
}

int arguments_parse(struct arguments *arguments, const struct syntax *syntax, int argc, char **argv,
                    struct error *error)
{
    *arguments = (struct arguments){
        .verb = argv[0],
        .operands = xzalloc((size_t)argc * sizeof(char *)),
        .program = json_array(),
        .template = "base",
        .env = json_object(),
        .allowed = json_array(),
        .secrets = json_object(),
        .hosts = json_array(),
        .resources = json_object(),
        .build = json_pack("{s[]}", "tags"),
    };
    if (read_options(arguments, syntax, argc, argv, error) < 0)
        return -1;
    for (int i = optind; i < argc; i++) {
        if (add_word(arguments, syntax, argv[i], error) < 0)
            return -1;
    }
    if (arguments->wants_help)
        return 0;
    /* Only now, so that a policy file's rules keep their numbers in the audit. */
    for (size_t i = 0; i < json_array_size(arguments->allowed); i++) {
        if (network_allow(json_string_value(json_array_get(arguments->allowed, i)),
                          &arguments->network_policy, error) < 0)
            return -1;
    }
    if (arguments->keep && !arguments->rolling && (syntax->options & TAKES_IDLE))
        return FAIL(error, ERROR_INVALID, "--keep needs --rolling");
    if (arguments->idle_action && (!arguments->idle_timeout || arguments_never_idle(arguments)))
        return FAIL(error, ERROR_INVALID, "--idle-action needs a time in --idle-timeout");
    if (arguments->operand_count < syntax->operands_min)
        return FAIL(error, ERROR_INVALID, "an argument is missing");
    if (syntax->ends_with_program && json_array_size(arguments->program) == 0)
        return FAIL(error, ERROR_INVALID, "the command to run is missing");
    return 0;
}

bool arguments_never_idle(const struct arguments *arguments)
{
    return arguments->idle_timeout && strcasecmp(arguments->idle_timeout, "never") == 0;
}

void arguments_release(struct arguments *arguments)
{
    free(arguments->operands);
    free(arguments->timeout);
    free(arguments->idle_timeout);
    free(arguments->rolling);
    json_decref(arguments->program);
    json_decref(arguments->env);
    json_decref(arguments->allowed);
    json_decref(arguments->network_policy);
    json_decref(arguments->secrets);
    json_decref(arguments->hosts);
    json_decref(arguments->resources);
    json_decref(arguments->build);
}
