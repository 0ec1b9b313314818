#include "runtime/machine.h"

#include "base/string_list.h"
#include "base/text.h"

void machine_to_arguments(const struct machine *machine, struct buffer *arguments)
{
    STRINGS_ADD(arguments, machine->restore ? "restore" : "boot",
                machine->kvm ? "kvm" : "emulated");
    strings_add(arguments, "%u", machine->shape.vcpu);
    strings_add(arguments, "%u", machine->shape.memory_mib);
    strings_add(arguments, "%u", machine->shape.disk_mib);
    strings_add(arguments, "%u", machine->rates.disk_mib);
    strings_add(arguments, "%u", machine->rates.disk_operations);
    strings_add(arguments, "%u", machine->rates.network_mib);
}

bool machine_from_arguments(char *const *arguments, struct machine *machine)
{
    uint32_t *numbers[] = {
        &machine->shape.vcpu,     &machine->shape.memory_mib,      &machine->shape.disk_mib,
        &machine->rates.disk_mib, &machine->rates.disk_operations, &machine->rates.network_mib,
    };

    if (!arguments[0] || !arguments[1])
        return false;
    machine->restore = text_equal(*arguments++, "restore");
    machine->kvm = text_equal(*arguments++, "kvm");
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++, arguments++) {
        uint64_t value;
        if (!*arguments || !text_parse_number(span_of_text(*arguments), UINT32_MAX, &value))
            return false;
        *numbers[i] = (uint32_t)value;
    }
    return !*arguments;
}
