#include "proto/launch.h"

#include "base/error.h"
#include "base/id.h"
#include "base/shape.h"
#include "base/text.h"
#include "proto/jail.h"

#define FIELD(member) WIRE_FIELD(struct launch_message, member)
#define REQUEST_FIELDS FIELD(serial), FIELD(id)

static const struct wire_layout layouts[] = {
    [LAUNCH_GREETING] = {true,
                         {FIELD(greeting.version), FIELD(greeting.is_root),
                          FIELD(greeting.limits_problem)}},
    [LAUNCH_RESULT] = {true, {FIELD(serial), FIELD(result.code), FIELD(result.text)}},
    [LAUNCH_START] = {true,
                      {REQUEST_FIELDS, FIELD(start.vmm_tools), FIELD(start.keeper_tools),
                       FIELD(start.vmm_arguments), FIELD(start.vmm_environment),
                       FIELD(start.keeper_arguments), FIELD(start.read_only_files),
                       FIELD(start.writable_files), FIELD(start.vcpu), FIELD(start.memory_mib),
                       FIELD(start.kvm), FIELD(start.background), FIELD(start.with_proc)}},
    [LAUNCH_STOP] = {true, {REQUEST_FIELDS}},
    [LAUNCH_PROMOTE] = {true, {REQUEST_FIELDS}},
    [LAUNCH_SET_CPU] = {true, {REQUEST_FIELDS, FIELD(set_cpu.vcpu)}},
    [LAUNCH_START_DIALER] = {true, {REQUEST_FIELDS, FIELD(start_network.tools)}},
    [LAUNCH_START_GATEWAY] = {true, {REQUEST_FIELDS, FIELD(start_network.tools)}},
    [LAUNCH_STOP_NETWORK] = {true, {REQUEST_FIELDS}},
};

void launch_encode(const struct launch_message *message, struct buffer *to)
{
    buffer_append_u8(to, (uint8_t)message->type);
    wire_encode(&layouts[message->type], message, to);
}

static bool is_string_list(struct span list)
{
    return list.length == 0 || list.data[list.length - 1] == '\0';
}

static bool is_vm_file(const char *path)
{
    static const char *const files[] = {JAIL_KERNEL, JAIL_INITRAMFS, JAIL_MODULES,
                                        JAIL_IMAGE,  JAIL_DISK,      JAIL_MEMORY,
                                        JAIL_STATE,  JAIL_CHANGES,   JAIL_NEW_STATE};

    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        if (text_equal(path, files[i]))
            return true;
    }
    return false;
}

static bool is_file_list(struct span list)
{
    const char *path;
    const char *source;

    while (list.length > 0) {
        if (!span_take_text(&list, &path) || !span_take_text(&list, &source) || !is_vm_file(path))
            return false;
    }
    return true;
}

static bool is_vcpu_count(uint32_t vcpu)
{
    return vcpu >= SHAPE_MIN.vcpu && vcpu <= SHAPE_MAX.vcpu;
}

static bool is_in_range(const struct launch_message *message)
{
    if (message->type == LAUNCH_GREETING)
        return true;
    if (message->type == LAUNCH_RESULT)
        return message->result.code < ERROR_CODE_END;
    if (!id_is_valid(message->id, VM_ID_PREFIX))
        return false;
    if (message->type == LAUNCH_SET_CPU)
        return is_vcpu_count(message->set_cpu.vcpu);
    if (message->type != LAUNCH_START)
        return true;
    return is_string_list(message->start.vmm_arguments) &&
           is_string_list(message->start.vmm_environment) &&
           is_string_list(message->start.keeper_arguments) &&
           is_file_list(message->start.read_only_files) &&
           is_file_list(message->start.writable_files) && is_vcpu_count(message->start.vcpu) &&
           message->start.memory_mib <= SHAPE_MAX.memory_mib;
}

bool launch_decode(struct span from, struct launch_message *message)
{
    uint8_t type;

    if (from.length > LAUNCH_MESSAGE_MAX || !span_take_u8(&from, &type) ||
        type >= ARRAY_SIZE(layouts))
        return false;
    memset(message, 0, sizeof(*message));
    message->type = type;
    return wire_decode(&layouts[type], from, message) && is_in_range(message);
}
