/* The qemu runtime: QEMU's microvm machine, driven over QMP, with KVM or emulated. */
#include "runtime/qemu.h"

#include "base/file.h"
#include "base/text.h"

#define ANNOUNCE_MIGRATION "{'capabilities': [{'capability': 'events', 'state': true}]}"

enum awaited {
    AWAIT_REPLY,
    AWAIT_MIGRATION, /* as well */
};

/* QMP takes single quotes. `fd` is a descriptor to pass, or -1. */
static int execute(struct vmm *vmm, const char *command, const char *arguments, int fd,
                   enum awaited awaited, struct error *error)
{
    AUTO_BUFFER struct buffer line = {0};
    bool migrating = awaited == AWAIT_MIGRATION;
    struct reply reply;

    buffer_printf(&line, "{'execute': '%s', 'arguments': %s}\n", command, arguments);
    if (vmm_send(vmm, buffer_span(&line), fd, error) < 0)
        return -1;
    for (bool answered = false; !answered || migrating;) {
        if (vmm_receive(vmm, reply_take_qmp, &reply, error) < 0)
            return -1;
        if (reply.kind == REPLY_FAILURE ||
            (reply.kind == REPLY_MIGRATION && text_equal(reply.text, "failed")))
            return FAIL(error, reply_error_code(&reply), "QEMU's %s: %s", command, reply.text);
        if (reply.kind == REPLY_SUCCESS)
            answered = true;
        if (reply.kind == REPLY_MIGRATION && text_equal(reply.text, "completed"))
            migrating = false;
    }
    return 0;
}

/* Memory is in its file already, so this migration holds only the devices. */
static int load_devices(struct vmm *vmm, struct error *error)
{
    AUTO_CLOSE int state = open(JAIL_STATE, O_RDONLY | O_CLOEXEC);

    if (state < 0)
        return FAIL_ERRNO(error, "cannot open " JAIL_STATE);
    if (execute(vmm, "migrate-set-capabilities", ANNOUNCE_MIGRATION, -1, AWAIT_REPLY, error) < 0 ||
        execute(vmm, "getfd", "{'fdname': 'state'}", state, AWAIT_REPLY, error) < 0)
        return -1;
    return execute(vmm, "migrate-incoming", "{'uri': 'fd:state'}", -1, AWAIT_MIGRATION, error);
}

/* The command line has described the machine; QEMU starts it unless it expects a snapshot. */
static int qemu_boot(struct vmm *vmm, struct error *error)
{
    if (vmm_connect_control(vmm, error) < 0)
        return -1;
    return execute(vmm, "qmp_capabilities", "{}", -1, AWAIT_REPLY, error);
}

static int qemu_pause(struct vmm *vmm, struct error *error)
{
    return execute(vmm, "stop", "{}", -1, AWAIT_REPLY, error);
}

static int qemu_resume(struct vmm *vmm, struct error *error)
{
    return execute(vmm, "cont", "{}", -1, AWAIT_REPLY, error);
}

static int qemu_restore(struct vmm *vmm, struct error *error)
{
    if (qemu_boot(vmm, error) < 0 || load_devices(vmm, error) < 0)
        return -1;
    return qemu_resume(vmm, error);
}

/* Despite its name the command needs no Xen. It is the one way to save devices without memory. */
static int qemu_save(struct vmm *vmm, struct error *error)
{
    if (execute(vmm, "xen-save-devices-state", "{'filename': '" JAIL_NEW_STATE "', 'live': false}",
                -1, AWAIT_REPLY, error) < 0)
        return -1;
    return qemu_save_memory(vmm, error);
}

const struct runtime runtime_qemu = {
    .name = "qemu",
    .needs_proc = true,
    .probe = qemu_probe,
    .command = qemu_command,
    .boot = qemu_boot,
    .restore = qemu_restore,
    .pause = qemu_pause,
    .resume = qemu_resume,
    .save = qemu_save,
    .channel_preamble = "",
};
