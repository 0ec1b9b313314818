/* The firecracker runtime, driven over Firecracker's HTTP API. */
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/string_list.h"
#include "base/text.h"
#include "runtime/runtime.h"

#define OLDEST_VERSION "1.17"
#define GUEST_CID 3
#define RATE_PERIOD_MS 1000
/* The console is for the cause of a crash; a guest that floods it loses the excess. */
#define CONSOLE_BYTES_PER_SECOND KIB(256)
/* Firecracker's keyboard controller can only reset the machine. */
#define KERNEL_ARGUMENTS                                                                           \
    GUEST_KERNEL_ARGUMENTS " reboot=k i8042.noaux i8042.nomux i8042.dumbkbd airlock_channel=vsock"

static const struct {
    const char *version; /* or its beginning */
    const char *fault;
} known_faults[] = {
    {"1.15.", "can break a vsock connection that is made just after a restore"},
    {"1.16.0", "hangs new vsock connections after a pause and resume"},
    {"1.16.1", "hangs new vsock connections after a pause and resume"},
};

static int firecracker_probe(struct installation *installation, struct error *error)
{
    const char *version = installation->version;

    if (installation_find(installation, "firecracker", "Firecracker v", error) < 0)
        return -1;
    if (strverscmp(version, OLDEST_VERSION) >= 0)
        return 0;

    const char *fault = "is too old";
    for (size_t i = 0; i < ARRAY_SIZE(known_faults); i++) {
        if (text_after(version, known_faults[i].version))
            fault = known_faults[i].fault;
    }
    return FAIL(error, ERROR_PRECONDITION,
                "Firecracker %s (%s) %s; install " OLDEST_VERSION " or later", version,
                installation->program, fault);
}

static void firecracker_command(UNUSED const struct machine *machine, struct buffer *arguments,
                                UNUSED struct buffer *environment)
{
    STRINGS_ADD(arguments, "firecracker", "--api-sock", VMM_CONTROL_SOCKET, "--level", "Warning");
}

/* Takes over `body`. `target` is a method and a path. */
static int call(struct vmm *vmm, const char *target, json_t *body, struct error *error)
{
    AUTO_FREE char *text = json_dumps(body, JSON_COMPACT);
    AUTO_BUFFER struct buffer request = {0};
    struct reply reply;

    json_decref(body);
    CHECK(text);
    buffer_printf(&request,
                  "%s HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
                  target, strlen(text), text);
    if (vmm_send(vmm, buffer_span(&request), -1, error) < 0 ||
        vmm_receive(vmm, reply_take_http, &reply, error) < 0)
        return -1;
    if (reply.kind != REPLY_SUCCESS)
        return FAIL(error, reply_error_code(&reply), "Firecracker's %s: %s", target, reply.text);
    return 0;
}

#define CALL(vmm, error, target, ...) call(vmm, target, json_pack(__VA_ARGS__), error)

/* NULL for no limit. A bucket's size is also its burst; a shorter period would round low rates. */
static json_t *token_bucket(uint64_t per_second)
{
    json_int_t size = (json_int_t)per_second;

    return size ? json_pack("{s:I, s:i}", "size", size, "refill_time", RATE_PERIOD_MS) : NULL;
}

static json_t *rate_limiter(uint32_t mib_per_second, uint32_t operations_per_second)
{
    return json_pack("{s:o*, s:o*}", "bandwidth", token_bucket(MIB(mib_per_second)), "ops",
                     token_bucket(operations_per_second));
}

static int add_drive(struct vmm *vmm, const char *id, const char *path, bool read_only,
                     struct error *error)
{
    const struct rate_limits *rates = &vmm->machine.rates;
    AUTO_FREE char *target = xprintf("PUT /drives/%s", id);

    /* With any other cache type the guest's flushes are ignored. */
    return CALL(vmm, error, target, "{s:s, s:s, s:b, s:b, s:s, s:o}", "drive_id", id,
                "path_on_host", path, "is_root_device", false, "is_read_only", read_only,
                "cache_type", "Writeback", "rate_limiter",
                rate_limiter(rates->disk_mib, rates->disk_operations));
}

static int add_devices(struct vmm *vmm, struct error *error)
{
    uint32_t network_mib = vmm->machine.rates.network_mib;

    if (add_drive(vmm, "image", JAIL_IMAGE, true, error) < 0 ||
        add_drive(vmm, "disk", JAIL_DISK, false, error) < 0 ||
        add_drive(vmm, "modules", JAIL_MODULES, true, error) < 0 ||
        CALL(vmm, error, "PUT /network-interfaces/eth0", "{s:s, s:s, s:s, s:o, s:o}", "iface_id",
             "eth0", "host_dev_name", JAIL_TAP, "guest_mac", GUEST_MAC, "rx_rate_limiter",
             rate_limiter(network_mib, 0), "tx_rate_limiter", rate_limiter(network_mib, 0)) < 0 ||
        CALL(vmm, error, "PUT /vsock", "{s:i, s:s}", "guest_cid", GUEST_CID, "uds_path",
             VMM_CHANNEL_SOCKET) < 0 ||
        CALL(vmm, error, "PUT /entropy", "{}") < 0)
        return -1;
    return CALL(vmm, error, "PUT /balloon", "{s:i, s:b, s:b}", "amount_mib", 0, "deflate_on_oom",
                true, "free_page_reporting", true);
}

/* The console's settings are no part of a snapshot, so a restore needs them too. */
static int connect_and_limit_console(struct vmm *vmm, struct error *error)
{
    if (vmm_connect_control(vmm, error) < 0)
        return -1;
    return CALL(vmm, error, "PUT /serial", "{s:o}", "rate_limiter",
                token_bucket(CONSOLE_BYTES_PER_SECOND));
}

/* A bitmap has the highest bit first, and "x" keeps a bit. */
static json_t *change_cpuid_ecx(const char *leaf, const char *bitmap)
{
    return json_pack("{s:s, s:s, s:i, s:[{s:s, s:s}]}", "leaf", leaf, "subleaf", "0x0", "flags", 0,
                     "modifiers", "register", "ecx", "bitmap", bitmap);
}

/* Nested VMs would open much more of the host's KVM to a guest, and no snapshot holds them. */
static int hide_vmx_and_svm(struct vmm *vmm, struct error *error)
{
    return CALL(vmm, error, "PUT /cpu-config", "{s:[o, o]}", "cpuid_modifiers",
                change_cpuid_ecx("0x1", "0bxxxxxxxxxxxxxxxxxxxxxxxxxx0xxxxx"),
                change_cpuid_ecx("0x80000001", "0bxxxxxxxxxxxxxxxxxxxxxxxxxxxxx0xx"));
}

/* The specification asks for an even number of vCPUs, but that holds only with SMT. */
static int firecracker_boot(struct vmm *vmm, struct error *error)
{
    const struct shape *shape = &vmm->machine.shape;

    if (connect_and_limit_console(vmm, error) < 0 ||
        CALL(vmm, error, "PUT /machine-config", "{s:i, s:i, s:b}", "vcpu_count", (int)shape->vcpu,
             "mem_size_mib", (int)shape->memory_mib, "track_dirty_pages", true) < 0 ||
        hide_vmx_and_svm(vmm, error) < 0 ||
        CALL(vmm, error, "PUT /boot-source", "{s:s, s:s, s:s}", "kernel_image_path", JAIL_KERNEL,
             "initrd_path", JAIL_INITRAMFS, "boot_args", KERNEL_ARGUMENTS) < 0 ||
        add_devices(vmm, error) < 0)
        return -1;
    return CALL(vmm, error, "PUT /actions", "{s:s}", "action_type", "InstanceStart");
}

/* The File backend maps the memory privately. Tracking is no part of a snapshot. */
static int firecracker_restore(struct vmm *vmm, struct error *error)
{
    if (connect_and_limit_console(vmm, error) < 0)
        return -1;
    return CALL(vmm, error, "PUT /snapshot/load", "{s:s, s:{s:s, s:s}, s:b, s:b}", "snapshot_path",
                JAIL_STATE, "mem_backend", "backend_type", "File", "backend_path", JAIL_MEMORY,
                "track_dirty_pages", true, "resume_vm", true);
}

static int firecracker_pause(struct vmm *vmm, struct error *error)
{
    return CALL(vmm, error, "PATCH /vm", "{s:s}", "state", "Paused");
}

static int firecracker_resume(struct vmm *vmm, struct error *error)
{
    return CALL(vmm, error, "PATCH /vm", "{s:s}", "state", "Resumed");
}

static int list_extents(int fd, uint64_t size, struct buffer *extents)
{
    struct extent extent = {0};
    int found;

    while ((found = fd_next_extent(fd, &extent)) > 0 && extent.end <= size)
        buffer_append(extents, &extent, sizeof(extent));
    return LESSER(found, 0);
}

static void keep_only(int fd, struct span extents, uint64_t size)
{
    struct extent kept = {0};

    for (struct span next; span_take(&extents, sizeof(kept), &next);) {
        uint64_t start = kept.end;

        memcpy(&kept, next.data, sizeof(kept));
        fd_punch(fd, (struct extent){start, kept.start});
    }
    fd_punch(fd, (struct extent){kept.end, size});
}

/* Each Diff holds the pages written since the last, and is laid over those in the file. */
static int firecracker_save(struct vmm *vmm, struct error *error)
{
    uint64_t size = MIB(vmm->machine.shape.memory_mib);
    AUTO_CLOSE int changes = open(JAIL_CHANGES, O_WRONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer earlier = {0};

    if (changes < 0 || list_extents(changes, size, &earlier) < 0)
        return FAIL_ERRNO(error, "cannot begin to save the guest's memory");
    if (CALL(vmm, error, "PUT /snapshot/create", "{s:s, s:s, s:s}", "snapshot_type", "Diff",
             "snapshot_path", JAIL_NEW_STATE, "mem_file_path", JAIL_CHANGES) == 0)
        return 0;
    /* Or the disk would stay full. Only after this failure does it write the same pages again. */
    if (strstr(error->message, "Cannot write memory file"))
        keep_only(changes, buffer_span(&earlier), size);
    return -1;
}

const struct runtime runtime_firecracker = {
    .name = "firecracker",
    .copies_program = true,
    .probe = firecracker_probe,
    .command = firecracker_command,
    .boot = firecracker_boot,
    .restore = firecracker_restore,
    .pause = firecracker_pause,
    .resume = firecracker_resume,
    .save = firecracker_save,
    /* Firecracker's "OK" comes before the agent's WELCOME, where the link ignores everything. */
    .channel_preamble = "CONNECT " TEXT_OF(AGENT_VSOCK_PORT) "\n",
};
