#include "api/common/values.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

json_t *json_time(int64_t wall_ms)
{
    char text[TIMESTAMP_SIZE];

    if (wall_ms == 0)
        return json_null();
    clock_format(text, wall_ms);
    return json_string(text);
}

json_t *json_text(const char *text)
{
    if (!text)
        return json_null();

    AUTO_FREE char *repaired = xstrdup(text);
    text_make_utf8(repaired);
    return json_string(repaired);
}

json_t *json_unsigned(uint64_t number)
{
    return json_integer((json_int_t)LESSER(number, INT64_MAX));
}

json_t *json_amount(uint64_t amount)
{
    return amount ? json_unsigned(amount) : json_null();
}

json_t *json_shape(struct shape shape)
{
    return json_pack("{so so so}", "vcpu", json_amount(shape.vcpu), "memory_mib",
                     json_amount(shape.memory_mib), "disk_mib", json_amount(shape.disk_mib));
}
