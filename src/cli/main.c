/* The `airlock` program: finds the command that was asked for, and runs it. */
#include <fcntl.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/mcp_profile.h"
#include "cli/print.h"

/* For commands that otherwise exit with the status of the guest's program. */
#define EXIT_OWN_FAILURE 125

#define RUNS_A_PROCESS (TAKES_ENV | TAKES_USER | TAKES_PROCESS)
#define LISTS (TAKES_JSON | TAKES_QUIET)
/* Its name is also that of the API's action. */
// clang-format off
#define CHANGE_OF_STATE(name, summary) \
    {name, " SANDBOX...", summary, command_change_state, {TAKES_JSON, 1, SIZE_MAX}}
// clang-format on

static const struct command {
    const char *name; /* one word or two */
    const char *operands;
    const char *summary;
    client_command *run;
    struct syntax syntax;
    /* In place of `run`, for a command that reads its own arguments. */
    int (*run_alone)(int argc, char **argv);
} commands[] = {
    {"run",
     " [--] COMMAND [ARGUMENT]...",
     "Run a command in a new sandbox, then delete it",
     command_run,
     {TAKES_SANDBOX | TAKES_NAME | TAKES_COPY | RUNS_A_PROCESS | TAKES_STREAMS, 0, 0, true}},
    {"create",
     "",
     "Create a sandbox and print its ID",
     command_create,
     {TAKES_SANDBOX | TAKES_IDLE | TAKES_NAME | TAKES_ENV | TAKES_JSON}},
    {"ls", "", "List sandboxes", command_ls, {LISTS}},
    {"exec",
     " SANDBOX [--] COMMAND [ARGUMENT]...",
     "Run a command in a sandbox",
     command_exec,
     {RUNS_A_PROCESS | TAKES_STREAMS, 1, 1, true}},
    {"shell", " SANDBOX", "Open a shell in a sandbox", command_shell, {RUNS_A_PROCESS, 1, 1}},
    {"cp",
     " SOURCE DESTINATION",
     "Copy a file or a tree to or from SANDBOX:PATH",
     command_cp,
     {TAKES_USER, 2, 2}},
    {"port-forward",
     " SANDBOX [[ADDRESS:]LOCAL:]PORT...",
     "Make ports of a sandbox local ones, until interrupted",
     command_port_forward,
     {TAKES_JSON, 2, SIZE_MAX}},
    {"rm", " SANDBOX...", "Delete sandboxes", command_rm, {TAKES_JSON, 1, SIZE_MAX}},
    CHANGE_OF_STATE("pause", "Freeze sandboxes in memory"),
    CHANGE_OF_STATE("suspend", "Save sandboxes to disk, processes and all, and free their memory"),
    CHANGE_OF_STATE("stop", "End sandboxes' processes and keep their files"),
    CHANGE_OF_STATE("kill", "Stop sandboxes without flushing their disks"),
    CHANGE_OF_STATE("wake", "Make paused, suspended or stopped sandboxes run"),
    CHANGE_OF_STATE("resume", "Make paused sandboxes run"),
    CHANGE_OF_STATE("restore", "Make suspended sandboxes run"),
    CHANGE_OF_STATE("start", "Boot stopped or failed sandboxes from their disks"),
    {"fork",
     " SANDBOX",
     "Copy a sandbox, processes and all, and print the children's IDs",
     command_fork,
     {TAKES_FORK | TAKES_JSON, 1, 1}},
    {"checkpoint",
     " SANDBOX",
     "Save a sandbox as it is now, and print the checkpoint's ID",
     command_checkpoint,
     {TAKES_NAME | TAKES_CHECKPOINT | TAKES_JSON, 1, 1}},
    {"checkpoint every",
     " SANDBOX TIME|never",
     "Take rolling checkpoints every 10m, 1h..., or no more",
     command_checkpoint_every,
     {TAKES_KEEP | TAKES_JSON, 2, 2}},
    {"checkpoint ls", " [SANDBOX]", "List checkpoints", command_checkpoint_ls, {LISTS, 0, 1}},
    {"checkpoint rm",
     " CHECKPOINT_ID...",
     "Delete checkpoints",
     command_checkpoint_rm,
     {TAKES_JSON, 1, SIZE_MAX}},
    {"rollback",
     " SANDBOX CHECKPOINT",
     "Take a sandbox back to a checkpoint, given by its name or ID",
     command_rollback,
     {TAKES_ROLLBACK | TAKES_JSON, 2, 2}},
    {"secret set",
     " NAME",
     "Store or rotate a secret, from standard input or a prompt",
     command_secret_set,
     /* It refuses a value among the arguments itself, without repeating it. */
     {TAKES_SECRET | TAKES_JSON, 1, SIZE_MAX}},
    {"secret ls", "", "List secrets, without their values", command_secret_ls, {LISTS}},
    {"secret rm", " NAME...", "Delete secrets", command_secret_rm, {TAKES_JSON, 1, SIZE_MAX}},
    {"audit",
     " [SANDBOX]",
     "Show what sandboxes reached or were refused, and what was changed",
     command_audit,
     {TAKES_LIMIT | TAKES_JSON, 0, 1}},
    {"env",
     "",
     "Print the variables that point E2B's SDKs here, for eval",
     command_env,
     {TAKES_JSON}},
    {"template build",
     " NAME[:TAG] [CONTEXT]",
     "Build a template from a Dockerfile or an image, and print the release",
     command_template_build,
     {TAKES_BUILD | TAKES_JSON, 1, 2}},
    {"mcp", "", "Offer sandboxes to an MCP host, over stdio", command_mcp, {MCP_OPTIONS}},
    {"template ls", "", "List templates", command_template_ls, {LISTS}},
    {"template show",
     " NAME[:TAG|@DIGEST]",
     "List a template's releases, or describe one",
     command_template_show,
     {LISTS, 1, 1}},
    {"template tag",
     " NAME[:TAG|@DIGEST] NEW_TAG",
     "Make or move a tag",
     command_template_tag,
     {TAKES_JSON, 2, 2}},
    {"template rm",
     " NAME[:TAG|@DIGEST]...",
     "Delete whole templates, tags or releases",
     command_template_rm,
     {TAKES_JSON, 1, SIZE_MAX}},
    {"key create",
     "",
     "Create an API key and print it, this once",
     command_key_create,
     {TAKES_KEY | TAKES_NAME | TAKES_JSON}},
    {"key ls", "", "List API keys", command_key_ls, {LISTS}},
    {"key rm", " KEY_ID...", "Revoke API keys", command_key_rm, {TAKES_JSON, 1, SIZE_MAX}},
    {"maintenance begin",
     "",
     "Suspend every sandbox on the host, and let none start",
     command_maintenance_begin,
     {TAKES_JSON}},
    {"maintenance end",
     "",
     "Wake the sandboxes that maintenance suspended",
     command_maintenance_end,
     {TAKES_JSON}},
    {"maintenance status",
     "",
     "Say whether the host is in maintenance",
     command_maintenance_status,
     {TAKES_JSON}},
    {"backup create",
     " FILE",
     "Back up a data directory to a file or to -, even while its server runs",
     command_backup_create,
     {TAKES_DATA_DIRECTORY | TAKES_JSON, 1, 1}},
    {"backup restore",
     " FILE",
     "Check a backup and unpack it into an empty data directory",
     command_backup_restore,
     {TAKES_DATA_DIRECTORY | TAKES_JSON, 1, 1}},
    {"serve", .summary = "Run the server", .run_alone = command_serve},
    {"doctor", .summary = "Say what this host can do, and how to fix what it cannot",
     .run_alone = command_doctor},
};

/* Lists the commands whose name starts with `prefix`, and returns whether there are any. */
static bool list_commands(FILE *to, const char *lead, const char *prefix)
{
    bool has_listed = false;

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        if (!text_after(commands[i].name, prefix))
            continue;
        if (!has_listed)
            fprintf(to, "%susage: airlock %sCOMMAND [OPTION]... [ARGUMENT]...\n\n", lead, prefix);
        fprintf(to, "  %-18s %s\n", commands[i].name + strlen(prefix), commands[i].summary);
        has_listed = true;
    }
    return has_listed;
}

static void show_overview(FILE *to)
{
    fprintf(to, "Airlock runs untrusted commands in microVMs.\n");
    list_commands(to, "\n", "");
    fprintf(to, "\nEvery command takes --help. `airlock --version` prints the version.\n\n"
                "  AIRLOCK_URL       the server to use (default: the one on this data directory)\n"
                "  AIRLOCK_API_KEY   its key\n"
                "  AIRLOCK_CA_FILE   the certificates to trust for it, in place of the system's\n"
                "  AIRLOCK_DATA_DIR  the data directory\n");
}

static bool is_help(const char *word)
{
    return text_equal(word, "--help") || text_equal(word, "-h") || text_equal(word, "help");
}

/* How many of the words spell the command's name, or 0. */
static int count_name(const struct command *command, char **words)
{
    const char *rest = text_after(command->name, words[0]);

    if (rest && *rest == ' ')
        return words[1] && text_equal(rest + 1, words[1]) ? 2 : 0;
    return rest && *rest == '\0';
}

static int run_client_command(const struct command *command, int argc, char **argv)
{
    bool relays_status = command->syntax.options & TAKES_PROCESS;
    AUTO_FREE char *group = xprintf("%s ", command->name);
    struct arguments arguments;
    struct client client = {0};
    struct error error;
    int status = EXIT_SUCCESS;

    if (arguments_parse(&arguments, &command->syntax, argc, argv, &error) < 0) {
        print_complaint("%s; see `airlock %s --help`", error.message, command->name);
        status = relays_status ? EXIT_OWN_FAILURE : EXIT_USAGE;
    } else if (arguments.wants_help) {
        printf("usage: airlock %s [OPTION]...%s\n\n%s.\n\n", command->name, command->operands,
               command->summary);
        arguments_describe(&command->syntax, stdout);
        list_commands(stdout, "\n", group);
    } else {
        status = command->run(&client, &arguments, &error);
    }
    if (status < 0 && interrupt_last() != 0) {
        status = EXIT_BY_SIGNAL(interrupt_last());
    } else if (status < 0) {
        print_complaint("%s", error.message);
        status = relays_status ? EXIT_OWN_FAILURE : EXIT_FAILURE;
    }
    client_close(&client);
    arguments_release(&arguments);
    return status;
}

/* The one with the longest name that the words spell, or NULL. */
static const struct command *find_command(char **words)
{
    const struct command *found = NULL;

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        if (count_name(&commands[i], words) > (found ? count_name(found, words) : 0))
            found = &commands[i];
    }
    return found;
}

static int dispatch(int count, char **words)
{
    const struct command *command = find_command(words);

    if (command && command->run_alone)
        return command->run_alone(count, words);
    if (command) {
        int skipped = count_name(command, words) - 1;

        return run_client_command(command, count - skipped, words + skipped);
    }
    if (is_help(words[0])) {
        show_overview(stdout);
        return EXIT_SUCCESS;
    }
    if (text_equal(words[0], "--version")) {
        printf("airlock %s\n", AIRLOCK_VERSION);
        return EXIT_SUCCESS;
    }
    AUTO_FREE char *group = xprintf("%s ", words[0]);
    bool wants_help = words[1] && is_help(words[1]);
    if (list_commands(wants_help ? stdout : stderr, "", group))
        return wants_help ? EXIT_SUCCESS : EXIT_USAGE;
    print_complaint("there is no command \"%s\"; see `airlock --help`", words[0]);
    return EXIT_USAGE;
}

/* Otherwise a socket or a database could take the number of a closed stream, and get its output. */
static void occupy_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            CHECK(open("/dev/null", O_RDWR) == fd);
    }
}

int main(int argc, char **argv)
{
    occupy_standard_streams();
    if (argc < 2) {
        show_overview(stderr);
        return EXIT_USAGE;
    }
    int status = dispatch(argc - 1, argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        print_complaint("cannot write to standard output");
        return EXIT_FAILURE;
    }
    return status;
}
