#include "api/common/gathered.h"

#include "base/memory.h"

/* The HTTP server bounds the replies that slow clients hold afterwards. */
static size_t gathered_by_all;

int gathered_add(struct gathered *gathered, struct span bytes, struct error *error)
{
    if (gathered->bytes.length + bytes.length > GATHERED_MAX)
        return FAIL(error, ERROR_INVALID, "the answer is larger than %zu bytes; ask for less",
                    GATHERED_MAX);
    if (gathered_by_all + bytes.length > GATHERED_BY_ALL_MAX)
        return FAIL(error, ERROR_BUSY, "too many large answers are in progress");
    gathered_by_all += bytes.length;
    buffer_append_span(&gathered->bytes, bytes);
    return 0;
}

int gathered_add_item(struct gathered *gathered, json_t *item, struct error *error)
{
    AUTO_FREE char *text = json_dumps(item, JSON_COMPACT | JSON_ENCODE_ANY);

    CHECK(text);
    json_decref(item);
    if (gathered->bytes.length > 0 && gathered_add(gathered, span_of_text(","), error) < 0)
        return -1;
    return gathered_add(gathered, span_of_text(text), error);
}

void gathered_release(struct gathered *gathered)
{
    gathered_by_all -= gathered->bytes.length;
    buffer_release(&gathered->bytes);
}
