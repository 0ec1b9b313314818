#include "api/common/gathered.h"

#include "base/memory.h"
#include "base/text.h"

/* The HTTP server bounds the replies that slow clients hold afterwards. */
static struct list all = {&all, &all};

static bool has_room(const char *tenant, size_t size)
{
    size_t by_tenant = size;
    size_t by_all = size;

    LIST_EACH (other, &all, struct gathered, node) {
        by_all += other->bytes.length;
        if (text_equal(other->tenant, tenant))
            by_tenant += other->bytes.length;
    }
    return by_tenant <= GATHERED_BY_TENANT_MAX && by_all <= GATHERED_BY_ALL_MAX;
}

int gathered_add(struct gathered *gathered, const char *tenant, struct span bytes,
                 struct error *error)
{
    if (gathered->bytes.length + bytes.length > GATHERED_MAX)
        return FAIL(error, ERROR_INVALID, "the answer is larger than %zu bytes; ask for less",
                    GATHERED_MAX);
    if (!has_room(tenant, bytes.length))
        return FAIL(error, ERROR_BUSY, "too many large answers are in progress");
    if (!gathered->tenant)
        list_append(&all, &gathered->node);
    gathered->tenant = tenant;
    buffer_append_span(&gathered->bytes, bytes);
    return 0;
}

int gathered_add_item(struct gathered *gathered, const char *tenant, json_t *item,
                      struct error *error)
{
    AUTO_FREE char *text = json_dumps(item, JSON_COMPACT | JSON_ENCODE_ANY);

    CHECK(text);
    json_decref(item);
    if (gathered->bytes.length > 0 && gathered_add(gathered, tenant, span_of_text(","), error) < 0)
        return -1;
    return gathered_add(gathered, tenant, span_of_text(text), error);
}

void gathered_release(struct gathered *gathered)
{
    if (gathered->tenant)
        list_remove(&gathered->node);
    gathered->tenant = NULL;
    buffer_release(&gathered->bytes);
}
