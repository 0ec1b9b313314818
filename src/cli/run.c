/* The commands that run something in a guest: run, exec and shell. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "cli/attach.h"
#include "cli/cache.h"
#include "cli/commands.h"
#include "cli/copy.h"
#include "cli/interrupt.h"
#include "cli/remote.h"
#include "cli/terminal.h"

/* Where --copy puts its tree, below the user's home. */
#define PROJECT_DIRECTORY "project"

static json_t *describe_command(const struct arguments *arguments, const char *directory)
{
    return json_pack("{sO ss* ss* ss* sb so*}", "command", arguments->program, "cwd", directory,
                     "user", arguments->user, "timeout", arguments->timeout, "stdin",
                     arguments->is_interactive, "pty",
                     arguments->wants_terminal ? terminal_size() : NULL);
}

static int check_streams(const struct arguments *arguments, struct error *error)
{
    if (arguments->is_interactive && arguments->wants_terminal && !isatty(STDIN_FILENO))
        return FAIL(error, ERROR_INVALID, "the input device is not a TTY: leave out -t");
    return 0;
}

static int check_copy(const char *path, struct error *error)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return FAIL_ERRNO(error, "cannot copy %s", path);
    if (!S_ISDIR(status.st_mode))
        return FAIL(error, ERROR_INVALID, "--copy wants a directory, which %s is not", path);
    return 0;
}

static char *choose_directory(const struct arguments *arguments)
{
    const char *wanted = arguments->directory;

    if (!arguments->copy || (wanted && wanted[0] == '/'))
        return wanted ? xstrdup(wanted) : NULL;
    return wanted ? xprintf(PROJECT_DIRECTORY "/%s", wanted) : xstrdup(PROJECT_DIRECTORY);
}

static int run_in_new_sandbox(struct client *client, const char *id,
                              const struct arguments *arguments, struct error *error)
{
    if (arguments->copy) {
        const struct guest_files files = {client, id, arguments->user};
        AUTO_FREE char *source = xprintf("%s/.", arguments->copy);

        if (copy_into_guest(&files, source, PROJECT_DIRECTORY, error) < 0)
            return -1;
    }
    AUTO_FREE char *directory = choose_directory(arguments);
    AUTO_JSON json_t *command = describe_command(arguments, directory);
    return attach_command(client, id, command, error);
}

int command_run(struct client *client, const struct arguments *arguments, struct error *error)
{
    char id[ID_SIZE];

    if (check_streams(arguments, error) < 0 ||
        (arguments->copy && check_copy(arguments->copy, error) < 0))
        return -1;
    /* Already now, so that an embedded server that is still starting is taken back too. */
    interrupt_catch();
    int opened = client_open(client, CLIENT_MAY_EMBED, error);
    /* That server ends with us, so there is no later try for it to prepare for. */
    if (opened == 0 && client->local.is_embedded)
        opened = cache_prepare_for(arguments->template, error);
    if (interrupt_wait(0))
        return FAIL(error, ERROR_INTERNAL, "interrupted");
    if (opened < 0 || remote_create(client, arguments, id, error) < 0)
        return -1;
    int status = run_in_new_sandbox(client, id, arguments, error);
    remote_discard(client, id);
    return status;
}

int command_exec(struct client *client, const struct arguments *arguments, struct error *error)
{
    char id[ID_SIZE];

    if (check_streams(arguments, error) < 0 ||
        client_open(client, CLIENT_NEEDS_SERVER, error) < 0 ||
        remote_find(client, arguments->operands[0], id, error) < 0)
        return -1;
    interrupt_catch();

    AUTO_JSON json_t *command = describe_command(arguments, arguments->directory);
    json_object_set(command, "env", arguments->env);
    return attach_command(client, id, command, error);
}

int command_shell(struct client *client, const struct arguments *arguments, struct error *error)
{
    AUTO_JSON json_t *program = json_pack("[sss]", "/bin/sh", "-c",
                                          "command -v bash >/dev/null && exec bash -l; exec sh -l");
    struct arguments shell = *arguments;

    shell.program = program;
    shell.is_interactive = true;
    shell.wants_terminal = isatty(STDIN_FILENO);
    return command_exec(client, &shell, error);
}
