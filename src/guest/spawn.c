#include "guest/spawn.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/string_list.h"
#include "guest/account.h"
#include "guest/workload.h"
#include "proto/login_path.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define DEFAULT_TERM "xterm-256color"
#define REPORT_FILENO 3
#define DESCRIPTOR_COUNT 4
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

_Static_assert(sizeof(struct error) <= PIPE_BUF, "a report is written in one piece");

/* Both arrays are indexed by the number that the descriptor will have in the child. */
struct wiring {
    int agent[DESCRIPTOR_COUNT];
    int child[DESCRIPTOR_COUNT];
};

static void wiring_close(struct wiring *wiring)
{
    for (int i = 0; i < DESCRIPTOR_COUNT; i++) {
        fd_close(&wiring->agent[i]);
        fd_close(&wiring->child[i]);
    }
}

static int wire_pipe(struct wiring *wiring, int number)
{
    bool child_reads = number == STDIN_FILENO;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    wiring->agent[number] = ends[child_reads];
    wiring->child[number] = ends[!child_reads];
    return fcntl(wiring->agent[number], F_SETFL, O_NONBLOCK);
}

static int wire_pipes(struct wiring *wiring, bool open_stdin, struct error *error)
{
    for (int i = open_stdin ? STDIN_FILENO : STDOUT_FILENO; i <= STDERR_FILENO; i++) {
        if (wire_pipe(wiring, i) < 0)
            return FAIL_ERRNO(error, "cannot create a pipe");
    }
    return 0;
}

int terminal_resize(int master, uint32_t columns, uint32_t rows, struct error *error)
{
    struct winsize size = {.ws_row = (unsigned short)rows, .ws_col = (unsigned short)columns};

    if (columns == 0 || rows == 0 || columns > USHRT_MAX || rows > USHRT_MAX)
        return FAIL(error, ERROR_INVALID, "a terminal cannot be %u by %u", columns, rows);
    if (ioctl(master, TIOCSWINSZ, &size) < 0)
        return FAIL_ERRNO(error, "cannot resize the terminal");
    return 0;
}

static int wire_terminal(struct wiring *wiring, const struct message *request, struct error *error)
{
    int master = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    struct termios modes;

    wiring->agent[STDOUT_FILENO] = master;
    if (master < 0 && errno == ENOSPC)
        return FAIL(error, ERROR_BUSY, "the sandbox has no terminal left");
    if (master < 0 || unlockpt(master) < 0 || tcgetattr(master, &modes) < 0)
        return FAIL_ERRNO(error, "cannot open a terminal");
    /* Makes erasing a character take all of its bytes. */
    modes.c_iflag |= IUTF8;
    if (tcsetattr(master, TCSANOW, &modes) < 0 ||
        (wiring->agent[STDIN_FILENO] = fcntl(master, F_DUPFD_CLOEXEC, 0)) < 0)
        return FAIL_ERRNO(error, "cannot open a terminal");
    for (int i = STDIN_FILENO; i <= STDERR_FILENO; i++) {
        wiring->child[i] = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
        if (wiring->child[i] < 0)
            return FAIL_ERRNO(error, "cannot open a terminal");
    }
    return terminal_resize(master, request->spawn.columns, request->spawn.rows, error);
}

/* The agent keeps its own descriptors 0 to 3 open, so no source is overwritten here. */
static void adopt_descriptors(const struct wiring *wiring)
{
    for (int i = 0; i < DESCRIPTOR_COUNT; i++) {
        if (wiring->child[i] >= 0)
            CHECK(dup3(wiring->child[i], i, i == REPORT_FILENO ? O_CLOEXEC : 0) == i);
    }
    closefrom(DESCRIPTOR_COUNT);
}

static int prepare_stdio(const struct wiring *wiring, bool is_terminal, uid_t owner,
                         struct error *error)
{
    if (wiring->child[STDIN_FILENO] < 0) {
        AUTO_CLOSE int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
        if (null < 0 || dup2(null, STDIN_FILENO) < 0)
            return FAIL_ERRNO(error, "cannot open /dev/null");
    }
    /* Opening /dev/stdout checks the permissions of the pipe or terminal behind it. */
    for (int i = STDIN_FILENO; i <= STDERR_FILENO; i++) {
        if (wiring->child[i] >= 0 && fchown(i, owner, (gid_t)-1) < 0)
            return FAIL_ERRNO(error, "cannot hand over the standard streams");
    }
    if (is_terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0)
        return FAIL_ERRNO(error, "cannot take control of the terminal");
    return 0;
}

static int enter_directory(const char *cwd, const char *home, struct error *error)
{
    /* A user without a home, such as nobody, starts in the agent's directory, the root. */
    if (cwd[0] != '/' && chdir(home) < 0 && cwd[0] == '\0')
        return 0;
    if (cwd[0] != '\0' && chdir(cwd) < 0)
        return FAIL(error, ERROR_INVALID, "cannot use %.512s as the working directory: %s", cwd,
                    strerror(errno));
    return 0;
}

static void complete_environment(const struct account *account, bool is_terminal)
{
    const char *const defaults[][2] = {
        {"HOME", account->home},   {"USER", account->name}, {"LOGNAME", account->name},
        {"SHELL", account->shell}, {"PATH", DEFAULT_PATH},
    };

    for (size_t i = 0; i < ARRAY_SIZE(defaults); i++)
        CHECK(setenv(defaults[i][0], defaults[i][1], false) == 0);
    login_path_keep();
    if (is_terminal)
        CHECK(setenv("TERM", DEFAULT_TERM, false) == 0);
}

static _Noreturn void run_child(const struct message *request, struct span arguments,
                                struct span environment, const struct wiring *wiring)
{
    bool is_terminal = request->spawn.columns > 0;
    struct error error = {0};
    struct account account;
    sigset_t none;

    adopt_descriptors(wiring);
    setsid();
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (account_find(request->spawn.user, &account, &error) < 0 ||
        prepare_stdio(wiring, is_terminal, account.uid, &error) < 0 ||
        account_become(&account, &error) < 0 ||
        enter_directory(request->spawn.cwd, account.home, &error) < 0) {
        fd_write_all(REPORT_FILENO, span_of(&error, sizeof(error)));
        _exit(EXIT_CANNOT_RUN);
    }

    char **argv = strings_to_array(arguments);
    environ = strings_to_array(environment);
    complete_environment(&account, is_terminal);
    execvp(argv[0], argv);

    int cause = errno;
    dprintf(STDERR_FILENO, "airlock: cannot run %s: %s\n", argv[0], strerror(cause));
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static bool take_strings(struct span *strings, uint64_t count, struct span *taken)
{
    struct span rest = *strings;
    const char *text;

    for (uint64_t i = 0; i < count; i++) {
        if (!span_take_text(&rest, &text))
            return false;
    }
    return count > 0 && span_take(strings, strings->length - rest.length, taken);
}

int spawn_listed_strings(const struct message *request, struct span strings, struct span *listed,
                         struct error *error)
{
    uint64_t count = (uint64_t)request->spawn.argument_count + request->spawn.listed_variable_count;

    if (!take_strings(&strings, count, listed))
        return FAIL(error, ERROR_INVALID, "the command lacks arguments or variables");
    return 0;
}

int spawn(const struct message *request, struct span strings, struct spawned *spawned,
          struct error *error)
{
    __attribute__((cleanup(wiring_close))) struct wiring wiring = {{-1, -1, -1, -1},
                                                                   {-1, -1, -1, -1}};
    bool is_terminal = request->spawn.columns > 0;
    struct span arguments;

    if (!take_strings(&strings, request->spawn.argument_count, &arguments))
        return FAIL(error, ERROR_INVALID, "the command lacks arguments");
    if (wire_pipe(&wiring, REPORT_FILENO) < 0)
        return FAIL_ERRNO(error, "cannot create a pipe");
    if ((is_terminal ? wire_terminal(&wiring, request, error)
                     : wire_pipes(&wiring, request->spawn.open_stdin, error)) < 0)
        return -1;

    spawned->pid = tree_fork(&spawned->tree, error);
    if (spawned->pid < 0)
        return -1;
    if (spawned->pid == 0)
        run_child(request, arguments, strings, &wiring);

    spawned->input = fd_take(&wiring.agent[STDIN_FILENO]);
    spawned->output = fd_take(&wiring.agent[STDOUT_FILENO]);
    spawned->errors = fd_take(&wiring.agent[STDERR_FILENO]);
    spawned->report = fd_take(&wiring.agent[REPORT_FILENO]);
    spawned->terminal = is_terminal ? fd_take(&wiring.child[STDIN_FILENO]) : -1;
    return 0;
}
