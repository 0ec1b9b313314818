#include "cli/mcp_profile.h"

#include <getopt.h>

#include "api/mcp/profile.h"
#include "base/memory.h"
#include "base/string_list.h"
#include "base/text.h"

int mcp_profile_of_arguments(const struct arguments *arguments, json_t **profile,
                             struct error *error)
{
    AUTO_JSON json_t *document = json_pack(
        "{ss sO sO sO sO* ss*}", "template", arguments->template, "resources", arguments->resources,
        "env", arguments->env, "secrets", arguments->secrets, "network_policy",
        arguments->network_policy, "idle_timeout", arguments->idle_timeout);
    struct profile checked;
    uint64_t count;

    if (arguments->count) {
        if (!text_parse_number(span_of_text(arguments->count), INT32_MAX, &count))
            return FAIL(error, ERROR_INVALID, "--max-sandboxes wants a number, not \"%s\"",
                        arguments->count);
        json_object_set_new(document, "max_sandboxes", json_integer((json_int_t)count));
    }

    int result = profile_read(document, &checked, error);
    profile_release(&checked);
    if (result == 0)
        *profile = TAKE(document);
    return result;
}

static void add_option(struct buffer *words, const char *name, const char *value)
{
    if (value)
        strings_add(words, "--%s=%s", name, value);
}

/* They are read as the options of `airlock mcp`, so that the two cannot come to differ. */
int mcp_profile_of_settings(const struct mcp_settings *settings, json_t **profile,
                            struct error *error)
{
    AUTO_BUFFER struct buffer words = {0};
    struct arguments arguments;
    int count = 0;

    STRINGS_ADD(&words, "mcp");
    add_option(&words, "template", settings->template);
    add_option(&words, "vcpu", settings->vcpu);
    add_option(&words, "memory", settings->memory);
    add_option(&words, "disk", settings->disk);
    add_option(&words, "policy", settings->policy);
    add_option(&words, "idle-timeout", settings->idle_timeout);
    add_option(&words, "max-sandboxes", settings->max_sandboxes);
    for (size_t i = 0; i < settings->allowed.count; i++)
        add_option(&words, "allow", settings->allowed.items[i]);
    for (size_t i = 0; i < settings->secrets.count; i++)
        add_option(&words, "secret", settings->secrets.items[i]);

    AUTO_FREE char **argv = strings_to_array(buffer_span(&words));
    while (argv[count])
        count++;
    optind = 0;
    int result = arguments_parse(&arguments, &(struct syntax){MCP_OPTIONS}, count, argv, error);
    if (result == 0)
        result = mcp_profile_of_arguments(&arguments, profile, error);
    arguments_release(&arguments);
    return result;
}

int mcp_settings_check(struct mcp_settings settings, struct error *error)
{
    AUTO_JSON json_t *profile = NULL;

    settings.policy = NULL;
    if (mcp_profile_of_settings(&settings, &profile, error) == 0)
        return 0;
    /* The API's parsers tell kinds of mistake apart, and settings have only one. */
    error->code = ERROR_INVALID;
    return -1;
}
