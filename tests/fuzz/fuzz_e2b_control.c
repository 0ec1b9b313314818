/* Gives the same bytes to what reads E2B's ids, hosts, filters and new sandboxes. */
#include "api/common/body.h"
#include "api/e2b/id.h"
#include "api/e2b/list_filter.h"
#include "api/e2b/sandbox_fields.h"
#include "base/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void fuzz_host(const char *text)
{
    char id[E2B_ID_SIZE];
    char again[E2B_ID_SIZE];
    char native_id[ID_SIZE];
    uint16_t port;

    if (!e2b_host_parse(text, &port, id))
        return;
    CHECK(e2b_id_parse(id, "sbx_", native_id));
    e2b_id_of(native_id, again);
    CHECK(strcmp(id, again) == 0);
}

static void fuzz_filter(const char *text)
{
    AUTO_LIST_FILTER struct list_filter filter = {0};
    struct http_target target;
    struct error error;

    if (http_target_parse(&target, text, &error) == 0 &&
        list_filter_parse(&filter, &target, &error) == 0)
        CHECK(filter.wants_running || filter.wants_paused);
    http_target_release(&target);
}

static void fuzz_create(struct span bytes)
{
    AUTO_JSON json_t *body = NULL;
    char host[MASKED_HOST_SIZE];
    struct e2b_create create;
    struct error error;

    if (body_parse(bytes, &body, &error) < 0 || e2b_create_read(body, 1, &create, &error) < 0)
        return;
    CHECK(*create.template_name && create.terms.length_ms >= 0);
    CHECK(!(create.terms.wakes_on_access && create.terms.ending == ENDING_STOP));
    e2b_mask_fill(create.terms.masked_host, UINT16_MAX, host);
    CHECK(!strpbrk(host, "\r\n $/") && strlen(host) <= strlen(create.terms.masked_host));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup((const char *)data, size);

    fuzz_host(text);
    fuzz_filter(text);
    fuzz_create(span_of(data, size));
    return 0;
}
