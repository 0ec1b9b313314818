/* airlock-dialer: started by the launcher, with the descriptors of proto/egress.h. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "base/id.h"
#include "dialer/dialer.h"
#include "dialer/lookup.h"

/* For the log, which is the only file that a dialer writes. */
#define FILE_SIZE_MAX KIB(64)

void dialer_fail(const struct error *error)
{
    fd_write_all(STDERR_FILENO, span_of_text(error->message));
    fd_write_all(STDERR_FILENO, span_of_text("\n"));
    _exit(1);
}

static int start(struct error *error)
{
    struct rlimit files;
    size_t seed;

    if (fcntl(EGRESS_FD_LISTENER, F_GETFD) < 0 || fcntl(EGRESS_FD_PEER, F_GETFD) < 0)
        return FAIL(error, ERROR_INVALID, "airlock-dialer is started by `airlock serve`");
    if (getrlimit(RLIMIT_NOFILE, &files) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) < 0 ||
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){FILE_SIZE_MAX, FILE_SIZE_MAX}) < 0 ||
        signal(SIGPIPE, SIG_IGN) == SIG_ERR)
        return FAIL_ERRNO(error, "cannot start the dialer");

    /* Left to itself, jansson would seed its tables from the time where /dev is missing. */
    random_fill(&seed, sizeof(seed));
    json_object_seed(seed | 1);

    /* The loop comes after the filter, so that libuv finds no io_uring. */
    if (rules_start(error) < 0 || dialer_confine(error) < 0)
        return -1;
    if (!uv_default_loop())
        return FAIL_ERRNO(error, "cannot make an event loop");
    lookups_start();
    control_start();
    peer_start();
    return 0;
}

int main(void)
{
    struct error error;

    if (start(&error) < 0)
        dialer_fail(&error);
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
