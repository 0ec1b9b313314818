#include "guest/identity.h"

#include <errno.h>
#include <limits.h>
#include <linux/random.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"

#define BACKING_DIRECTORY "/run/airlock"
#define HOSTNAME_AT_BOOT "airlock"
#define LOOPBACK_HOSTS "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
#define OWN_ADDRESS "127.0.1.1\t"
#define HOSTS_MAX MIB(1)

static int hostname_file = -1;
static int hosts_file = -1;
static int machine_id_file = -1;
static int generator = -1;

/*
 * Mounts a file in memory over /etc/NAME and returns it, open. Writing to it involves neither the
 * disk nor a path that the workload can change, so it is quick and cannot block.
 */
static int cover(const char *name, struct error *error)
{
    AUTO_FREE char *source = xprintf(BACKING_DIRECTORY "/%s", name);
    AUTO_FREE char *target = xprintf("/etc/%s", name);
    AUTO_CLOSE int fd = open(source, O_RDWR | O_CREAT | O_NOATIME | O_CLOEXEC, 0644);
    struct stat status;

    if (lstat(target, &status) == 0 && !S_ISREG(status.st_mode))
        remove(target);
    if (fd < 0 || (mknod(target, S_IFREG | 0644, 0) < 0 && errno != EEXIST) ||
        mount(source, target, NULL, MS_BIND, NULL) < 0)
        return FAIL_ERRNO(error, "cannot provide %s", target);
    return fd_take(&fd);
}

static int rewrite(int fd, const char *start, const char *word, const char *rest)
{
    AUTO_FREE char *text = xprintf("%s%s%s", start, word, rest);
    off_t length = (off_t)strlen(text);

    if (fd_write_at(fd, span_of_text(text), 0) < 0)
        return -1;
    /* Seldom needed, and an emulated clone would first have to translate all that code. */
    return lseek(fd, 0, SEEK_END) > length ? ftruncate(fd, length) : 0;
}

/* A fork keeps what its parent's users have written there. */
static int rename_in_hosts(const char *hostname)
{
    static char text[HOSTS_MAX + 1]; /* not new memory, which each clone would have to fault in */
    ssize_t length = pread(hosts_file, text, sizeof(text), 0);

    if (length < 0 || (size_t)length > HOSTS_MAX)
        return length < 0 ? -1 : 0;
    text[length] = '\0';

    const char *line = strstr(text, OWN_ADDRESS);
    if (!line)
        return 0;
    const char *name = line + strlen(OWN_ADDRESS);
    AUTO_FREE char *start = xstrndup(text, (size_t)(name - text));
    return rewrite(hosts_file, start, hostname, name + strcspn(name, " \t\n"));
}

static int set_names(const char *hostname, const char *machine_id, struct error *error)
{
    if (sethostname(hostname, strlen(hostname)) < 0 ||
        rewrite(hostname_file, "", hostname, "\n") < 0 || rename_in_hosts(hostname) < 0 ||
        rewrite(machine_id_file, "", machine_id, "\n") < 0)
        return FAIL_ERRNO(error, "cannot name the guest \"%s\"", hostname);
    return 0;
}

int identity_init(struct error *error)
{
    generator = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    if (generator < 0)
        return FAIL_ERRNO(error, "cannot open /dev/urandom");
    if (directory_make(BACKING_DIRECTORY, 0700, error) < 0 ||
        directory_make("/etc", 0755, error) < 0 || (hostname_file = cover("hostname", error)) < 0 ||
        (hosts_file = cover("hosts", error)) < 0 ||
        (machine_id_file = cover("machine-id", error)) < 0)
        return -1;
    if (rewrite(hosts_file, LOOPBACK_HOSTS, OWN_ADDRESS, "\n") < 0)
        return FAIL_ERRNO(error, "cannot write /etc/hosts");
    return set_names(HOSTNAME_AT_BOOT, "uninitialized", error);
}

static int set_clock(int64_t wall_ns, struct error *error)
{
    struct timespec now = {wall_ns / NS_PER_SECOND, wall_ns % NS_PER_SECOND};

    if (clock_settime(CLOCK_REALTIME, &now) < 0)
        return FAIL_ERRNO(error, "cannot set the guest's clock");
    return 0;
}

/* The kernel draws boot_id when it is first read. The agent never reads it, so it differs too. */
static int reseed(struct span seed, struct error *error)
{
    struct {
        int bits;
        int size;
        uint8_t bytes[GUEST_SEED_SIZE];
    } entropy = {GUEST_SEED_SIZE * CHAR_BIT, GUEST_SEED_SIZE};

    memcpy(entropy.bytes, seed.data, sizeof(entropy.bytes));
    if (ioctl(generator, RNDADDENTROPY, &entropy) < 0 || ioctl(generator, RNDRESEEDCRNG) < 0)
        return FAIL_ERRNO(error, "cannot reseed the guest's generator");
    return 0;
}

enum progress handle_identify(struct stream *stream, const struct message *request,
                              struct error *error)
{
    if (set_clock(request->identify.wall_ns, error) < 0 ||
        reseed(request->identify.seed, error) < 0 ||
        set_names(request->identify.hostname, request->identify.machine_id, error) < 0)
        return PROGRESS_FAILED;
    return reply_ok(stream);
}

enum progress handle_set_clock(struct stream *stream, const struct message *request,
                               struct error *error)
{
    if (set_clock(request->set_clock.wall_ns, error) < 0 ||
        (request->set_clock.seed.length > 0 && reseed(request->set_clock.seed, error) < 0))
        return PROGRESS_FAILED;
    return reply_ok(stream);
}
