/* A VMM that a guest has taken over maps what it likes; a file is found only if it is named. */
#include "proto/jail.h"
#include "runtime/maps.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint64_t address;

    if (maps_find_file(span_of(data, size), JAIL_MEMORY, &address))
        CHECK(memmem(data, size, JAIL_MEMORY, strlen(JAIL_MEMORY)));
    return 0;
}
