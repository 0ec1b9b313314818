/* The commands that create, list and remove sandboxes. */
#include "base/memory.h"
#include "cli/commands.h"
#include "cli/each.h"
#include "cli/interrupt.h"
#include "cli/print.h"
#include "cli/remote.h"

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

    if (client_open(client, CLIENT_NEEDS_SERVER, error) < 0)
        return -1;
    return each_item_print(client, SANDBOXES_PATH, columns, ARRAY_SIZE(columns), arguments, error);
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
    return each_operand(client, arguments, CLIENT_NEEDS_SERVER, remove_sandbox, error);
}
