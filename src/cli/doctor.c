/* `airlock doctor`: what this host can do, and how to fix what it cannot. It changes nothing. */
#include <errno.h>
#include <libgen.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/program.h"
#include "base/text.h"
#include "cli/cache.h"
#include "cli/commands.h"
#include "cli/data_directory.h"
#include "runtime/choose.h"

/* For mount_setattr. */
#define OLDEST_KERNEL "5.12"
#define ROOMY_DISK_MIB 2048

enum verdict {
    GOOD,
    LIMITED, /* sandboxes run, but less well than they could */
    BROKEN,
};

static const char *const verdict_names[] = {"ok", "warning", "error"};

struct finding {
    char text[2 * ERROR_MESSAGE_MAX];
};

PRINTF(3)
static enum verdict conclude(struct finding *finding, enum verdict verdict, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(finding->text, sizeof(finding->text), format, arguments);
    va_end(arguments);
    return verdict;
}

static enum verdict check_kernel(struct finding *finding)
{
    struct utsname host;

    CHECK(uname(&host) == 0);
    if (strverscmp(host.release, OLDEST_KERNEL) < 0)
        return conclude(finding, BROKEN, "Linux %s is too old; jails need " OLDEST_KERNEL,
                        host.release);
    return conclude(finding, GOOD, "Linux %s", host.release);
}

static enum verdict check_kvm(struct finding *finding)
{
    struct error error;

    if (kvm_check(&error) < 0)
        return conclude(finding, LIMITED, "%s", error.message);
    return conclude(finding, GOOD, "/dev/kvm works");
}

static enum verdict check_vmm(const struct runtime *runtime, const char *remedy,
                              struct finding *finding)
{
    struct installation installation = {0};
    struct error error;

    enum verdict verdict =
        runtime->probe(&installation, &error) < 0
            ? conclude(finding, LIMITED, "%s; %s", error.message, remedy)
            : conclude(finding, GOOD, "%s at %s", installation.version, installation.program);
    installation_release(&installation);
    return verdict;
}

static enum verdict check_firecracker(struct finding *finding)
{
    AUTO_FREE char *script = program_sibling("airlock-install-firecracker");
    AUTO_FREE char *remedy = xprintf("on a host with KVM, %s installs it", script);

    return check_vmm(&runtime_firecracker, remedy, finding);
}

static enum verdict check_qemu(struct finding *finding)
{
    return check_vmm(&runtime_qemu, "`sudo apt-get install qemu-system-x86` installs it", finding);
}

static enum verdict check_runtime(struct finding *finding)
{
    struct choice choice;
    struct error error;

    if (runtime_choose("auto", &choice, &error) < 0)
        return conclude(finding, BROKEN, "%s", error.message);
    installation_release(&choice.installation);
    if (!choice.kvm)
        return conclude(finding, LIMITED,
                        "%s, emulated: slow, and no security boundary; for development and CI only",
                        choice.runtime->name);
    return conclude(finding, GOOD, "%s on KVM: %s", choice.runtime->name, choice.reason);
}

/* AppArmor may allow the namespace and then refuse all use of it, so this uses it. */
static bool can_make_jail(void)
{
    int flags = CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID | (geteuid() == 0 ? 0 : CLONE_NEWUSER);
    int status = -1;
    pid_t child = fork();

    if (child == 0)
        _exit(unshare(flags) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0);
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static enum verdict check_jails(struct finding *finding)
{
    bool possible = can_make_jail();

    if (geteuid() == 0)
        return possible ? conclude(finding, GOOD, "each sandbox gets its own uid and namespaces")
                        : conclude(finding, BROKEN,
                                   "root may not make namespaces here; a container needs "
                                   "--privileged");
    if (possible)
        return conclude(finding, LIMITED,
                        "user namespaces, all as this user; started as root, each sandbox gets "
                        "its own uid");
    return conclude(
        finding, BROKEN,
        "user namespaces are restricted; start the server as root, or allow them: on "
        "Ubuntu `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`, on Debian "
        "`sudo sysctl kernel.unprivileged_userns_clone=1`");
}

static enum verdict check_tap(struct finding *finding)
{
    AUTO_CLOSE int tun = open("/dev/net/tun", O_RDWR | O_CLOEXEC);

    if (tun >= 0)
        return conclude(finding, GOOD, "/dev/net/tun opens");
    return conclude(finding, BROKEN, "/dev/net/tun: %s; %s", strerror(errno),
                    errno == EACCES ? "start the server as root, or `sudo chmod 666 /dev/net/tun`"
                                    : "`sudo modprobe tun`, or pass it into this container");
}

static enum verdict check_cgroups(struct finding *finding)
{
    AUTO_BUFFER struct buffer listing = {0};
    struct error error;

    file_read(AT_FDCWD, "/sys/fs/cgroup/cgroup.controllers", KIB(4), &listing, &error);
    AUTO_FREE char *offered = xprintf(" %s", buffer_text(&listing));
    if (!strstr(offered, " cpu ") || !strstr(offered, " memory") || !strstr(offered, " pids"))
        return conclude(finding, LIMITED,
                        "no cgroup v2 limits on CPU, memory and pids; boot with "
                        "systemd.unified_cgroup_hierarchy=1");
    if (geteuid() != 0)
        return conclude(finding, LIMITED,
                        "limits apply only in a delegated cgroup: `systemd-run --user --scope -p "
                        "Delegate=yes airlock serve`");
    return conclude(finding, GOOD, "cgroup v2 limits each jail's CPU, memory and pids");
}

static bool file_holds(const char *path, const char *text)
{
    AUTO_BUFFER struct buffer content = {0};
    struct error error;

    return file_read(AT_FDCWD, path, KIB(64), &content, &error) == 0 &&
           strstr(buffer_text(&content), text);
}

/* What Firecracker's guide asks of a host that runs several tenants' guests. */
static enum verdict check_hardening(struct finding *finding)
{
    static const struct {
        const char *path;
        const char *sign;
        const char *advice;
    } risks[] = {
        {"/sys/devices/system/cpu/smt/active", "1", "guests share cores: boot with nosmt"},
        {"/sys/kernel/mm/ksm/run", "1", "KSM merges pages: write 2 to /sys/kernel/mm/ksm/run"},
        {"/proc/swaps", "/", "guest memory can reach swap: encrypt it, or run swapoff -a"},
    };
    AUTO_BUFFER struct buffer advice = {0};

    for (size_t i = 0; i < ARRAY_SIZE(risks); i++) {
        if (file_holds(risks[i].path, risks[i].sign))
            buffer_printf(&advice, "%s%s", advice.length ? "; " : "", risks[i].advice);
    }
    return advice.length ? conclude(finding, LIMITED, "%s", buffer_text(&advice))
                         : conclude(finding, GOOD, "SMT, KSM and swap are off");
}

static enum verdict check_programs(struct finding *finding)
{
    static const char *const needed[][2] = {
        {"mke2fs", "e2fsprogs"}, {"nft", "nftables"}, {"ip", "iproute2"}};

    for (size_t i = 0; i < ARRAY_SIZE(needed); i++) {
        AUTO_FREE char *path = program_find(needed[i][0]);
        if (!path)
            return conclude(finding, BROKEN, "%s is missing; `sudo apt-get install %s`",
                            needed[i][0], needed[i][1]);
    }
    return conclude(finding, GOOD, "mke2fs, nft and ip are installed");
}

static enum verdict check_cache(struct finding *finding)
{
    AUTO_FREE char *cache = cache_directory_default();
    AUTO_FREE char *script = program_sibling("airlock-prepare");

    if (cache_is_prepared(cache))
        return conclude(finding, GOOD, "the kernel and the base template are in %s", cache);
    return conclude(finding, LIMITED, "%s is empty; the first start fills it, or run %s", cache,
                    script);
}

static enum verdict check_data(struct finding *finding)
{
    AUTO_FREE char *path = data_directory_default();
    AUTO_FREE char *copy = xstrdup(path);
    char *existing = copy;
    struct statfs filesystem;

    while (access(existing, F_OK) < 0 && errno == ENOENT && strlen(existing) > 1)
        existing = dirname(existing);
    if (access(existing, W_OK | X_OK) < 0 || statfs(existing, &filesystem) < 0)
        return conclude(finding, BROKEN, "%s: %s; choose another with AIRLOCK_DATA_DIR", path,
                        strerror(errno));

    uint64_t free_mib = filesystem.f_bavail * (uint64_t)filesystem.f_bsize / MIB(1);
    bool clones = filesystem.f_type == BTRFS_SUPER_MAGIC || filesystem.f_type == XFS_SUPER_MAGIC;
    if (free_mib < ROOMY_DISK_MIB)
        return conclude(finding, LIMITED,
                        "%s has only %lu MiB free; make room, or choose another with "
                        "AIRLOCK_DATA_DIR",
                        path, free_mib);
    return conclude(finding, GOOD, "%s has %lu GiB free; disks are %s", path, free_mib / 1024,
                    clones ? "reflinks" : "sparse copies");
}

static const struct {
    const char *name;
    enum verdict (*run)(struct finding *finding);
} checks[] = {
    {"kernel", check_kernel},     {"kvm", check_kvm},         {"firecracker", check_firecracker},
    {"qemu", check_qemu},         {"runtime", check_runtime}, {"jails", check_jails},
    {"tap", check_tap},           {"cgroups", check_cgroups}, {"hardening", check_hardening},
    {"programs", check_programs}, {"cache", check_cache},     {"data", check_data},
};

int command_doctor(int argc, char **argv)
{
    bool as_json = argc == 2 && text_equal(argv[1], "--json");
    bool wants_help = argc == 2 && (text_equal(argv[1], "--help") || text_equal(argv[1], "-h"));
    AUTO_JSON json_t *results = json_array();
    bool usable = true;

    if (argc > 1 && !as_json) {
        fputs("usage: airlock doctor [--json]\n\nSay what this host can do, and how to fix what it "
              "cannot. Exits with 1 if no sandbox can run.\n\n  --json  print JSON\n",
              wants_help ? stdout : stderr);
        return wants_help ? EXIT_SUCCESS : EXIT_USAGE;
    }
    for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
        struct finding finding;
        enum verdict verdict = checks[i].run(&finding);

        usable = usable && verdict != BROKEN;
        text_make_printable(finding.text);
        json_array_append_new(results,
                              json_pack("{s:s, s:s, s:s}", "name", checks[i].name, "status",
                                        verdict_names[verdict], "message", finding.text));
        if (!as_json)
            printf("%-8s %-12s %s\n", verdict_names[verdict], checks[i].name, finding.text);
    }

    AUTO_JSON json_t *report = json_pack("{s:b, s:O}", "usable", usable, "checks", results);
    if (as_json) {
        json_dumpf(report, stdout, JSON_INDENT(2));
        putchar('\n');
    } else {
        puts(usable ? "\nThis host can run sandboxes." : "\nThis host cannot run sandboxes yet.");
    }
    return usable ? EXIT_SUCCESS : EXIT_FAILURE;
}
