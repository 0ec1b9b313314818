/* The commands that change a sandbox's state, fork it, and keep checkpoints of it. */
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/each.h"
#include "cli/print.h"
#include "cli/remote.h"
#include "core/snapshot.h"

#define SNAPSHOTS_PATH "/v1/snapshots"

/* Only --json needs more than the id. */
static json_t *describe(struct client *client, const struct arguments *arguments,
                        const char *collection, const char *id, struct error *error)
{
    AUTO_FREE char *path = xprintf("%s/%s", collection, id);
    json_t *item = NULL;

    if (!arguments->wants_json)
        return json_pack("{ss}", "id", id);
    if (client_send(client, &(struct request){"GET", path}, &item, error) < 0)
        error_wrap(error, "done, but cannot describe %s", id);
    return item;
}

static int show(struct client *client, const struct arguments *arguments, const char *collection,
                const char *id, struct error *error)
{
    AUTO_JSON json_t *item = describe(client, arguments, collection, id, error);

    if (!item)
        return -1;
    print_result(item, id, arguments);
    return 0;
}

/* Returns the operation's result. */
static json_t *act(struct client *client, const char *reference, const char *verb,
                   const json_t *body, struct error *error)
{
    json_t *result = NULL;
    char id[ID_SIZE];

    if (remote_find(client, reference, id, error) < 0)
        return NULL;

    AUTO_FREE char *path = xprintf(SANDBOXES_PATH "/%s:%s", id, verb);
    if (client_operate(client, (struct request){"POST", path, body}, id, &result, error) < 0)
        error_wrap(error, "%s", reference);
    return result;
}

static json_t *change_state(struct client *client, const struct arguments *arguments,
                            const char *reference, struct error *error)
{
    AUTO_JSON json_t *result = act(client, reference, arguments->verb, NULL, error);

    if (!result)
        return NULL;
    return describe(client, arguments, SANDBOXES_PATH, reply_text(result, "sandbox_id"), error);
}

int command_change_state(struct client *client, const struct arguments *arguments,
                         struct error *error)
{
    return each_operand(client, arguments, CLIENT_NEEDS_SERVER, change_state, error);
}

static json_t *open_and_act(struct client *client, const struct arguments *arguments,
                            const char *verb, const json_t *body, struct error *error)
{
    if (client_open(client, CLIENT_NEEDS_SERVER, error) < 0)
        return NULL;
    return act(client, arguments->operands[0], verb, body, error);
}

int command_fork(struct client *client, const struct arguments *arguments, struct error *error)
{
    uint64_t count = 1;

    if (arguments->count && !text_parse_number(span_of_text(arguments->count), INT32_MAX, &count))
        return FAIL(error, ERROR_INVALID, "--count wants a whole number, not \"%s\"",
                    arguments->count);

    AUTO_JSON json_t *body = json_pack("{si}", "count", (int)count);
    AUTO_JSON json_t *result = open_and_act(client, arguments, "fork", body, error);
    AUTO_JSON json_t *children = json_array();
    size_t index;
    json_t *child;

    if (!result)
        return -1;
    json_array_foreach (json_object_get(result, "results"), index, child) {
        const char *id = reply_text(child, "sandbox_id");

        if (!arguments->wants_json)
            print_line(id);
        else if (json_array_append_new(children,
                                       describe(client, arguments, SANDBOXES_PATH, id, error)) < 0)
            return -1;
    }
    if (arguments->wants_json)
        print_json(children);
    return 0;
}

int command_checkpoint(struct client *client, const struct arguments *arguments,
                       struct error *error)
{
    AUTO_JSON json_t *body =
        json_pack("{ss* sb}", "name", arguments->name, "lasting", arguments->is_lasting);
    AUTO_JSON json_t *result = open_and_act(client, arguments, "checkpoint", body, error);

    if (!result)
        return -1;
    return show(client, arguments, SNAPSHOTS_PATH,
                reply_text(json_object_get(result, "controller_response"), "snapshot_id"), error);
}

int command_checkpoint_every(struct client *client, const struct arguments *arguments,
                             struct error *error)
{
    const char *when = arguments->operands[1];
    AUTO_FREE char *interval = strcasecmp(when, "never") == 0 ? NULL : arguments_duration(when);
    char id[ID_SIZE];

    if (!interval && arguments->keep)
        return FAIL(error, ERROR_INVALID, "--keep needs a time, not \"never\"");
    if (client_open(client, CLIENT_NEEDS_SERVER, error) < 0 ||
        remote_find(client, arguments->operands[0], id, error) < 0 ||
        remote_set_rolling(client, id, interval, arguments->keep, error) < 0)
        return -1;
    return show(client, arguments, SANDBOXES_PATH, id, error);
}

int command_checkpoint_ls(struct client *client, const struct arguments *arguments,
                          struct error *error)
{
    static const struct column columns[] = {
        {"ID", "id"},
        {"NAME", "label"},
        {"SANDBOX", "sandbox_id"},
        {"KIND", "retention_tier"},
        {"BYTES", "size_bytes"},
        {"CREATED", "created_at"},
    };
    bool is_of_one = arguments->operand_count > 0;
    char id[ID_SIZE];

    if (client_open(client, CLIENT_NEEDS_SERVER, error) < 0 ||
        (is_of_one && remote_find(client, arguments->operands[0], id, error) < 0))
        return -1;

    AUTO_FREE char *path =
        is_of_one ? xprintf(SANDBOXES_PATH "/%s/snapshots", id) : xstrdup(SNAPSHOTS_PATH);
    return each_item_print(client, path, columns, ARRAY_SIZE(columns), arguments, error);
}

static json_t *remove_checkpoint(struct client *client, UNUSED const struct arguments *arguments,
                                 const char *id, struct error *error)
{
    if (!id_is_valid(id, SNAPSHOT_ID_PREFIX)) {
        error_set(error, ERROR_INVALID,
                  "\"%s\" is not a checkpoint's ID, which `airlock checkpoint ls` shows", id);
        return NULL;
    }
    return remote_remove(client, SNAPSHOTS_PATH, id, error);
}

int command_checkpoint_rm(struct client *client, const struct arguments *arguments,
                          struct error *error)
{
    return each_operand(client, arguments, CLIENT_NEEDS_SERVER, remove_checkpoint, error);
}

int command_rollback(struct client *client, const struct arguments *arguments, struct error *error)
{
    AUTO_JSON json_t *body = json_pack("{ss sb}", "snapshot_name", arguments->operands[1],
                                       "auto_restart", !arguments->stays_suspended);

    if (!body)
        return FAIL(error, ERROR_INVALID, "the checkpoint's name is not UTF-8");

    AUTO_JSON json_t *result = open_and_act(client, arguments, "rollback", body, error);
    if (!result)
        return -1;
    return show(client, arguments, SANDBOXES_PATH, reply_text(result, "sandbox_id"), error);
}
