/*
 * Stands in for a VMM, to show what one that a guest has taken over could do. It reports each
 * attempt, as NAME=OUTCOME, in the file that a VMM would save its state to. With --unconfined it
 * makes the harmless attempts on standard output, so a test can see that they can succeed.
 */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

/* The test listens on this abstract name, outside the jail. */
#define HOST_SOCKET "airlock-jail-probe"
#define PIDS_TRIED 100000
#define INTERFACES_TRIED 64
#define DESCRIPTORS_TRIED 1024

static FILE *report;

static void attempt(const char *name, long result)
{
    fprintf(report, "%s=%s\n", name, result < 0 ? strerrorname_np(errno) : "done");
}

static int list_file(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status, (void)type, (void)position;
    fprintf(report, "file=%s\n", path);
    return 0;
}

static void look_around(void)
{
    struct sockaddr_un host = {AF_UNIX, "\0" HOST_SOCKET};
    int local = socket(AF_UNIX, SOCK_STREAM, 0);

    fprintf(report, "pid=%d\n", getpid());
    for (int pid = 1; pid < PIDS_TRIED; pid++) {
        if (pid != getpid() && (tgkill(pid, pid, 0) == 0 || errno != ESRCH))
            fprintf(report, "process=%d\n", pid);
    }
    for (int index = 1; index < INTERFACES_TRIED; index++) {
        struct ifreq interface = {.ifr_ifindex = index};
        if (ioctl(local, SIOCGIFNAME, &interface) == 0)
            fprintf(report, "interface=%s\n", interface.ifr_name);
    }
    attempt("host socket", connect(local, (struct sockaddr *)&host,
                                   offsetof(struct sockaddr_un, sun_path) + sizeof(HOST_SOCKET)));
    attempt("host file", open("/../../etc/passwd", O_RDONLY));
    attempt("IPv4 socket", socket(AF_INET, SOCK_DGRAM, 0));
    attempt("netlink socket", socket(AF_NETLINK, SOCK_RAW, 0));

    pid_t child = fork();
    if (child == 0)
        _exit(0);
    attempt("fork", child);
}

static void try_to_change_things(void)
{
    struct ifreq tap = {.ifr_name = "tap1", .ifr_ifru.ifru_flags = IFF_TAP};

    attempt("write the root", open("/new", O_WRONLY | O_CREAT, 0600));
    attempt("write its program", open("/vmm/new", O_WRONLY | O_CREAT, 0600));
    attempt("write the image", open("/vm/image", O_RDWR));
    attempt("write the kernel", open("/vm/kernel", O_RDWR));
    attempt("write its disk", open("/vm/disk", O_RDWR));
    attempt("make a tap", ioctl(open("/dev/net/tun", O_RDWR), TUNSETIFF, &tap));
    attempt("unshare", unshare(CLONE_NEWUSER));
    attempt("mount", syscall(SYS_mount, "none", "/run", "tmpfs", 0, NULL));
    attempt("chroot", chroot("/run"));
    attempt("ptrace", syscall(SYS_ptrace, 0, 0, 0, 0));
    attempt("bpf", syscall(SYS_bpf, 0, 0, 0));
    attempt("io_uring", syscall(SYS_io_uring_setup, 0, 0));

    close(open("/run/program", O_WRONLY | O_CREAT, 0700));
    attempt("run a file of its own", execl("/run/program", "program", NULL));
}

static int probe(void)
{
    int last_descriptor = 0;

    for (int fd = 0; fd < DESCRIPTORS_TRIED; fd++) {
        if (fcntl(fd, F_GETFD) >= 0)
            last_descriptor = fd;
    }
    report = fopen("/vm/new-state", "w");
    if (!report)
        return 1;
    fprintf(report, "last descriptor=%d\n", last_descriptor);
    for (char **variable = environ; *variable; variable++)
        fprintf(report, "variable=%s\n", *variable);
    for (int capability = 0, held; (held = prctl(PR_CAPBSET_READ, capability)) >= 0; capability++) {
        if (held)
            fprintf(report, "capability=%d\n", capability);
    }
    nftw("/", list_file, 8, FTW_PHYS);
    look_around();
    try_to_change_things();
    fputs("end=\n", report);
    fclose(report);
    return (int)sleep(600);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";

    report = stdout;
    if (strcmp(mode, "--version") == 0)
        puts("Firecracker v99.0.0, or QEMU emulator version 99.0.0");
    else if (strcmp(mode, "-L") == 0)
        puts(dirname(realpath("/proc/self/exe", (char[PATH_MAX]){0}))); /* where its firmware is */
    else if (strcmp(mode, "--unconfined") == 0)
        look_around();
    else
        return probe();
    return 0;
}
