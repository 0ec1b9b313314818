#include "cli/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

static int queue[2] = {-1, -1};
static int last;

static void on_signal(int number)
{
    int saved = errno;
    uint8_t byte = (uint8_t)number;
    UNUSED ssize_t written = write(queue[1], &byte, 1);

    errno = saved;
}

/* Without SA_RESTART, so that a write to a stopped terminal returns. */
static const struct sigaction action = {.sa_handler = on_signal};

/* Unlike SIG_IGN, this is not passed on to the programs that we start. */
static void on_broken_pipe(UNUSED int number)
{
}

void interrupt_catch(void)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

    CHECK(pipe2(queue, O_CLOEXEC | O_NONBLOCK) == 0);
    signal(SIGPIPE, on_broken_pipe);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        struct sigaction inherited;

        /* nohup means it. */
        sigaction(numbers[i], NULL, &inherited);
        if (numbers[i] != SIGHUP || inherited.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
}

void interrupt_catch_resizes(void)
{
    sigaction(SIGWINCH, &action, NULL);
}

int interrupt_fd(void)
{
    return queue[0];
}

int interrupt_take(void)
{
    uint8_t number;

    return queue[0] >= 0 && read(queue[0], &number, 1) == 1 ? number : 0;
}

bool interrupt_wait(int timeout_ms)
{
    int number;

    if (timeout_ms > 0)
        poll(&(struct pollfd){queue[0], POLLIN}, 1, timeout_ms);
    do
        number = interrupt_take();
    while (number == SIGWINCH);
    if (number != 0)
        last = number;
    return number != 0;
}

int interrupt_last(void)
{
    return last;
}
