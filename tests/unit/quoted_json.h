/* JSON that is written with single quotes, so that it reads well in C. */
#pragma once

#include "seeded.h"

#include "base/json.h"
#include "base/memory.h"

static inline json_t *object_of(const char *members)
{
    AUTO_FREE char *text = xprintf("{%s}", members);

    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';

    json_t *object = json_loads(text, 0, NULL);
    if (!object)
        fail_msg("not JSON: %s", text);
    return object;
}
