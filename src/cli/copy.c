#include "cli/copy.h"

#include <libgen.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/remote.h"
#include "http/target.h"

int guest_files_call(const struct guest_files *files, const char *verb, json_t *body,
                     json_t **reply, struct error *error)
{
    AUTO_JSON json_t *owned = body;
    AUTO_FREE char *path = xprintf(SANDBOXES_PATH "/%s/files:%s", files->sandbox_id, verb);

    if (!owned)
        return FAIL(error, ERROR_INVALID, "the name is not UTF-8");
    if (files->user)
        json_object_set_new(owned, "user", json_string(files->user));
    return client_send(files->client, &(struct request){"POST", path, owned}, reply, error);
}

char *guest_files_content_path(const struct guest_files *files, const char *path)
{
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text, SANDBOXES_PATH "/%s/files?path=", files->sandbox_id);
    http_percent_encode(&text, path);
    if (files->user) {
        buffer_printf(&text, "&user=");
        http_percent_encode(&text, files->user);
    }
    return xstrdup(buffer_text(&text));
}

char *copy_choose_target(const char *source, bool source_is_directory, const char *destination,
                         enum destination_kind kind, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(source);
    const char *name = basename(copy);
    bool names_content = text_equal(name, ".") || text_equal(name, "..") || text_equal(name, "/");
    bool ends_in_slash = destination[strlen(destination) - 1] == '/';

    if (kind == DESTINATION_DIRECTORY)
        return xprintf("%s%s%s", destination, ends_in_slash ? "" : "/", names_content ? "." : name);
    if (source_is_directory && kind == DESTINATION_OTHER)
        error_set(error, ERROR_CONFLICT, "cannot copy a directory onto the file %s", destination);
    else if (!source_is_directory && ends_in_slash)
        error_set(error, ERROR_NOT_FOUND, "there is no directory %s", destination);
    else
        return xstrdup(destination);
    return NULL;
}

/* The ':' of SANDBOX:PATH, or NULL. A local name with a colon is written as ./a:b. */
static const char *find_separator(const char *operand)
{
    size_t length = strcspn(operand, ":/");

    return length > 0 && operand[length] == ':' ? operand + length : NULL;
}

int command_cp(struct client *client, const struct arguments *arguments, struct error *error)
{
    bool is_download = find_separator(arguments->operands[0]);
    const char *remote = arguments->operands[!is_download];
    const char *local = arguments->operands[is_download];
    const char *separator = find_separator(remote);
    char id[ID_SIZE];

    if (!separator || find_separator(local) || *local == '\0')
        return FAIL(error, ERROR_INVALID,
                    "one side must be SANDBOX:PATH and the other a local path");
    if (text_equal(local, "-"))
        return FAIL(error, ERROR_INVALID, "to stream an archive, run tar with `airlock exec -i`");

    AUTO_FREE char *reference = xstrndup(remote, (size_t)(separator - remote));
    const char *path = separator[1] ? separator + 1 : ".";
    const struct guest_files files = {client, id, arguments->user};
    if (client_open(client, CLIENT_NEEDS_SERVER, error) < 0 ||
        remote_find(client, reference, id, error) < 0)
        return -1;
    interrupt_catch();
    return is_download ? copy_out_of_guest(&files, path, local, error)
                       : copy_into_guest(&files, local, path, error);
}
