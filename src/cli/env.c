/* `airlock env`: the variables that point E2B's SDKs and CLI at this server. */
#include "cli/commands.h"
#include "cli/print.h"

/* The output is for `eval`, so nothing in a value may be taken for shell code. */
static void print_export(const char *name, const char *value)
{
    printf("export %s='", name);
    for (; *value; value++) {
        if (*value == '\'')
            fputs("'\\''", stdout);
        else
            putchar(*value);
    }
    puts("'");
}

int command_env(struct client *client, const struct arguments *arguments, struct error *error)
{
    const char *name;
    json_t *value;

    /* A wrong URL or key is easier to understand here than inside an SDK. */
    if (client_open(client, CLIENT_NEEDS_SERVER, error) < 0 ||
        client_send(client, &(struct request){"GET", "/v1/templates?limit=1"}, NULL, error) < 0) {
        /* Or `eval` would succeed, and an SDK with a key of E2B's would go on to E2B's hosts. */
        if (!arguments->wants_json)
            puts("false");
        return -1;
    }

    /* The server tells SDKs its domain. This one only keeps them from falling back on E2B's. */
    AUTO_JSON json_t *variables = json_pack(
        "{ss ss ss ss ss}", "E2B_API_URL", client->url, "E2B_SANDBOX_URL", client->url,
        "E2B_VOLUME_API_URL", client->url, "E2B_API_KEY", client->key, "E2B_DOMAIN", "localhost");
    if (!variables)
        return FAIL(error, ERROR_INVALID, "AIRLOCK_URL is not valid UTF-8");
    if (arguments->wants_json) {
        print_json(variables);
        return 0;
    }
    json_object_foreach (variables, name, value)
        print_export(name, json_string_value(value));
    /* With it, an SDK would invent a sandbox instead of asking for one. */
    puts("unset E2B_DEBUG");
    return 0;
}
