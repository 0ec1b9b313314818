/* The commands that create, list and remove things: sandboxes, secrets and keys. */
#include "base/memory.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/each.h"
#include "cli/interrupt.h"
#include "cli/print.h"
#include "cli/remote.h"

#define KEYS_PATH "/v1/keys"

/* Of these, only secrets outlast an embedded server and are of use to the next. */
static enum client_fallback fallback_for(const char *path)
{
    return text_equal(path, SECRETS_PATH) ? CLIENT_MAY_EMBED : CLIENT_NEEDS_SERVER;
}

static int show_collection(struct client *client, const struct arguments *arguments,
                           const char *path, const struct column *columns, size_t column_count,
                           struct error *error)
{
    if (client_open(client, fallback_for(path), error) < 0)
        return -1;
    AUTO_JSON json_t *items = client_list(client, path, error);
    if (!items)
        return -1;
    print_list(items, columns, column_count, arguments);
    return 0;
}

int command_ls(struct client *client, const struct arguments *arguments, struct error *error)
{
    static const struct column columns[] = {
        {"ID", "id"},
        {"NAME", "name"},
        {"STATE", "state"},
        {"TEMPLATE", "template"},
        {"VCPU", "effective_resources", "vcpu"},
        {"MEMORY_MIB", "effective_resources", "memory_mib"},
        {"CREATED", "created_at"},
    };

    return show_collection(client, arguments, SANDBOXES_PATH, columns, ARRAY_SIZE(columns), error);
}

int command_key_ls(struct client *client, const struct arguments *arguments, struct error *error)
{
    static const struct column columns[] = {
        {"ID", "id"},       {"TENANT", "tenant"}, {"NAME", "name"},
        {"ADMIN", "admin"}, {"HINT", "hint"},     {"CREATED", "created_at"},
    };

    return show_collection(client, arguments, KEYS_PATH, columns, ARRAY_SIZE(columns), error);
}

int command_secret_ls(struct client *client, const struct arguments *arguments, struct error *error)
{
    static const struct column columns[] = {
        {"NAME", "name"},          {"ID", "id"},
        {"VERSION", "version"},    {"RATE", "rate_limit_per_minute"},
        {"EXPIRES", "expires_at"}, {"HOSTS", "hosts"},
    };

    return show_collection(client, arguments, SECRETS_PATH, columns, ARRAY_SIZE(columns), error);
}

int command_create(struct client *client, const struct arguments *arguments, struct error *error)
{
    AUTO_JSON json_t *sandbox = NULL;
    char id[ID_SIZE];

    if (client_open(client, CLIENT_NEEDS_SERVER, error) < 0)
        return -1;
    interrupt_catch();
    if (remote_create(client, arguments, id, error) < 0)
        return -1;
    if (!arguments->wants_json) {
        print_line(id);
        return 0;
    }
    AUTO_FREE char *path = xprintf(SANDBOXES_PATH "/%s", id);
    if (client_send(client, &(struct request){"GET", path, .ignores_signals = true}, &sandbox,
                    error) < 0)
        return FAIL_WRAP(error, "created %s, but cannot describe it", id);
    print_json(sandbox);
    return 0;
}

int command_key_create(struct client *client, const struct arguments *arguments,
                       struct error *error)
{
    AUTO_JSON json_t *body = json_pack("{ss* ss* sb}", "tenant", arguments->tenant, "name",
                                       arguments->name, "admin", arguments->is_admin);
    AUTO_JSON json_t *key = NULL;

    if (!arguments->tenant)
        return FAIL(error, ERROR_INVALID, "say whose key it is, with --tenant NAME");
    if (client_open(client, CLIENT_NEEDS_SERVER, error) < 0 ||
        client_send(client, &(struct request){"POST", KEYS_PATH, body}, &key, error) < 0)
        return -1;
    if (arguments->wants_json)
        print_json(key);
    else
        print_line(reply_text(key, "key"));
    return 0;
}

static json_t *remove_sandbox(struct client *client, UNUSED const struct arguments *arguments,
                              const char *reference, struct error *error)
{
    char id[ID_SIZE];

    if (remote_find(client, reference, id, error) < 0 || remote_delete(client, id, error) < 0)
        return NULL;
    return json_pack("{ss}", "id", id);
}

int command_rm(struct client *client, const struct arguments *arguments, struct error *error)
{
    return each_operand(client, arguments, fallback_for(SANDBOXES_PATH), remove_sandbox, error);
}

static json_t *revoke_key(struct client *client, UNUSED const struct arguments *arguments,
                          const char *reference, struct error *error)
{
    if (id_is_valid(reference, "key_"))
        return remote_remove(client, KEYS_PATH, reference, error);
    /* Not repeated in the message: it may be the key itself, given by mistake. */
    error_set(error, ERROR_INVALID, "name a key by its ID, which `airlock key ls` shows");
    return NULL;
}

int command_key_rm(struct client *client, const struct arguments *arguments, struct error *error)
{
    return each_operand(client, arguments, fallback_for(KEYS_PATH), revoke_key, error);
}

static json_t *remove_secret(struct client *client, UNUSED const struct arguments *arguments,
                             const char *reference, struct error *error)
{
    AUTO_FREE char *path = remote_secret_path(reference, "");
    AUTO_JSON json_t *secret = NULL;

    if (client_send(client, &(struct request){"GET", path}, &secret, error) < 0 ||
        client_send(client, &(struct request){"DELETE", path}, NULL, error) < 0) {
        error_wrap(error, "cannot delete %s", reference);
        return NULL;
    }
    return json_pack("{ss}", "id", reply_text(secret, "id"));
}

int command_secret_rm(struct client *client, const struct arguments *arguments, struct error *error)
{
    return each_operand(client, arguments, fallback_for(SECRETS_PATH), remove_secret, error);
}
