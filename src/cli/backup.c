/*
 * `airlock backup`. Root opens the backup's file, and only then becomes the data directory's owner,
 * who is trusted neither with root nor with the other backups beside that file.
 */
#include "cli/backup.h"

#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/data_directory.h"
#include "cli/interrupt.h"
#include "cli/print.h"
#include "core/core.h"

#define STANDARD_STREAM "-"

static char *choose_directory(const struct arguments *arguments)
{
    return arguments->data_directory ? xstrdup(arguments->data_directory)
                                     : data_directory_default();
}

static bool has_database(const char *directory)
{
    AUTO_FREE char *path = xprintf("%s/" DATABASE_FILE, directory);

    return access(path, F_OK) == 0;
}

/* As other commands do, it falls back on the service's. */
static char *choose_source(const struct arguments *arguments)
{
    AUTO_FREE char *path = choose_directory(arguments);
    const char *service = arguments->data_directory ? NULL : data_directory_of_service();

    return service && !has_database(path) && has_database(service) ? xstrdup(service) : TAKE(path);
}

static int enter_as_owner(int directory, struct error *error)
{
    umask(077);
    if (fchdir(directory) < 0)
        return FAIL_ERRNO(error, "cannot enter the data directory");
    return data_directory_drop_privilege(directory, error);
}

static void print_summary(const json_t *summary, const struct arguments *arguments)
{
    static const struct column columns[] = {
        {"CREATED", "created_at"},
        {"WITH_MEMORY", "with_memory"},
        {"WITH_DISK", "with_disk"},
        {"LEFT_OUT", "left_out"},
    };

    print_record(summary, columns, ARRAY_SIZE(columns), arguments);
}

static int write_as_owner(int directory, int output, const struct arguments *arguments,
                          struct error *error)
{
    struct rlimit files;
    size_t index;
    json_t *warning;

    if (getrlimit(RLIMIT_NOFILE, &files) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) < 0)
        return FAIL_ERRNO(error, "cannot raise the limit on open files");
    if (enter_as_owner(directory, error) < 0)
        return -1;

    AUTO_JSON json_t *summary = backup_write(output, error);
    if (!summary)
        return -1;
    if (output != STDOUT_FILENO && fsync(output) < 0)
        return FAIL_ERRNO(error, "cannot write the backup");
    if (output != STDOUT_FILENO)
        print_summary(summary, arguments);
    json_array_foreach (json_object_get(summary, "warnings"), index, warning)
        print_complaint("%s", json_string_value(warning));
    return 0;
}

/* In a child, so that we stay able to rename or remove the file. Returns an exit status. */
static int write_apart(int directory, int output, const struct arguments *arguments,
                       struct error *error)
{
    pid_t child = fork();
    int status = -1;

    if (child < 0)
        return FAIL_ERRNO(error, "cannot start a process");
    if (child == 0) {
        int result = write_as_owner(directory, output, arguments, error);

        if (result < 0)
            print_complaint("%s", error->message);
        _exit(fflush(stdout) == 0 && result == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    interrupt_catch();
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        kill(child, SIGKILL);
    if (interrupt_wait(0) || !WIFEXITED(status))
        return FAIL(error, ERROR_INTERNAL, "the backup was cut short");
    return WEXITSTATUS(status);
}

/* An earlier backup of that name stays until this one is whole. */
static int write_to_file(int directory, const char *path, const struct arguments *arguments,
                         struct error *error)
{
    AUTO_FREE char *partial = xprintf("%s.XXXXXX", path);
    struct stat existing;

    if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode))
        return FAIL(error, ERROR_INVALID, "%s is not a regular file", path);

    AUTO_CLOSE int output = mkostemp(partial, O_CLOEXEC);
    if (output < 0)
        return FAIL_ERRNO(error, "cannot create %s", path);

    int status = write_apart(directory, output, arguments, error);
    if (status == 0 && rename(partial, path) == 0)
        return file_sync(dirname(partial), error);
    if (status == 0)
        status = FAIL_ERRNO(error, "cannot replace %s", path);
    unlink(partial);
    return status;
}

static int write_to_output(int directory, const struct arguments *arguments, struct error *error)
{
    struct stat output;

    if (isatty(STDOUT_FILENO))
        return FAIL(error, ERROR_INVALID, "a backup is not written to a terminal");
    /* A shell's redirection makes a file that everyone can read. */
    if (fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode) &&
        fchmod(STDOUT_FILENO, 0600) < 0)
        return FAIL_ERRNO(error, "cannot keep other users from reading the backup");
    return write_as_owner(directory, STDOUT_FILENO, arguments, error);
}

int command_backup_create(UNUSED struct client *client, const struct arguments *arguments,
                          struct error *error)
{
    AUTO_FREE char *path = choose_source(arguments);
    AUTO_CLOSE int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (directory < 0 || !has_database(path))
        return FAIL_ERRNO(error, "%s is no data directory (see --data-dir)", path);
    if (text_equal(arguments->operands[0], STANDARD_STREAM))
        return write_to_output(directory, arguments, error);
    return write_to_file(directory, arguments->operands[0], arguments, error);
}

int command_backup_restore(UNUSED struct client *client, const struct arguments *arguments,
                           struct error *error)
{
    const char *file = arguments->operands[0];
    AUTO_FREE char *path = choose_directory(arguments);
    AUTO_CLOSE int input =
        text_equal(file, STANDARD_STREAM) ? dup(STDIN_FILENO) : open(file, O_RDONLY | O_CLOEXEC);

    if (input < 0)
        return FAIL_ERRNO(error, "cannot open %s", file);

    AUTO_CLOSE int directory = data_directory_open(path, false, error);
    /* A restore that was killed has left its staging behind. */
    if (directory < 0 || data_directory_lock(directory, error) < 0 ||
        enter_as_owner(directory, error) < 0 || tree_remove(RESTORE_STAGING, error) < 0)
        return -1;
    if (!data_directory_is_empty(directory))
        return FAIL(error, ERROR_CONFLICT,
                    "%s is not empty, and a restore replaces nothing; name another with --data-dir",
                    path);

    AUTO_JSON json_t *summary = backup_restore(input, error);
    if (!summary)
        return FAIL_WRAP(error, "cannot restore %s", file);
    print_summary(summary, arguments);
    return 0;
}
