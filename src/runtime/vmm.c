#include "runtime/vmm.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/socket.h"
#include "base/text.h"

#define INPUT_MAX KIB(64)
#define READ_SIZE KIB(4)
#define LAST_LINE_MAX 300
/* Nothing announces that a socket has begun to listen. */
#define CONNECT_INTERVAL_MS 1
/* A VMM that closes its control socket is dying, and how it died is the better message. */
#define DEATH_TIMEOUT_MS 2000

bool vmm_read_output(struct vmm *vmm)
{
    ssize_t got = read(vmm->output, buffer_reserve(&vmm->tail, READ_SIZE), READ_SIZE);

    if (got == 0)
        fd_close(&vmm->output);
    if (got <= 0)
        return false;
    buffer_commit(&vmm->tail, (size_t)got);
    console_find_last_words(buffer_span(&vmm->tail), &vmm->last_words);
    if (vmm->tail.length > VMM_TAIL_MAX)
        buffer_consume(&vmm->tail, vmm->tail.length - VMM_TAIL_MAX);
    return true;
}

static void copy_last_line(struct span text, char line[LAST_LINE_MAX])
{
    while (text.length > 0 && text.data[text.length - 1] <= ' ')
        text.length--;

    size_t start = text.length;
    while (start > 0 && text.data[start - 1] != '\n')
        start--;
    text_format(line, LAST_LINE_MAX, "%.*s", (int)(text.length - start),
                text.length ? (const char *)text.data + start : "");
    text_make_printable(line);
}

int vmm_describe_end(struct vmm *vmm, struct error *error)
{
    char line[LAST_LINE_MAX];
    siginfo_t end = {0};

    while (!vmm->last_words.has_halted && vmm_read_output(vmm)) {
    }
    if (vmm->last_words.text[0])
        return FAIL(error, ERROR_UNAVAILABLE, "%s", vmm->last_words.text);
    copy_last_line(buffer_span(&vmm->tail), line);
    waitid(P_PIDFD, (id_t)vmm->pidfd, &end, WEXITED | WNOHANG);

    const char *separator = line[0] ? ": " : "";
    if (end.si_code == CLD_EXITED && end.si_status == 0)
        return FAIL(error, ERROR_UNAVAILABLE, "the guest shut down%s%s", separator, line);
    return FAIL(error, ERROR_UNAVAILABLE, "the VMM %s %d%s%s",
                end.si_code == CLD_EXITED ? "exited with status" : "was killed by signal",
                end.si_status, separator, line);
}

/* Returns 1 if `fd`, which may be -1, is readable, and 0 if time ran out. */
static int wait_readable(struct vmm *vmm, int fd, int64_t until_ms, struct error *error)
{
    for (int64_t left; (left = until_ms - clock_monotonic_ms()) > 0;) {
        struct pollfd fds[] = {{fd, POLLIN}, {vmm->pidfd, POLLIN}, {vmm->output, POLLIN}};

        if (poll(fds, ARRAY_SIZE(fds), (int)left) < 0 && errno != EINTR)
            return FAIL_ERRNO(error, "cannot wait for the VMM");
        if (fds[0].revents)
            return 1;
        if (fds[1].revents)
            return vmm_describe_end(vmm, error);
        if (fds[2].revents)
            vmm_read_output(vmm);
    }
    return 0;
}

static int fail_on_hangup(struct vmm *vmm, struct error *error)
{
    if (wait_readable(vmm, -1, clock_monotonic_ms() + DEATH_TIMEOUT_MS, error) < 0)
        return -1;
    return FAIL(error, ERROR_UNAVAILABLE, "the VMM takes no more commands");
}

int vmm_connect_control(struct vmm *vmm, struct error *error)
{
    while ((vmm->control = unix_connect(VMM_CONTROL_SOCKET, SOCK_STREAM)) < 0) {
        int64_t now = clock_monotonic_ms();

        if (now >= vmm->deadline_ms)
            return FAIL(error, ERROR_UNAVAILABLE, "the VMM did not start in time");
        if (wait_readable(vmm, -1, now + CONNECT_INTERVAL_MS, error) < 0)
            return -1;
    }
    return 0;
}

int vmm_send(struct vmm *vmm, struct span bytes, int fd, struct error *error)
{
    /* Commands are small and go one at a time, so there is always room for one. */
    return unix_send(vmm->control, bytes, &fd, fd >= 0) < 0 ? fail_on_hangup(vmm, error) : 0;
}

static int read_control(struct vmm *vmm, struct error *error)
{
    if (vmm->input.length >= INPUT_MAX)
        return FAIL(error, ERROR_UNAVAILABLE, "the VMM's answer is too long");

    int ready = wait_readable(vmm, vmm->control, vmm->deadline_ms, error);
    if (ready <= 0)
        return ready < 0 ? -1 : FAIL(error, ERROR_UNAVAILABLE, "the VMM did not answer in time");

    ssize_t got = read(vmm->control, buffer_reserve(&vmm->input, READ_SIZE), READ_SIZE);
    if (got <= 0)
        return fail_on_hangup(vmm, error);
    buffer_commit(&vmm->input, (size_t)got);
    return 0;
}

int vmm_receive(struct vmm *vmm, struct reply (*take)(struct span *input), struct reply *reply,
                struct error *error)
{
    do {
        struct span rest = buffer_span(&vmm->input);

        *reply = take(&rest);
        buffer_consume(&vmm->input, vmm->input.length - rest.length);
        if (reply->kind == REPLY_MALFORMED)
            return FAIL(error, ERROR_UNAVAILABLE, "the VMM's answer is malformed");
        if (reply->kind != REPLY_INCOMPLETE)
            return 0;
    } while (read_control(vmm, error) == 0);
    return -1;
}
