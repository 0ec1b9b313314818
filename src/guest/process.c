#include "guest/process.h"

#include <signal.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "guest/process_io.h"
#include "guest/workload.h"

#define EXIT_CODE_TIMED_OUT 124
#define EXIT_CODE_SIGNAL_BASE 128

static struct journal_pool journals;
static struct list running;
static struct list ended; /* oldest first */
static size_t ended_count;
static size_t descriptions_size;

void processes_init(void)
{
    journal_pool_init(&journals);
    list_init(&running);
    list_init(&ended);
}

const struct list *processes_running(void)
{
    return &running;
}

void process_wake(struct process *process)
{
    LIST_EACH (waiter, &process->waiters, struct process_waiter, node)
        stream_mark_ready(waiter->stream);
}

static size_t description_size(const char *user, const char *cwd, const char *tag,
                               size_t strings_size)
{
    return sizeof(struct description) + strlen(user) + strlen(cwd) + strlen(tag) + strings_size;
}

static void describe(struct process *process, const struct message *request, struct span listed)
{
    struct description *made = xzalloc(sizeof(*made) + listed.length);

    made->user = xstrdup(request->spawn.user);
    made->cwd = xstrdup(request->spawn.cwd);
    made->tag = xstrdup(request->spawn.tag);
    made->argument_count = request->spawn.argument_count;
    made->strings_size = listed.length;
    memcpy(made->strings, listed.data, listed.length);
    descriptions_size += description_size(made->user, made->cwd, made->tag, listed.length);
    process->description = made;
}

static void forget_description(struct process *process)
{
    AUTO_FREE struct description *old = TAKE(process->description);

    if (!old)
        return;
    descriptions_size -= description_size(old->user, old->cwd, old->tag, old->strings_size);
    free(old->user);
    free(old->cwd);
    free(old->tag);
}

static int make_room_to_describe(const struct message *request, struct span listed,
                                 struct error *error)
{
    size_t size = description_size(request->spawn.user, request->spawn.cwd, request->spawn.tag,
                                   listed.length);

    LIST_EACH (process, &ended, struct process, node) {
        if (descriptions_size + size <= DESCRIPTIONS_SIZE_MAX)
            break;
        if (list_is_empty(&process->waiters))
            forget_description(process);
    }
    if (descriptions_size + size > DESCRIPTIONS_SIZE_MAX)
        return FAIL(error, ERROR_BUSY,
                    "the arguments and variables of the running commands exceed %zu bytes",
                    DESCRIPTIONS_SIZE_MAX);
    return 0;
}

/* Records go when someone looks, not on a timer, which would wake an idle guest. */
static void expire_records(void)
{
    int64_t now = clock_monotonic_ms();

    LIST_EACH (process, &ended, struct process, node) {
        if (ended_count <= PROCESS_RECORDS_MAX && now < process->expires_ms)
            return;
        if (!list_is_empty(&process->waiters))
            continue;
        list_remove(&process->node);
        ended_count--;
        journal_release(&process->journal);
        forget_description(process);
        free(process->failure);
        free(process);
    }
}

static struct process *find_in(const struct list *list, const char *id)
{
    LIST_EACH (process, list, struct process, node) {
        if (text_equal(process->id, id))
            return process;
    }
    return NULL;
}

struct process *process_find(const char *id)
{
    struct process *process = find_in(&running, id);

    expire_records();
    return process ? process : find_in(&ended, id);
}

static bool matches(const struct process *process, const struct process_selector *selector)
{
    if (process->failure)
        return false;
    if (*selector->tag)
        return process->description && text_equal(process->description->tag, selector->tag);
    return (uint32_t)process->pid == selector->pid;
}

static struct process *last_match(const struct list *list, const struct process_selector *selector)
{
    struct process *last = NULL;

    LIST_EACH (process, list, struct process, node) {
        if (matches(process, selector))
            last = process;
    }
    return last;
}

static struct process *select_by_id(const char *id, struct error *error)
{
    struct process *process = process_find(id);

    if (process && !process->failure)
        return process;
    if (process)
        error_set(error, ERROR_NOT_FOUND, "%s never started: %s", id, process->failure->message);
    else
        error_set(error, ERROR_NOT_FOUND, "the sandbox has no process %s", id);
    return NULL;
}

struct process *process_select(const struct process_selector *selector, bool may_have_ended,
                               struct error *error)
{
    if (*selector->id)
        return select_by_id(selector->id, error);
    expire_records();

    struct process *process = last_match(&running, selector);
    if (!process && may_have_ended)
        process = last_match(&ended, selector);
    if (!process && *selector->tag)
        error_set(error, ERROR_NOT_FOUND, "no command runs with the tag \"%s\"", selector->tag);
    else if (!process)
        error_set(error, ERROR_NOT_FOUND, "no command runs with the pid %u", selector->pid);
    return process;
}

static void on_report_ready(struct watch *watch)
{
    struct process *process = CONTAINER_OF(watch, struct process, report);
    struct error report;

    if (read(watch->fd, &report, sizeof(report)) == sizeof(report)) {
        process->failure = NEW(struct error);
        error_set(process->failure, report.code, "%.*s", ERROR_MESSAGE_MAX - 1, report.message);
    }
    watch_close(watch);
    process_wake(process);
}

/* Until the child has called setsid there is no group. */
static int signal_group(const struct process *process, int number)
{
    return kill(-process->pid, number) == 0 ? 0 : kill(process->pid, number);
}

static void kill_everything(const struct process *process)
{
    tree_kill(process->tree);
    /* Root can move a process out of its cgroup. */
    if (!process->status)
        signal_group(process, SIGKILL);
}

static void on_deadline(struct watch *watch)
{
    struct process *process = CONTAINER_OF(watch, struct process, deadline);

    process->timed_out = true;
    kill_everything(process);
    watch_close(watch);
}

static int open_timer(uint64_t delay_ns, struct error *error)
{
    struct itimerspec once = {
        .it_value = {(time_t)(delay_ns / NS_PER_SECOND), (long)(delay_ns % NS_PER_SECOND)}};
    AUTO_CLOSE int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);

    if (timer < 0 || timerfd_settime(timer, 0, &once, NULL) < 0)
        return FAIL_ERRNO(error, "cannot set the timeout");
    return fd_take(&timer);
}

struct process *process_start(const struct message *request, struct span strings,
                              struct error *error)
{
    AUTO_CLOSE int timer = -1;
    struct spawned spawned;
    struct span listed;

    if (list_count(&running) >= PROCESSES_RUNNING_MAX) {
        error_set(error, ERROR_BUSY, "the sandbox runs %d commands already", PROCESSES_RUNNING_MAX);
        return NULL;
    }
    if (spawn_listed_strings(request, strings, &listed, error) < 0 ||
        make_room_to_describe(request, listed, error) < 0 ||
        (request->spawn.timeout_ns && (timer = open_timer(request->spawn.timeout_ns, error)) < 0) ||
        spawn(request, strings, &spawned, error) < 0)
        return NULL;

    struct process *process = NEW(struct process);
    CHECK(text_copy(process->id, sizeof(process->id), request->spawn.id));
    process->pid = spawned.pid;
    process->tree = spawned.tree;
    process->report = (struct watch){.fd = spawned.report, .on_ready = on_report_ready};
    process->deadline = (struct watch){.fd = fd_take(&timer), .on_ready = on_deadline};
    describe(process, request, listed);
    list_init(&process->waiters);
    list_init(&process->writers);
    list_append(&running, &process->node);
    journal_init(&process->journal, &journals);
    watch_set(&process->report, EPOLLIN);
    watch_set(&process->deadline, EPOLLIN);
    process_io_open(process, &spawned);
    return process;
}

int process_signal(struct process *process, uint32_t number, bool whole_tree, struct error *error)
{
    if (number == 0 || number >= NSIG)
        return FAIL(error, ERROR_INVALID, "there is no signal %u", number);
    if (whole_tree && number == SIGKILL)
        kill_everything(process);
    else if (process->status)
        return FAIL(error, ERROR_CONFLICT, "the process has exited");
    else if (signal_group(process, (int)number) < 0)
        return FAIL_ERRNO(error, "cannot signal the process");
    return 0;
}

static void record_exit(struct process *process, int wait_status)
{
    process->signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    if (process->timed_out && process->signal == SIGKILL) {
        process->status = EXIT_STATUS_TIMED_OUT;
        process->code = EXIT_CODE_TIMED_OUT;
    } else if (process->signal) {
        process->status = EXIT_STATUS_SIGNALED;
        process->code = EXIT_CODE_SIGNAL_BASE + process->signal;
    } else {
        process->status = EXIT_STATUS_EXITED;
        process->code = WEXITSTATUS(wait_status);
    }
    process->ended_ms = clock_wall_ms();
    process->expires_ms = clock_monotonic_ms() + PROCESS_RECORD_MS;
    list_remove(&process->node);
    list_append(&ended, &process->node);
    ended_count++;
}

bool processes_on_exit(pid_t pid, int wait_status)
{
    LIST_EACH (process, &running, struct process, node) {
        if (process->pid != pid)
            continue;
        if (process->report.fd >= 0)
            on_report_ready(&process->report);
        watch_close(&process->deadline);
        record_exit(process, wait_status);
        process_io_on_exit(process);
        tree_abandon(process->tree);
        process_wake(process);
        return true;
    }
    return false;
}
