/* `airlock key`: creating, listing and revoking API keys. */
#include "cli/commands.h"
#include "cli/each.h"
#include "cli/remote.h"
#include "core/key.h"

#define KEYS_PATH "/v1/keys"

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
    print_result(key, reply_text(key, "key"), arguments);
    return 0;
}

int command_key_ls(struct client *client, const struct arguments *arguments, struct error *error)
{
    static const struct column columns[] = {
        {"ID", "id"},       {"TENANT", "tenant"}, {"NAME", "name"},
        {"ADMIN", "admin"}, {"HINT", "hint"},     {"CREATED", "created_at"},
    };

    if (client_open(client, CLIENT_NEEDS_SERVER, error) < 0)
        return -1;
    return each_item_print(client, KEYS_PATH, columns, ARRAY_SIZE(columns), arguments, error);
}

static json_t *revoke_key(struct client *client, UNUSED const struct arguments *arguments,
                          const char *reference, struct error *error)
{
    if (id_is_valid(reference, KEY_ID_PREFIX))
        return remote_remove(client, KEYS_PATH, reference, error);
    /* Not repeated in the message: it may be the key itself, given by mistake. */
    error_set(error, ERROR_INVALID, "name a key by its ID, which `airlock key ls` shows");
    return NULL;
}

int command_key_rm(struct client *client, const struct arguments *arguments, struct error *error)
{
    return each_operand(client, arguments, CLIENT_NEEDS_SERVER, revoke_key, error);
}
