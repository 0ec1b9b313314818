#include "guest/sentry.h"

#include <errno.h>
#include <pthread.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

#define PATIENCE_NS (100 * NS_PER_MS)
#define FROZEN_POLL_US 2000
#define FROZEN_POLLS_MAX 50
#define SYMBOL_MAX 128

static int timer = -1;
static int wait_channel = -1;
static int freezer = -1;
static bool is_alert;

static bool loop_waits_for_a_pipe(void)
{
    char symbol[SYMBOL_MAX] = "";

    return pread(wait_channel, symbol, sizeof(symbol) - 1, 0) > 0 && strstr(symbol, "pipe");
}

static bool set_frozen(bool frozen)
{
    return write(freezer, frozen ? "1" : "0", 1) == 1;
}

/* It makes system calls only. A lock that it took would stay locked in a child forked meanwhile. */
static void *keep_watch(UNUSED void *argument)
{
    uint64_t expirations;

    while (TEMP_FAILURE_RETRY(read(timer, &expirations, sizeof(expirations))) > 0) {
        if (!loop_waits_for_a_pipe() || !set_frozen(true))
            continue;
        for (int i = 0; i < FROZEN_POLLS_MAX && loop_waits_for_a_pipe(); i++)
            usleep(FROZEN_POLL_US);
        set_frozen(false);
    }
    return NULL;
}

int sentry_start(int proc, int cgroup, struct error *error)
{
    pthread_t thread;

    if ((timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0 ||
        (wait_channel = openat(proc, "1/wchan", O_RDONLY | O_CLOEXEC)) < 0 ||
        (freezer = openat(cgroup, "cgroup.freeze", O_WRONLY | O_CLOEXEC)) < 0 ||
        (errno = pthread_create(&thread, NULL, keep_watch, NULL)) != 0)
        return FAIL_ERRNO(error, "cannot start the agent's sentry");
    return 0;
}

static void set_alert(bool alert)
{
    struct timespec period = {.tv_nsec = alert ? PATIENCE_NS : 0};

    if (alert != is_alert)
        CHECK(timerfd_settime(timer, 0, &(struct itimerspec){period, period}, NULL) == 0);
    is_alert = alert;
}

void sentry_alert(void)
{
    set_alert(true);
}

void sentry_dismiss(void)
{
    set_alert(false);
}
