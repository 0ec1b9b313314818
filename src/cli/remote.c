#include "cli/remote.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/print.h"
#include "core/sandbox.h"
#include "http/target.h"

int remote_find(struct client *client, const char *reference, char id[ID_SIZE], struct error *error)
{
    if (id_is_valid(reference, SANDBOX_ID_PREFIX)) {
        text_copy(id, ID_SIZE, reference);
        return 0;
    }
    AUTO_JSON json_t *sandboxes = client_list(client, SANDBOXES_PATH, error);
    size_t matches = 0;
    size_t index;
    json_t *sandbox;

    if (!sandboxes)
        return -1;
    json_array_foreach (sandboxes, index, sandbox) {
        if (*reference && text_equal(reply_text(sandbox, "name"), reference)) {
            text_copy(id, ID_SIZE, reply_text(sandbox, "id"));
            matches++;
        }
    }
    if (matches == 0)
        return FAIL(error, ERROR_NOT_FOUND, "no sandbox has the name or ID \"%s\"", reference);
    if (matches > 1)
        return FAIL(error, ERROR_CONFLICT, "%zu sandboxes are named \"%s\": use an ID", matches,
                    reference);
    return 0;
}

static json_t *idle_members(const struct arguments *arguments)
{
    if (arguments_never_idle(arguments))
        return json_pack("{s{}}", "auto_lifecycle");
    return json_pack("{ss* ss*}", "idle_timeout", arguments->idle_timeout, "idle_action",
                     arguments->idle_action);
}

int remote_set_rolling(struct client *client, const char *id, const char *interval, uint64_t keep,
                       struct error *error)
{
    AUTO_FREE char *path =
        xprintf(SANDBOXES_PATH "/%s:%s_snapshots", id, interval ? "enable" : "disable");
    AUTO_JSON json_t *body = json_pack("{ss* so*}", "interval", interval, "keep",
                                       keep ? json_integer((json_int_t)keep) : NULL);
    char accepted[ID_SIZE];

    if (!body)
        return FAIL(error, ERROR_INVALID, "the interval is not UTF-8");
    return client_operate(client, (struct request){"POST", path, body}, accepted, NULL, error);
}

int remote_create(struct client *client, const struct arguments *arguments, char id[ID_SIZE],
                  struct error *error)
{
    AUTO_JSON json_t *body =
        json_pack("{ss ss* sO sO}", "template", arguments->template, "name", arguments->name, "env",
                  arguments->env, "resources", arguments->resources);

    if (arguments->network_policy)
        json_object_set(body, "network_policy", arguments->network_policy);
    json_object_set(body, "secrets", arguments->secrets);
    json_object_update_new(body, idle_members(arguments));
    id[0] = '\0';
    if (client_operate(client, (struct request){"POST", SANDBOXES_PATH, body}, id, NULL, error) ==
            0 &&
        (!arguments->rolling ||
         remote_set_rolling(client, id, arguments->rolling, arguments->keep, error) == 0))
        return 0;
    if (id[0])
        remote_discard(client, id);
    return FAIL_WRAP(error, "cannot create a sandbox");
}

int remote_delete(struct client *client, const char *id, struct error *error)
{
    AUTO_FREE char *path = xprintf(SANDBOXES_PATH "/%s", id);
    char accepted[ID_SIZE];

    if (client_operate(client, (struct request){"DELETE", path}, accepted, NULL, error) < 0)
        return FAIL_WRAP(error, "cannot delete %s", id);
    return 0;
}

void remote_discard(struct client *client, const char *id)
{
    struct error error;

    if (remote_delete(client, id, &error) < 0 && error.code != ERROR_NOT_FOUND)
        print_complaint("%s", error.message);
}

json_t *remote_remove(struct client *client, const char *collection, const char *id,
                      struct error *error)
{
    AUTO_FREE char *path = xprintf("%s/%s", collection, id);

    if (client_send(client, &(struct request){"DELETE", path}, NULL, error) == 0)
        return json_pack("{ss}", "id", id);
    error_wrap(error, "cannot delete %s", id);
    return NULL;
}

char *remote_secret_path(const char *reference, const char *action)
{
    AUTO_BUFFER struct buffer encoded = {0};

    http_percent_encode(&encoded, reference);
    return xprintf(SECRETS_PATH "/%s%s", buffer_text(&encoded), action);
}
