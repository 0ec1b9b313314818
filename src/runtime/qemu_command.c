/* Finding QEMU's parts on the host, and describing a machine to it. */
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/program.h"
#include "base/string_list.h"
#include "runtime/qemu.h"

#define SHIM "airlock-qemu-shim.so"
#define EMULATOR_MODULE "accel-tcg-x86_64.so"
/*
 * x86-64-v2, which today's binary wheels assume. Wider vectors are slower to emulate. Without
 * "arat" the guest distrusts its APIC timer and never stops its periodic tick. OpenBLAS, and so
 * numpy, takes this model for an Opteron and uses 3DNow! without asking.
 */
#define EMULATED_CPU                                                                               \
    "qemu64,+3dnow,+3dnowext,+ssse3,+sse4.1,+sse4.2,+popcnt,+cx16,+rdrand,+arat,-svm"
#define CALIBRATION_NS (20 * NS_PER_MS)

/* `directories` has one on each line. */
static bool add_first_found(struct span directories, const char *name, struct buffer *files)
{
    for (struct span line; span_take_until(&directories, '\n', &line);) {
        AUTO_FREE char *path = xprintf("%.*s/%s", (int)line.length, line.data, name);
        if (access(path, R_OK) == 0) {
            STRINGS_ADD(files, path);
            return true;
        }
    }
    return false;
}

int qemu_probe(struct installation *installation, struct error *error)
{
    static const char *const firmware[] = {"bios-microvm.bin", "pvh.bin", "kvmvapic.bin"};
    AUTO_FREE char *shim = program_sibling(SHIM);
    AUTO_BUFFER struct buffer directories = {0};

    if (installation_find(installation, "qemu-system-x86_64", "version ", error) < 0 ||
        PROGRAM_RUN(&directories, error, installation->program, "-L", "help") < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(firmware); i++) {
        if (!add_first_found(buffer_span(&directories), firmware[i], &installation->files))
            return FAIL(error, ERROR_PRECONDITION, "QEMU's firmware file %s is missing",
                        firmware[i]);
    }
    /* Some distributions build the emulator as a module, and QEMU does not say where those are. */
    add_first_found(
        span_of_text("/usr/lib/x86_64-linux-gnu/qemu\n/usr/lib64/qemu\n/usr/lib/qemu\n"),
        EMULATOR_MODULE, &installation->files);
    STRINGS_ADD(&installation->files, shim);
    return 0;
}

/* Reads the time between two reads of the counter, and keeps the try that was least disturbed. */
static void sample_counter(uint64_t *ticks, int64_t *ns)
{
    uint64_t tightest = UINT64_MAX;

    for (int i = 0; i < 8; i++) {
        struct timespec now;
        uint64_t before = __rdtsc();
        clock_gettime(CLOCK_MONOTONIC, &now);
        uint64_t width = __rdtsc() - before;

        if (width < tightest) {
            tightest = width;
            *ticks = before + width / 2;
            *ns = now.tv_sec * NS_PER_SECOND + now.tv_nsec;
        }
    }
}

/* An emulated guest reads the host's counter, and on a busy host cannot measure its rate. */
static unsigned counter_khz(void)
{
    static unsigned khz;
    uint64_t ticks[2] = {0};
    int64_t ns[2] = {0};

    if (khz == 0) {
        sample_counter(&ticks[0], &ns[0]);
        nanosleep(&(struct timespec){.tv_nsec = CALIBRATION_NS}, NULL);
        sample_counter(&ticks[1], &ns[1]);
        khz = (unsigned)((double)(ticks[1] - ticks[0]) * NS_PER_MS / (double)(ns[1] - ns[0]));
    }
    return khz;
}

static void add_kernel(const struct machine *machine, struct buffer *arguments)
{
    STRINGS_ADD(arguments, "-kernel", JAIL_KERNEL, "-initrd", JAIL_INITRAMFS, "-append");
    if (machine->kvm) {
        STRINGS_ADD(arguments, GUEST_KERNEL_ARGUMENTS " reboot=t airlock_channel=serial");
        return;
    }
    /*
     * An emulated CPU does not speculate. QEMU 7.2's cmpxchg16b can leave an earlier operand in
     * the flags, which the next interrupt turns into a double fault, and kmalloc would use it.
     */
    strings_add(arguments,
                GUEST_KERNEL_ARGUMENTS " reboot=t airlock_channel=serial mitigations=off "
                                       "clearcpuid=cx16 no_timer_check tsc=reliable "
                                       "tsc_early_khz=%u",
                counter_khz());
}

static void add_drive(const struct machine *machine, const char *options, struct buffer *arguments)
{
    /*
     * By default a restore would evict the shared image from the host's page cache, and a full
     * host disk would silently pause the VM.
     */
    STRINGS_ADD(arguments, "-drive");
    strings_add(arguments,
                "%s,if=none,format=raw,file.locking=off,file.drop-cache=off,werror=report,"
                "throttling.bps-total=%zu,throttling.iops-total=%u",
                options, MIB(machine->rates.disk_mib), machine->rates.disk_operations);
}

/* The guest finds the disks in this order. */
static void add_devices(const struct machine *machine, struct buffer *arguments)
{
    add_drive(machine, "id=image,readonly=on,file=" JAIL_IMAGE, arguments);
    add_drive(machine, "id=disk,discard=unmap,file=" JAIL_DISK, arguments);
    add_drive(machine, "id=modules,readonly=on,file=" JAIL_MODULES, arguments);
    // clang-format off
    STRINGS_ADD(arguments,
        "-device", "virtio-blk-device,drive=image",
        "-device", "virtio-blk-device,drive=disk",
        "-device", "virtio-blk-device,drive=modules",
        "-netdev", "tap,id=tap,script=no,downscript=no,ifname=" JAIL_TAP,
        "-device", "virtio-net-device,netdev=tap,mac=" GUEST_MAC,
        "-device", "virtio-rng-device",
        "-device", "virtio-balloon-device,free-page-reporting=on",
        "-device", "virtio-serial-device,max_ports=2",
        "-chardev", "socket,id=channel,server=on,wait=off,path=" VMM_CHANNEL_SOCKET,
        "-device", "virtserialport,chardev=channel,name=airlock",
        "-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console",
        "-chardev", "socket,id=control,server=on,wait=off,path=" VMM_CONTROL_SOCKET,
        "-mon", "chardev=control,mode=control");
    // clang-format on
}

void qemu_command(const struct machine *machine, struct buffer *arguments,
                  struct buffer *environment)
{
    // clang-format off
    STRINGS_ADD(arguments, "qemu-system-x86_64",
        "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-L", JAIL_VMM_TOOLS,
        "-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
        "-machine", "microvm,acpi=on,rtc=on,memory-backend=ram",
        "-global", "virtio-mmio.force-legacy=off",
        "-accel", machine->kvm ? "kvm" : "tcg,tb-size=128",
        "-cpu", machine->kvm ? "host,-vmx,-svm" : EMULATED_CPU);
    // clang-format on
    STRINGS_ADD(arguments, "-smp");
    strings_add(arguments, "%u", machine->shape.vcpu);
    STRINGS_ADD(arguments, "-m");
    strings_add(arguments, "%u", machine->shape.memory_mib);

    STRINGS_ADD(arguments, "-object");
    strings_add(arguments, "memory-backend-file,id=ram,size=%uM,share=off,mem-path=" JAIL_MEMORY,
                machine->shape.memory_mib);
    add_devices(machine, arguments);

    STRINGS_ADD(environment, "QEMU_MODULE_DIR=" JAIL_VMM_TOOLS,
                "LD_PRELOAD=" JAIL_VMM_TOOLS "/" SHIM);
    /*
     * A state of the devices alone has neither a configuration before it nor a description after.
     * The guest has not moved, so it need not announce its address five times. With no round at
     * all, QEMU 7.2 crashes when the guest resets its network device.
     */
    if (machine->restore)
        STRINGS_ADD(arguments, "-incoming", "defer", "-global", "migration.send-configuration=off",
                    "-machine", "suppress-vmdesc=on", "-global", "migration.announce-rounds=1");
    else
        add_kernel(machine, arguments);
}
