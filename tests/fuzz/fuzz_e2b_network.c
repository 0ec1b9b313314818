/* The input is an update of the network. Sending back what is shown of it changes nothing. */
#include "api/e2b/network_fields.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_t *body = json_loadb((const char *)data, size, 0, NULL);
    AUTO_JSON json_t *detail = json_object();
    AUTO_JSON json_t *draft = NULL;
    AUTO_JSON json_t *again = NULL;
    struct error error;

    if (!json_is_object(body) ||
        e2b_network_to_draft(body, E2B_NETWORK_OF_UPDATE, &draft, &error) < 0)
        return 0;
    e2b_network_from_draft(draft, detail);
    json_object_set(detail, "allow_internet_access",
                    json_object_get(body, "allow_internet_access"));
    CHECK(e2b_network_to_draft(detail, E2B_NETWORK_OF_CREATE, &again, &error) == 0);
    CHECK(draft == again || json_equal(draft, again));
    return 0;
}
