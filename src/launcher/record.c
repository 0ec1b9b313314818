#include "launcher/record.h"

#include <sys/pidfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/launch.h"

#define RECORD_MAX KIB(4)
#define RECORD_VERSION 1
#define STAT_START_TIME_FIELD 22

static char *describe(const char *id, pid_t pid)
{
    AUTO_FREE char *path = xprintf("/proc/%d/stat", pid);
    AUTO_BUFFER struct buffer status = {0};
    AUTO_BUFFER struct buffer boot = {0};
    struct error ignored;
    struct span field = {0};

    if (file_read(AT_FDCWD, path, RECORD_MAX, &status, &ignored) < 0 ||
        file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", RECORD_MAX, &boot, &ignored) < 0)
        return NULL;

    /* The second field is the command's name, which may hold anything. */
    const char *name_end = strrchr(buffer_text(&status), ')');
    struct span rest = span_of_text(name_end ? name_end : "");
    for (int number = 2; number <= STAT_START_TIME_FIELD; number++) {
        if (!span_take_until(&rest, ' ', &field))
            return NULL;
    }
    return xprintf("%d %d %s %.*s %s", pid, RECORD_VERSION, id, (int)field.length, field.data,
                   buffer_text(&boot));
}

/* The server owns these directories, and could have put links or a FIFO in them. */
static int open_record(const char *id, enum role role, int flags)
{
    static const char *const names[ROLE_COUNT] = {VM_RECORD, DIALER_RECORD, GATEWAY_RECORD};
    AUTO_FREE char *path = xprintf(VMS_DIRECTORY "/%s/%s", id, names[role]);

    return file_open_beneath(path, flags | O_NONBLOCK, flags & O_CREAT ? 0644 : 0);
}

int record_write(const char *id, enum role role, pid_t pid, struct error *error)
{
    AUTO_FREE char *record = describe(id, pid);
    AUTO_CLOSE int fd = record ? open_record(id, role, O_WRONLY | O_CREAT | O_EXCL) : -1;

    if (fd < 0 || fd_write_all(fd, span_of_text(record)) < 0)
        return FAIL_ERRNO(error, "cannot record the jail");
    return 0;
}

/* Only a record that a launcher wrote counts, or the server could have us kill any process. */
int record_find_process(const char *id, enum role role, pid_t *pid)
{
    AUTO_CLOSE int fd = open_record(id, role, O_RDONLY);
    AUTO_BUFFER struct buffer record = {0};
    struct stat status;
    struct span digits;
    uint64_t number;

    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) ||
        fd_read_all(fd, RECORD_MAX, &record) < 0)
        return -1;

    struct span rest = buffer_span(&record);
    if (!span_take_until(&rest, ' ', &digits) || !text_parse_number(digits, INT32_MAX, &number))
        return -1;
    *pid = (pid_t)number;

    AUTO_CLOSE int pidfd = pidfd_open(*pid, 0);
    AUTO_FREE char *now = pidfd >= 0 ? describe(id, *pid) : NULL;
    return now && text_equal(now, buffer_text(&record)) ? fd_take(&pidfd) : -1;
}
